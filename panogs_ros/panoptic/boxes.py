"""Upright oriented boxes around groups of points. A box is a row of 7 numbers: centre, size and yaw."""

import numpy as np

from panogs_ros.core.vectors import inlined, serial

_YAWS = 18  # directions that are tried in a quarter turn, so 5 degrees apart
_SAMPLE = 400  # points of a group that are looked at; more hardly move a box
_TRIMMED = 0.01  # the share of a group's points that may lie outside each face of its box
_STRAYS = 0.05  # the share that may lie outside a face if a gap parts them from the rest
_GAP = 2  # voxels of empty space that make such a gap
_RARELY_HIT = 0.15  # of a neighbour's hits; the tail of a sensor's noise, and pixels that fly off an edge, get fewer
_GROUND_BAND = 3  # voxels; the ground takes the anchors up to about this height from whatever stands on it
_LEGS = 0.9  # metres; the highest that a table or a counter stands on legs that were not seen

_GOLDEN = (5**0.5 - 1) / 2  # Steps of this share spread a sample evenly, and never fall in time with a scan's rows.
_ANGLES = np.arange(2 * _YAWS) * np.pi / 2 / _YAWS
_AXES = np.vstack([np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES]), [0, 0, 1]])


def fit_boxes(points: np.ndarray, groups: np.ndarray, voxel: float) -> np.ndarray:
    """Fits a [G, 7] box to each group of [N, 3] anchors, with its long side first. A few strays do not stretch it.

    The yaw is that at which the anchors lie closest to the sides (Zhang et al., 2017). The smallest box would be
    turned wrongly around a car that was seen from one corner.
    """
    ends = np.bincount(groups).cumsum()
    return _as_boxes(*_fit(points, np.argsort(groups, kind="stable"), ends, _AXES, voxel))


