"""Small operations on images that several stages share."""

import cv2
import numpy as np

from panogs_ros.core.camera import Camera


def shrink(pixels: np.ndarray, camera: Camera, scale: float) -> tuple[np.ndarray, Camera]:
    """Scales an image down, and returns it with its new camera. A `scale` over 1 counts as 1."""
    width, height = (max(round(side * min(scale, 1)), 1) for side in (camera.width, camera.height))
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), camera.resized(width, height)


def log_brightness(pixels: np.ndarray) -> np.ndarray:
    """Returns float32 logarithms, whose differences shade does not change. The offset damps noise in the dark."""
    return np.log(pixels + np.float32(20))
