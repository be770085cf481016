"""Fuses the views' features on the anchors: their mean and their variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from scipy.linalg import eigh

from panogs_ros.language.observation import Observation

_SAMPLES = 4096  # regions, to find the principal components from
_USUAL_VARIANCE = 0.1  # of unit features. An anchor with this variance has half the confidence.


@dataclass(frozen=True, eq=False)
class Fused:
    """The mean and the variance of each anchor's features over the views."""

    basis: np.ndarray  # [C, D] float32 orthonormal rows; a feature is its code times this
    codes: np.ndarray  # [N, C] float32, zero where unseen
    variances: np.ndarray  # [N] float32
    weights: np.ndarray  # [N] float32, summed over the views

    @property
    def confidences(self) -> np.ndarray:
        """[N] each anchor's weight in the field. It rises with the evidence and falls with the variance."""
        return np.sqrt(self.weights) / (1 + self.variances / _USUAL_VARIANCE)

    def take(self, which: np.ndarray) -> "Fused":
        """Keeps the anchors that an index or a mask names."""
        return replace(self, codes=self.codes[which], variances=self.variances[which], weights=self.weights[which])


def fuse(observations: Sequence[Observation], count: int, components: int) -> Fused:
    """Averages the views' features on `count` anchors, in so many principal `components`."""
    basis = _principal_axes(observations, components) if observations else np.zeros((1, 0), np.float32)
    sums, (squares, weights) = np.zeros((count, len(basis)), np.float32), np.zeros((2, count), np.float32)
    for seen in observations:
        codes = seen.features.astype(np.float32) @ basis.T
        _accumulate(seen.anchors, seen.weights, seen.regions, codes, sums, squares, weights)
    sums /= np.maximum(weights, 1e-12)[:, None]
    variances = squares / np.maximum(weights, 1e-12) - np.einsum("nc,nc->n", sums, sums)
    return Fused(basis, sums, variances.clip(0), weights)


def _principal_axes(observations: Sequence[Observation], components: int) -> np.ndarray:
    """The features' principal axes. Each region counts once, so that a rare small object keeps its directions."""
    step = sum(len(seen.features) for seen in observations) // _SAMPLES + 1
    samples = np.concatenate([seen.features[::step] for seen in observations]).astype(np.float32)
    width = samples.shape[1]
    _, axes = eigh(samples.T @ samples, subset_by_index=(max(0, width - components), width - 1))
    return np.ascontiguousarray(axes.T[::-1])


@njit(cache=True, nogil=True, fastmath=True)
def _accumulate(
    anchors: np.ndarray,
    new_weights: np.ndarray,
    regions: np.ndarray,
    codes: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row, anchor in enumerate(anchors):
        weights[anchor] += new_weights[row]
        share = new_weights[row] / np.float32(regions.shape[1])
        for region in regions[row]:
            square = np.float32(0)
            for c in range(codes.shape[1]):
                sums[anchor, c] += share * codes[region, c]
                square += codes[region, c] * codes[region, c]
            squares[anchor] += share * square
