"""A drive along the simulated street."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.geometry import rigid
from panogs_ros.simulation.layout import street_scene
from panogs_ros.simulation.sensors import Lidar, Mount, mount
from panogs_ros.simulation.simulator import Simulator

LIDAR_HEIGHT = 1.7  # metres
PULL_AWAY = 0.4  # seconds to gather speed


class Street(Simulator):
    """A robot that starts from rest and weaves along a street at about `speed` m/s, for `frames` scans at 10 Hz.

    One forward camera takes pictures of `image_size`, unless `mounts` are given. Frames carry poses if `posed`.
    """

    def __init__(
        self,
        frames: int = 100,
        *,
        image_size: tuple[int, int] = (640, 384),
        mounts: Sequence[Mount] | None = None,
        lidar: Lidar | None = None,
        speed: float = 4.0,
        seed: int = 0,
        posed: bool = False,
    ) -> None:
        mounts = [mount("camera", *image_size)] if mounts is None else mounts
        super().__init__(frames, mounts, lidar or Lidar(), seed, posed)
        self.speed = speed

    def pose(self, time: float | np.ndarray) -> np.ndarray:
        # The periods share no multiple, so that only one clock offset fits the motion.
        t = np.maximum(time, 0)
        t = t + PULL_AWAY * np.expm1(-t / PULL_AWAY)
        x = self.speed * (t + 0.2 * np.sin(1.1 * t) + 0.05 * np.sin(2.63 * t))
        y = 0.6 * np.sin(x / 4.3) ** 3 + 0.08 * (np.cos(x / 1.13) - 1)
        yaw = np.arctan(1.8 / 4.3 * np.sin(x / 4.3) ** 2 * np.cos(x / 4.3) - 0.08 / 1.13 * np.sin(x / 1.13))
        sway = 0.004 * np.sin(0.71 * x), 0.004 * np.sin(1.09 * x)
        rotations = Rotation.from_euler("xyz", np.stack([*sway, yaw], -1)).as_matrix()
        return rigid(rotations, np.stack([x, y, np.full_like(x, LIDAR_HEIGHT)], -1))

    def scene(self, time: float) -> np.ndarray:
        return street_scene(self.seed, self.pose(time)[0, 3], time)
