"""PanoGS's language-guided graph cut: Felzenszwalb's rule over normals and features."""

import numpy as np

from panogs_ros.config.panoptic import PanopticSettings
from panogs_ros.core.vectors import dot, inlined, minus, row_of, serial
from panogs_ros.voxels.neighbours import Surface

_STEPS = 1024  # edge costs are rounded to this many, so that they sort in one pass
_MAX_COST = 2.0


def cut(
    points: np.ndarray, surface: Surface, ground: np.ndarray, codes: np.ndarray, settings: PanopticSettings
) -> np.ndarray:
    """Numbers the [N] anchors by super-primitive. `codes` are [N, C] unit language features, or zero where unseen."""
    codes = np.ascontiguousarray(codes, np.float32)
    squares = _squares(codes)
    columns = surface.normals, surface.shaped, surface.neighbours, ground, codes, squares
    costs = _costs(points, *columns, settings.language_weight)
    edges = _cheapest_first(costs, np.bincount(costs.ravel(), minlength=_STEPS)[:_STEPS].cumsum(), surface.neighbours)
    return renumber(_merge(edges, codes, squares, settings.scale, settings.min_cosine, settings.min_segment))


def renumber(labels: np.ndarray) -> np.ndarray:
    """Closes the gaps in non-negative labels."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


@inlined
def root_of(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@inlined
def row_product(rows: np.ndarray, a: int, b: int) -> np.float32:
    product = np.float32(0)
    for c in range(rows.shape[1]):
        product += rows[a, c] * rows[b, c]
    return product


@serial
def _squares(codes: np.ndarray) -> np.ndarray:
    squares = np.empty(len(codes), np.float32)
    for a in range(len(codes)):
        squares[a] = row_product(codes, a, a)
    return squares


@serial
def _costs(
    points: np.ndarray,
    normals: np.ndarray,
    shaped: np.ndarray,
    neighbours: np.ndarray,
    ground: np.ndarray,
    codes: np.ndarray,
    squares: np.ndarray,
    language_weight: float,
) -> np.ndarray:
    """`_STEPS` where there is no edge. One that both ends list is kept at the later, and the unseen agree with all."""
    costs = np.full(neighbours.shape, _STEPS, np.uint16)
    for a in range(len(points)):
        for k in range(neighbours.shape[1]):
            b = np.uint32(neighbours[a, k])
            if neighbours[a, k] < 0 or ground[a] != ground[b]:
                continue
            mutual = False
            for back in range(neighbours.shape[1]):
                mutual |= neighbours[b, back] == np.int32(a)
            if mutual and b > np.uint32(a):
                continue
            ours, theirs = row_of(normals, a), row_of(normals, b)
            bend = 1 - abs(dot(ours, theirs)) if shaped[a] and shaped[b] else 0.05
            cost = bend * bend if dot(minus(theirs, ours), minus(row_of(points, b), row_of(points, a))) > 0 else bend
            if squares[a] * squares[b] > 0:
                cost += language_weight * (1 - row_product(codes, a, b) / np.sqrt(squares[a] * squares[b]))
            costs[a, k] = min(_STEPS - 1, int(np.sqrt(max(cost, 0) / _MAX_COST) * _STEPS))
    return costs


@serial
def _cheapest_first(costs: np.ndarray, totals: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """[E, 3]: each edge's ends and its cost. `totals` counts the edges up to each cost, and is used up."""
    edges = np.empty((totals[-1], 3), np.uint32)
    for a in range(len(costs) - 1, -1, -1):
        for k in range(costs.shape[1] - 1, -1, -1):
            cost = costs[a, k]
            if cost < _STEPS:
                edge = totals[cost] = totals[cost] - 1
                edges[edge, 0], edges[edge, 1], edges[edge, 2] = a, neighbours[a, k], cost
    return edges


@serial
def _merge(
    edges: np.ndarray, codes: np.ndarray, squares: np.ndarray, scale: float, min_cosine: float, min_size: int
) -> np.ndarray:
    """Gives each anchor's root. The edges that were refused get a second round, in which small segments join."""
    count, refused = len(codes), 0
    parents, sizes = np.arange(count).astype(np.uint32), np.ones(count, np.int32)
    limits, sums, squares = np.full(count, scale, np.float32), codes.copy(), squares.copy()
    for edge in range(len(edges)):
        a, b = root_of(parents, edges[edge, 0]), root_of(parents, edges[edge, 1])
        if a == b:
            continue
        cost = (edges[edge, 2] / _STEPS) ** 2 * _MAX_COST
        cheap, both = cost <= min(limits[a], limits[b]), squares[a] * squares[b]
        product = row_product(sums, a, b) if cheap and both > 0 else np.float32(0)
        if not cheap or product < min_cosine * np.sqrt(both):
            edges[refused, 0], edges[refused, 1] = a, b
            refused += 1
            continue
        a, b = _join(parents, sizes, a, b)
        limits[a] = cost + scale / sizes[a]
        squares[a] = max(squares[a] + squares[b] + 2 * product, 0)
        for c in range(sums.shape[1] if squares[b] > 0 else 0):
            sums[a, c] += sums[b, c]
    for edge in range(refused):
        a, b = root_of(parents, edges[edge, 0]), root_of(parents, edges[edge, 1])
        if a != b and min(sizes[a], sizes[b]) < min_size:
            _join(parents, sizes, a, b)
    for node in range(count):
        parents[node] = root_of(parents, np.uint32(node))
    return parents


@inlined
def _join(parents: np.ndarray, sizes: np.ndarray, a: int, b: int) -> tuple[int, int]:
    """Gives the root that stays, and the other."""
    a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
    parents[b] = a
    sizes[a] += sizes[b]
    return a, b
