"""Calibrates each camera from a recording of a checkerboard, and refuses an answer that is not certain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from panogs_ros.calibration.board import Board
from panogs_ros.calibration.extrinsics import Sighting, extract_sighting, fit_extrinsic, misses
from panogs_ros.calibration.holds import Hold, Holds
from panogs_ros.calibration.intrinsics import FORMS, UNDISTORTED, Form, board_poses, choose_lens, coverage, fit_lens
from panogs_ros.calibration.outcome import CalibrationResult, for_each_camera
from panogs_ros.calibration.patches import board_markers, find_patches, match_patches
from panogs_ros.calibration.sessions import BoardRecording
from panogs_ros.core.geometry import align, separation, transform
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration
from panogs_ros.ingest.lens import Lens
from panogs_ros.ingest.overlay import draw_overlay
from panogs_ros.ingest.rig import is_rectified
from panogs_ros.odometry.registration import usable

LensChoice = Literal["auto", "keep", "plumb_bob", "equidistant"]
FEWEST = 5  # poses of the board; also the number of folds from which the uncertainty is estimated
# RMS, about the axis around which the board was tilted least; with less, a shift along the board is not fixed.
LEAST_TILT = np.radians(4)
WORST_UNCERTAINTY = 0.05, np.radians(1)  # metres and radians of uncertainty, beyond which the answer is refused
WORST_PLANE = 0.03  # metres RMS from the LiDAR's points to the board; more is beyond a LiDAR's noise
WORST_SCALE = 0.04  # the share by which the LiDAR's ranges may contradict --square-mm
LEAST_COVERAGE = 0.7  # of the way to the image's corners; with less, the user is told that the lens is a guess
MORE_POSES = "Hold it still in ten or more places, near and far, tilted left, right, up and down by about 30 degrees."


@dataclass(frozen=True, eq=False)
class _Fit:
    lens: Lens
    camera_from_lidar: np.ndarray
    outline: np.ndarray


def calibrate(recording: BoardRecording, board: Board, lens: LensChoice = "auto") -> list[CalibrationResult]:
    """Calibrates every camera of a recording. `lens` is the value of the option --lens."""
    window = int(np.clip(recording.length // 60, 1, 10)) if recording.continuous else 1
    cameras = {name: Holds(board, window, recording.stats) for name in recording.lenses}
    for frames in recording.moments:
        for frame in frames:
            cameras[frame.camera].add(frame)

    def solve(name: str, holds: Holds) -> CalibrationResult:
        holds.search()
        known = recording.lenses[name] if lens in ("auto", "keep") else None
        if lens == "keep" and known is None:
            raise InputError("There is no lens to keep. Give one with --set input.calibration=FILE, or drop --lens.")
        forms = [form for form in FORMS if lens in ("auto", form[0])]
        return _calibrate(name, holds.found, board, known, [UNDISTORTED] if forms and is_rectified(name) else forms)

    return for_each_camera(solve, cameras, recording.stats)


def _calibrate(
    name: str, holds: Sequence[Hold], board: Board, known: Lens | None, forms: Sequence[Form]
) -> CalibrationResult:
    if not holds:
        raise InputError(
            f"No picture shows a whole board of {board.squares[0]}x{board.squares[1]} squares. Count the squares, "
            "not their inner corners, and give them with --squares. The board needs a white border."
        )
    if len(holds) < FEWEST:
        raise InputError(f"The board is seen in {len(holds)} poses, and {FEWEST} are needed. {MORE_POSES}")
    lens, form = choose_lens([hold.corners for hold in holds], holds[0].size, board, known, forms)
    poses = board_poses([hold.corners for hold in holds], lens, board)[0]
    _check_tilts(poses)
    sightings, guess = _find_in_scans(holds, poses, board)
    fit = _fit(list(sightings.values()), board, _Fit(lens, guess, np.tile(board.half + board.square / 2, 2)))
    planes = _residuals(list(sightings.values()), board, fit)[1]
    # A pose is left out if the board moved between the image and the scan.
    still = planes < 3 * np.median(planes)
    sightings = {hold: seen for (hold, seen), kept in zip(sightings.items(), still, strict=True) if kept}
    used = list(sightings.values())
    _check_tilts(board_poses([seen.corners for seen in used], lens, board)[0])
    fit = _fit(used, board, fit)
    pixels, planes, rims = (float(np.sqrt(np.mean(each**2))) for each in _residuals(used, board, fit))
    if planes > WORST_PLANE:
        raise InputError(
            f"The LiDAR's points lie {100 * planes:.1f} cm from the board as the camera sees it. "
            "Check --square-mm and the lens, and hold the board still."
        )
    metres, angle = _uncertainty(sightings, holds, board, form, fit)
    if not (metres < WORST_UNCERTAINTY[0] and angle < WORST_UNCERTAINTY[1]):
        raise InputError(
            f"These poses of the board leave the answer uncertain by {np.degrees(angle):.1f} degrees and "
            f"{100 * metres:.0f} cm. {MORE_POSES}"
        )
    reach = coverage([hold.corners for hold in holds], holds[0].size)
    figures = {
        "pictured_poses": len(holds),
        "used_poses": len(used),
        "coverage_share": reach,
        "corner_residual_px": pixels,
        "plane_residual_m": planes,
        "edge_residual_m": rims,
        "uncertainty_rad": angle,
        "uncertainty_m": metres,
    }
    camera = lens.camera
    summary = (
        f"board: {len(holds)} poses in the pictures, {len(used)} of them found in the scans and used\n"
        f"lens: {lens.model}, {'fitted' if form else 'kept as given'}; "
        f"fx {camera.fx:.1f}, fy {camera.fy:.1f}, cx {camera.cx:.1f}, cy {camera.cy:.1f}\n"
        f"residuals: corners {pixels:.2f} px, plane {100 * planes:.1f} cm, edges {100 * rims:.1f} cm\n"
        f"uncertainty: {np.degrees(angle):.2f} degrees, {100 * metres:.1f} cm"
    )
    if form and reach < LEAST_COVERAGE:
        summary += (
            f"\nThe board reached only {reach:.0%} of the way to the picture's corners, and beyond that the lens is "
            "a guess. Show it at the picture's edges too."
        )
    shown = list(sightings)[:: len(used) // 2][:2]
    overlays = {hold.frame.name: _overlay(hold, sightings[hold], fit) for hold in shown}
    return CalibrationResult(CameraCalibration(name, lens, fit.camera_from_lidar), figures, summary, overlays)


def _check_tilts(camera_from_boards: np.ndarray) -> None:
    """Raises InputError unless the board was tilted about two axes.

    A plane fixes a translation only along its normal, and parallel planes do not fix the focal length.
    """
    tilts = np.linalg.svd(camera_from_boards[:, :3, 2], compute_uv=False) / np.sqrt(len(camera_from_boards))
    if tilts[2] < LEAST_TILT:
        fault = "faces the same way in every pose" if tilts[1] < LEAST_TILT else "is only ever tilted about one axis"
        raise InputError(f"The board {fault}, which cannot fix the answer. {MORE_POSES}")


def _find_in_scans(holds: Sequence[Hold], poses: np.ndarray, board: Board) -> tuple[dict[Hold, Sighting], np.ndarray]:
    """Finds the board in the scans. Returns the holds in which it was found, and a first camera_from_lidar."""
    scans = [points[usable(points)] for points in (hold.frame.points() for hold in holds)]
    distances = np.linalg.norm(poses[:, :3, 3], axis=1)
    found = match_patches([find_patches(scan, board, far) for scan, far in zip(scans, distances, strict=True)], poses)
    if len(found) < max(FEWEST, len(holds) / 4):
        raise InputError(
            f"The pictures show the board in {len(holds)} poses, but the scans in too few. Check --square-mm "
            f"({1000 * board.square:g}), and that the clocks agree (input.clock_offsets). Hold the board still and "
            "clear of walls, where three or more of the LiDAR's rings cross it."
        )
    views = sorted(found)
    pictured, scanned = board_markers(poses[views]), np.array([found[view] for view in views])
    # A wrong square size moves every board along its ray. The fit would partly hide that by moving the camera.
    gaps = [np.linalg.norm(markers[:, None, 0] - markers[:, 0], axis=2).ravel() for markers in (pictured, scanned)]
    if abs((scale := gaps[0] @ gaps[1] / (gaps[0] @ gaps[0])) - 1) > WORST_SCALE:
        raise InputError(
            f"By the LiDAR's ranges the squares are about {1000 * board.square * scale:.0f} mm wide, not "
            f"{1000 * board.square:g}. Measure one, and give it with --square-mm."
        )
    sightings = {holds[view]: extract_sighting(scans[view], found[view], holds[view].corners, board) for view in views}
    return sightings, align(pictured.reshape(-1, 3), scanned.reshape(-1, 3))


def _fit(sightings: Sequence[Sighting], board: Board, start: _Fit) -> _Fit:
    poses = np.linalg.inv(board_poses([seen.corners for seen in sightings], start.lens, board)[0])
    return _Fit(start.lens, *fit_extrinsic(sightings, poses, start.camera_from_lidar, start.outline))


def _residuals(sightings: Sequence[Sighting], board: Board, fit: _Fit) -> np.ndarray:
    """[3, V]: each pose's error at the corners, in pixels, and on the face and at the rim, in metres."""
    poses, pixels = board_poses([seen.corners for seen in sightings], fit.lens, board)
    views = zip(sightings, np.linalg.inv(poses) @ fit.camera_from_lidar, strict=True)
    parts = (misses(*view, fit.outline) for view in views)
    metres = [(np.sqrt(np.mean(face**2)), np.median(np.abs(rim))) for face, rim in parts]  # Hands disturb the rim.
    return np.vstack([pixels, np.transpose(metres)])


