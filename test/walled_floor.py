"""A floor and a striped wall, seen from six places. The numbers are exact, so their checksums never change."""

from functools import partial

import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.frame import Frame, Image

SETTINGS = {"classes": "floor, wall", "mapping.lidar_voxel": 0.25, "motion.enabled": False}


def walled_floor():
    a, b = (each.ravel() / 4 + 1 / 8 for each in np.mgrid[:12, :12])
    points = np.r_[np.c_[a + 2, b - 1.5, 0 * a - 1.125], np.c_[0 * a + 5.125, a - 1.5, b - 1]]
    camera = Camera("front", 64, 48, 40.0, 40.0, 31.5, 23.5)
    camera_from_sensor = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    for number in range(6):
        pose, stamp = np.eye(4), 10**18 + number * 10**9
        pose[0, 3] = number / 8
        stripes = 60 + 120 * ((np.indices((48, 64))[1] + number) // 8 % 2)
        pixels = np.dstack([stripes, stripes // 2, stripes // 3]).astype(np.uint8)
        image = Image(stamp, camera, camera_from_sensor, partial(np.copy, pixels), pose)
        yield Frame(stamp, f"{number:06}", (points - pose[:3, 3]).astype(np.float32), (image,), pose)
