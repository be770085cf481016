"""KISS-ICP's loop, with a motion model that knows the time. A depth camera is first placed by its pictures."""

import numpy as np
from kiss_icp.config import KISSConfig
from kiss_icp.threshold import AdaptiveThreshold

from panogs_ros.geometry import invert
from panogs_ros.sensing.frame import Frame
from panogs_ros.sensing.landmarks import Landmarks, find_keypoints
from panogs_ros.sensing.ledger import Ledger
from panogs_ros.sensing.registration import LocalMap, thin, voxel_size
from panogs_ros.sensing.trajectory import STILL, Motion

MAX_COAST = 2.0  # seconds; over a longer gap the last velocity says little


class Tracker:
    """Follows a sensor from its first scan, which is at the identity.

    Sweeps are registered at their middle, where an error in the velocity does not shift the pose.
    """

    def __init__(self, frame: Frame, points: np.ndarray, times: np.ndarray | None, ledger: Ledger) -> None:
        self.motion, self._ledger = STILL, ledger
        self._landmarks = Landmarks()
        if keypoints := find_keypoints(frame, points):
            self._landmarks.add(keypoints, np.eye(4), placed=False)
        self._map = LocalMap(voxel_size(points))
        self._first: tuple[np.ndarray, np.ndarray | None] | None = points, times
        self._stamp, self._middle = frame.stamp, _middle(times)
        self._pose, self._interval = np.eye(4), 0.0
        config = KISSConfig()
        config.data.max_range = self._map.reach
        config.adaptive_threshold.initial_threshold = self._map.voxel / 2
        config.adaptive_threshold.min_motion_th = self._map.voxel / 10
        self._threshold = AdaptiveThreshold(config)

    def track(self, frame: Frame, points: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        """first_from_sensor at the frame's stamp, from [N, 3] of its points, measured `times` seconds after it."""
        stamp, middle, keypoints = frame.stamp, _middle(times), find_keypoints(frame, points)
        elapsed = (stamp - self._stamp) / 1e9
        interval = max(elapsed + middle - self._middle, elapsed / 2)
        if self._first is not None:
            self._start(*self._first, points, interval)
        points = self._prepare(points, times)
        guess = self._pose @ self.motion.over(min(interval, MAX_COAST))
        seen = self._landmarks.place(keypoints) if keypoints else None
        if seen is not None:
            pose = self._map.align(points, seen, self._map.voxel / 8)
        elif interval > 2.5 * self._interval:
            pose = self._map.search(points, guess)
        else:
            pose = self._map.align(points, guess, self._threshold.get_threshold())
            self._threshold.update_model_deviation(invert(guess) @ pose)
        self._map.add(points, pose)
        if keypoints:
            self._landmarks.add(keypoints, pose, placed=seen is not None)
        self.motion = Motion.between(self._pose, pose, interval)
        self._pose, self._stamp, self._middle, self._interval = pose, stamp, middle, interval
        return pose @ self.motion.over(-middle)

    def _start(self, first: np.ndarray, times: np.ndarray | None, second: np.ndarray, interval: float) -> None:
        """Finds the speed at which the recording starts from two sweeps, which are skewed alike."""
        skewed = LocalMap(self._map.voxel)
        skewed.add(thin(first, skewed.voxel / 4), np.eye(4))
        step = skewed.search(thin(second, skewed.voxel / 4), np.eye(4))
        self.motion = Motion.between(np.eye(4), step, interval)
        self._first, self._pose, self._interval = None, self.motion.over(self._middle), interval
        self._map.add(self._prepare(first, times), self._pose)

    def _prepare(self, points: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        points = self.motion.deskew(points, None if times is None else times - np.float32(_middle(times)))
        return thin(points, self._map.voxel / 2)


def _middle(times: np.ndarray | None) -> float:
    return 0.0 if times is None else float(times.min() + times.max()) / 2
