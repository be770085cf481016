"""A range image: how far the rays from one origin reach in each direction. It needs no ring numbers."""

from typing import Any

import numpy as np
from numba import njit

from panogs_ros.core.frame import Sensor
from panogs_ros.core.vectors import KEEPING_NAN, exact, moved
from panogs_ros.motion.specks import LONE, find_specks

_COLUMNS, _ROWS = 900, 720  # cells of 0.4 by 0.25 degrees, about the spacing of a 64-beam LiDAR's rays
_COLUMN, _ROW = 2 * np.pi / _COLUMNS, np.pi / _ROWS  # radians
_MAX_COLUMN_GAP, _MAX_ROW_GAP = 3, 18  # cells between neighbouring rays; a wider gap is sky, glass or black paint
_POSE_ERROR = 0.05  # metres; twice as much for a map, which has gathered the errors of many scans
_NOISE = {"lidar": (0.15, 0.005), "depth": (0.1, 0.04)}  # a ray must end so many metres, and this share, further on
_ABOUT = 0.3  # metres along a ray, within which two returns may be from the same leaves
_THINNEST = 0.12  # metres; a pole as thin as this must not slip between the rays


class RangeImage:
    """The ranges of [N, 3] float32 `rays`, which start at the zero of their own frame, over azimuth and elevation.

    A place is empty only if the rays on every side of it end beyond it, which spares edges and grazed ground.

    Attributes:
        specks: The numbers of the returns that their neighbours do not share, with their `kinds`.
        beam_gap: The usual radians between two beams. `bottom` and `top` are the outermost elevations.
    """

    def __init__(self, rays: np.ndarray, rays_from_world: np.ndarray, sensor: Sensor) -> None:
        self._rays_from_world, self._noise = rays_from_world, _NOISE[sensor]
        cells, ranges = directions(rays, _ROWS, _COLUMNS)
        gaps = _clearances(cells, ranges)[2]
        self.beam_gap = _ROW * float(np.searchsorted(np.cumsum(gaps), 0.75 * gaps.sum()))
        # A depth camera gets no returns from flakes: its lone pixels lie on the edges of real things.
        searched = slice(None if sensor == "lidar" else 0)
        self.specks, self.kinds = find_specks(cells[searched], ranges[searched], (_ROWS, _COLUMNS), self.beam_gap)
        lone = self.specks[self.kinds == LONE]  # These hide no other place.
        self._lone_keys, ranges[lone] = np.sort(_keys(cells[lone], ranges[lone])), 0
        self._clear, self._first_row, gaps, rays_a_cell = _clearances(cells, ranges)
        self._sure_range = _THINNEST * rays_a_cell / _COLUMN
        self.bottom = self._first_row * _ROW - np.pi / 2
        self.top = self.bottom + len(self._clear) * _ROW

    def surrounds(self, points: np.ndarray) -> np.ndarray:
        """See `FreeSpace.surrounds`."""
        return _empty(self._clear, self._first_row, moved(points, self._rays_from_world), *self._noise, np.inf, False)

    def meets(self, points: np.ndarray) -> np.ndarray:
        """See `FreeSpace.meets`."""
        cells, ranges = directions(moved(points, self._rays_from_world), _ROWS, _COLUMNS)
        cells -= self._first_row * _COLUMNS
        ends = abs(self._clear.take(cells, mode="clip"))
        return (cells >= 0) & (cells < self._clear.size) & (abs(ends - ranges) < _ABOUT)

    def pierces(self, points: np.ndarray, world_from_points: np.ndarray) -> np.ndarray:
        """See `FreeSpace.pierces`."""
        local = moved(np.ascontiguousarray(points, np.float32), self._rays_from_world @ world_from_points)
        empty = _empty(self._clear, self._first_row, local, *self._noise, self._sure_range, True)
        keys = _keys(*directions(local[empty], _ROWS, _COLUMNS))  # A lone return's own place is not empty.
        empty[empty] = np.equal(*np.searchsorted(self._lone_keys, [keys - self._noise[0], keys + self._noise[0]]))
        return empty


