"""Top views of what stands upright, and the turns and shifts at which two of them look alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from panogs_ros.core.geometry import rigid, transform
from panogs_ros.core.groups import variety

_YAWS = np.radians(np.arange(-20, 20.1, 2))
_STRUCTURE = 12  # upright cells that two views must share
_LIKENESS = 0.6  # the least correlation
APART = 4  # cells between two places that are taken as different


@dataclass(frozen=True, eq=False)
class BevGrid:
    """It is centred on zero."""

    points: np.ndarray  # [N, 3] those in it
    cell: float
    upright: np.ndarray  # [S, S] float32 in 0..1, how tall the structure is
    covered: np.ndarray  # [S, S] float32; 1 where the sensor has looked
    floor: np.ndarray  # [S, S] metres, the lowest point; NaN without one

    @classmethod
    def of(cls, points: np.ndarray, cell: float, half: int) -> "BevGrid":
        side = 2 * half
        points = points[(abs(points[:, :2]) < (half - 3) * cell).all(1)]
        x, y, z = np.floor(points / cell).astype(np.int64).T
        cells = (x + half) * side + y + half
        layers = variety(cells, z, side**2).reshape(side, side)
        floor = np.full(side**2, np.nan)
        np.fmin.at(floor, cells, points[:, 2])
        covered = cv2.morphologyEx((layers > 0).astype(np.float32), cv2.MORPH_CLOSE, np.ones((5, 5)))
        upright = (layers - 2).clip(0, 2).astype(np.float32) / 2  # Sloping ground fills two layers.
        return cls(points, cell, upright, covered, floor.reshape(side, side))

    def at(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """One of its images, under [N, 3] points. The border is empty, and stands for all that is beyond."""
        x, y = (np.floor(points[:, :2] / self.cell).astype(int) + len(image) // 2).clip(0, len(image) - 1).T
        return image[x, y]

    @cached_property
    def tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False)

    @cached_property
    def standing(self) -> np.ndarray:
        """Its points, less the ground."""
        above = self.points[:, 2] > self.at(self.floor, self.points) + self.cell
        return self.points[above & (self.at(self.upright, self.points) > 0)]


def guesses(small: BevGrid, large: BevGrid) -> Iterator[np.ndarray]:
    """large_from_small for each place where they look alike, the best first."""
    images = [(cv2.GaussianBlur(plan.upright, (0, 0), 0.8) * plan.covered, plan.covered) for plan in (small, large)]
    scores = np.stack([_correlate(*images[0], *images[1], yaw) for yaw in _YAWS])
    yaws, best = _YAWS[scores.argmax(0)], scores.max(0)
    peaks = np.argwhere((best == cv2.dilate(best, np.ones((2 * APART + 1,) * 2))) & (best > _LIKENESS))
    for x, y in sorted(peaks.tolist(), key=lambda peak: -best[peak[0], peak[1]]):
        shift = small.cell * np.array([x - len(best) // 2, y - len(best) // 2, 0])
        guess = rigid(Rotation.from_rotvec([0, 0, yaws[x, y]]).as_matrix(), shift)
        rises = large.at(large.floor, transform(guess, small.points)) - small.at(small.floor, small.points)
        guess[2, 3] = np.nanmedian(rises)
        yield guess


def _correlate(
    small: np.ndarray, small_mask: np.ndarray, large: np.ndarray, large_mask: np.ndarray, yaw: float
) -> np.ndarray:
    """For each shift of the turned small image, the cosine of the two within both masks."""
    turn = cv2.getRotationMatrix2D(((len(small) - 1) / 2,) * 2, np.degrees(yaw), 1)
    small, small_mask = (cv2.warpAffine(image, turn, image.shape) for image in (small, small_mask))
    pairs = (large, small), (large**2, small_mask), (large_mask, small**2)
    both, theirs, ours = (cv2.matchTemplate(*pair, cv2.TM_CCORR).clip(1e-3) for pair in pairs)
    return both / np.sqrt(theirs * ours) * (np.minimum(theirs, ours) >= _STRUCTURE)
