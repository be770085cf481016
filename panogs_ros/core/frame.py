"""What a source yields, and what odometry makes of it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import invert, rigid

SECOND = 10**9  # nanoseconds, the unit of all stamps

Sensor = Literal["lidar", "depth"]


class UnreadableImageError(Exception):
    """An image's bytes could not be decoded. It is skipped and counted."""


@dataclass(frozen=True, eq=False)
class Image:
    """One undistorted picture. Most are never used, so the pixels are decoded on demand."""

    stamp: int  # nanoseconds, on the range sensor's clock
    camera: Camera
    camera_from_sensor: np.ndarray  # [4, 4]
    decode: Callable[[], np.ndarray]  # raises UnreadableImageError
    world_from_sensor: np.ndarray | None = None  # [4, 4] the range sensor at this image's stamp, if given

    @cached_property
    def pixels(self) -> np.ndarray:  # [H, W, 3] uint8 RGB
        return self.decode()


@dataclass(frozen=True, eq=False)
class Up:
    """Which way is up, as the recording tells it.

    "gravity" is exact, and so is "survey", which is from the shape of scans across the whole recording. "base" is the
    z axis of the robot's base, which leans on a slope. "rough" may be off by tens of degrees, as an accelerometer is
    while it moves. "convention" is the z axis of a world that ROS defines as level, which may yet point down.
    """

    direction: np.ndarray  # [3] a unit vector in the sensor's frame
    source: Literal["gravity", "survey", "base", "rough", "convention"] = "gravity"


@dataclass(frozen=True, eq=False)
class Frame:
    """One LiDAR sweep or depth image, with the pictures taken nearest to it.

    The sensor may be mounted at any angle. For a depth image, its frame has x forward and z to the top of the image.
    """

    stamp: int  # nanoseconds
    name: str  # the stem of this scan's label file
    points: np.ndarray  # [N, 3] float32, every input point in input order; NaN where there is no return
    images: tuple[Image, ...] = ()
    world_from_sensor: np.ndarray | None = None  # [4, 4] at `stamp`, if given
    point_times: np.ndarray | None = None  # [N] float32 seconds after `stamp`; None where nothing needs deskewing
    intensities: np.ndarray | None = None  # [N] float32, in the sensor's own units
    sensor: Sensor = "lidar"
    anchored: bool = False  # its pose is ground truth, or tied to the earth or to a map, so no loop may correct it
    up: Up | None = None  # without it, up is found from the ground
    odom_from_sensor: np.ndarray | None = None  # [4, 4] in a frame that never jumps, where `world_from_sensor` may
    # [N, 3] float32 in the sensor's frame: where each point's ray started, as with several LiDARs. None means at zero.
    ray_origins: np.ndarray | None = None

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.points.tobytes())


@dataclass(frozen=True, eq=False)
class Scan:
    """A frame whose place in the world is known."""

    frame: Frame
    world_from_sensor: np.ndarray  # [4, 4] at the frame's stamp
    points: np.ndarray  # [N, 3] float32, the frame's points deskewed to its stamp, in the sensor's frame
    world_from_cameras: tuple[np.ndarray, ...]  # [4, 4] for each of the frame's images, at the image's own stamp
    # The correction that is in its poses: that of the closed loops, or the sum of the given poses' jumps.
    world_from_odometry: np.ndarray = field(default_factory=rigid)
    jumped: bool = False  # The given poses have jumped by now, so the correction is theirs.

    def corrected(self, world_from_odometry: np.ndarray) -> "Scan":
        """The same scan, with another correction in place of its own."""
        move = world_from_odometry @ invert(self.world_from_odometry)
        cameras = tuple(move @ pose for pose in self.world_from_cameras)
        pose = move @ self.world_from_sensor
        return replace(
            self, world_from_sensor=pose, world_from_cameras=cameras, world_from_odometry=world_from_odometry
        )