def _keys(cells: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Numbers that sort returns by their cell, and within a cell by their range in metres."""
    return 1e4 * cells + ranges


@njit(inline="always")
def _angle(y: Any, x: Any) -> Any:
    """arctan2 to 0.0001 rad, in a form that vectorises."""
    t = min(abs(x), abs(y)) / max(abs(x), abs(y), np.float32(1e-12))
    s = t * t
    a = t * (np.float32(0.999214) + s * (np.float32(-0.321175) + s * (np.float32(0.146264) - s * np.float32(0.038987))))
    a = np.float32(np.pi / 2) - a if abs(y) > abs(x) else a
    a = np.float32(np.pi) - a if x < 0 else a
    return -a if y < 0 else a


@njit(cache=True, nogil=True, fastmath=KEEPING_NAN, error_model="numpy")
def directions(points: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each point's cell in a [rows, columns] grid over the sphere, and its range, or 0 for no return."""
    cells, ranges, flat = np.empty(len(points), np.int32), np.empty(len(points), np.float32), points.ravel()
    up, around, zero = np.float32(rows / np.pi), np.float32(columns / 2 / np.pi), np.float32(0)
    for i in range(len(points)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        distance = np.sqrt(x * x + y * y + z * z)
        valid = (distance > np.float32(0.01)) & (distance < np.float32(1000))
        x, y, z = (x if valid else zero), (y if valid else zero), (z if valid else zero)
        row = np.int32(_angle(z, np.sqrt(x * x + y * y)) * up + np.float32(rows / 2))
        column = np.int32(_angle(y, x) * around + np.float32(columns / 2))
        cells[i] = np.minimum(row, rows - 1) * columns + np.minimum(column, columns - 1)
        ranges[i] = distance if valid else zero
    return cells, ranges


@njit(cache=True, nogil=True)
def _clearances(cells: np.ndarray, ranges: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, float]:
    """Returns the range image, its first row, a histogram of the rows between beams, and the rays to a cell.

    A cell holds how far its direction is clear. That is negative between two beams, and 0 where it is unknown.
    """
    low, high = _ROWS * _COLUMNS, 0
    for i in range(len(cells)):
        if ranges[i] > 0:
            low, high = min(low, cells[i]), max(high, cells[i])
    first = min(low, high) // _COLUMNS
    clear = np.zeros((high // _COLUMNS - first + 1, _COLUMNS), np.float32)
    flat, rays = clear.ravel(), 0
    for i in range(len(cells)):
        if ranges[i] > 0:
            cell = cells[i] - first * _COLUMNS
            flat[cell] = min(flat[cell] if flat[cell] > 0 else np.float32(np.inf), ranges[i])
            rays += 1
    below, gaps = np.full(_COLUMNS, -_ROWS), np.zeros(_MAX_ROW_GAP + 1, np.int64)
    for row in range(len(clear)):
        line, left = clear[row], -_COLUMNS
        for column in range(-_MAX_COLUMN_GAP, _COLUMNS):  # from a negative index, to close the circle
            if line[column] > 0:
                if 1 < column - left <= _MAX_COLUMN_GAP:
                    for between in range(left + 1, column):
                        line[between] = min(line[left], line[column])
                left = column
        for column in range(_COLUMNS):
            if line[column] > 0:
                gap = row - below[column]
                gaps[gap if gap <= _MAX_ROW_GAP else 0] += 1
                if 1 < gap <= _MAX_ROW_GAP:
                    nearer = min(line[column], clear[below[column], column])
                    for between in range(below[column] + 1, row):
                        clear[between, column] = -nearer
                below[column] = row
    return clear, first, gaps, rays / max(gaps.sum(), 1)


@njit(cache=True, nogil=True)
def _empty(
    clear: np.ndarray, first: int, points: np.ndarray, margin: float, share: float, reach: float, pierced: bool
) -> np.ndarray:
    """Says which points the rays pass on every side. If they are to be `pierced`, a beam must also cross them."""
    cells, ranges = directions(points, _ROWS, _COLUMNS)
    empty, flat = np.zeros(len(cells), np.bool_), clear.ravel()
    for i in range(len(cells)):
        cell, distance = cells[i] - first * _COLUMNS, ranges[i]
        beyond = distance * (1 + share) + margin
        if not (0 <= cell < len(flat) and abs(flat[cell]) > beyond and 0.2 < distance < reach):
            continue
        row, column = divmod(cell, _COLUMNS)
        doubt = _POSE_ERROR * (1 + pierced) / distance
        rows, columns = 1 + int(doubt / _ROW), 1 + int(doubt / _COLUMN)
        if row < rows or row + rows >= len(clear):
            continue
        crossed = not pierced
        for near in range(row - rows // 3, row + rows // 3 + 1):
            crossed |= clear[near, column] > 0
        empty[i] = crossed and _all_beyond(clear, row - rows, row + rows, column - columns, column + columns, beyond)
    return empty


@exact
def _all_beyond(clear: np.ndarray, low: int, high: int, first: int, last: int, beyond: float) -> bool:
    wrap = _COLUMNS if last >= _COLUMNS else 0
    for row in range(low, high + 1):
        for column in range(first - wrap, last - wrap + 1):
            if abs(clear[row, column]) <= beyond:
                return False
    return True
