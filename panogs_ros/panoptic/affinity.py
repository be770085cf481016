"""How alike two super-primitives' histograms over masks are, across the views that see both."""

from typing import NamedTuple

import numpy as np
from numba import njit

from panogs_ros.core.vectors import inlined
from panogs_ros.panoptic.cut import row_product

KINDS = {"jsd": 0, "kl": 1, "feature": 2}


class Histograms(NamedTuple):
    """Sparse rows, one for each node, over the masks of all views."""

    starts: np.ndarray  # [S + 1]
    masks: np.ndarray  # [E] ascending within a row
    shares: np.ndarray  # [E] of the node's anchors that lie in the mask
    views: np.ndarray  # [masks] ascending
    codes: np.ndarray  # [S, C] unit language features, for the ablation that compares those
    kind: int


@njit(cache=True, nogil=True, fastmath=True)
def affinity(histograms: Histograms, a: int, b: int) -> tuple[float, float]:
    """The affinity from 0 to 1, and the evidence for it: the sum over views of both visible fractions' product."""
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
    """One less the Jensen-Shannon divergence in bits, or e to the minus symmetric KL divergence."""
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
