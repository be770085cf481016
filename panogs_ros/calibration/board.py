"""Describes a checkerboard, and finds its corners in an image."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from panogs_ros.errors import InputError


@dataclass(frozen=True)
class Board:
    """A checkerboard. Its frame is at the middle of the pattern, with z along the normal."""

    squares: tuple[int, int] = (9, 10)  # along each side
    square: float = 0.087  # metres, the side of one square

    @property
    def pattern(self) -> tuple[int, int]:
        """The number of inner corners along each side."""
        return self.squares[0] - 1, self.squares[1] - 1

    @property
    def half(self) -> np.ndarray:
        """The [2] distances from the middle to the pattern's sides."""
        return np.array(self.squares) * self.square / 2

    @property
    def corners(self) -> np.ndarray:
        """The [N, 3] inner corners, in OpenCV's order."""
        rows, columns = np.indices(self.pattern[::-1]).reshape(2, -1)
        return np.c_[(np.c_[columns, rows] + 1) * self.square - self.half, np.zeros(len(rows))]


def parse_board(squares: str, millimetres: float) -> Board:
    """Builds a Board from the options --squares and --square-mm."""
    counts = re.fullmatch(r"\s*(\d+)\s*[x\u00d7*,]\s*(\d+)\s*", squares.lower())
    if not counts or not all(4 <= int(count) <= 50 for count in counts.groups()):
        raise InputError(f"--squares is '{squares}'. Count the squares along each side, 4 to 50, as in 9x10.")
    if not 10 <= millimetres <= 1000:
        raise InputError(f"--square-mm is {millimetres:g}. Give the side of one square in millimetres, as in 87.")
    return Board((int(counts[1]), int(counts[2])), millimetres / 1000)


def find_corners(pixels: np.ndarray, board: Board) -> np.ndarray | None:
    """Returns the [N, 2] pixels of the inner corners in an RGB image, or None unless it shows exactly this board."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    # With this flag OpenCV returns the whole of a larger board, so that a miscounted one is noticed.
    found, corners, grid = cv2.findChessboardCornersSBWithMeta(gray, board.pattern, cv2.CALIB_CB_LARGER)
    if not found or sorted(grid.shape) != sorted(board.pattern):
        return None
    corners = corners.reshape(*grid.shape, 2)
    if grid.shape != board.pattern[::-1]:
        corners = np.rot90(corners)
    spacing = min(np.linalg.norm(np.diff(corners, axis=axis), axis=2).min() for axis in (0, 1))
    window, stop = (max(2, int(0.35 * spacing)),) * 2, (cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_COUNT, 30, 0.001)
    refined = cv2.cornerSubPix(gray, np.ascontiguousarray(corners).reshape(-1, 1, 2), window, (-1, -1), stop)
    return refined.reshape(-1, 2).astype(float)
