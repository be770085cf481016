"""A drive along a straight corridor, where only the recesses in the walls show how far the robot has come."""

from functools import cached_property
from typing import Any

import numpy as np

from panogs_ros.simulation.parts import Material, group, part
from panogs_ros.simulation.sensors import SWEEP, Lidar
from panogs_ros.simulation.street import Street
from panogs_ros.simulation.tracing import HORIZON

VLP16 = Lidar(16, 900, (-0.262, 0.262), 0.02)
_RECESS_WIDTH, _RECESS_DEPTH = 1.0, 0.3  # metres, as of a doorway
_WEAVE = 0.25  # of the street's weaving, so that the robot keeps clear of the walls


class Corridor(Street):
    """A corridor with a recess in both walls every `spacing` metres.

    With None the walls are smooth, and no LiDAR can measure the speed. The ends are out of the LiDAR's range. `width`,
    `height` and `lidar_height` are in metres. The other `options` are those of `Street`.
    """

    def __init__(
        self,
        frames: int = 70,
        *,
        spacing: float | None = 6.0,
        width: float = 2.4,
        height: float = 2.7,
        lidar_height: float = 0.7,
        lidar: Lidar = VLP16,
        speed: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(frames, lidar=lidar, speed=speed, **options)
        self._spacing, self._width, self._height, self._lidar_height = spacing, width, height, lidar_height

    def pose(self, time: float | np.ndarray) -> np.ndarray:
        poses = super().pose(time)
        poses[..., 1, 3] *= _WEAVE
        poses[..., 2, 3] = self._lidar_height
        return poses

    def scene(self, time: float) -> np.ndarray:
        return self._parts

    @cached_property
    def _parts(self) -> np.ndarray:
        half = HORIZON + 2 * self.speed * self.frames * SWEEP
        span = 2 * half, self._width + 2, 1
        parts = [
            part("sidewalk", (0, 0, -0.5), span, material=Material.PAVING),
            part("building", (0, 0, self._height + 0.5), span, colour=(0.8, 0.8, 0.8)),
        ]

        def wall(x: float, length: float, y: float) -> list[np.ndarray]:
            size = length, _RECESS_DEPTH, self._height
            centres = [(x, side * (y + _RECESS_DEPTH / 2), self._height / 2) for side in (-1, 1)]
            return [part("building", at, size, material=Material.FACADE, colour=(0.68, 0.6, 0.42)) for at in centres]

        if self._spacing is None:
            return group(parts + wall(0, 2 * half, self._width / 2))
        count = int(half / self._spacing) + 1
        for x in np.arange(-count, count + 1) * self._spacing:
            parts += wall(x, self._spacing - _RECESS_WIDTH, self._width / 2)
        return group(parts + wall(0, 2 * half, self._width / 2 + _RECESS_DEPTH))
