"""The base class and helpers of the data sets that come as folders of files."""

import errno
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import PIL.Image

from panogs_ros.config.input import InputSettings
from panogs_ros.core.frame import Frame, Image, UnreadableImageError
from panogs_ros.core.limits import check_image_size
from panogs_ros.core.pose_buffer import PoseBuffer
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.trajectory import Trajectory
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import given_calibrations
from panogs_ros.ingest.lens import Lens, make_lens
from panogs_ros.ingest.pose_files import read_poses
from panogs_ros.sources.source import Source

Poses = Trajectory | dict[int, np.ndarray]  # by time, or by frame number
SAMPLES = 5  # frames for the check of units


class BadFrameError(Exception):
    """One frame cannot be used. The message is the reason under which it is counted."""


class FolderSource(Source):
    """A data set of numbered frames from one camera and one range sensor. Each frame can be read alone."""

    def __init__(self, kind: str, path: Path, settings: InputSettings, numbers: Iterable[int]) -> None:
        self.path, self.settings, self.stats = path, settings, RunStats({"input": f"{path} ({kind})"})
        self.numbers = sorted(number for number in numbers if number % settings.stride == 0)
        self.given = given_calibrations(settings)
        self._poses: PoseBuffer | dict[int, np.ndarray] | None = None
        if not self.numbers:
            raise InputError(f"{path} has no frame whose number is a multiple of input.stride ({settings.stride}).")

    @abstractmethod
    def read(self, number: int) -> Frame:
        """Reads one frame. Raises BadFrameError if it cannot be used."""

    @abstractmethod
    def stamps(self, number: int) -> tuple[int, int]:
        """Returns the stamps of a frame's scan and of its image."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Frame]:
        self.stats.reset_counts()
        for number in self.numbers:
            self.stats.counts["scans read"] += 1
            try:
                frame = self.read(number)
            except BadFrameError as error:
                self.stats.drop(f"scan: {error}")
                continue
            self.stats.counts["images read"] += len(frame.images)
            if not frame.images:
                self.stats.drop("image: missing")
            yield self._finish(frame)

    def samples(self) -> list[Frame]:
        return list(map(self._finish, self.spread(SAMPLES, self.read)))

    def spread(self, count: int, read: Callable[[int], Frame]) -> Iterator[Frame]:
        """Reads about `count` frames from across the recording, and skips the bad ones."""
        for number in self.numbers[:: -(-len(self.numbers) // count)]:
            with suppress(BadFrameError):
                yield read(number)

    def assumed_stamp(self, number: int, period: int) -> int:
        """The stamp of a frame that has no time, by input.rate or else by the data set's `period` in nanoseconds."""
        if self.settings.rate:
            return round(number * 1e9 / self.settings.rate)
        self.stats.chosen.setdefault("times", f"assumed, {1e9 / period:.3g} frame numbers a second")
        return number * period

    def _finish(self, frame: Frame) -> Frame:
        scale, own_poses = self.settings.range_scale, self._poses is not None and self.settings.poses.lower() == "auto"
        return replace(frame, points=frame.points if scale == 1 else frame.points * scale, anchored=own_poses)

    def use_camera(self, lens: Lens, camera_from_sensor: np.ndarray) -> None:
        """Sets the data set's own calibration. The files of input.calibration override it."""
        self.lens, self.camera_from_sensor = lens, camera_from_sensor
        name, width, height = lens.camera.name, lens.camera.width, lens.camera.height
        self.stats.chosen["cameras"] = name
        for given in self.given:
            self.lens = given.lens.fitted(name, width, height) if given.lens else self.lens
            if given.camera_from_lidar is not None:
                self.camera_from_sensor = given.camera_from_lidar

    def use_poses(self, own: Path | None, read: Callable[[Path], Poses]) -> None:
        """Loads the data set's `own` poses, or those that input.poses names. `read` must give world_from_sensor."""
        choice = self.settings.poses
        path = {"auto": own, "none": None}.get(choice.lower(), Path(choice).expanduser())
        if path is None:
            return
        self.stats.chosen["poses"] = str(path)
        # Our own trajectories describe the range sensor already.
        poses = read_pose_file(path) if path.name == "trajectory.tum" else read(path)
        self._poses = poses.track() if isinstance(poses, Trajectory) else poses

    def trajectory(self) -> Trajectory | None:
        """Returns the given poses of the frames that have one, without reading any frame."""
        poses = {}
        for number in self.numbers if self._poses is not None else ():
            with suppress(BadFrameError):
                poses[self.stamps(number)[0]] = self.pose(number, self.stamps(number)[0])
        return Trajectory(np.array(list(poses)), np.array(list(poses.values()))) if poses else None

    def pose(self, number: int, stamp: int) -> np.ndarray | None:
        """Returns a frame's pose, or None if the recording has no poses. Raises BadFrameError if only it has none."""
        if self._poses is None:
            return None
        pose = self._poses.at(stamp) if isinstance(self._poses, PoseBuffer) else self._poses.get(number)
        if pose is None or not np.isfinite(pose).all():
            raise BadFrameError("no pose")
        return pose

    def images(self, file: Path | bytes | None, stamp: int) -> tuple[Image, ...]:
        """Returns a frame's one image, or none if its file is missing."""
        if file is None:
            return ()
        pose = self._poses.at(stamp) if isinstance(self._poses, PoseBuffer) else None
        return (Image(stamp, self.lens.pinhole, self.camera_from_sensor, partial(read_color, file, self.lens), pose),)


