"""Selects the frames of a recording in which the board is held still in a new place."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from panogs_ros.calibration.board import Board, find_corners
from panogs_ros.calibration.sessions import BoardFrame
from panogs_ros.core.frame import UnreadableImageError
from panogs_ros.core.run_stats import RunStats

MOST_HOLDS = 60  # poses of the board for each camera; more take longer to fit
SAME_PLACE = 0.015  # of the image's width; two poses whose corners are all this near count as one
CHANGED = 12  # grey levels by which a pixel must differ to count as changed
SAME_PICTURE = 0.002  # the share of changed pixels below which an image is not searched again


@dataclass(frozen=True, eq=False)
class Hold:
    """One pose in which the board was held still, as the camera saw it."""

    frame: BoardFrame
    corners: np.ndarray  # [N, 2] raw pixels
    size: tuple[int, int]  # of the picture
    motion: float  # the share of pixels that changed since the picture before


class Holds:
    """Collects one camera's holds. Finding the board is slow, so only the stillest of `window` images is searched."""

    def __init__(self, board: Board, window: int, stats: RunStats) -> None:
        self.found: list[Hold] = []
        self._board, self._window, self._stats = board, window, stats
        self._waiting: list[tuple[float, np.ndarray, BoardFrame]] = []
        self._previous: np.ndarray | None = None
        self._searched: np.ndarray | None = None

    def add(self, frame: BoardFrame) -> None:
        """Takes the next frame, and searches for the board if the window is full."""
        try:
            pixels = frame.pixels()
        except UnreadableImageError as error:
            self._stats.drop(f"image: {error}")
            return
        small = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (160, 120), interpolation=cv2.INTER_AREA)
        self._waiting.append((_change(self._previous, small), small, frame))
        self._previous = small
        if len(self._waiting) == self._window:
            self.search()

    def search(self) -> None:
        """Looks for the board in the stillest image of the window. Call it after the last frame too."""
        if not self._waiting:
            return
        motion, small, frame = min(self._waiting, key=lambda entry: entry[0])
        self._waiting.clear()
        if _change(self._searched, small) < SAME_PICTURE:
            return
        self._searched, pixels = small, frame.pixels()
        if (corners := find_corners(pixels, self._board)) is None:
            return
        self.found.append(Hold(frame, corners, (pixels.shape[1], pixels.shape[0]), motion))
        if len(self.found) > 1:
            pair = min(combinations(self.found, 2), key=_gap)
            if _gap(pair) < SAME_PLACE * pixels.shape[1] or len(self.found) > MOST_HOLDS:
                self.found.remove(max(pair, key=lambda hold: hold.motion))


def _change(before: np.ndarray | None, after: np.ndarray) -> float:
    return 1.0 if before is None else float((cv2.absdiff(before, after) > CHANGED).mean())


def _gap(pair: tuple[Hold, Hold]) -> float:
    """The most pixels by which a corner differs between two holds. The corners may be in either order."""
    return min(np.abs(pair[0].corners[::way] - pair[1].corners).max() for way in (1, -1))
