"""The affinity of two segments: how often the same masks cover them, over the views that show both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from panogs_ros.core.groups import grouping
from panogs_ros.core.vectors import inlined
from panogs_ros.language.observation import Observation
from panogs_ros.panoptic.cut import row_product

KINDS = {"jsd": 0, "kl": 1, "feature": 2}


class MaskCounts(NamedTuple):
    """How many of each segment's anchors lie in each mask, and how many each view shows."""

    counts: csr_array  # [S, masks]
    views: np.ndarray  # [masks] the view that each mask is from, ascending
    visible: csr_array  # [S, views]


def count_masks(segments: np.ndarray, observations: Sequence[Observation], level: str) -> MaskCounts:
    """Counts the [N] anchors' segments in the masks of one `level` of the observations: "objects" or "parts"."""
    rows, masks, views, offset = [], [], [], 0
    # Each view gets a column for its anchors that lie in no mask, and then one for each mask.
    for number, seen in enumerate(observations):
        rows.append(segments[seen.anchors])
        masks.append(getattr(seen, level) + 1 + offset)
        views.append(np.full(getattr(seen, level).max(initial=-1) + 2, number))
        offset += len(views[-1])
    row, mask, view = (np.concatenate([np.zeros(0, np.int64), *arrays]) for arrays in (rows, masks, views))
    counts = csr_array((np.ones(len(row), np.float32), (row, mask)), (segments.max() + 1, offset))
    real = np.flatnonzero(np.diff(view, prepend=-1) == 0)
    return MaskCounts(counts[:, real], view[real], counts @ grouping(view).T.tocsr())


class Histograms(NamedTuple):
    """The share of each cluster in each mask, as the sparse rows that the kernels read."""

    starts: np.ndarray  # [S + 1]
    masks: np.ndarray  # [E] ascending within a row
    shares: np.ndarray  # [E] of the node's anchors that lie in the mask
    views: np.ndarray  # [masks] ascending
    codes: np.ndarray  # [S, C] unit language features, for the ablation that compares those
    kind: int


@njit(cache=True, nogil=True, fastmath=True)
def affinity(histograms: Histograms, a: int, b: int) -> tuple[float, float]:
    """The affinity of rows `a` and `b`, from 0 to 1, and the evidence for it.

    Each view adds to the evidence the product of the shares of the two clusters that its masks cover.
    """
    starts, masks, shares, views, codes, kind = histograms
    i, j, total, evidence = starts[a], starts[b], 0.0, 0.0
    while i < starts[a + 1] and j < starts[b + 1]:
        view = min(views[masks[i]], views[masks[j]])
        i_end, j_end, seen_a, seen_b = i, j, 0.0, 0.0
        while i_end < starts[a + 1] and views[masks[i_end]] == view:
            seen_a, i_end = seen_a + shares[i_end], i_end + 1
        while j_end < starts[b + 1] and views[masks[j_end]] == view:
            seen_b, j_end = seen_b + shares[j_end], j_end + 1
        if seen_a * seen_b > 0:
            alike = _compare(masks[i:i_end], shares[i:i_end], seen_a, masks[j:j_end], shares[j:j_end], seen_b, kind)
            total, evidence = total + seen_a * seen_b * alike, evidence + seen_a * seen_b
        i, j = i_end, j_end
    if kind == 2:
        return row_product(codes, a, b), evidence
    return total / max(evidence, 1e-12), evidence


@inlined
def _compare(
    masks_a: np.ndarray, a: np.ndarray, sum_a: float, masks_b: np.ndarray, b: np.ndarray, sum_b: float, kind: int
) -> float:
    """Compares two histograms: 1 - their Jensen-Shannon divergence in bits, or exp(-symmetric KL divergence)."""
    i, j, divergence = 0, 0, 0.0
    while i < len(a) or j < len(b):
        in_a = j == len(b) or (i < len(a) and masks_a[i] <= masks_b[j])
        in_b = i == len(a) or (j < len(b) and masks_b[j] <= masks_a[i])
        p, q = a[i] / sum_a if in_a else 1e-6, b[j] / sum_b if in_b else 1e-6
        if kind == 1:
            divergence += (p - q) * np.log(p / q) / 2
        else:
            divergence += (p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))) / 2
        i, j = i + in_a, j + in_b
    return np.exp(-divergence) if kind == 1 else 1 - divergence
