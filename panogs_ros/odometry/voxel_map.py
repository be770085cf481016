"""A hashed grid of points, which gives the plane of the surface near any place."""

from typing import NamedTuple

import numpy as np

from panogs_ros.core.vectors import dot, inlined, minus, row_of, serial
from panogs_ros.voxels.plane_fit import fit_plane

_SPACING = 0.25  # voxels between the points that are kept
_PER_VOXEL = 20  # points; a flat surface fills about 14 at that spacing
_MIN_NEIGHBOURS = 5  # points for a plane; three always lie on one, and four often do
_NEAR = 0.55  # voxels; the radius of the small neighbourhood, which competes with that of a whole voxel
_ROUGHNESS = 0.03  # voxels; no surface counts as thinner, so that a few points in a row make no plane
# The sine of the angle between a ray and a surface. One ring of a LiDAR looks like a plane through the sensor.
_GRAZING = 0.04


class Voxels(NamedTuple):
    """An open-addressed hash table. It has H slots, a power of two, and room for H / 2 voxels."""

    size: float  # metres
    keys: np.ndarray  # [H] int64, or -1 for a free slot
    rows: np.ndarray  # [H] each slot's row of the arrays below
    counts: np.ndarray  # [H / 2] points in each voxel
    cells: np.ndarray  # [H / 2, 3] int64 indices of each voxel
    offsets: np.ndarray  # [H / 2, _PER_VOXEL, 3] float32, in voxels from the voxel's lowest corner


class Planes(NamedTuple):
    """The surface of a map near each of N places."""

    points: np.ndarray  # [N, 3] the map's nearest point
    normals: np.ndarray  # [N, 3] zeros where there is no plane
    flatness: np.ndarray  # [N] from 0 for no plane to nearly 1; -1 where the map has no point within a voxel


class VoxelMap:
    """A hashed grid that keeps the first points in each voxel, so that later errors do not move a surface."""

    def __init__(self, size: float) -> None:
        self._voxels, self._used = _empty(size, 0), 0

    def add(self, points: np.ndarray) -> None:
        """Adds [N, 3] float64 points."""
        if self._used + len(points) > len(self._voxels.counts):
            known = self.points()
            self._voxels = _empty(self._voxels.size, 2 * self._used + len(points))
            self._used = _insert(self._voxels, 0, known)
        self._used = _insert(self._voxels, self._used, points)

    def points(self) -> np.ndarray:
        """Returns all the [M, 3] points that are kept."""
        return _points(self._voxels, self._used)

    def planes(self, places: np.ndarray, sensor: np.ndarray) -> Planes:
        """Fits the surface at each of [N, 3] float64 places, which were seen from the sensor's [3] position."""
        return Planes(*_planes(self._voxels, places, tuple(sensor.tolist())))


def _empty(size: float, room: int) -> Voxels:
    rows = 1 << room.bit_length()
    table = np.full(2 * rows, -1), np.empty(2 * rows, np.int32)
    contents = np.zeros(rows, np.int32), np.empty((rows, 3), np.int64), np.empty((rows, _PER_VOXEL, 3), np.float32)
    return Voxels(size, *table, *contents)


@inlined
def _slot(keys: np.ndarray, x: int, y: int, z: int) -> tuple[int, int]:
    """The slot that holds a voxel, or else the free one for it, and the voxel's key."""
    key = (x & 0x1FFFFF) << 42 | (y & 0x1FFFFF) << 21 | z & 0x1FFFFF
    slot = ((x * 73856093 ^ y * 19349669) + z) & (len(keys) - 1)
    while keys[slot] != key and keys[slot] >= 0:
        slot = (slot + 1) & (len(keys) - 1)
    return slot, key


@inlined
def _locate(points: np.ndarray, i: int, size: float) -> tuple[tuple, tuple]:
    """A point's voxel, and its offset in that."""
    x, y, z = points[i, 0] / size, points[i, 1] / size, points[i, 2] / size
    cell = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    return cell, (x - cell[0], y - cell[1], z - cell[2])


@serial
def _insert(voxels: Voxels, used: int, points: np.ndarray) -> int:
    """Adds the points that are not too near to a kept one, and returns how many voxels are then in use."""
    size, keys, rows, counts, cells, offsets = voxels
    for i in range(len(points)):
        (x, y, z), (u, v, w) = _locate(points, i, size)
        slot, key = _slot(keys, x, y, z)
        if keys[slot] < 0:
            keys[slot], rows[slot] = key, used
            cells[used, 0], cells[used, 1], cells[used, 2] = x, y, z
            used += 1
        row = rows[slot]
        count = counts[row]
        for j in range(count):
            step = offsets[row, j, 0] - u, offsets[row, j, 1] - v, offsets[row, j, 2] - w
            if dot(step, step) < _SPACING**2:
                count = _PER_VOXEL
                break
        if count < _PER_VOXEL:
            offsets[row, count, 0], offsets[row, count, 1], offsets[row, count, 2] = u, v, w
            counts[row] += 1
    return used