def read_pose_file(path: Path, body_from_sensor: np.ndarray | None = None) -> Poses:
    """Reads a TUM or KITTI file of world_from_body, and returns world_from_sensor."""
    poses, mount = read_poses(path), np.eye(4) if body_from_sensor is None else body_from_sensor
    if isinstance(poses, Trajectory):
        return Trajectory(poses.stamps, poses.poses @ mount)
    return dict(enumerate(poses @ mount))


def numbered(folder: Path, *suffixes: str, prefix: str = "") -> dict[int, Path]:
    """The files named by a number, in numeric order."""
    files = ((file.stem.removeprefix(prefix), file) for file in folder.glob(f"{prefix}*"))
    return dict(sorted((int(n), file) for n, file in files if n.isdecimal() and file.suffix.lower() in suffixes))


def first_file(folder: Path, *names: str) -> Path | None:
    """Returns the first of the named files that exists in a folder, or None."""
    return next((folder / name for name in names if (folder / name).exists()), None)


def image_size(files: Iterable[Path], folder: Path) -> tuple[int, int]:
    """The width and height of the first picture that opens."""
    for file in files:
        with suppress(OSError, PIL.Image.DecompressionBombError), PIL.Image.open(file) as image:
            check_image_size(*image.size, file)
            return image.size
    raise InputError(f"{folder} has no readable images. Download the data set's images and unpack them there.")


def ideal_lens(name: str, size: tuple[int, int], matrix: np.ndarray, origin: Path) -> Lens:
    """Returns a lens with no distortion, whose camera matrix is the upper left [3, 3] of `matrix`."""
    return make_lens(size, matrix[:3, :3], "", (), str(origin)).fitted(name, *size)


def read_color(file: Path | bytes, lens: Lens) -> np.ndarray:
    """Reads and undistorts an image file as [H, W, 3] uint8 RGB. Raises UnreadableImageError."""
    try:
        with PIL.Image.open(BytesIO(file) if isinstance(file, bytes) else file) as image:
            if image.size != (lens.camera.width, lens.camera.height):
                raise UnreadableImageError("it differs in size from the first image")
            return lens.undistort(np.array(image.convert("RGB")))
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise_if_disk_failed(error)
        raise UnreadableImageError(str(error)) from error


def raise_if_disk_failed(error: Exception) -> None:
    """Raises the error again if a disk or network share failed. A missing or damaged file costs only one frame."""
    if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EISDIR, errno.EACCES):
        raise error
