"""A scan's points above the ground, one for each voxel, sorted into upright columns so that neighbours are at hand."""

from typing import NamedTuple

import numpy as np
from numba import njit

from panogs_ros.core.vectors import inlined, minus, row_of, serial

TALLEST = 4.5  # metres; nothing higher above the ground is part of a mover
_ITERATIONS = 12  # of ICP at most, which bounds its time
_FEW = 48  # points that a thing is aligned by. More would be steadier, but slower.
_LONG, _END = 2.0, 0.4  # metres: the length from which a thing is aligned by its ends, and that of an end


class Samples(NamedTuple):
    """One mean point for each occupied voxel above the ground, sorted by column."""

    points: np.ndarray  # [S, 3] float32 about the sensor, in the world's axes
    heights: np.ndarray  # [S] above the ground
    starts: np.ndarray  # [side * side + 1] the first sample of each column, two voxels wide
    side: int
    voxel: float
    beam_gap: float  # radians


@njit(cache=True, nogil=True)
def take_samples(
    points: np.ndarray, heights: np.ndarray, lowest: float, voxel: float, reach: float, beam_gap: float
) -> tuple[Samples, np.ndarray]:
    """Samples [N, 3] points whose heights are over `lowest`. Also returns each point's sample, or -1."""
    side, layers = int(reach / voxel) + 2, int(TALLEST / voxel) + 1
    starts, keys = np.zeros(side * side + 1, np.uint32), np.empty(len(points), np.uint32)
    columns, raised, count = np.empty(len(points), np.uint32), np.empty(len(points), np.uint32), 0
    for point in range(len(points)):
        raised[count] = point
        count += (heights[point] > lowest) & (heights[point] < TALLEST)
    raised = raised[:count]
    for i in raised:
        x, y = int(points[i, 0] * (1 / voxel) + side), int(points[i, 1] * (1 / voxel) + side)
        columns[i], keys[i] = (x >> 1) * side + (y >> 1), int(heights[i] * (1 / voxel)) * 4 + (x & 1) * 2 + (y & 1)
        starts[columns[i]] += 1
    for column in range(side * side):
        starts[column + 1] += starts[column]
    order = np.empty(len(raised), np.uint32)
    for i in raised:
        starts[columns[i]] -= 1
        order[starts[columns[i]]] = i
    sums, sample_of = np.zeros((len(raised), 4), np.float32), np.full(len(points), -1, np.int32)
    latest, levels, count = np.full(4 * layers, -1, np.int32), np.empty(len(raised), np.float32), 0
    for column in range(side * side):
        first, starts[column] = starts[column], count
        for place in range(first, starts[column + 1]):
            i = order[place]
            if latest[keys[i]] < starts[column]:
                latest[keys[i]], levels[count] = count, heights[i]
                count += 1
            sample_of[i] = sample = latest[keys[i]]
            for k in range(3):
                sums[sample, k] += points[i, k]
            sums[sample, 3] += 1
    starts[-1] = count
    means = np.empty((count, 3), np.float32)
    for sample in range(count):
        for k in range(3):
            means[sample, k] = sums[sample, k] / sums[sample, 3]
    return Samples(means, levels[:count].copy(), starts, side, voxel, beam_gap), sample_of


@inlined
def _window(
    side: int, voxel: float, beam_gap: float, x: float, y: float, voxels: float
) -> tuple[float, float, int, int, int, int]:
    """Returns a search radius, a weight on height, and the ranges of columns to search.

    The radius grows with range, and the weight lets it span the gap between beams.
    """
    distance, scale = np.sqrt(x * x + y * y), 0.5 / voxel
    radius = voxels * (voxel + 0.003 * distance)
    squash = min(1.0, radius / (0.6 * voxels * distance * beam_gap + 1e-6))
    u, v, r = x * scale + side / 2, y * scale + side / 2, radius * scale
    return radius, squash, max(int(u - r), 0), min(int(u + r) + 1, side), max(int(v - r), 0), min(int(v + r) + 1, side)