@serial
def _points(voxels: Voxels, used: int) -> np.ndarray:
    size, _, _, counts, cells, offsets = voxels
    points, count = np.empty((counts.sum(), 3)), 0
    for row in range(used):
        for j in range(counts[row]):
            for k in range(3):
                points[count, k] = (cells[row, k] + offsets[row, j, k]) * size
            count += 1
    return points


@serial
def _planes(voxels: Voxels, places: np.ndarray, sensor: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, keys, rows, counts, _, offsets = voxels
    anchors, normals, flatness = places.copy(), np.zeros(places.shape), np.full(len(places), -1.0)
    around = np.empty((27 * _PER_VOXEL + 1, 3))  # in voxels from the place
    for i in range(len(places)):
        (x, y, z), (u, v, w) = _locate(places, i, size)
        count = 0
        for other in range(27):
            dx, dy, dz = other // 9 - 1, other // 3 % 3 - 1, other % 3 - 1
            if _gap(dx, u) ** 2 + _gap(dy, v) ** 2 + _gap(dz, w) ** 2 >= 1:
                continue
            slot, _ = _slot(keys, x + dx, y + dy, z + dz)
            row = rows[slot]
            for j in range(counts[row] if keys[slot] >= 0 else 0):
                a, b, c = offsets[row, j, 0] + dx - u, offsets[row, j, 1] + dy - v, offsets[row, j, 2] + dz - w
                around[count, 0], around[count, 1], around[count, 2] = a, b, c
                count += a * a + b * b + c * c < 1
        if not count:
            continue
        nearest, least = (0.0, 0.0, 0.0), 1.0
        for j in range(count):
            if dot(row_of(around, j), row_of(around, j)) < least:
                nearest, least = row_of(around, j), dot(row_of(around, j), row_of(around, j))
        # A radius of 2 voxels about the nearest point holds every neighbour.
        ray, flatness[i] = minus(row_of(places, i), sensor), 0.0
        for radius in (_NEAR, 2.0):
            normal, flat = _plane_within(around, count, nearest, radius)
            if flat > flatness[i] and dot(normal, ray) ** 2 > _GRAZING**2 * dot(ray, ray):
                (normals[i, 0], normals[i, 1], normals[i, 2]), flatness[i] = normal, flat
        for k in range(3):
            anchors[i, k] += nearest[k] * size
    return anchors, normals, flatness


@inlined
def _gap(step: int, offset: float) -> float:
    """Along one axis, how many voxels lie between a place and the voxel `step` (-1, 0 or 1) from its own."""
    return max(step - offset, offset - step - 1, 0.0)


@inlined
def _plane_within(points: np.ndarray, count: int, centre: tuple, radius: float) -> tuple[tuple, float]:
    """The normal and the flatness of those of the first `count` points that lie within a radius."""
    n = x = y = z = xx = xy = xz = yy = yz = zz = 0.0
    for j in range(count):
        a, b, c = minus(row_of(points, j), centre)
        inside = 1.0 if a * a + b * b + c * c < radius * radius else 0.0
        a, b, c = a * inside, b * inside, c * inside
        n, x, y, z = n + inside, x + a, y + b, z + c
        xx, xy, xz, yy, yz, zz = xx + a * a, xy + a * b, xz + a * c, yy + b * b, yz + b * c, zz + c * c
    if n < _MIN_NEIGHBOURS:
        return (0.0, 0.0, 0.0), 0.0
    normal, thickness, width = fit_plane(n, (x, y, z), (xx, xy, xz, yy, yz, zz))
    return normal, 1 - np.sqrt((thickness + _ROUGHNESS**2) / (width + _ROUGHNESS**2))


@serial
def one_per_voxel(points: np.ndarray, size: float) -> np.ndarray:
    """Returns the indices of the first of [N, 3] points in each voxel."""
    slots = 2
    while slots < 2 * len(points):
        slots *= 2
    keys, chosen, count = np.full(slots, -1), np.empty(len(points), np.int64), 0
    for i in range(len(points)):
        (x, y, z), _ = _locate(points, i, size)
        slot, key = _slot(keys, x, y, z)
        chosen[count] = i
        count += keys[slot] < 0
        keys[slot] = key
    return chosen[:count]
