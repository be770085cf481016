"""The robot's own body: what keeps its place in the sensor's frame, while it passes through space seen empty.

Level ground and a corridor's walls keep their place too, but nothing ever sees through them.
"""

from collections import deque

import numpy as np

from panogs_ros.core.frame import Scan
from panogs_ros.core.geometry import separation, squared_lengths, transform
from panogs_ros.core.vectors import serial
from panogs_ros.motion.free_space import FreeSpace
from panogs_ros.motion.range_image import directions

_ROWS, _COLUMNS = 120, 240  # cells of 1.5 degrees, coarse enough that each scan hits the same ones
# Cells near a cell; further up and down, as the outermost beams are never enclosed by others.
_AROUND = np.add.outer(np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) * _COLUMNS, [0, -1, 1]).ravel()
_STEP, _TURN = 0.15, 0.15  # metres or radians between updates; a robot at rest learns and forgets nothing
_STEADY = 0.04  # metres by which the range to a rigid part may vary
_THICKNESS, _DEPTH = 0.15, 0.35  # metres in front of a part, and behind it, that belong to it
_MAX_CONFIDENCE = 40  # updates; the cap lets the model forget a part that was taken off


class Body:
    """Learns the directions and ranges at which the sensor sees the robot itself, within `reach` metres."""

    def __init__(self, reach: float) -> None:
        self._reach = reach
        self._ranges = np.zeros(_ROWS * _COLUMNS, np.float32)  # to the nearest thing in each direction
        self._confidence = np.zeros(_ROWS * _COLUMNS, np.int32)  # rises while that range holds
        self._carried = np.zeros(_ROWS * _COLUMNS, bool)  # through space seen empty
        self._views: deque[FreeSpace] = deque(maxlen=8)  # of every third update
        self._updates = 0
        self._pose: np.ndarray | None = None

    def learn(self, scan: Scan, free: FreeSpace) -> None:
        """Updates the model from a scan and its free space, if the robot has moved since the last update."""
        if self._pose is not None:
            distance, angle = separation(self._pose, scan.world_from_sensor)
            if distance < _STEP and angle < _TURN:
                return
        self._pose = scan.world_from_sensor
        _, points, cells, ranges = _as_measured(scan, self._reach)
        closest = _closest(cells, ranges)
        now = np.append(ranges, np.float32(0))[closest]
        held = (now > 0) & (abs(now - self._ranges) < _STEADY)
        self._confidence = np.clip(self._confidence + np.where(held, 1, -2), 0, _MAX_CONFIDENCE)
        self._ranges = np.where(self._confidence > 0, self._ranges, now)
        self._carried &= self._confidence > 0
        unsure = np.flatnonzero(held & ~self._carried)
        places = transform(self._pose, points[closest[unsure]])
        for view in self._views:
            self._carried[unsure] |= view.surrounds(places)
        if self._updates % 3 == 0:
            self._views.append(free)
        self._updates += 1

    def find(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the points that are on the body, and of those that only keep their place so far."""
        # The body has been there all along; someone who falls into step with the robot has not.
        held = self._confidence >= max(0.6 * min(self._updates, _MAX_CONFIDENCE), 1)
        steady = np.where(held, self._ranges, np.float32(-1))
        body = np.where(self._carried, steady, np.float32(-1))
        near, _, cells, ranges = _as_measured(scan, self._reach)
        on_body, held = _match(body, steady, cells, ranges)
        return near[on_body], near[held]


def _as_measured(scan: Scan, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the numbers, points, cells and ranges of the raw returns in reach. Deskewing would smear the body."""
    squares = squared_lengths(scan.frame.points)
    near = np.flatnonzero((squares > 1e-4) & (squares < reach**2))
    points = np.ascontiguousarray(scan.frame.points.take(near, 0), np.float32)
    cells, ranges = directions(points, _ROWS, _COLUMNS)
    return near, points, cells, ranges


@serial
def _closest(cells: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Returns the number of the nearest return in each cell, or -1."""
    closest = np.full(_ROWS * _COLUMNS, -1)
    for i, cell in enumerate(cells):
        if closest[cell] < 0 or ranges[i] < ranges[closest[cell]]:
            closest[cell] = i
    return closest


@serial
def _match(
    body: np.ndarray, steady: np.ndarray, cells: np.ndarray, ranges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Says which points are at the range of `body` in or near their cell, and which at that of `steady` in it."""
    on_body, held = np.zeros(len(cells), np.bool_), np.zeros(len(cells), np.bool_)
    near = np.zeros(_ROWS * _COLUMNS, np.bool_)
    for cell in range(len(body)):
        if body[cell] > 0:
            for step in _AROUND:
                near[(cell + step) % len(near)] = True
    for i, cell in enumerate(cells):
        held[i] = abs(steady[cell] - ranges[i]) < _THICKNESS
        if near[cell]:
            for step in _AROUND:
                if -_THICKNESS < ranges[i] - body[(cell + step) % len(body)] < _DEPTH:
                    on_body[i] = True
                    break
    return on_body, held