def is_noise(hits: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Says which of [N] anchors the sensor hit far less often than one of their [N, K] neighbours (-1 for none)."""
    return hits < _RARELY_HIT * np.r_[hits, 0][neighbours].max(1)


def extend_to_ground(boxes: np.ndarray, floors: np.ndarray, contacts: np.ndarray, voxel: float) -> np.ndarray:
    """Extends the [G, 7] boxes of objects that stand on the ground down to it. Legs and wheels are seldom mapped.

    `floors` are the ground's z under each object, and `contacts` the [E, 2] objects that touch. An object stands if it
    is broader than the gap under it, and no larger one carries it. So a table does, but a picture or a pillow does not.
    """
    gaps, breadths = boxes[:, 2] - boxes[:, 5] / 2 - floors, np.sqrt(boxes[:, 3] * boxes[:, 4])
    upper, lower = contacts.T
    carries = (breadths[lower] > breadths[upper]) & (gaps[lower] < gaps[upper] - _GAP * voxel)
    carries &= (abs(offsets_in(boxes[upper], boxes[lower])) < boxes[lower, 3:5] / 2).all(1)
    breadths[upper[carries]] = 0
    gaps *= (gaps > 0) & (gaps < np.maximum(breadths.clip(max=_LEGS), _GROUND_BAND * voxel))
    return boxes + gaps[:, None] * (0, 0, -0.5, 0, 0, 1, 0)


def offsets_in(others: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How far the centre of each of [N, 7] other boxes lies from that of its box: [N, 2] along it and across it."""
    offsets = ((others[:, :2] - boxes[:, :2]) @ (1, 1j)) * np.exp(-1j * boxes[:, 6])
    return np.column_stack([offsets.real, offsets.imag])


def enclosing(boxes: np.ndarray) -> np.ndarray:
    """The [7] box of least perimeter around a few boxes. It calls no kernel, as loading one is too slow for a query."""
    along = corners(boxes).reshape(-1, 3) @ _AXES.T
    low, high = along.min(0, keepdims=True), along.max(0, keepdims=True)
    lengths = high - low
    return _as_boxes(low, high, (lengths[:, :_YAWS] + lengths[:, _YAWS:-1]).argmin(1))[0]


def corners(boxes: np.ndarray) -> np.ndarray:
    """The [G, 8, 3] corners of [G, 7] boxes."""
    x, y, z = np.moveaxis((np.array(list(np.ndindex(2, 2, 2))) - 0.5) * boxes[:, None, 3:6], 2, 0)
    cosine, sine = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    return boxes[:, None, :3] + np.dstack([cosine * x - sine * y, sine * x + cosine * y, z])


def _as_boxes(low: np.ndarray, high: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Makes boxes from [G, A] extents along all of `_AXES`, and from the [G] axis that each box has as one side."""
    sides = np.column_stack([first, first + _YAWS, np.full_like(first, -1)])  # [G, 3] rows of the axes
    sizes = np.take_along_axis(high - low, sides, 1)
    centres = np.einsum("gs,gsx->gx", np.take_along_axis((high + low) / 2, sides, 1), _AXES[sides])
    across = sizes[:, 1] > sizes[:, 0]
    sizes[across] = sizes[across][:, [1, 0, 2]]
    return np.column_stack([centres, sizes, _ANGLES[first] - across * np.pi / 2])


@serial
def _fit(
    points: np.ndarray, order: np.ndarray, ends: np.ndarray, axes: np.ndarray, voxel: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the arguments of `_as_boxes`. `order` lists the points group by group, and each group stops at its end."""
    low, high = np.empty((len(ends), len(axes))), np.empty((len(ends), len(axes)))
    first, along, outermost = np.zeros(len(ends), np.int64), np.empty((len(axes), _SAMPLE)), np.empty(_SAMPLE)
    for group in range(len(ends)):
        start = ends[group - 1] if group else 0
        size = ends[group] - start
        count = min(size, _SAMPLE)
        for i in range(count):
            p = order[start + (i if size == count else int(i * _GOLDEN % 1 * size))]
            for k in range(len(axes)):
                along[k, i] = points[p, 0] * axes[k, 0] + points[p, 1] * axes[k, 1] + points[p, 2] * axes[k, 2]
        for k in range(len(axes)):
            low[group, k] = _face(along[k], count, 1.0, voxel, outermost)
            high[group, k] = _face(along[k], count, -1.0, voxel, outermost)
        best = 0.0
        for k in range(_YAWS):
            j, closeness = k + _YAWS, 0.0
            for i in range(count):
                to_side = min(abs(along[k, i] - low[group, k]), abs(high[group, k] - along[k, i]))
                to_end = min(abs(along[j, i] - low[group, j]), abs(high[group, j] - along[j, i]))
                closeness += 1 / max(min(to_side, to_end), voxel)
            # Among yaws that fit equally well, as around a round thing, the smallest box wins.
            closeness /= (high[group, k] - low[group, k] + high[group, j] - low[group, j]) ** 2
            if closeness > best:
                best, first[group] = closeness, k
    return low, high, first


@inlined
def _face(values: np.ndarray, count: int, sign: float, voxel: float, outermost: np.ndarray) -> float:
    """Where the first `count` values begin without their strays, or where they end if `sign` is -1."""
    last = int(_STRAYS * count)
    for i in range(last + 1):
        outermost[i] = 1e30
    for i in range(count):  # An insertion sort, which keeps only the smallest.
        value, slot = sign * values[i], last
        if value < outermost[last]:
            while slot and outermost[slot - 1] > value:
                outermost[slot], slot = outermost[slot - 1], slot - 1
            outermost[slot] = value
    while last and outermost[last] - outermost[last - 1] < _GAP * voxel:
        last -= 1
    # Anchors lie inside their voxels, so the surface reaches a little beyond them.
    return sign * (max(outermost[last], outermost[int(_TRIMMED * count)] - voxel / 4) - voxel / 4)
