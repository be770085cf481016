"""The active map, fused and segmented: all that is needed to make a submap of any part of it."""

from dataclasses import dataclass, replace

import numpy as np

from panogs_ros.config import Config
from panogs_ros.config.language import LanguageSettings
from panogs_ros.core.groups import greatest, grouping, unit
from panogs_ros.language.distillation import distil
from panogs_ros.language.fusion import Fused, fuse
from panogs_ros.map.submap import Clusters, Submap
from panogs_ros.mapping.active import ActiveMap
from panogs_ros.panoptic.association import InstanceIds
from panogs_ros.panoptic.boxes import fit_boxes
from panogs_ros.panoptic.regions import scene_centres
from panogs_ros.panoptic.segmentation import Segmentation, segment
from panogs_ros.splatting.gaussians import Gaussians
from panogs_ros.voxels.anchors import Anchors

_GONE = 0.4  # of an object. Not all its place is seen empty, as the ground and its neighbours are too near


@dataclass(frozen=True, eq=False)
class SegmentedMap:
    anchors: Anchors
    fused: Fused
    found: Segmentation
    ids: np.ndarray  # [N] of each anchor's object
    departed: np.ndarray  # [N] bool
    centres: np.ndarray
    voxel: float

    def beyond(self, sensor_origin: np.ndarray, radius: float) -> np.ndarray:
        """The anchors farther than `radius`, less those of any object that lies across it and is small enough."""
        distances, objects = (
            np.linalg.norm(self.anchors.points - sensor_origin.astype(np.float32), axis=1),
            self.found.objects,
        )
        straddles = (-greatest(objects, -distances) <= radius) & (greatest(objects, distances) < 1.25 * radius)
        return (distances > radius) & ~straddles[objects]

    def take(self, which: np.ndarray) -> "SegmentedMap":
        parts = {name: getattr(self, name).take(which) for name in ("anchors", "fused", "found")}
        return replace(self, ids=self.ids[which], departed=self.departed[which], **parts)

    def submap(self, gaussians: Gaussians, settings: LanguageSettings) -> Submap:
        found, fused = self.found, self.fused
        return Submap(
            self.anchors,
            self.departed,
            fused.weights,
            fused.variances.astype(np.float16),
            found.segments,
            self._describe(found.objects),
            self._describe(found.parts),
            found.contacts,
            distil(self.anchors.points, fused, self.voxel, settings),
            self.centres,
            gaussians.take(~self.departed[gaussians.anchors]),
        )

    def _describe(self, clusters: np.ndarray) -> Clusters:
        points = np.bincount(clusters, ~self.departed).astype(np.int32)
        boxed = ~self.departed | (points == 0)[clusters]
        boxes = fit_boxes(self.anchors.points.compress(boxed, 0), clusters[boxed])
        boxes[:, 3:6] += self.voxel / 2  # Anchors lie inside their voxels.
        tops = greatest(clusters, np.where(self.found.ground, 0, self.found.heights)).astype(np.float32)
        ids, stamps = greatest(clusters, self.ids), greatest(clusters, self.anchors.stamps)
        return Clusters(greatest(self.found.segments, clusters), ids, boxes, tops, points, stamps)


def segment_map(
    active: ActiveMap, instance_ids: InstanceIds, config: Config, which: np.ndarray | None = None
) -> SegmentedMap:
    """Of the anchors with these numbers, or of all. Also brings their ids up to date.

    Nothing in it changes when the map grows.
    """
    active.seed()
    grid, voxel = active.grid, active.grid.voxel
    if which is None:
        which, surface, observations = np.arange(len(grid)), grid.surface(), active.observations
    else:
        surface, numbers = grid.surface(which).among(which, len(grid)), np.full(len(grid), -1, np.int32)
        numbers[which] = np.arange(len(which))
        observations = [observation.renumbered(numbers) for observation in active.observations]
    anchors, departed = grid.anchors.take(which), active.departed[which]
    fused = fuse(observations, len(anchors), config.language.components)
    found = segment(anchors.points, surface, fused, observations, voxel, config.panoptic)
    ids = instance_ids.assign(found.objects, active.ids[which], greatest(found.objects, fused.weights) > 0)
    active.ids[which] = ids
    gone = np.bincount(found.objects, departed) > _GONE * np.bincount(found.objects)
    codes = unit(grouping(found.segments, fused.weights) @ fused.codes)
    centres = scene_centres(codes, greatest(found.segments, found.ground))
    return SegmentedMap(anchors, fused, found, ids, departed | gone[found.objects], centres, voxel)
