"""A posed picture, with the depth that its scan measured."""

from dataclasses import dataclass

import numpy as np

from panogs_ros.core.camera import Camera

MUCH_BETTER = 2  # A view with so many times another's worth takes its place.


@dataclass(frozen=True, eq=False)
class View:
    stamp: int
    camera: Camera
    camera_from_map: np.ndarray  # [4, 4]
    pixels: np.ndarray  # [H, W, 3] uint8 RGB
    depth: np.ndarray  # [H, W] float32 metres along z; 0 where the scan has no point that this camera can see
    passing: np.ndarray | None = None  # [H, W] bool, true on movers and on the robot itself
    worth: float = 1.0  # its weight as evidence: less than 1 if it is dim or partly blown
