"""From anchors and their observations to super-primitives, objects and parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array

from panogs_ros.config.panoptic import PanopticSettings
from panogs_ros.core.groups import grouping, unit
from panogs_ros.language.fusion import Fused
from panogs_ros.language.observation import Observation
from panogs_ros.panoptic.clustering import cluster
from panogs_ros.panoptic.cut import cut, renumber
from panogs_ros.voxels.ground import find_ground
from panogs_ros.voxels.neighbours import Surface


@dataclass(frozen=True, eq=False)
class Segmentation:
    """All but `contacts` have a row for each anchor. Numbers have no gaps."""

    segments: np.ndarray
    objects: np.ndarray  # whole segments
    parts: np.ndarray  # whole segments of one object
    heights: np.ndarray  # above the ground
    ground: np.ndarray  # bool
    contacts: np.ndarray  # [E, 2] objects that touch, each pair both ways, and those that touch most last

    def take(self, which: np.ndarray) -> "Segmentation":
        groups = [renumber(column[which]) for column in (self.segments, self.objects, self.parts)]
        numbers = np.full(self.objects.max() + 1, -1)
        numbers[self.objects[which]] = groups[1]
        contacts = numbers[self.contacts]
        return Segmentation(*groups, self.heights[which], self.ground[which], contacts[contacts.min(1) >= 0])  # type: ignore[call-arg]


def segment_by_geometry(points: np.ndarray, surface: Surface, voxel: float, settings: PanopticSettings) -> np.ndarray:
    """Super-primitives from geometry alone."""
    return cut(points, surface, find_ground(points, surface, voxel)[1], np.zeros((len(points), 1), "f4"), settings)


def segment(
    points: np.ndarray,
    surface: Surface,
    fused: Fused,
    observations: Sequence[Observation],
    voxel: float,
    settings: PanopticSettings,
) -> Segmentation:
    heights, ground = find_ground(points, surface, voxel)
    segments = cut(points, surface, ground, fused.codes, settings)
    sizes, codes = np.bincount(segments).astype(np.float32), unit(grouping(segments, fused.weights) @ fused.codes)
    contacts = _contacts(segments, surface.neighbours, ground)
    least = max(round(settings.min_area / voxel**2), 3 * settings.min_segment)
    objects = cluster(sizes, contacts.tocsr(), *_mask_counts(segments, observations, "objects"), codes, least, settings)
    touches = (grouping(objects) @ contacts @ grouping(objects).T).tocoo()
    pairs = np.column_stack([touches.row, touches.col])[np.argsort(touches.data, kind="stable")]
    contacts.data[objects[contacts.row] != objects[contacts.col]] = 0
    contacts.eliminate_zeros()
    parts = cluster(sizes, contacts.tocsr(), *_mask_counts(segments, observations, "parts"), codes, 0, settings)
    return Segmentation(segments, objects[segments], parts[segments], heights, ground, pairs)


def _contacts(segments: np.ndarray, neighbours: np.ndarray, ground: np.ndarray) -> coo_array:
    """[S, S] edges between segments. Nothing joins the ground that it stands on."""
    rows, columns = np.nonzero((segments[neighbours] != segments[:, None]) & (neighbours >= 0))
    others = neighbours[rows, columns]
    a, b = (segments[ends[ground[rows] == ground[others]]] for ends in (rows, others))
    edges = np.ones(2 * len(a), np.float32), (np.r_[a, b], np.r_[b, a])
    return csr_array(edges, (segments.max() + 1,) * 2).tocoo()


def _mask_counts(segments: np.ndarray, observations: Sequence[Observation], level: str) -> tuple[csr_array, np.ndarray]:
    """Each segment's anchors in each mask of each view, and the masks' views."""
    rows, columns = [np.zeros(0, int)], [np.zeros(0, int)]
    views: list[int] = []
    for view, seen in enumerate(observations):
        masks = getattr(seen, level)
        rows.append(segments[seen.anchors[masks >= 0]])
        columns.append(masks[masks >= 0] + len(views))
        views += [view] * (masks.max(initial=-1) + 1)
    places = np.concatenate(rows), np.concatenate(columns)
    return csr_array((np.ones(len(places[0]), np.float32), places), (segments.max() + 1, len(views))), np.array(
        views, int
    )
