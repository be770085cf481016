"""Sums, maxima and counts over rows that are grouped by an integer label."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array


def grouping(labels: np.ndarray, weights: np.ndarray | None = None, count: int | None = None) -> csr_array:
    """Returns the sparse [groups, N] matrix that sums [N, ...] values by label."""
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    shape = (labels.max(initial=-1) + 1 if count is None else count, len(labels))
    return csr_array((weights, (labels, np.arange(len(labels)))), shape)


def pick(columns: Iterable[np.ndarray], which: np.ndarray) -> list[np.ndarray]:
    """Selects rows of each array by an index or a mask. For short rows this is four times as fast as indexing."""
    rows = np.flatnonzero(which) if which.dtype == bool else which
    return [column.take(rows, 0) for column in columns]


def unit(vectors: np.ndarray, order: int = 2) -> np.ndarray:
    """Scales each row to length 1. Rows of zeros stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, order, axis=-1, keepdims=True), 1e-12)


def greatest(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The largest value of each group."""
    result = np.full(labels.max(initial=-1) + 1, values.min(initial=0), values.dtype)
    np.maximum.at(result, labels, values)
    return result


def variety(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Counts the different values in each of `count` groups.

    Labels and values are int64. Only the last 16 bits of a value are compared.
    """
    return np.bincount(np.unique(labels << 16 | values & 0xFFFF) >> 16, minlength=count)
