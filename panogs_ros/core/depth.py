"""Converts depth images to points, in a frame with x forward and z up like a LiDAR's."""

from functools import lru_cache

import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import rigid

OPTICAL_FROM_SENSOR = rigid(np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]))


def depth_points(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Converts [H, W] depths in metres to [H * W, 3] float32 points, which are NaN where there is no depth."""
    height, width = depth.shape
    depth = depth.astype(np.float32).reshape(-1, 1)
    depth[~((depth > 0) & (depth < np.inf))] = np.nan
    return depth * _rays(camera.resized(width, height))


@lru_cache(maxsize=4)
def _rays(camera: Camera) -> np.ndarray:  # [H * W, 3] with x = 1
    v, u = np.indices((camera.height, camera.width)).reshape(2, -1)
    return np.column_stack([np.ones(len(u)), (camera.cx - u) / camera.fx, (camera.cy - v) / camera.fy]).astype("f4")
