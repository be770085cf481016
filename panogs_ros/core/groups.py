"""Sums and extremes over numbered groups."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array


def grouping(labels: np.ndarray, weights: np.ndarray | None = None, count: int | None = None) -> csr_array:
    """The [groups, N] matrix that sums [N, ...] values by label."""
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    shape = (labels.max(initial=-1) + 1 if count is None else count, len(labels))
    return csr_array((weights, (labels, np.arange(len(labels)))), shape)


def pick(columns: Iterable[np.ndarray], which: np.ndarray) -> list[np.ndarray]:
    """The rows of each column that an index or a mask names. Indexing takes four times as long for short rows."""
    rows = np.flatnonzero(which) if which.dtype == bool else which
    return [column.take(rows, 0) for column in columns]


def unit(vectors: np.ndarray, order: int = 2) -> np.ndarray:
    """Rows of length 1; rows of zeros stay."""
    return vectors / np.maximum(np.linalg.norm(vectors, order, axis=-1, keepdims=True), 1e-12)


def greatest(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The largest value of each group."""
    result = np.full(labels.max(initial=-1) + 1, values.min(initial=0), values.dtype)
    np.maximum.at(result, labels, values)
    return result


def variety(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """How many different values each of `count` groups has. Both are int64, and values count by their last 16 bits."""
    return np.bincount(np.unique(labels << 16 | values & 0xFFFF) >> 16, minlength=count)
