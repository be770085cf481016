"""The result of comparing one output with its ground truth, point by point."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from panogs_ros.evaluation.classes import Classes
from panogs_ros.evaluation.overlaps import Overlaps

BINS = 10  # of equal width, into which confidences are sorted


@dataclass(frozen=True, eq=False)
class Scene:
    """The counts from which the label scores of one scene are computed."""

    classes: Classes
    is_mesh: bool
    scores: Mapping[int, float]  # of the map's instances, by id
    samples: list[Overlaps]  # one for each scan, or one for the mesh
    confidence: np.ndarray  # [3, BINS] from `confidence_bins`
    motion: np.ndarray | None = None  # [2, 2, 2] for scans: the confusion matrices of movable and of moving


def confidence_bins(truth: np.ndarray, predicted: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """[3, BINS] the points, the correct points and the sum of confidences, over points that have both classes."""
    both = (truth > 0) & (predicted > 0)
    bins = np.clip(confidences[both] * BINS, 0, BINS - 1).astype(int)
    return np.array([np.bincount(bins, each, BINS) for each in (None, (truth == predicted)[both], confidences[both])])


def two_by_two(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The confusion matrix of two boolean arrays."""
    return np.bincount(2 * truth + predicted, minlength=4).reshape(2, 2)
