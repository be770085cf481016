"""LSTQ (Aygun et al., 2021): whether instances keep their ids over time, and whether points have the right class."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from panogs_ros.evaluation.overlaps import Overlaps
from panogs_ros.evaluation.panoptic import iou


def tubes(samples: Sequence[Overlaps], things: np.ndarray, min_points: int) -> list[tuple[int, float]]:
    """Gives the class and association score of each true instance, over all scans of one recording.

    A tube is an instance's points through time. It counts in the scans where it has more than `min_points` points.
    """
    true_sizes: Counter[tuple[int, int]] = Counter()
    sizes: Counter[int] = Counter()
    shared: Counter[tuple[tuple[int, int], int]] = Counter()
    for rows in (sample.with_truth for sample in samples):
        truth, predicted = rows.truth, rows.predicted
        counted = things[truth.classes] & (truth.tracks > 0) & (rows.sizes(truth.classes, truth.tracks) > min_points)
        for row in np.flatnonzero(counted):
            tube = int(truth.classes[row]), int(truth.tracks[row])
            true_sizes[tube] += rows.counts[row]
            shared[tube, predicted.tracks[row]] += rows.counts[row]
        for row in np.flatnonzero((predicted.classes > 0) & (predicted.tracks > 0)):
            sizes[predicted.tracks[row]] += rows.counts[row]
    scores = dict.fromkeys(true_sizes, 0.0)
    for (tube, track), points in shared.items():
        if track in sizes:
            scores[tube] += points * points / (true_sizes[tube] + sizes[track] - points) / true_sizes[tube]
    return [(number, float(score)) for (number, _), score in scores.items()]


def classification(matrix: np.ndarray) -> float:
    """LSTQ's mean IoU, over all true or predicted classes. Unlabelled counts as a class with an IoU of 0."""
    return float(iou(matrix).sum() / np.count_nonzero(matrix.sum(0) + matrix.sum(1)))
