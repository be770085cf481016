"""Searches for the best extrinsic near a rough one. Streets repeat themselves, so the score has many peaks."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from panogs_ros.calibration.contrast import Contrasts, ScanImagePair, agreement, climb, find_contrasts
from panogs_ros.calibration.extrinsics import nudge
from panogs_ros.core.geometry import separation
from panogs_ros.errors import InputError

COARSE, MEDIUM, FINE = np.radians([1, 0.5, 0.25])  # the angle between the points of a pair, at each scale
FEW_POINTS, MANY_POINTS = 30_000, 200_000  # in all views together: for climbing, and for comparing peaks
GRID = np.array(list(product(range(-2, 3), repeat=3)))  # the rotations that are tried first, in units of STEP
STEP = np.radians(1.5)
TURNED_STARTS, ROUNDS = 4, 3  # the best rotations of the grid that are climbed, and the most repetitions
SAME_PEAK = 0.1, np.radians(0.5)  # metres and radians within which two answers count as one
REACH = 0.6, np.radians(8)  # metres and radians from the rough extrinsic; farther off, any scan fits the skyline
# Shifts of 25 cm, with the turns that keep a point 12 m ahead in its place: false peaks lie along these ridges.
RIDGES = 0.25 * np.array([[1 / 12, 0, 0, 0, 1, 0], [0, -1 / 12, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1]])
ADVICE = "Start within about 4 degrees and 30 cm, drive in daylight past cars, poles and walls, or use a board."


class Search:
    """The search for one camera's extrinsic. It climbs on few points, and compares the peaks on many."""

    def __init__(self, views: Sequence[ScanImagePair], rough: np.ndarray) -> None:
        self._rough, self._coarse = rough, _contrasts(views, COARSE, FEW_POINTS)
        if not self._coarse:
            raise InputError("Almost no LiDAR points fall in its pictures. See `panogs inspect --overlay`.")
        self._medium = _contrasts(views, MEDIUM, FEW_POINTS) or self._coarse
        self._judges = _contrasts(views, MEDIUM, MANY_POINTS) + _contrasts(views, FINE, MANY_POINTS) or self._coarse

    def run(self) -> np.ndarray:
        """Returns the best extrinsic. It climbs from a grid of rotations and along RIDGES, until the best one stays."""
        pose = self._rough
        for _ in range(ROUNDS):
            turned = [nudge(pose, np.r_[STEP * turn, 0, 0, 0]) for turn in GRID]
            starts = sorted(turned, key=lambda start: -_score(self._coarse, start))[:TURNED_STARTS]
            starts = [climb(self._coarse, start) for start in starts]
            before, pose = pose, self.best([pose, *starts, *(nudge(pose, step) for step in (*RIDGES, *-RIDGES))])
            if np.less(separation(before, pose), SAME_PEAK).all():
                break
        return pose

    def best(self, starts: Sequence[np.ndarray]) -> np.ndarray:
        """Climbs from each start, and returns the highest peak that is near the rough extrinsic."""
        peaks = [climb(self._medium, start) for start in starts]
        near = [peak for peak in peaks if np.less(separation(peak, self._rough), REACH).all()]
        if not near:
            raise InputError(f"Its pictures and the scans do not agree near the given extrinsic. {ADVICE}")
        return max(near, key=lambda peak: _score(self._judges, peak))


def polish(views: Sequence[ScanImagePair], pose: np.ndarray) -> np.ndarray:
    """Refines an extrinsic with many more points, at the finest scale that the LiDAR allows."""
    for spacing in (MEDIUM, FINE):
        if contrasts := _contrasts(views, spacing, MANY_POINTS):
            pose = climb(contrasts, pose)
    return pose


def _contrasts(views: Sequence[ScanImagePair], spacing: float, points: int) -> list[Contrasts]:
    """Prepares the views at one scale. Returns none unless most views have enough pairs."""
    found = [one for view in views if (one := find_contrasts(view, spacing, points // len(views)))]
    return found if 2 * len(found) > len(views) else []


def _score(views: Sequence[Contrasts], pose: np.ndarray) -> float:
    return sum(agreement(view, pose)[0] for view in views)