@inlined
def _apart(points: np.ndarray, j: int, x: float, y: float, z: float, squash: float) -> float:
    return (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (squash * (points[j, 2] - z)) ** 2


@inlined
def _nearest(points: np.ndarray, starts: np.ndarray, grid: tuple, query: tuple, voxels: float) -> np.int64:
    (x, y, z), (side, voxel, beam_gap), found = query, grid, np.int64(-1)
    radius, squash, u0, u1, v0, v1 = _window(side, voxel, beam_gap, x, y, voxels)
    best = radius * radius
    for u in range(u0, u1 if v0 < v1 else 0):
        for j in range(starts[u * side + v0], starts[u * side + v1]):
            apart = _apart(points, j, x, y, z, squash)
            best, found = min(best, apart), np.int64(j) if apart < best else found
    return found


@serial
def nearest(samples: Samples, queries: np.ndarray, origin: tuple, voxels: float) -> np.ndarray:
    """The nearest sample within about so many voxels of each of [M, 3] queries, or -1. The sensor is at `origin`."""
    found, (points, _, starts, side, voxel, beam_gap) = np.empty(len(queries), np.int64), samples
    for i in range(len(queries)):
        found[i] = _nearest(points, starts, (side, voxel, beam_gap), minus(row_of(queries, i), origin), voxels)
    return found


@serial
def share(samples: Samples, queries: np.ndarray, origin: tuple) -> float:
    """Returns the share of [M, 3] queries that lie on samples."""
    count = 0
    for found in nearest(samples, queries, origin, 1.0):
        count += found >= 0
    return count / len(queries)


@serial
def claim(
    samples: Samples, queries: np.ndarray, voxels: float, owner: int, owners: np.ndarray, distances: np.ndarray
) -> None:
    """Gives `owner` the samples near its queries, unless another's queries were nearer."""
    points, _, starts, side, voxel, beam_gap = samples
    for i in range(len(queries)):
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        radius, squash, u0, u1, v0, v1 = _window(side, voxel, beam_gap, x, y, voxels)
        for u in range(u0, u1 if v0 < v1 else 0):
            for j in range(starts[u * side + v0], starts[u * side + v1]):
                apart = _apart(points, j, x, y, z, squash)
                if apart < min(radius * radius, distances[j]):
                    distances[j], owners[j] = apart, owner


@serial
def connect(samples: Samples, among: np.ndarray, voxels: float) -> np.ndarray:
    """Numbers the connected groups of the samples in the [S] mask `among`. The others get -1."""
    (points, _, starts, side, voxel, beam_gap), waiting = samples, among.copy()
    groups, stack, count = np.full(len(points), -1), np.empty(len(points), np.int32), 0
    for seed in range(len(points)):
        if not waiting[seed]:
            continue
        waiting[seed], stack[0], size = False, seed, 1
        while size:
            size -= 1
            i = stack[size]
            groups[i], x, y, z = count, points[i, 0], points[i, 1], points[i, 2]
            radius, squash, u0, u1, v0, v1 = _window(side, voxel, beam_gap, x, y, voxels)
            for u in range(u0, u1):
                for j in range(starts[u * side + v0], starts[u * side + v1]):
                    if waiting[j] and _apart(points, j, x, y, z, squash) < radius * radius:
                        waiting[j], stack[size] = False, j
                        size += 1
        count += 1
    return groups


@serial
def few(points: np.ndarray) -> np.ndarray:
    """Picks enough of a thing's points to align it by. Of a long one mostly the ends, as its side fits anywhere."""
    if len(points) <= _FEW:
        return points
    x = y = xx = xy = yy = 0.0
    for i in range(len(points)):
        u, v = points[i, 0] - points[0, 0], points[i, 1] - points[0, 1]
        x, y, xx, xy, yy = x + u, y + v, xx + u * u, xy + u * v, yy + v * v
    yaw = np.arctan2(2 * (xy - x * y / len(points)), xx - yy - (x * x - y * y) / len(points)) / 2
    along, first, last = np.empty(len(points)), 1e30, -1e30
    for i in range(len(points)):
        along[i] = points[i, 0] * np.cos(yaw) + points[i, 1] * np.sin(yaw)
        first, last = min(first, along[i]), max(last, along[i])
    chosen, part = np.empty((_FEW, 3)), np.empty(len(points), np.int64)
    for turn in range(3):  # all of it, its back and its front
        count = 0
        for i in range(len(points)):
            part[count] = i
            count += turn == 0 or last - first <= _LONG or (along[i] - first if turn == 1 else last - along[i]) < _END
        for i in range(turn, _FEW, 3):
            chosen[i, 0], chosen[i, 1], chosen[i, 2] = row_of(points, part[i * count // _FEW])
    return chosen


@serial
def align(samples: Samples, queries: np.ndarray, origin: tuple, voxels: float) -> tuple[tuple, float]:
    """ICP for a shift alone. Returns it, and the share of the queries that then lie on samples.

    Beams cross a thing at any height, so they say little of its rise, and the shift is level.
    """
    (points, _, starts, side, voxel, beam_gap), x, y = samples, 0.0, 0.0
    for _iteration in range(_ITERATIONS):
        step_x, step_y, pairs = 0.0, 0.0, 0
        for i in range(len(queries)):
            query = minus(row_of(queries, i), minus(origin, (x, y, 0.0)))
            j = _nearest(points, starts, (side, voxel, beam_gap), query, voxels)
            if j >= 0:
                step_x, step_y, pairs = step_x + points[j, 0] - query[0], step_y + points[j, 1] - query[1], pairs + 1
        gain = 1.5 / max(pairs, 1)  # pairs along a surface hold it back
        x, y = x + gain * step_x, y + gain * step_y
        if gain * (abs(step_x) + abs(step_y)) < 0.05 * voxel:
            break
    return (x, y, 0.0), share(samples, queries, minus(origin, (x, y, 0.0)))
