"""The whole map: finished submaps, which may leave memory, and the active part that moves with the sensor.

The active part is in odometry's frame, so a loop that closes changes poses and nothing else.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from scipy.spatial import cKDTree

from panogs_ros.config import Config
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.map.map_data import MapMetadata
from panogs_ros.map.submap import Submap
from panogs_ros.mapping.active import ActiveMap, ActiveMapState
from panogs_ros.mapping.loop_closure import TRUSTED, close_loop
from panogs_ros.mapping.segmented_map import segment_map
from panogs_ros.mapping.submap_index import SubmapEntry, SubmapIndex
from panogs_ros.odometry.corrected_path import CorrectedPath
from panogs_ros.panoptic.association import InstanceIds

_MARGIN = 1.15  # ranges; what lies farther is finished
_STRIDE = 0.5  # ranges travelled between submaps
_SLIVER = 0.05  # of the active map; less is not worth a submap
_CONTEXT = 0.7  # of the way to what is finished; what is nearer to the sensor has no bearing on it
_GLANCE = 0.05  # ranges travelled between looks for submaps to take up again
_MAX_OBSERVATIONS = 300  # a sensor that stays in one place has its views summed up at this many
_RECENT = 8  # nodes of the pose graph, among which a new submap's is


class Atlas:
    """`offload` stores a finished submap, and gives it back in a form that may leave memory."""

    def __init__(
        self,
        metadata: MapMetadata,
        route: CorrectedPath,
        config: Config,
        device: torch.device,
        stats: RunStats,
        offload: Callable[[Submap], Submap],
    ) -> None:
        self.active, self.instance_ids = ActiveMap(config, metadata.voxel, device, stats), InstanceIds(metadata.last_id)
        self.reach, self.submap_index = config.mapping.reach(metadata.sensor), SubmapIndex()
        self._route, self._graph = route, route.graph
        self._config, self._device, self._stats, self._offload = config, device, stats, offload
        self.last_finish: np.ndarray | None = None
        self.last_search = np.full(3, np.inf)
        self._drifts = False

    @property
    def is_empty(self) -> bool:
        return not (len(self.submap_index) or len(self.active.grid))

    def adopt(self, submaps: Iterable[Submap]) -> None:
        """Takes finished submaps. Each hangs where the sensor saw it from."""
        path = cKDTree(self._route.trajectory().poses[:, :3, 3] - self._route.origin)
        for submap in submaps:
            _, rows = path.query(transform(submap.pose, submap.anchors.sensor_origins[submap.sample]))
            self.submap_index.add(submap, int(abs(self._graph.rows - np.sort(rows)[len(rows) // 2]).argmin()))

    def follow(self, row: int, sensor_origin: np.ndarray, drifts: bool) -> None:
        """Finishes what the sensor has left behind, and takes up again what it comes back to.

        If its poses drift, what it saw long ago waits until a loop closes and says where that is.
        """
        self._drifts = drifts
        if stepped := self._route.advance(row):
            self._close_loop()
        if self.last_finish is None:
            self.last_finish = sensor_origin
        crowded = self.active.views > _MAX_OBSERVATIONS
        if crowded or np.linalg.norm(sensor_origin - self.last_finish) > _STRIDE * self.reach:
            self.last_finish = sensor_origin
            if submap := self._release(self.active, sensor_origin, -1 if crowded else _MARGIN * self.reach):
                seen_from = np.median(submap.anchors.sensor_origins[submap.sample], axis=0)
                node = self._graph.nearest(seen_from, among=1 if crowded else _RECENT)
                self.submap_index.add(submap.moved(self._graph.corrections[node]), node)
        if crowded or stepped or np.linalg.norm(sensor_origin - self.last_search) > _GLANCE * self.reach:
            self.last_search = sensor_origin
            self._reactivate_near(transform(self._graph.correction, sensor_origin))

    def relocate(self, world_from_odometry: np.ndarray) -> None:
        """Moves the map by a localiser's correction. The active map stays as it is, in odometry's frame."""
        self.submap_index.move(self._route.relocate(world_from_odometry, _MARGIN * self.reach))

    def merge_overlaps(self) -> None:
        """At the end no more loops will close. What was mapped twice and is still apart is joined where it lies."""
        if self._route.advance(len(self._route.stamps) - 1, always=True):
            self._close_loop()
        for entry in self.submap_index.near(self._graph.placed(-1)[:3, 3], self.reach):
            self._reactivate(self.active, entry, invert(self._graph.correction))
        # A second active map passes over the other places, so that memory stays bounded however many there are.
        window = ActiveMap(self._config, self.active.grid.voxel, self._device)
        for passed in [entry for entry in self.submap_index if entry.passed]:
            if passed in self.submap_index:
                passed.passed = False
                self._finish_merged(window, passed.submap.sphere[:3], _MARGIN * self.reach)
                if (twins := self.submap_index.twins(passed, window.grid.voxel)) or len(window.grid):
                    for entry in (passed, *twins):
                        self._reactivate(window, entry, np.eye(4))
        self._finish_merged(window, np.zeros(3), -1)

    def finished(self) -> tuple[Submap, ...]:
        return tuple(entry.submap for entry in self.submap_index)

    def submaps(self) -> tuple[Submap, ...]:
        """The finished ones, and the active map as it stands."""
        finished = self.finished()
        return (*finished, self._as_submap(self.active, self.instance_ids)) if len(self.active.grid) else finished

    def preview(self, frozen: ActiveMapState) -> Submap:
        """Of a copy of the active map. So when it is taken has no bearing on the finished map, not even on its ids."""
        twin = ActiveMap(self._config, self.active.grid.voxel, torch.device("cpu"))
        twin.restore(frozen)
        return self._as_submap(twin, InstanceIds(self.instance_ids.last))

    def _as_submap(self, active: ActiveMap, instance_ids: InstanceIds) -> Submap:
        submap = segment_map(active, instance_ids, self._config).submap(
            active.splats.gaussians(), self._config.language
        )
        return submap.moved(self._graph.correction)

    def _finish_merged(self, window: ActiveMap, centre: np.ndarray, radius: float) -> None:
        if submap := self._release(window, centre, radius):
            self.adopt([submap])

    def _close_loop(self) -> None:
        """Where the poses jump, their localiser closes the loops, and its corrections are spread along the path."""
        if self._graph.is_localised:
            self.submap_index.move(self._graph.solve(_MARGIN * self.reach))
        elif self._drifts and close_loop(self._graph, self.submap_index, self.active.grid, self.reach):
            self._stats.counts["loops closed"] += 1

    def _reactivate_near(self, centre: np.ndarray) -> None:
        if near := self.submap_index.near(centre, self.reach):
            distances = self._graph.distances(len(self._graph) - 1)
            for entry in near:
                entry.passed = self._drifts and bool(distances[entry.node] > TRUSTED * self.reach)
                if not entry.passed:
                    self._reactivate(self.active, entry, invert(self._graph.correction))

    def _reactivate(self, active: ActiveMap, entry: SubmapEntry, active_from_map: np.ndarray) -> None:
        self.submap_index.remove(entry)
        active.reactivate(entry.submap.moved(active_from_map @ entry.submap.pose))

    def _release(self, active: ActiveMap, sensor_origin: np.ndarray, radius: float) -> Submap | None:
        """What lies beyond the radius, in the active map's frame."""
        distances = np.linalg.norm(active.grid.anchors.points - sensor_origin, axis=1)
        if np.count_nonzero(distances > radius) <= _SLIVER * len(distances):
            return None
        around = np.flatnonzero(distances > _CONTEXT * radius)
        current, leaving = segment_map(active, self.instance_ids, self._config, around), np.zeros(len(distances), bool)
        leaving[around] = current.beyond(sensor_origin, radius)
        if not leaving.any():
            return None
        return self._offload(current.take(leaving[around]).submap(active.release(leaving), self._config.language))