def _uncertainty(
    sightings: dict[Hold, Sighting], holds: Sequence[Hold], board: Board, form: Form | None, fit: _Fit
) -> tuple[float, float]:
    """Estimates the standard error in metres and radians, by fitting again without each fifth of the poses."""
    changes = []
    for fold in range(FEWEST):
        left_out = list(sightings)[fold::FEWEST]
        corners = [hold.corners for hold in holds if hold not in left_out]
        if (lens := fit_lens(corners, holds[0].size, board, form) if form else fit.lens) is None:
            raise InputError(f"These poses of the board do not fix the lens. {MORE_POSES}")
        rest = [seen for hold, seen in sightings.items() if hold not in left_out]
        again = _fit(rest, board, _Fit(lens, fit.camera_from_lidar, fit.outline))
        changes.append(separation(again.camera_from_lidar, fit.camera_from_lidar))
    metres, angle = np.sqrt((FEWEST - 1) * np.mean(np.square(changes), axis=0))
    return float(metres), float(angle)


def _overlay(hold: Hold, sighting: Sighting, fit: _Fit) -> np.ndarray:
    """The scan on the undistorted picture, with circles where its rings leave the board."""
    camera, pose = fit.lens.pinhole, fit.camera_from_lidar
    picture = draw_overlay(fit.lens.undistort(hold.frame.pixels()), camera, transform(pose, hold.frame.points()))
    for u, v in np.rint(camera.project(transform(pose, sighting.rim))[0]).astype(int).tolist():
        cv2.circle(picture, (u, v), 2 + camera.width // 400, (255, 0, 255), 1, cv2.LINE_AA)
    return picture
