"""IoU, accuracy and panoptic quality (Kirillov et al., 2019). Each has one value for each class, from class 0."""

from collections.abc import Sequence

import numpy as np

from panogs_ros.evaluation.overlaps import Overlaps, unique_rows


def confusion(samples: Sequence[Overlaps], size: int) -> np.ndarray:
    """The confusion matrix in points, indexed by [true class, predicted class]."""
    matrix = np.zeros((size, size), np.int64)
    for rows in (sample.with_truth for sample in samples):
        np.add.at(matrix, (rows.truth.classes, rows.predicted.classes), rows.counts)
    return matrix


def iou(matrix: np.ndarray) -> np.ndarray:
    """The intersection over union of each class, from a confusion matrix."""
    return matrix.diagonal() / np.maximum(matrix.sum(0) + matrix.sum(1) - matrix.diagonal(), 1)


def accuracy(matrix: np.ndarray) -> np.ndarray:
    """The share of each class's true points that are labelled correctly, from a confusion matrix."""
    return matrix.diagonal() / np.maximum(matrix.sum(1), 1)


def quality(samples: Sequence[Overlaps], size: int, match: float, min_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the segmentation quality (SQ) and recognition quality (RQ) of each class. Their product is PQ.

    Segments match at an IoU above `match`. An unmatched segment is an error if it has at least `min_points` points.
    """
    matched_iou, matches, errors = np.zeros((3, size))
    for rows in (sample.with_truth for sample in samples):
        sides = rows.truth, rows.predicted
        ious = rows.ious()
        # Below an IoU of a half a segment may have several candidates; the best is taken.
        taken: tuple[set[int], set[int]] = set(), set()
        for row in np.lexsort((rows.predicted.keys, rows.truth.keys, ious))[::-1][: (ious > match).sum()]:
            if rows.truth.keys[row] not in taken[0] and rows.predicted.keys[row] not in taken[1]:
                taken[0].add(rows.truth.keys[row])
                taken[1].add(rows.predicted.keys[row])
                matched_iou[rows.truth.classes[row]] += ious[row]
                matches[rows.truth.classes[row]] += 1
        for side, keys in zip(sides, taken, strict=True):
            first = unique_rows(side.keys)[0]
            unmatched = (rows.sizes(side.keys)[first] >= min_points) & ~np.isin(side.keys[first], list(keys))
            errors += np.bincount(side.classes[first][unmatched], minlength=size)
    return matched_iou / np.maximum(matches, 1), matches / np.maximum(matches + errors / 2, 0.5)
