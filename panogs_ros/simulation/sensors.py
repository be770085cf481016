"""The simulated robot's cameras and LiDAR."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.geometry import from_rotvec, invert, rigid
from panogs_ros.ingest.lens import Lens
from panogs_ros.simulation.tracing import shade

SWEEP = 0.1  # seconds a turn
SUBPIXELS = np.array([(-1, -3), (3, -1), (1, 3), (-3, 1)]) / 8  # pixels: where the further rays of an edge pixel go
EDGE_CONTRAST = 0.08  # a step in brightness, of 1, above which a pixel is at an edge


@dataclass(frozen=True)
class Lidar:
    """A spinning LiDAR; by default an HDL-32E."""

    beams: int = 32
    columns: int = 1080
    elevations: tuple[float, float] = (-0.535, 0.186)  # radians, of the lowest and the highest beam
    noise: float = 0.01  # the standard deviation of a range, in metres

    @property
    def times(self) -> np.ndarray:
        """[columns] seconds after the stamp, which is the end of the sweep as in Velodyne's driver."""
        return (np.arange(1, self.columns + 1) / self.columns - 1) * SWEEP

    @property
    def rays(self) -> np.ndarray:
        """[columns, beams, 3] unit rays, clockwise from behind."""
        up, around = np.meshgrid(np.linspace(*self.elevations, self.beams), -np.pi - 2 * np.pi * self.times / SWEEP)
        return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)


@dataclass(frozen=True, eq=False)
class Mount:
    """A camera on the robot. It takes picture k at `delay + k / rate` seconds."""

    lens: Lens
    camera_from_lidar: np.ndarray
    rate: float = 10.0
    delay: float = 0.0
    exposure: float = 1.0


def mount(name: str = "camera", width: int = 640, height: int = 384, yaw: float = 0.0, **timing: float) -> Mount:
    """An ideal camera with a 90 degree view, just under the LiDAR, turned left by `yaw` radians."""
    camera = Camera(name, width, height, width / 2, width / 2, (width - 1) / 2, (height - 1) / 2)
    lidar_from_body = from_rotvec((0, 0, yaw)) @ rigid(translation=np.array([0.1, 0.0, -0.15]))
    return Mount(Lens(camera), OPTICAL_FROM_SENSOR @ invert(lidar_from_body), **timing)


@lru_cache(maxsize=8)
def _ray_table(lens: Lens) -> np.ndarray:
    """[3, H, W, 3]: each pixel's unit ray, and its change per pixel in x and in y."""
    width, height = lens.camera.width, lens.camera.height
    pixels = np.stack(np.meshgrid(np.arange(width, dtype=float), np.arange(height, dtype=float)), -1)
    rays = lens.rays(pixels.reshape(-1, 2)).reshape(height, width, 3)
    return np.stack([rays, *np.gradient(rays, axis=(1, 0))]).astype(np.float32)


def render_image(scene: np.ndarray, lens: Lens, world_from_camera: np.ndarray, exposure: float = 1.0) -> np.ndarray:
    """Renders an [H, W, 3] uint8 RGB image. Pixels at an edge get more rays, against aliasing."""

    def colours(rays: np.ndarray) -> np.ndarray:
        cast = partial(shade, scene, tuple(world_from_camera[:3, 3]), spread=0.7 / lens.camera.fx)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            chunks = threads.map(cast, np.array_split(rays.reshape(-1, 3) @ world_from_camera[:3, :3].T, 16))
        return np.concatenate(list(chunks)).reshape(rays.shape)

    rays, right, down = _ray_table(lens)
    linear = colours(rays)
    contrast = cv2.morphologyEx(np.sqrt(linear[..., 1].clip(0)), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    edges = contrast > EDGE_CONTRAST
    finer = rays[edges] + SUBPIXELS[:, :1, None] * right[edges] + SUBPIXELS[:, 1:, None] * down[edges]  # [4, N, 3]
    linear[edges] = (linear[edges] + colours(finer).sum(0)) / 5
    return np.rint(255 * np.clip(exposure * linear, 0, 1) ** (1 / 2.2)).astype(np.uint8)
