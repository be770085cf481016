"""The points of a map that a browser is sent: all of a small map, and of a large one most near a chosen place."""

from dataclasses import dataclass

import numpy as np

from panogs_ros.map.submap import Submap
from panogs_ros.panoptic_map import PanopticMap

_MAX_POINTS = 1_500_000  # It trades detail against the time that a browser takes to load and draw them.
_NEAR = 300  # voxels; submaps beyond this are thinned by the square of their distance
_FARTHEST = 10  # times that; the rest is thinned no more, so that it still shows
_AIM = 0.004  # radians by which a click may miss


@dataclass(frozen=True, eq=False)
class Patch:
    """The points of one submap that are shown."""

    submap: Submap
    anchors: np.ndarray  # [N]
    points: np.ndarray  # [N, 3] float32, from the map's origin, since a browser has no doubles
    growth: float  # by which its points are drawn larger, as it is thinned; 1 if it is not
    size: float  # metres across a point, for surfaces to look closed


def sample(known: PanopticMap, focus: np.ndarray, ceiling: float, limit: int = _MAX_POINTS) -> list[Patch]:
    """Chooses up to `limit` points below a ceiling, most near a focus. Both count from the map's origin."""
    submaps, voxel, patches = known.contents.submaps, known.contents.metadata.voxel, []
    sizes = np.array([len(submap.segments) for submap in submaps])
    distances = np.array([np.linalg.norm(submap.sphere[:3] - focus) for submap in submaps])
    weights = np.clip(distances / (_NEAR * voxel), 1, _FARTHEST) ** -2
    for submap, step in zip(submaps, _steps(sizes, weights, limit), strict=True):
        anchors = np.arange(step - 1, len(submap.segments), step)
        points = submap.points(anchors).astype(np.float32)
        shown = ~submap.departed[anchors] & (points[:, 2] < ceiling)
        if shown.any():
            growth = min(step**0.5, _FARTHEST)
            patches.append(Patch(submap, anchors[shown], points[shown], growth, 1.1 * voxel * growth))
    return patches


def pick(patches: list[Patch], start: np.ndarray, direction: np.ndarray) -> tuple[float, Patch, int] | None:
    """The first point along a ray: its distance, its patch and its row there."""
    found = [
        (distance, patch, row)
        for patch in patches
        for distance, row in first_hit(patch.points, 0.6 * patch.size, start, direction)
    ]
    return min(found, key=lambda hit: hit[0], default=None)


def first_hit(
    points: np.ndarray, radii: np.ndarray | float, start: np.ndarray, direction: np.ndarray
) -> list[tuple[float, int]]:
    """The distance and row of the first ball that a ray of unit direction meets, if any."""
    offsets = points - start.astype(np.float32)
    along = offsets @ direction.astype(np.float32)
    misses = np.linalg.norm(offsets - along[:, None] * direction.astype(np.float32), axis=1)
    rows = np.flatnonzero((along > 0) & (misses < np.maximum(radii, _AIM * along)))
    return [(float(along[row]), int(row)) for row in rows[np.argsort(along[rows])[:1]]]


def _steps(sizes: np.ndarray, weights: np.ndarray, limit: int) -> list[int]:
    """How much to thin each submap: as little as the limit allows, in inverse proportion to its weight."""
    scale = weights.min()
    while (sizes // (steps := np.ceil(scale / weights).astype(int))).sum() > limit:
        scale *= 1.2
    return steps.tolist()
