"""The directions that the pixels of a raw, distorted image look in."""

import cv2
import numpy as np

from panogs_ros.ingest.lens import Lens


def pixel_rays(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """Converts [N, 2] pixels of a distorted image to [N, 3] unit rays in the camera's frame."""
    points, matrix = pixels.reshape(-1, 1, 2).astype(float), lens.camera.matrix
    distortion = np.r_[lens.distortion, np.zeros(14)]
    if lens.model == "equidistant":
        ideal = cv2.fisheye.undistortPoints(points, matrix, distortion[:4])
    else:
        ideal = cv2.undistortPoints(points, matrix, distortion[:14])
    rays = np.c_[ideal.reshape(-1, 2), np.ones(len(points))]
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)
