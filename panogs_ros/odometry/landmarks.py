"""Places an RGB-D frame by its image's keypoints. A depth camera often sees one wall, along which ICP slides."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from panogs_ros.core.corners import small_gray
from panogs_ros.core.frame import Frame, UnreadableImageError
from panogs_ros.core.geometry import kabsch, rigid, separation, transform

_MIN_MATCHES = 8  # keypoints that must agree on a pose; any three agree on one
_VIEWS, _VIEW_STEP = 5, 0.12  # how many are matched against, and the metres or radians between them


@dataclass(frozen=True, eq=False)
class Keypoints:
    """An image's SIFT keypoints, lifted to 3D by the depths."""

    points: np.ndarray  # [K, 3] in the sensor's frame
    descriptors: np.ndarray  # [K, 128]


def find_keypoints(frame: Frame, points: np.ndarray) -> Keypoints | None:
    """Finds the keypoints of a depth frame's image that have one of the [N, 3] `points` beside them."""
    if frame.sensor != "depth" or not frame.images:
        return None
    image = min(frame.images, key=lambda image: abs(image.stamp - frame.stamp))
    try:
        gray, camera = small_gray(image)
    except UnreadableImageError:
        return None
    found, descriptors = cv2.SIFT_create(400, contrastThreshold=0.01).detectAndCompute(gray, None)
    if len(found) < _MIN_MATCHES:
        return None
    seen = transform(image.camera_from_sensor, points)
    projected, inside = camera.project(seen)
    pixels = cv2.KeyPoint_convert(found)
    distances, nearest = cKDTree(projected[inside], balanced_tree=False).query(pixels, distance_upper_bound=2.5)
    if (near := np.isfinite(distances)).sum() < _MIN_MATCHES:
        return None
    rays = np.column_stack([pixels[near], np.ones(near.sum())]) @ np.linalg.inv(camera.matrix).T
    lifted = transform(np.linalg.inv(image.camera_from_sensor), rays * seen[inside][nearest[near], 2:])
    return Keypoints(lifted, descriptors[near])


class Landmarks:
    """The keypoints of the last few views that differ."""

    def __init__(self) -> None:
        self._views: deque[tuple[np.ndarray, Keypoints]] = deque(maxlen=_VIEWS)

    def add(self, keypoints: Keypoints, map_from_sensor: np.ndarray, placed: bool) -> None:
        """Keeps a view if it is far from the last, or if it could not be `placed` and so shows something new."""
        if not placed or max(separation(self._views[-1][0], map_from_sensor)) > _VIEW_STEP:
            self._views.append((map_from_sensor, keypoints))

    def place(self, keypoints: Keypoints) -> np.ndarray | None:
        """Returns map_from_sensor by RANSAC over the matches with every view, or None if too few agree."""
        pairs = [np.empty((0, 6))]
        for pose, known in self._views:
            matches = cv2.BFMatcher().knnMatch(keypoints.descriptors, known.descriptors, 2)
            clear = [(a.queryIdx, a.trainIdx) for a, b in matches if a.distance < 0.85 * b.distance]
            ours, theirs = np.array(clear, int).reshape(-1, 2).T
            pairs.append(np.hstack([keypoints.points[ours], transform(pose, known.points[theirs])]))
        source, target = np.hsplit(np.concatenate(pairs), 2)
        if len(source) < _MIN_MATCHES:
            return None
        tolerances = 0.02 + 0.01 * np.linalg.norm(source, axis=1)  # depth is noisier far away
        samples = np.random.default_rng(0).integers(len(source), size=(300, 3))  # [trials, 3]
        for _ in range(3):  # the later rounds refit to the inliers
            rotations, shifts = kabsch(source[samples], target[samples])
            errors = np.linalg.norm(source @ rotations.transpose(0, 2, 1) + shifts - target, axis=2)
            best = np.argmax((errors < tolerances).sum(1))
            samples = np.flatnonzero(errors[best] < tolerances)[None]
            if len(np.unique(source[samples[0]], axis=0)) < _MIN_MATCHES:
                return None
        return rigid(rotations[best], shifts[best, 0])
