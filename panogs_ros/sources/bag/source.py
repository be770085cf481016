"""Bags, pcaps and plain folders as a source of frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from panogs_ros.config.input import InputSettings
from panogs_ros.core.frame import Frame, Up
from panogs_ros.ingest.calibration_files import CameraCalibration
from panogs_ros.sources.bag.clocks import SHARED, settle_clocks
from panogs_ros.sources.bag.plain_folder import with_own_files
from panogs_ros.sources.bag.playback import Playback
from panogs_ros.sources.bag.recording import Recording
from panogs_ros.sources.bag.survey import Survey
from panogs_ros.sources.source import Source

_SURVEYED = 12  # frames from across the recording that show which way a depth camera is rolled


class BagSource(Source):
    """The frames of bags, pcaps and plain folders.

    `calibrations` override the bags' own calibration, and the files of input.calibration override both.
    """

    def __init__(
        self, paths: Sequence[Path], settings: InputSettings, calibrations: Sequence[CameraCalibration] = ()
    ) -> None:
        recording = Recording(paths, settings.rate)
        settings = with_own_files(settings, [folder.path for folder in recording.folders])
        self.survey = Survey(recording, settings, calibrations)
        self.topics, self.stats = self.survey.topics, self.survey.stats
        self.stats.chosen["input"] = ", ".join(map(str, paths))
        self._playback: Playback | None = None

    def prepare(self) -> Playback:
        """Finds the clock offsets and checks the extrinsics, once. This is the slow part of opening."""
        if self._playback is None:
            self.survey.require_usable()
            clocks = settle_clocks(self.survey)
            self.survey.require_usable()
            playback = Playback(self.survey, {camera: clock.offset for camera, clock in clocks.items()})
            if self.survey.settings.check_calibration:
                self.survey.check_mounts(playback.samples())
                self.survey.require_usable()
            for fault in self.survey.faults.values():
                self.stats.notice(f"A camera is left out. {fault}")
            self.stats.chosen["cameras"] = ", ".join(clocks)
            self.stats.chosen |= {f"clock of {name}": str(clock) for name, clock in clocks.items() if clock != SHARED}
            self._playback = playback
        return self._playback

    def samples(self) -> list[Frame]:
        return [] if self.survey.obstacles() else Playback(self.survey, {}).samples()

    def __len__(self) -> int:
        clouds = self.survey.recording.counts[self.topics.scans]
        return -(-clouds // (self.survey.clouds_per_scan * self.survey.settings.stride))

    def __iter__(self) -> Iterator[Frame]:
        self.stats.reset_counts()
        files = self.survey.recording.streams.get(self.topics.scans)
        names = dict(zip(files.stamps, files.files, strict=True)) if files else {}
        for number, frame in enumerate(self.prepare().frames(self.stats, self.survey.settings.stride)):
            frame = frame if number else self._with_up(frame)
            yield replace(frame, name=names[frame.stamp].stem) if frame.stamp in names else frame
        self.survey.report_damage()

    def _with_up(self, first: Frame) -> Frame:
        """Adds the up direction to a depth camera's first frame, if nothing tells it. One view alone can mislead."""
        is_told = first.up or first.world_from_sensor is not None or self.survey.settings.up != "auto"
        if is_told or first.sensor != "depth":
            return first
        from panogs_ros.odometry.levelling import survey_start  # `panogs inspect` starts faster without it.

        up = survey_start([first, *Playback(self.survey, {}).samples(_SURVEYED)[1:]])
        return first if up is None else replace(first, up=Up(up, "survey"))
