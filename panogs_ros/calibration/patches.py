"""Finds the board in the scans, without a first guess of the extrinsic.

The candidates in each scan are its flat, free-standing patches of the board's size. Many things look like that, but
only the board moves from scan to scan as it does from image to image.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import cKDTree

from panogs_ros.calibration.board import Board
from panogs_ros.core.geometry import align, transform
from panogs_ros.odometry.registration import thin

BASELINE = 2.0  # metres; the most by which the camera and the LiDAR may differ in their distance from the board
SLAB = 0.04  # metres; half the thickness that a LiDAR's noise gives a plane
LEVER = 0.7  # metres along the normal to a patch's second marker; it weighs direction against position
MATCH = 0.25  # metres between a patch and the board that it is taken for
MOST_PAIRS = 60  # of views, from which a first extrinsic is tried; more take longer


def find_patches(points: np.ndarray, board: Board, distance: float) -> np.ndarray:
    """Finds the patches about `distance` away, as [P, 2, 3]: each one's centre, and a point LEVER in front of it."""
    radius = float(np.linalg.norm(board.half))
    points = thin(points[np.abs(np.linalg.norm(points, axis=1) - distance) < BASELINE + 2 * radius], radius / 15)
    tree, patches = cKDTree(points), []
    for centre in thin(points, board.half.min()):
        near = points[tree.query_ball_point(centre, 0.8 * board.half.min())]
        if len(near) < 12:
            continue
        centre, normal, spread = _plane(near)
        if spread[0] > SLAB / 2 or spread[1] < board.half.min() / 8:
            continue
        around = points[tree.query_ball_point(centre, 3 * radius)]
        for _ in range(4):  # slide to the middle of the patch
            flat = around[np.abs((around - centre) @ normal) < SLAB]
            reach = np.linalg.norm(flat - centre, axis=1) / radius
            beyond = ((reach > 1.4) & (reach < 2)).sum() / max((reach < 1.2).sum(), 1)
            if beyond > 0.8:  # a wall, or the ground
                break
            centre, normal, spread = _plane(flat[reach < 1.2])
        if beyond < 0.3 and spread[2] > board.half.min() / 3:
            patches.append([centre, centre - LEVER * np.sign(normal @ centre) * normal])
    found = np.reshape(patches, (-1, 2, 3))
    return found[np.unique(np.round(found[:, 0] / SLAB), axis=0, return_index=True)[1]]


def _plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the normal, and the standard deviations along the axes, least first."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    return points.mean(0), axes[:, 0], np.sqrt(np.abs(variances))


def match_patches(patches: Sequence[np.ndarray], camera_from_boards: np.ndarray) -> dict[int, np.ndarray]:
    """Returns the [2, 3] patch that is the board in each view, for the most views that one extrinsic explains."""
    boards = board_markers(camera_from_boards)
    views = np.repeat(np.arange(len(patches)), [len(found) for found in patches])
    everything = np.concatenate(patches)
    pairs = [(a, b) for a, b in combinations(np.unique(views), 2) if np.linalg.norm(boards[a] - boards[b]) > MATCH]
    best: dict[int, np.ndarray] = {}
    for a, b in np.random.default_rng(0).permutation(pairs)[:MOST_PAIRS]:
        # Two patches can be the two boards only if they lie the same way to each other.
        gaps = np.linalg.norm(patches[a][:, None, :, None] - patches[b][None, :, None], axis=-1)  # [A, B, 2, 2]
        wanted = np.linalg.norm(boards[a][:, None] - boards[b], axis=-1)
        for i, j in np.argwhere(np.abs(gaps - wanted).max((2, 3)) < MATCH):
            guess = align(np.r_[boards[a], boards[b]], np.r_[patches[a][i], patches[b][j]])
            moved = transform(guess, everything)
            misses = np.linalg.norm(moved - boards[views], axis=2).max(1)
            agreeing = {int(views[k]): everything[k] for k in np.argsort(-misses) if misses[k] < MATCH}
            best = max(best, agreeing, key=len)
    return best


def board_markers(camera_from_boards: np.ndarray) -> np.ndarray:
    """Returns [V, 2, 3]: each board's centre and a point LEVER in front of it, as for a patch."""
    centres, normals = camera_from_boards[:, :3, 3], camera_from_boards[:, :3, 2]
    return np.stack([centres, centres + LEVER * normals], 1)
