"""Frames in, labelled maps out."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from panogs_ros.config import Config
from panogs_ros.core.frame import Frame, Scan
from panogs_ros.core.geometry import transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.ingest.units import UnitCheck
from panogs_ros.language.vocabulary import Vocabulary, load_vocabulary
from panogs_ros.map.labelling import Labelling
from panogs_ros.map.map_data import MapData, MapMetadata
from panogs_ros.mapping.builder import MapBuilder, MapScan
from panogs_ros.mapping.given_cloud import read_cloud
from panogs_ros.mapping.state import BuilderState, restore_builder, with_preview
from panogs_ros.models.checkpoint import same_model
from panogs_ros.models.loading import Models, load_models
from panogs_ros.odometry.levelling import into_map
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.panoptic_map import PanopticMap
from panogs_ros.quality.monitor import QualityMonitor
from panogs_ros.store.records import Offload, offload_to_temporary_file

_DEFAULT_CLASSES = {"lidar": "outdoor", "depth": "indoor"}
_RUN_UP = 3000  # scans before a checkpoint that are gone over again, at most; in a longer run, chance evens out


class NothingMappedError(InputError):
    """The input gave no map, or no labels."""


class Mapper:
    """`locate` may run in one thread while the other methods run in another.

    `start` is a map to carry on, with its own encoder unless the settings name one. Finished submaps go to `offload`,
    which by default puts them in temporary files. A `live` run drops the images that the GPU has no room for.
    """

    def __init__(
        self,
        config: Config | None = None,
        stats: RunStats | None = None,
        models: Models | None = None,
        start: PanopticMap | None = None,
        offload: Offload = offload_to_temporary_file,
        live: bool = False,
    ) -> None:
        self.config, self.stats, self._offload, self._live = config or Config(), stats or RunStats(), offload, live
        vocabulary = load_vocabulary(self.config.classes) if self.config.classes else None
        self._given = read_cloud(Path(self.config.mapping.init_cloud)) if self.config.mapping.init_cloud else None
        with self.stats.timed("loading models"):
            if start and "encoder" not in self.config.language.model_fields_set:
                language = self.config.language.model_copy(update={"encoder": start.contents.metadata.encoder})
                self.config = self.config.model_copy(update={"language": language})
                models = models and models.with_encoder(language)
            self.models = models or load_models(self.config, self.stats)
        self._units, self._monitor = UnitCheck(self.config, self.stats), QualityMonitor(self.stats)
        self.odometry = Odometry(self.stats, up=self.config.input.up)
        self._unplaced = self.odometry if start else None  # It does not know where in that map the sensor is.
        self.builder = self._carry_on(start.contents) if start else None
        self._labelling: Labelling | None = None
        if vocabulary := vocabulary or (start.vocabulary if start else None):
            self.relabel(vocabulary)

    @property
    def vocabulary(self) -> Vocabulary | None:
        """None until the first scan, if the settings name no classes."""
        return self._labelling.vocabulary if self._labelling else None

    @property
    def has_map(self) -> bool:
        """The first scans wait for `motion.delay`, unless a snapshot cuts that short."""
        return bool(self.builder and not self.builder.atlas.is_empty)

    def add(self, frame: Frame) -> None:
        """Places a frame and maps it. Labels are worked out from all that is known, at each `snapshot`."""
        if scan := self.locate(frame):
            self.integrate(scan)

    def integrate(self, scan: Scan, hurry: bool = False) -> None:
        """In a `hurry`, scans are mapped without optimising and without the 2D models."""
        self.builder = self.builder or self._begin(scan)
        self._absorb(
            self.builder, self.builder.segment_motion(scan), hurry
        )  # What moves is tracked, and kept out of the map.
        self.stats.counts["scans mapped"] += 1

    def _absorb(self, builder: MapBuilder, scans: Iterable[MapScan], hurry: bool) -> None:
        for scan in scans:
            self._monitor.add(scan.segmented.scan, scan.segmented.tracks > 0)  # Scans, poses and colours must agree.
            builder.follow(scan)  # Loops close, what is left behind becomes a submap, and what is revisited thaws.
            builder.anchor(scan)  # Each occupied voxel keeps one point.
            for keyframe in builder.select_keyframes(scan):
                builder.fit(keyframe, hurry)  # Gaussians start at the anchors, and learn colour and depth.
                if not hurry:
                    builder.perceive(keyframe)  # If the view adds enough, its masks and language go on to the anchors.
        self.odometry.correction = builder.route.correction

    def locate(self, frame: Frame) -> Scan | None:
        """Gives the frame its place in the level world, or None if it is skipped."""
        self._units.add(frame)
        if self.odometry is self._unplaced and self.builder:
            if frame.world_from_sensor is None:
                raise InputError(
                    "To carry on a map, give frames with poses in it, or set `odometry` to one with a start."
                )
            self.odometry = Odometry(
                self.stats, world_from_poses=into_map(frame, self.builder.metadata.world_from_poses)
            )
        with self.stats.timed("odometry"):
            return self.odometry.locate(frame)

    def flush(self, hurry: bool = False) -> None:
        """Maps the latest scans now. They wait for `motion.delay`, until later ones have shown what moves."""
        if self.builder:
            self._absorb(self.builder, self.builder.flush(), hurry)
        self._monitor.flush()

    def relabel(self, vocabulary: Vocabulary) -> None:
        """For the snapshots to come. The texts are encoded now, so that a fault there shows before any mapping."""
        labelling = Labelling(vocabulary, self.models.encoder)
        _ = labelling.classifier
        self._labelling = labelling

    def snapshot(self) -> PanopticMap:
        """The map so far, labelled. Mapping may go on."""
        return self._labelled(lasting=True)

    def preview(self) -> PanopticMap:
        """A snapshot that has no bearing on the finished map. So the ids of what is near the sensor do not last."""
        return self._labelled(lasting=False)

    def _labelled(self, lasting: bool) -> PanopticMap:
        self._units.conclude()
        if not self.has_map:
            self.flush()
        if not (self.builder and self._labelling and self.has_map):
            raise self._failure("Nothing could be mapped: no scan had points in range and a pose.")
        with self.stats.timed("labelling"):
            atlas = self.builder.atlas
            contents = self.builder.contents(
                self._labelling.vocabulary, atlas.submaps() if lasting else atlas.finished()
            )
            if not lasting:
                contents = with_preview(contents, atlas.active.frozen(), self.builder)
            self._labelling.predictions(contents.submaps[-1])
        return PanopticMap(contents, self.models.encoder, self._labelling)

    def finish(self) -> PanopticMap:
        """A snapshot of all the scans, after a last polish of the Gaussians."""
        self.flush()
        if self.builder:
            self.builder.keyframes.conclude()
            self.builder.view_selector.conclude()
            with self.stats.timed("submaps"):
                self.builder.atlas.merge_overlaps()
            self.odometry.correction = self.builder.route.correction
            with self.stats.timed("splatting"):
                self.builder.atlas.active.polish()
        known = self.snapshot()
        if not any(submap.evidence.any() for submap in known.contents.submaps):
            raise self._failure("Nothing could be labelled: no image showed the scans' points.")
        return known

    def resume(self, contents: MapData, work: BuilderState, frames: Iterable[Frame]) -> None:
        """Goes on from a checkpoint. `frames` are those that are in it.

        Odometry and the tracking of movers go over them again. A path that differed by a centimetre would have
        other images chosen for the models, and so give other labels.
        """
        self.builder = restore_builder(contents, work, self._carry_on)
        self.relabel(contents.vocabulary)
        frames = self.builder.image_recorder.retake(frames)
        for frame, pose in islice(zip(frames, work.poses, strict=True), max(len(work.poses) - _RUN_UP, 0), None):
            scan = self.odometry.retrace(frame, pose, contents.metadata.world_from_poses)
            self.builder.movers.rehearse(scan)
            self._monitor.add(scan)
        self.odometry.correction = self.builder.route.correction

    def _begin(self, scan: Scan) -> MapBuilder:
        """Sizes and classes follow the sensor, which the first scan shows."""
        sensor, sensor_origin = scan.frame.sensor, scan.world_from_sensor[:3, 3]
        origin, voxel = sensor_origin.round(), getattr(self.config.mapping, f"{sensor}_voxel")
        metadata = MapMetadata(
            self.models.encoder.name, sensor, voxel, tuple(origin.tolist()), scan.frame.checksum, last_id=0
        )
        # Given poses, and a given cloud, are in the frame that the recording had before it was levelled.
        given = scan.frame.world_from_sensor
        world_from_given = scan.world_from_sensor @ np.linalg.inv(np.eye(4) if given is None else given)
        if given is not None and not np.array_equal(scan.world_from_sensor, given):
            metadata = replace(metadata, levelling=tuple(world_from_given.ravel().tolist()))
        builder = MapBuilder(metadata, self.config, self.models, self.stats, None, self._offload, self._live)
        if self._given is not None:
            cloud = transform(world_from_given if given is None else metadata.world_from_poses, self._given)
            builder.atlas.active.add(cloud - origin, sensor_origin - origin, scan.frame.stamp)
        if not self._labelling:
            self.relabel(load_vocabulary(_DEFAULT_CLASSES[sensor]))
        return builder

    def _carry_on(self, start: MapData) -> MapBuilder:
        metadata = start.metadata
        if not same_model(metadata.encoder, self.models.encoder.name):
            raise InputError(
                f"The map was made with {metadata.encoder}. Set language.encoder to that to go on with it."
            )
        return MapBuilder(metadata, self.config, self.models, self.stats, start, self._offload, self._live)

    def _failure(self, what: str) -> NothingMappedError:
        dropped = "".join(f" Dropped {count}, {reason}." for reason, count in self.stats.dropped.items())
        cause = self._units.doubt() or " ".join(self.stats.faults.values())
        advice = cause or "Check the input with `panogs inspect --overlay`."
        return NothingMappedError(f"{what}{dropped} {advice}")
