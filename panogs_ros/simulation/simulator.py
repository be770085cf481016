"""A robot's sensors in a simulated scene, as a Source that also knows the truth."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from panogs_ros.core.frame import Frame, Image
from panogs_ros.core.geometry import invert
from panogs_ros.core.run_stats import RunStats
from panogs_ros.ingest.lens import Lens
from panogs_ros.simulation.parts import CLASSES
from panogs_ros.simulation.sensors import SWEEP, Lidar, Mount, render_image
from panogs_ros.simulation.tracing import sense
from panogs_ros.sources.source import Source

START = 1_688_580_000 * 10**9  # 2023-07-05 18:00 UTC


@dataclass(frozen=True, eq=False)
class Truth:
    """The ground truth of a scan, with one row for each point."""

    world_from_sensor: np.ndarray  # [4, 4] at the frame's stamp
    points: np.ndarray  # [N, 3] in the world, without noise
    labels: np.ndarray  # [N] indices into CLASSES
    instances: np.ndarray  # [N] lasting ids; 0 for stuff
    moving: np.ndarray  # [N] bool
    rings: np.ndarray  # [N] the beam, from the lowest

    @property
    def names(self) -> np.ndarray:
        """The class name of each point."""
        return np.array(CLASSES)[self.labels]


def stamp_at(time: float) -> int:
    """The stamp in nanoseconds of a simulated time in seconds."""
    return START + round(time * 1e9)


class Simulator(Source):
    """The base of all simulated recordings. Times are seconds after START, the stamp of frame 0."""

    def __init__(self, frames: int, mounts: Sequence[Mount], lidar: Lidar, seed: int, posed: bool) -> None:
        self.frames, self.mounts, self.lidar, self.seed, self.posed = frames, mounts, lidar, seed, posed
        self.stats = RunStats(chosen={"scans": "simulator"})

    @abstractmethod
    def pose(self, time: float | np.ndarray) -> np.ndarray:
        """The true world_from_lidar: [4, 4], or [N, 4, 4] for N times."""

    @abstractmethod
    def scene(self, time: float) -> np.ndarray:
        """The parts of the scene at a time, as an array of `parts.PART`."""

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[Frame]:
        self.stats.counts.clear()
        for index in range(self.frames):
            frame = self.frame(index)
            self.stats.counts.update({"scans read": 1, "images read": len(frame.images)})
            yield frame

    def frame(self, index: int) -> Frame:
        """The scan with its images, which are rendered when they are first read."""
        frame, truth = self.sweep(index)
        images = tuple(self._image(mount, time) for mount in self.mounts for time in self.shutter_times(mount, index))
        return replace(frame, images=images, world_from_sensor=truth.world_from_sensor if self.posed else None)

    def truth(self, index: int) -> Truth:
        """The ground truth of a scan."""
        return self.sweep(index)[1]

    def sweep(self, index: int) -> tuple[Frame, Truth]:
        """The scan without images, and its truth. Motion distorts it, as each column has its own time and pose."""
        lidar, time = self.lidar, index * SWEEP
        scene, poses = self.scene(time), self.pose(time + lidar.times)
        origins, times = np.repeat(poses[:, :3, 3], lidar.beams, 0), np.repeat(lidar.times, lidar.beams)
        rays = (lidar.rays @ poses[:, :3, :3].transpose(0, 2, 1)).reshape(-1, 3)
        rows, ranges, reflectivities = sense(scene, origins, rays, times)
        hits = np.flatnonzero(rows >= 0)
        rows, ranges = rows[hits], ranges[hits, None]
        noise = np.random.default_rng([self.seed, index]).normal(0, lidar.noise, ranges.shape)
        frame = Frame(
            stamp_at(time),
            f"{index:06d}",
            (lidar.rays.reshape(-1, 3)[hits] * (ranges + noise)).astype(np.float32),
            point_times=times[hits].astype(np.float32),
            intensities=np.rint(100 * reflectivities[hits]).astype(np.float32),
        )
        labels = scene["label"][rows], scene["instance"][rows], scene["speed"][rows] > 0
        return frame, Truth(poses[-1], origins[hits] + rays[hits] * ranges, *labels, hits % lidar.beams)

    def shutter_times(self, mount: Mount, index: int) -> list[float]:
        """The times of the camera's images that are nearer to this scan than to any other."""
        first, end = (math.ceil(((index + side) * SWEEP - mount.delay) * mount.rate - 1e-6) for side in (-0.5, 0.5))
        return [mount.delay + number / mount.rate for number in range(first, end)]

    def picture(self, mount: Mount, time: float) -> np.ndarray:
        """The image that the camera records at a time, with its lens distortion."""
        world_from_camera = self.pose(time) @ invert(mount.camera_from_lidar)
        return render_image(self.scene(time), mount.lens, world_from_camera, mount.exposure)

    def _image(self, mount: Mount, time: float) -> Image:
        camera = mount.lens.pinhole
        decode = partial(self.picture, replace(mount, lens=Lens(camera)), time)
        return Image(stamp_at(time), camera, mount.camera_from_lidar, decode, self.pose(time) if self.posed else None)
