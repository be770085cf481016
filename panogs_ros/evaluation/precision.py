"""Instance average precision, by the rules of ScanNet's benchmark (Dai et al., 2017)."""

from collections.abc import Mapping, Sequence

import numpy as np

from panogs_ros.evaluation.overlaps import Overlaps, unique_rows

THRESHOLDS = np.array([0.25, *np.arange(10, 19) / 20])  # of IoU: AP25, and the nine from 0.5 over which AP is averaged


def average_precision(
    samples: Sequence[tuple[Overlaps, Mapping[int, float]]], things: np.ndarray, min_points: int
) -> np.ndarray:
    """[classes, THRESHOLDS] the AP of each class, from each sample's overlaps and instance scores.

    It is NaN for a class of which no true instance has `min_points` points.
    """
    matched = [_match_instances(overlaps, scores, things, min_points) for overlaps, scores in samples]
    truths, classes, scores, outcomes = map(np.concatenate, zip(*matched, strict=True))
    result = np.full((len(things), len(THRESHOLDS)), np.nan)
    for number, count in zip(*np.unique(truths, return_counts=True), strict=True):
        own = classes == number
        result[number] = [_area(scores[own][column >= 0], column[column >= 0], count) for column in outcomes[own].T]
    return result


def _match_instances(rows: Overlaps, scores: Mapping[int, float], things: np.ndarray, min_points: int) -> tuple:
    """Matches the predicted instances of one sample with the true ones.

    Gives the classes of the true instances, and the classes, scores and outcomes of the predicted ones. An outcome is
    [THRESHOLDS] of 1 for correct, 0 for wrong and -1 for ignored.
    """
    truth, predicted = rows.truth, rows.predicted
    counted = things[truth.classes] & (rows.sizes(truth.keys) >= min_points)
    ious, sizes, same = rows.ious() * counted, rows.sizes(predicted.keys), truth.classes == predicted.classes
    # A prediction is ignored where it lies on stuff, on unlabelled points, or on true instances too small to count.
    ignored = rows.counts * (~things[truth.classes] | (same & ~counted))
    first, _, groups = unique_rows(predicted.keys)
    confidences = np.array([scores.get(track, 1.0) for track in predicted.tracks[first].tolist()])
    outcomes = -(np.bincount(groups, ignored)[:, None] > THRESHOLDS * sizes[first, None]).astype(int)
    valid = things[predicted.classes[first]] & (sizes[first] >= min_points)
    for column, threshold in enumerate(THRESHOLDS):
        near = np.flatnonzero((ious > threshold) & valid[groups])
        outcomes[groups[near], column], found = 0, set()
        for row in near[np.lexsort((-ious[near], -confidences[groups[near]]))]:
            if truth.keys[row] not in found and not outcomes[groups[row], column]:
                found.add(truth.keys[row])
                outcomes[groups[row], column] = 1
    instances = unique_rows(truth.keys[counted])[0]
    return truth.classes[counted][instances], predicted.classes[first][valid], confidences[valid], outcomes[valid]


def _area(scores: np.ndarray, right: np.ndarray, truths: int) -> float:
    """The area under the precision-recall curve, by trapezoids that start at a precision of 1."""
    _, steps = np.unique(-scores, return_inverse=True)
    hits, predictions = np.bincount(steps, right).cumsum(), np.bincount(steps).cumsum()
    precision, recall = np.r_[1, hits / predictions], np.r_[0, hits / truths]
    return float(np.diff(recall) @ (precision[1:] + precision[:-1]) / 2)
