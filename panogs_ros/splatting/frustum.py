"""Frustum culling: finds the Gaussians that a camera can draw."""

import math

import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.vectors import row_of, serial
from panogs_ros.splatting.projection import NEAR, to_camera


def lens_and_pose(camera: Camera, camera_from_map: np.ndarray) -> tuple[tuple, tuple]:
    """Returns a camera's intrinsics and pose as the flat tuples that the kernels take."""
    lens = (camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height)
    return tuple(map(float, lens)), tuple(map(float, camera_from_map[:3].flat))


def in_frustum(means: np.ndarray, sigmas: np.ndarray, camera: Camera, camera_from_map: np.ndarray) -> np.ndarray:
    """Returns the indices of the Gaussians that reach into the view. `sigmas` are their largest standard deviations.

    One that also reaches the camera's own plane is left out: it has no sensible projection.
    """
    return _in_frustum(means, sigmas, *lens_and_pose(camera, camera_from_map))


@serial
def _in_frustum(means: np.ndarray, sigmas: np.ndarray, lens: tuple, pose: tuple) -> np.ndarray:
    fx, fy, cx, cy, width, height = lens
    left, right, top, bottom = (-2 - cx) / fx, (width + 1 - cx) / fx, (-2 - cy) / fy, (height + 1 - cy) / fy
    wide, high = math.hypot(1, max(-left, right)), math.hypot(1, max(-top, bottom))
    rows, count = np.empty(len(means), np.int64), 0
    for i in range(len(means)):
        x, y, z = to_camera(pose, row_of(means, i))
        reach = 3 * sigmas[i]
        across, down = max(left * z - x, x - right * z), max(top * z - y, y - bottom * z)
        rows[count] = i
        count += (z > NEAR + reach) & (across < reach * wide) & (down < reach * high)
    return rows[:count].copy()
