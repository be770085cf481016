"""Merges the objects that have one class and are pieces of one thing, such as a toilet's bowl and its tank."""

import numpy as np

from panogs_ros.language.sizes import size_errors
from panogs_ros.panoptic.boxes import enclosing, offsets_in
from panogs_ros.panoptic.regions import Regions

_PIECE = 0.5  # An object is a piece of one that it touches if it has less than this share of that one's anchors.
_LEEWAY = 0.1  # of a box's length, by which a centre may lie outside it and still stand in the same place
_ROOMY = 1.4  # A thing may take in pieces up to this factor of its ordinary size. At 1.6, neighbours merged in rooms.
_GROWTH = 1.1  # A thing that is larger than that already may still grow by this factor.
_GAP = 0.1  # the widest gap between two pieces of one thing, as a share of the ordinary length of their class


def merge_instances(regions: Regions, classes: np.ndarray, chances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[O] the object whose instance each belongs to.

    Each object has the chance of its class, and that class as a row of the ordinary `sizes`, or -1 if it stays alone.
    A class whose size is NaN merges by touch.
    """
    sized = (classes >= 0) & np.isfinite(sizes[classes, 0])
    owners = merge_touching(regions, (classes + 1) * ~sized)
    # The piece that is most like a whole thing comes first, so that no overgrown object swallows it.
    large, small = size_errors(regions.boxes[:, 3:6], sizes[classes])
    order = np.argsort(-chances * np.exp(-large - 2 * small), kind="stable")
    for number in np.unique(classes[sized]):
        rows = order[((classes == number) & (regions.sizes > 0))[order]]
        owners[rows] = rows[_merge_by_size(regions.boxes[rows], sizes[number])]
    return owners


def merge_touching(regions: Regions, labels: np.ndarray) -> np.ndarray:
    """[O] the object that each belongs to. An object joins a larger one that it touches, if they have one label.

    That one must be much larger, or stand in the same place, as a bench's seat does with its back.
    """
    owners, (small, large) = np.arange(len(labels)), regions.contacts.T
    joins = (labels[small] > 0) & (labels[small] == labels[large])
    small, large = small[joins], large[joins]
    few, many = regions.sizes[small], regions.sizes[large]
    lesser = (few < many) | ((few == many) & (small < large))
    ours, theirs = regions.boxes[small], regions.boxes[large]
    joins = (few < _PIECE * many) | (lesser & (_stands_in(ours, theirs) | _stands_in(theirs, ours)))
    owners[small[joins]] = large[joins]
    while (owners != owners[owners]).any():
        owners = owners[owners]
    return owners


def _merge_by_size(boxes: np.ndarray, ordinary: np.ndarray) -> np.ndarray:
    """[N] the owner of each of some [N, 7] boxes of one class, which are given with the most trusted first.

    Neighbours join while together they are no larger than an `ordinary` one. So the halves of a bed become one bed,
    and two chairs side by side stay two.
    """
    owners = np.arange(len(boxes))
    for first in range(len(boxes)):
        if owners[first] != first:
            continue
        box, rest = boxes[first], first + 1 + np.flatnonzero(owners[first + 1 :] > first)
        rest = rest[(owners[rest] == rest) & (box_gaps(box, boxes[rest]) < _ROOMY * ordinary[0])]
        largest = np.maximum(_ROOMY * ordinary, _GROWTH * box[3:6] + _GAP * ordinary[0])
        while len(near := rest[box_gaps(box, boxes[rest]) < _GAP * ordinary[0]]):
            if ((both := enclosing(np.array([box, boxes[near[0]]])))[3:6] <= largest).all():
                box, owners[near[0]] = both, first
            rest = rest[rest != near[0]]
    return owners


def box_gaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[N] metres between a box and others, along the one of its axes that parts them most. Overlaps are negative."""
    offsets, turns = offsets_in(others, box[None]), others[:, 6] - box[6]
    cosines, sines = abs(np.cos(turns))[:, None], abs(np.sin(turns))[:, None]
    spans = np.c_[cosines * others[:, 3:5] + sines * others[:, 4:2:-1], others[:, 5]]
    return (abs(np.c_[offsets, others[:, 2] - box[2]]) - (spans + box[3:6]) / 2).max(1)


def _stands_in(others: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether the centre of each of [N, 7] other boxes is in its box, seen from above."""
    return (abs(offsets_in(others, boxes)) <= boxes[:, 3:5] / 2 + _LEEWAY * boxes[:, 3:4]).all(1)
