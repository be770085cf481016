"""Tracks corners from one image to the next, by optical flow."""

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.frame import Image
from panogs_ros.core.pixels import shrink

PIXELS = 100_000  # in an image that is used for tracking; this is enough to see motion


def small_gray(image: Image) -> tuple[np.ndarray, Camera]:
    """Returns a grey copy of an image with at most PIXELS pixels, and its camera."""
    scale = (PIXELS / (image.camera.width * image.camera.height)) ** 0.5
    return shrink(cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY), image.camera, scale)


def follow_corners(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tracks corners between two grey images, and returns their [N, 2] pixels in each.

    A corner is kept only if tracking it back ends within half a pixel of its start.
    """
    start = cv2.goodFeaturesToTrack(before, 150, 0.005, 8)
    if start is None:
        return np.empty((0, 2)), np.empty((0, 2))
    end, there, _ = cv2.calcOpticalFlowPyrLK(before, after, start, None, winSize=(11, 11), maxLevel=4)
    again, back, _ = cv2.calcOpticalFlowPyrLK(after, before, end, None, winSize=(11, 11), maxLevel=4)
    start, end, again = (pixels.reshape(-1, 2) for pixels in (start, end, again))
    good = (there & back).ravel().astype(bool) & (np.hypot(*(again - start).T) < 0.5)
    return start[good], end[good]
