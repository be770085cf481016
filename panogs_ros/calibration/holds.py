"""Picks, from a session, the moments at which the board is held still in a new place."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from panogs_ros.calibration.board import Board, find_corners
from panogs_ros.calibration.sessions import BoardFrame
from panogs_ros.core.frame import UnreadableImageError
from panogs_ros.core.run_stats import RunStats

MOST_HOLDS = 60
SAME_PLACE = 0.015  # of the picture's width
CHANGED = 12  # grey levels
SAME_PICTURE = 0.002  # the share of pixels that changed


@dataclass(frozen=True, eq=False)
class Hold:
    shot: BoardFrame
    corners: np.ndarray  # [N, 2] raw pixels
    size: tuple[int, int]  # of the picture
    motion: float  # the share of pixels that changed since the picture before


class Holds:
    """One camera's. Looking for the board is slow, so only the stillest of every `window` pictures is searched."""

    def __init__(self, board: Board, window: int, stats: RunStats) -> None:
        self.found: list[Hold] = []
        self._board, self._window, self._stats = board, window, stats
        self._waiting: list[tuple[float, np.ndarray, BoardFrame]] = []
        self._previous: np.ndarray | None = None
        self._searched: np.ndarray | None = None

    def add(self, shot: BoardFrame) -> None:
        try:
            pixels = shot.pixels()
        except UnreadableImageError as error:
            self._stats.drop(f"image: {error}")
            return
        small = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (160, 120), interpolation=cv2.INTER_AREA)
        self._waiting.append((_change(self._previous, small), small, shot))
        self._previous = small
        if len(self._waiting) == self._window:
            self.search()

    def search(self) -> None:
        """Ends the window; call it after the last shot too."""
        if not self._waiting:
            return
        motion, small, shot = min(self._waiting, key=lambda entry: entry[0])
        self._waiting.clear()
        if _change(self._searched, small) < SAME_PICTURE:
            return
        self._searched, pixels = small, shot.pixels()
        if (corners := find_corners(pixels, self._board)) is None:
            return
        self.found.append(Hold(shot, corners, (pixels.shape[1], pixels.shape[0]), motion))
        if len(self.found) > 1:
            gap, pair = _closest(combinations(self.found, 2))
            if gap < SAME_PLACE * pixels.shape[1] or len(self.found) > MOST_HOLDS:
                self.found.remove(max(pair, key=lambda hold: hold.motion))


def _change(before: np.ndarray | None, after: np.ndarray) -> float:
    return 1.0 if before is None else float((cv2.absdiff(before, after) > CHANGED).mean())


def _closest(pairs: Iterable[tuple[Hold, Hold]]) -> tuple[float, tuple[Hold, Hold]]:
    """The two that are most alike, and the most pixels by which a corner differs, counted from either end."""
    gaps = ((min(np.abs(a.corners[::way] - b.corners).max() for way in (1, -1)), (a, b)) for a, b in pairs)
    return min(gaps, key=lambda entry: entry[0])
