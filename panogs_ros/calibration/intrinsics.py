"""Fits a lens to a checkerboard's corners, and finds the board's pose in each image."""

from collections.abc import Sequence

import cv2
import numpy as np

from panogs_ros.calibration.board import Board
from panogs_ros.core.geometry import from_rotvec, transform
from panogs_ros.core.groups import unit
from panogs_ros.errors import InputError
from panogs_ros.ingest.lens import Lens, Model, make_lens

_FISHEYE = cv2.fisheye.CALIB_USE_INTRINSIC_GUESS | cv2.fisheye.CALIB_RECOMPUTE_EXTRINSIC | cv2.fisheye.CALIB_FIX_SKEW
_RADIAL = cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
Form = tuple[Model, int]  # a lens model, and OpenCV's flags that say which of its terms are fitted
# The simplest comes first, because needless terms give wrong values in parts of the image that the board missed.
FORMS: list[Form] = [
    ("plumb_bob", _RADIAL),
    ("equidistant", _FISHEYE | cv2.fisheye.CALIB_FIX_K3 | cv2.fisheye.CALIB_FIX_K4),
    ("plumb_bob", cv2.CALIB_FIX_K3),
    ("equidistant", _FISHEYE),
    ("plumb_bob", 0),
]
UNDISTORTED: Form = ("plumb_bob", _RADIAL | cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2)
AS_GOOD = 1.1  # A simpler lens is preferred if its error is within this factor of the least.
HEAD_START = 1.1  # A given lens may have this factor more error, as it was not fitted to these corners.


def fit_lens(corners: Sequence[np.ndarray], size: tuple[int, int], board: Board, form: Form) -> Lens | None:
    """Fits a lens of one form to the corners of all views. Returns None if the fit fails."""
    places = [board.corners.astype(np.float32)[None]] * len(corners)
    pixels = [view.astype(np.float32)[None] for view in corners]
    model, flags = form
    try:
        if model == "plumb_bob":
            _, matrix, distortion, *_ = cv2.calibrateCamera(places, pixels, size, None, None, flags=flags)
        else:  # OpenCV's own first guess suits only the widest lenses.
            guess = cv2.calibrateCamera(places, pixels, size, None, None, flags=_RADIAL)[1]
            options = {"flags": flags, "criteria": (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 50, 1e-7)}
            _, matrix, distortion, *_ = cv2.fisheye.calibrate(places, pixels, size, guess, np.zeros(4), **options)
        return make_lens(size, matrix, model, distortion.ravel(), "The fit")
    except (cv2.error, InputError):
        return None


def choose_lens(
    corners: Sequence[np.ndarray], size: tuple[int, int], board: Board, known: Lens | None, forms: Sequence[Form]
) -> tuple[Lens, Form | None]:
    """Returns the first lens that explains the corners about as well as any, and its form.

    The `known` lens is tried first, and has no form. Then a lens of each of `forms` is fitted.
    """
    tried = [(known, None), *((fit_lens(corners, size, board, form), form) for form in forms)]
    lenses = [(lens, form) for lens, form in tried if lens]
    if not lenses:
        raise InputError("No lens explains the board's corners. Record it tilted, and in all parts of the picture.")
    errors = np.array([np.linalg.norm([board_pose(view, lens, board)[1] for view in corners]) for lens, _ in lenses])
    errors[0] /= HEAD_START if known else 1
    return lenses[np.argmax(errors <= AS_GOOD * np.nanmin(errors))]


def coverage(corners: Sequence[np.ndarray], size: tuple[int, int]) -> float:
    """How far the board's corners reached from the picture's middle, as a share of the way to its corners."""
    middle = np.array(size) / 2
    return float(np.linalg.norm(np.concatenate(corners) - middle, axis=1).max() / np.linalg.norm(middle))


def board_pose(corners: np.ndarray, lens: Lens, board: Board) -> tuple[np.ndarray, float]:
    """camera_from_board, with the board's z towards the camera, and the corners' RMS error in pixels."""
    rays = lens.rays(corners)
    ideal = rays[:, :2] / rays[:, 2:]
    _, turn, shift = cv2.solvePnP(board.corners, ideal, np.eye(3), None)
    pose = from_rotvec(turn.ravel(), shift.ravel())
    misses = unit(transform(pose, board.corners)) - rays
    if pose[:3, 2] @ pose[:3, 3] > 0:
        pose = pose @ np.diag([1.0, -1.0, -1.0, 1.0])
    return pose, lens.camera.fx * float(np.sqrt((misses**2).sum(1).mean()))


def board_poses(corners: Sequence[np.ndarray], lens: Lens, board: Board) -> tuple[np.ndarray, np.ndarray]:
    """Returns `board_pose` for all views, as [V, 4, 4] and [V].

    OpenCV may count the corners from either end, so all boards are turned the same way up.
    """
    poses, errors = map(np.array, zip(*(board_pose(view, lens, board) for view in corners), strict=True))
    usual = np.linalg.svd(poses[:, :3, 0])[2][0]
    poses[poses[:, :3, 0] @ usual * (poses[0, :3, 0] @ usual) < 0, :3, :2] *= -1
    return poses, errors
