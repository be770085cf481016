"""PanoGS's progressive clustering: regions of super-primitives grow at falling thresholds of affinity."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from panogs_ros.config.panoptic import PanopticSettings
from panogs_ros.core.groups import grouping, unit
from panogs_ros.panoptic.affinity import KINDS, Histograms, affinity
from panogs_ros.panoptic.cut import renumber, root_of


def cluster(
    sizes: np.ndarray, contacts: csr_array, counts: csr_array, views: np.ndarray, codes: np.ndarray,
    least: int, settings: PanopticSettings,
) -> np.ndarray:  # fmt: skip
    """Numbers [S] segments by cluster.

    `contacts` [S, S] counts the graph's edges between them, `counts` [S, masks] their anchors in each mask, and
    `views` [masks] says whose mask it is. A cluster of fewer than `least` anchors joins a neighbour.
    """
    clusters = np.arange(len(sizes), dtype=np.int32)
    if settings.affinity == "none":
        return clusters
    rounds: Sequence[float | None] = (*settings.thresholds, None)
    for threshold in rounds:
        group = grouping(clusters)
        size, graph, shares = group @ sizes, group @ contacts @ group.T.tocsr(), (group @ counts).sorted_indices()
        shares.data /= np.repeat(size, np.diff(shares.indptr))
        rows = shares.indptr.astype(np.int64), shares.indices.astype(np.int64), shares.data
        histograms = Histograms(*rows, views, unit(group @ codes), KINDS[settings.affinity])
        edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
        if threshold is None:
            merged = _absorb(np.argsort(size, kind="stable"), size, *edges, graph.data, histograms, least)
        else:
            merged = _grow(np.argsort(-size, kind="stable"), size, *edges, histograms, threshold)
        clusters = renumber(merged)[clusters]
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
    """A node joins a region by its affinity with the region's nodes beside it, and half as much with those behind."""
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


@njit(cache=True, nogil=True)
def _absorb(
    order: np.ndarray, sizes: np.ndarray, starts: np.ndarray, adjacent: np.ndarray, touches: np.ndarray,
    histograms: Histograms, least: int,
) -> np.ndarray:  # fmt: skip
    """A small cluster joins the neighbour that it is most like and touches most."""
    parents, sizes = np.arange(len(sizes)), sizes.copy()
    for node in order:
        best, target = 0.0, node
        for edge in range(starts[node], starts[node + 1] if sizes[node] < least else 0):
            other = root_of(parents, adjacent[edge])
            score = np.sqrt(touches[edge]) * (affinity(histograms, node, adjacent[edge])[0] + 0.1)
            if other != node and score > best:
                best, target = score, other
        if target != node:
            parents[node] = target
            sizes[target] += sizes[node]
    for node in order:
        parents[node] = root_of(parents, node)
    return parents
