"""The base class of the RGB-D data sets. Their poses are the camera's, with z forward."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import PIL.Image

from panogs_ros.core.depth import OPTICAL_FROM_SENSOR, depth_points
from panogs_ros.core.frame import Frame, Up
from panogs_ros.ingest.lens import Lens
from panogs_ros.sources.folder import BadFrameError, FolderSource, Poses, raise_if_disk_failed, read_pose_file

PERIOD = 33_333_333  # nanoseconds between frame numbers, where a data set has no times
_GLANCED, _SURVEYED = 3, 12  # frames that confirm that the poses have z up, and frames that find up otherwise


class RgbdSource(FolderSource):
    """A data set of depth and colour images. Subclasses list the files, and set the cameras and poses."""

    depths: dict[int, Path]
    colors: dict[int, Path]
    units: float = 1000  # depth values in one metre

    def use_cameras(self, color: Lens, depth: Lens | None = None) -> None:
        """Sets the lenses. Without a `depth` lens, the depths are registered to the colour image, at any size."""
        self.use_camera(color, OPTICAL_FROM_SENSOR)
        self._depth_lens = depth or self.lens

    def read(self, number: int) -> Frame:
        frame = self._read(number)
        if self.settings.up != "auto":
            return frame
        if frame.world_from_sensor is not None:
            up = None if self._up is None else self._up @ frame.world_from_sensor[:3, :3]
        else:
            up = self._first_up if number == self.numbers[0] else None
        return frame if up is None else replace(frame, up=Up(up, "survey"))

    def _read(self, number: int) -> Frame:
        stamp, color_stamp = self.stamps(number)
        pose = self.pose(number, stamp)
        name, depth, color = self.load(number)
        lens = self._depth_lens.fitted("depth", *depth.shape[::-1])
        points = depth_points(lens.undistort(depth / np.float32(self.units), nearest=True), lens.pinhole)
        return Frame(stamp, name, points, self.images(color, color_stamp), pose, sensor="depth")

    @cached_property
    def _up(self) -> np.ndarray | None:
        """The up direction in the poses' frame, or None if it is their z. It takes a few frames, as one can mislead."""
        from panogs_ros.odometry.levelling import is_level, survey  # `panogs inspect` starts faster without it.

        if all(is_level(frame) is not False for frame in self.spread(_GLANCED, self._read)):
            return None
        return survey(list(self.spread(_SURVEYED, self._read)))

    @cached_property
    def _first_up(self) -> np.ndarray | None:
        """The up direction in the first frame of a recording with no poses, estimated from several frames."""
        from panogs_ros.odometry.levelling import survey_start

        return survey_start(list(self.spread(_SURVEYED, self._read)))

    def stamps(self, number: int) -> tuple[int, int]:
        return self.assumed_stamp(number, PERIOD), self.assumed_stamp(number, PERIOD)

    def load(self, number: int) -> tuple[str, np.ndarray, Path | bytes | None]:
        """The frame's name, its [H, W] depths in `units`, and its colour image's file."""
        try:
            with PIL.Image.open(self.depths[number]) as image:
                depth = np.asarray(image)
        except (OSError, PIL.Image.DecompressionBombError) as error:
            raise_if_disk_failed(error)
            raise BadFrameError("unreadable file") from error
        if depth.ndim != 2 or depth.itemsize < 2:
            raise BadFrameError("not a 16-bit depth image")
        return self.depths[number].stem, depth, self.colors.get(number)


def read_camera_poses(path: Path) -> Poses:
    """Reads a file of an optical frame's poses, and returns those of the sensor's frame, which has x forward."""
    return read_pose_file(path, OPTICAL_FROM_SENSOR)
