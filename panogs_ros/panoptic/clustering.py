"""Clusters segments into objects or parts. As in PanoGS, regions grow at falling thresholds of affinity."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from panogs_ros.config.panoptic import PanopticSettings
from panogs_ros.core.groups import grouping, unit
from panogs_ros.panoptic.affinity import KINDS, Histograms, MaskCounts, affinity
from panogs_ros.panoptic.cut import renumber


def cluster(
    sizes: np.ndarray, contacts: csr_array, masks: MaskCounts, codes: np.ndarray, settings: PanopticSettings
) -> np.ndarray:
    """Numbers [S] segments by cluster. Only segments that touch can join.

    `sizes` counts their anchors, `contacts` [S, S] the edges between them, and `codes` [S, C] are their unit features.
    """
    clusters = np.arange(len(sizes), dtype=np.int32)
    for threshold in () if settings.affinity == "none" else settings.thresholds:
        group = grouping(clusters)
        size, graph = group @ sizes, group @ contacts @ group.T.tocsr()
        shares = (group @ masks.counts).sorted_indices()
        shares.data /= np.repeat(size, np.diff(shares.indptr))
        rows = shares.indptr.astype(np.int64), shares.indices.astype(np.int64), shares.data
        histograms = Histograms(*rows, masks.views, unit(group @ codes), KINDS[settings.affinity])
        edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
        clusters = renumber(_grow(np.argsort(-size, kind="stable"), size, *edges, histograms, threshold))[clusters]
    return clusters


@njit(cache=True, nogil=True)
def _grow(
    seeds: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    adjacent: np.ndarray,
    histograms: Histograms,
    threshold: float,
) -> np.ndarray:
    """Grows a region from each seed in turn, and gives each node's seed. `starts` and `adjacent` list its neighbours.

    A node joins if its mean affinity with the region's nearby nodes reaches the threshold. The nodes that it touches
    count in full, and their neighbours count half.
    """
    regions, counted, visit = np.full(len(sizes), -1), np.full(len(sizes), -1), 0
    queue, near = np.empty(len(sizes), np.int64), np.empty(len(sizes) + 1, np.int64)
    for seed in seeds:
        if regions[seed] >= 0:
            continue
        regions[seed], queue[0], done, queued = seed, seed, 0, 1
        while done < queued:
            member, done = queue[done], done + 1
            for node in adjacent[starts[member] : starts[member + 1]]:
                if regions[node] >= 0:
                    continue
                visit += 1
                total, weight, near[0], walked, direct = 0.0, 0.0, node, 0, 1
                while walked < direct:  # from the node itself, and then from each of the region's nodes beside it
                    for edge in range(starts[near[walked]], starts[near[walked] + 1]):
                        other = adjacent[edge]
                        if regions[other] == seed and counted[other] != visit:
                            counted[other], near[direct] = visit, other
                            alike, evidence = affinity(histograms, node, other)
                            evidence *= sizes[other] * (0.5 if walked else 1.0)
                            total, weight, direct = total + evidence * alike, weight + evidence, direct + (walked == 0)
                    walked += 1
                if weight > 0 and total >= threshold * weight:
                    regions[node], queue[queued] = seed, node
                    queued += 1
    return regions
