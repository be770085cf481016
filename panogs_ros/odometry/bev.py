"""Bird's-eye views (BEV) of what stands upright, and the search for the turn and shift at which two look alike.

Only upright structure is matched, since the rings that a LiDAR draws on the ground move along with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from panogs_ros.core.geometry import from_rotvec, invert, transform
from panogs_ros.core.groups import variety
from panogs_ros.voxels.ground import STEEPEST, heights_above_ground

# One scan is matched with a local map:
SCAN_CELLS, _SEARCH_CELLS = 128, 20  # half the width of its view, and of the search. A cell is a quarter of a voxel.
_SCAN_YAWS = np.radians(sorted(np.arange(-15, 15.1, 1.5), key=abs))  # The smallest turn comes first, and wins a tie.
_NEARNESS = 1e-3  # correlation that a cell of shift costs, so that along a corridor the nearest match wins
# Two maps are matched to close a loop:
_LOOP_YAWS = np.radians(np.arange(-20, 20.1, 2))  # More would allow for more drift, but take longer.
_MIN_STRUCTURE = 12  # upright cells that two views must share; fewer correlate by chance
_MIN_CORRELATION = 0.6  # A lower one would only give registration more wrong places to try.
_GROUND_SPAN = 0.0  # metres. Ground that is continued under things makes more points stand, and loops close too early.
APART = 4  # cells between two places that count as different


@dataclass(frozen=True, eq=False)
class BevGrid:
    """A cloud's square bird's-eye view, centred on zero."""

    points: np.ndarray  # [N, 3] those in it
    cell: float  # metres
    upright: np.ndarray  # [S, S] float32 in 0..1, how tall the structure is
    covered: np.ndarray  # [S, S] float32; 1 where the sensor has looked
    ground: np.ndarray  # [S, S] the ground's z in metres; NaN where there is no point

    @classmethod
    def of(cls, points: np.ndarray, cell: float, half: int) -> "BevGrid":
        """Makes the view of [N, 3] points with z up, `half` cells to each side."""
        points = points[(abs(points[:, :2]) < (half - 3) * cell).all(1)]
        layers, ground = count_layers(points, cell, half, cell), np.full((2 * half, 2 * half), np.nan)
        single, every = np.ascontiguousarray(points, np.float32), np.ones(len(points), bool)
        heights = heights_above_ground(single, every, cell, _GROUND_SPAN, STEEPEST)
        ground[cells_of(points, cell, half)] = points[:, 2] - heights
        covered = cv2.morphologyEx(layers.clip(0, 1), cv2.MORPH_CLOSE, np.ones((5, 5)))
        return cls(points, cell, (layers - 2).clip(0, 2) / 2, covered, ground)  # Sloping ground fills two layers.

    def at(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Reads one of its images under [N, 3] points. The border is empty, and stands for all that is beyond."""
        return image[cells_of(points, self.cell, len(image) // 2)]

    @cached_property
    def tree(self) -> cKDTree:
        """A search tree of its points."""
        return cKDTree(self.points, balanced_tree=False)

    @cached_property
    def standing(self) -> np.ndarray:
        """The [M, 3] points of its upright structure, without the ground."""
        above = self.points[:, 2] > self.at(self.ground, self.points) + self.cell
        return self.points[above & (self.at(self.upright, self.points) > 0)]


def cells_of(points: np.ndarray, cell: float, half: int) -> tuple[np.ndarray, ...]:
    """Returns the rows and columns of [N, 3] points in a view. Points beyond it get a cell of its border."""
    return tuple((np.floor(points[:, :2] / cell).astype(np.int64) + half).clip(0, 2 * half - 1).T)


def count_layers(points: np.ndarray, cell: float, half: int, thickness: float) -> np.ndarray:
    """Returns a [2 half, 2 half] view of how many level layers of that thickness hold a point."""
    points = points.compress(np.maximum(abs(points[:, 0]), abs(points[:, 1])) < half * cell, 0)
    (x, y), z, side = cells_of(points, cell, half), np.floor(points[:, 2] / thickness).astype(np.int64), 2 * half
    return variety(x * side + y, z, side**2).astype(np.float32).reshape(side, side)


def scan_view(points: np.ndarray, cell: float, half: int = SCAN_CELLS) -> np.ndarray:
    """Returns how tall the structure in each cell is, from 0 for flat ground to 2, in a cloud as sparse as one scan."""
    return (count_layers(points, cell, half, 2 * cell) - 1).clip(0, 2)


def match_scan(points: np.ndarray, cloud: np.ndarray, guess: np.ndarray, voxel: float) -> np.ndarray:
    """Finds a rough map_from_sensor for a scan's points in a map's cloud, from a guess 5 voxels and 15 degrees off."""
    cell = voxel / 4
    known = cv2.GaussianBlur(scan_view(transform(invert(guess), cloud), cell, SCAN_CELLS + _SEARCH_CELLS), (0, 0), 1)
    scores, yaws = _search(scan_view(points, cell), known, _SCAN_YAWS)
    scores = scores - _NEARNESS * np.hypot(*np.indices(scores.shape) - _SEARCH_CELLS)
    return guess @ _pose(yaws, *divmod(int(scores.argmax()), len(scores)), cell)


def loop_guesses(small: BevGrid, large: BevGrid) -> Iterator[np.ndarray]:
    """Yields large_from_small for each place where two views look alike, the best first."""
    ours, theirs = (cv2.GaussianBlur(grid.upright, (0, 0), 0.8) * grid.covered for grid in (small, large))
    scores, yaws = _search(ours, theirs, _LOOP_YAWS, (small.covered, large.covered))
    peaks = np.argwhere((scores == cv2.dilate(scores, np.ones((2 * APART + 1,) * 2))) & (scores > _MIN_CORRELATION))
    for x, y in sorted(peaks.tolist(), key=lambda peak: -scores[peak[0], peak[1]]):
        guess = _pose(yaws, x, y, small.cell)
        rises = large.at(large.ground, transform(guess, small.points)) - small.at(small.ground, small.points)
        guess[2, 3] = np.nanmedian(rises)
        yield guess


def _search(
    small: np.ndarray, large: np.ndarray, yaws: np.ndarray, masks: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each shift of the small view in the large one, the best correlation and the yaw that gives it.

    With `masks`, the views are compared only where both have looked.
    """
    scores = []
    for yaw in yaws:
        turn = cv2.getRotationMatrix2D(((len(small) - 1) / 2,) * 2, np.degrees(yaw), 1)
        turned = cv2.warpAffine(small, turn, small.shape)
        if masks:
            pairs = (large, turned), (large**2, cv2.warpAffine(masks[0], turn, small.shape)), (masks[1], turned**2)
            both, theirs, ours = (cv2.matchTemplate(*pair, cv2.TM_CCORR).clip(1e-3) for pair in pairs)
            scores.append(both / np.sqrt(theirs * ours) * (np.minimum(theirs, ours) >= _MIN_STRUCTURE))
        else:
            scores.append(cv2.matchTemplate(large, turned, cv2.TM_CCORR_NORMED))
    return np.max(scores, 0), yaws[np.argmax(scores, 0)]


def _pose(yaws: np.ndarray, x: int, y: int, cell: float) -> np.ndarray:
    """Returns the large_from_small that one cell of a search's result stands for."""
    shift = cell * np.array([x - len(yaws) // 2, y - len(yaws) // 2, 0])
    return from_rotvec([0, 0, yaws[x, y]], shift)
