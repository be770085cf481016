"""The steps that build the map from scans whose place is known. `Mapper` calls them in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from panogs_ros.config import Config
from panogs_ros.core.frame import Scan
from panogs_ros.core.geometry import rigid, squared_lengths
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.vectors import moved
from panogs_ros.core.view import View
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.map.map_data import MapData, MapMetadata
from panogs_ros.map.submap import Submap
from panogs_ros.mapping.atlas import Atlas
from panogs_ros.mapping.image_recorder import ImageRecorder
from panogs_ros.mapping.keyframes import KeyframeSelector
from panogs_ros.mapping.track_features import TrackFeatures
from panogs_ros.mapping.view_selection import ViewSelector
from panogs_ros.models.loading import Models
from panogs_ros.motion import MoverTracker, SegmentedScan
from panogs_ros.odometry.corrected_path import CorrectedPath
from panogs_ros.store.records import Offload
from panogs_ros.voxels.visibility import Visibility, visible_points

_NEAREST = {"lidar": 1.0, "depth": 0.2}  # metres; nearer returns are the sensor's own mount
_PAUSE = 10**10  # nanoseconds


@dataclass(frozen=True, eq=False)
class MapScan:
    """A scan's points within range, in the map."""

    segmented: SegmentedScan
    row: int  # of the trajectory
    map_from_sensor: np.ndarray  # [4, 4] float32
    points: np.ndarray  # [N, 3] float32
    tracks: np.ndarray  # [N] 0 for what stands


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A keyframe, and what shows in it."""

    view: View
    visibility: Visibility  # of anchors
    movers: Visibility  # of moving points, by their tracks


class MapBuilder:
    """It works in odometry's frame, which never jumps. `start` is a map to carry on."""

    def __init__(
        self,
        metadata: MapMetadata,
        config: Config,
        models: Models,
        stats: RunStats,
        start: MapData | None,
        offload: Offload,
        live: bool,
    ) -> None:
        self.metadata, self._config, self._stats = metadata, config, stats
        self._world_from_map, self._growing = (
            rigid(translation=np.array(metadata.origin)),
            not config.mapping.init_cloud,
        )
        self.route = CorrectedPath(np.array(metadata.origin), config.mapping.reach(metadata.sensor))
        self.atlas = Atlas(metadata, self.route, config, models.device, stats, offload)
        if start and start.submaps:
            self.route.restore(start.trajectory, start.loops)
            self.atlas.adopt(start.submaps)
        self.movers = MoverTracker(config.motion, start.dynamic_objects.tracks if start else None, self.atlas.reach)
        self._track_features = TrackFeatures(self.atlas.instance_ids, start.dynamic_objects if start else None)
        self.view_selector = ViewSelector(self.atlas.active, self._track_features, models, config, stats, live)
        self.keyframes = KeyframeSelector(config.mapping, metadata.voxel, self._world_from_map, stats)
        self.image_recorder = ImageRecorder(
            metadata.voxel, start.images if start else (), offload, config.mapping.keep_photos
        )

    def segment_motion(self, scan: Scan) -> Iterator[MapScan]:
        """The scan waits a moment for later ones, which show what moves in it. Gives those whose wait is over."""
        route, correction, scan = self.route, scan.world_from_odometry, scan.corrected(np.eye(4))
        if route.stamps and (lead := route.stamps[-1] - scan.frame.stamp) >= 0:
            self._stats.notice("The loaded map's clock is ahead of this run's, so its path is dated to just before.")
            route.stamps = [stamp - lead - _PAUSE for stamp in route.stamps]
            self.movers.backdate(lead + _PAUSE)
        route.add(scan.frame.stamp, scan.world_from_sensor)
        if scan.jumped or route.graph.is_localised:
            self.atlas.relocate(correction if scan.jumped else np.eye(4))
        with self._stats.timed("movers"):
            return map(self._place, self.movers.push(scan))

    def flush(self) -> Iterator[MapScan]:
        """Gives all that wait."""
        with self._stats.timed("movers"):
            return map(self._place, self.movers.flush())

    def follow(self, placed: MapScan) -> None:
        with self._stats.timed("submaps"):
            self.atlas.follow(placed.row, placed.map_from_sensor[:3, 3], self._drifts(placed.segmented.scan))

    def anchor(self, placed: MapScan) -> None:
        if self._growing:
            with self._stats.timed("anchors"):
                standing, sensor_origin = placed.points.compress(placed.tracks == 0, 0), placed.map_from_sensor[:3, 3]
                self.atlas.active.add_scan(standing, sensor_origin, placed.segmented, self._world_from_map)

    def select_keyframes(self, placed: MapScan) -> Iterator[Keyframe]:
        """The scan's keyframes."""
        active, moving = self.atlas.active, placed.tracks > 0
        for view in self.keyframes.choose(placed.segmented, placed.points):
            with self._stats.timed("visibility"):
                keyframe = Keyframe(
                    view,
                    active.visible_anchors(view),
                    visible_points(view, placed.points[moving], placed.tracks[moving]),
                )
            with self._stats.timed("photos"):
                self.image_recorder.add(view, placed.row, placed.map_from_sensor, keyframe.movers)
            yield keyframe

    def fit(self, keyframe: Keyframe, hurry: bool) -> None:
        with self._stats.timed("splatting"):
            self.atlas.active.paint(keyframe.view, keyframe.visibility, hurry)

    def perceive(self, keyframe: Keyframe) -> None:
        self.view_selector.consider(keyframe.view, keyframe.visibility, keyframe.movers)

    def contents(self, vocabulary: Vocabulary, submaps: tuple[Submap, ...]) -> MapData:
        dynamic_objects = self._track_features.dynamic_objects(self.route.corrected(self.movers.tracks()))
        metadata = replace(self.metadata, last_id=self.atlas.instance_ids.last)
        trajectory, loops = self.route.trajectory(), np.array(self.route.graph.true_loops(), np.int64).reshape(-1, 2)
        return MapData(metadata, vocabulary, trajectory, submaps, dynamic_objects, self.image_recorder.images(), loops)

    def _drifts(self, scan: Scan) -> bool:
        settings = self._config.mapping
        return settings.close_loops and not (scan.frame.anchored or scan.jumped or settings.init_cloud)

    def _place(self, segmented: SegmentedScan) -> MapScan:
        scan = segmented.scan
        self._track_features.enrol(segmented.sightings.numbers)
        map_from_sensor = (rigid(translation=-self._world_from_map[:3, 3]) @ scan.world_from_sensor).astype(np.float32)
        with self._stats.timed("anchors"):
            squares = squared_lengths(scan.points)
            kept = (squares > _NEAREST[scan.frame.sensor] ** 2) & (squares < self.atlas.reach**2)
            kept[segmented.airborne()] = False
            points = moved(scan.points.compress(kept, 0), map_from_sensor.astype(float))
        return MapScan(segmented, self.route.row(scan.frame.stamp), map_from_sensor, points, segmented.tracks[kept])
