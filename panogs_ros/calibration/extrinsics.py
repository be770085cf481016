"""Fits the camera_from_lidar that lays the LiDAR's points of the board on the board that the camera saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import least_squares

from panogs_ros.calibration.board import Board
from panogs_ros.calibration.patches import SLAB
from panogs_ros.core.geometry import from_rotvec, transform

NOISE = 0.01  # metres of range noise; larger residuals count for less and less
FACE_POINTS = 200  # taken from each pose of the board, so that near and far poses weigh the same
RING = np.radians(0.3)  # the most by which a ring's elevation changes across the board


@dataclass(frozen=True, eq=False)
class Sighting:
    """One pose of the board, as both sensors saw it."""

    corners: np.ndarray  # [N, 2] raw pixels
    face: np.ndarray  # [FACE_POINTS, 3] LiDAR points on it
    rim: np.ndarray  # [M, 3] where the LiDAR's rings leave it


def nudge(camera_from_lidar: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Returns the extrinsic after a rotation by step[:3] and a translation by step[3:6], in the camera's frame."""
    return from_rotvec(step[:3], step[3:6]) @ camera_from_lidar


def extract_sighting(points: np.ndarray, patch: np.ndarray, corners: np.ndarray, board: Board) -> Sighting:
    """Extracts the board's face and rim from the scan in which `patch` was found."""
    centre, normal = patch[0], (patch[1] - patch[0]) / np.linalg.norm(patch[1] - patch[0])
    flat = points[np.abs((points - centre) @ normal) < 1.5 * SLAB]
    face = flat[np.linalg.norm(flat - centre, axis=1) < 1.4 * np.linalg.norm(board.half)]
    # A LiDAR's directions are far better than its ranges, so the rim is where its rays meet the plane.
    on_plane = face * ((centre @ normal) / (face @ normal))[:, None]
    elevations, sideways = np.arcsin(face[:, 2] / np.linalg.norm(face, axis=1)), np.cross(centre, on_plane)[:, 2]
    rim = on_plane[_ring_ends(elevations, sideways) | _ring_ends(elevations, -sideways)]
    return Sighting(corners, face[np.random.default_rng(0).integers(len(face), size=FACE_POINTS)], rim)


def _ring_ends(elevations: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Marks the points that reach the furthest among those of about their elevation. It needs no ring numbers."""
    bands = ((elevations - elevations.min()) / (RING / 3)).astype(int)
    furthest = np.full(bands.max() + 1, -np.inf)
    np.maximum.at(furthest, bands, reaches)
    return reaches == maximum_filter1d(furthest, 7)[bands]


def misses(sighting: Sighting, board_from_lidar: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distances of the face from the board's plane, and of the rim from the board's outline.

    `outline` holds the distances from the board's middle to its sides at +x, +y, -x and -y.
    """
    rim = transform(board_from_lidar, sighting.rim)[:, :2]
    return transform(board_from_lidar, sighting.face)[:, 2], (np.hstack([rim, -rim]) - outline).max(1)


def fit_extrinsic(
    sightings: Sequence[Sighting], boards_from_camera: np.ndarray, camera_from_lidar: np.ndarray, outline: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refines camera_from_lidar and the board's outline together, so that nobody has to measure its border."""

    def residuals(step: np.ndarray) -> np.ndarray:
        poses, sides = boards_from_camera @ nudge(camera_from_lidar, step), outline + step[6:]
        faces, rims = zip(*(misses(*view, sides) for view in zip(sightings, poses, strict=True)), strict=True)
        # The last term holds a side that no ring crosses.
        return np.concatenate([*faces, *rims, 0.01 * step[6:]])

    step = least_squares(residuals, np.zeros(10), loss="cauchy", f_scale=NOISE, ftol=1e-6).x
    return nudge(camera_from_lidar, step), outline + step[6:]
