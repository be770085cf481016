"""Measures whether a scan's points have the same colours in two images, under many guesses about the camera.

If the poses, the calibration and the clock are right, a point falls on the same detail in both images. Each guess
undoes one fault. A guess under which the images agree better than they do as given names that fault.
"""

from dataclasses import dataclass, field
from functools import cache
from itertools import compress, product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from panogs_ros.core.camera import Camera
from panogs_ros.core.frame import Frame, Image
from panogs_ros.core.geometry import invert, rigid, transform
from panogs_ros.core.pixels import log_brightness, shrink
from panogs_ros.core.trajectory import Trajectory
from panogs_ros.ingest.edges import PointPairs, edge_correlations, look_up, point_pairs, project

LONGEST_LAG = 1.5  # seconds that are searched, either way
_FOCAL = 220  # pixels; coarse enough for a guess that is half a step off, and fine enough to show a wrong depth
_POINTS = 800  # of a scan that are compared; each is projected under every guess
_TILES = 6  # across and down an image; guesses are compared within each tile
_WIDEST_TURN = 16  # degrees that are searched by edges
_FEW = 40  # points; a correlation of so many counts half


@dataclass(frozen=True, eq=False)
class Guess:
    """One possible fault of a camera or its poses, and its size."""

    kind: str  # turn, shift, lens (focal length), size (all intrinsics), way (distance travelled) or clock
    size: float  # degrees for a turn, cells for a shift, seconds ahead for a clock, and otherwise a factor
    harmless: bool = False  # The labels do not suffer from so small a fault.
    turn: np.ndarray = field(default_factory=rigid)  # [4, 4] true camera from given camera, with a shift in cells


@cache
def guesses() -> list[Guess]:
    """Returns all faults that are tried. The first guess is that nothing is wrong."""
    fine, coarse = np.arange(-4, 5) * 1.5, np.arange(-5, 6) * 3.0
    turns = {(pitch, yaw, 0.0) for steps in (fine, coarse) for pitch, yaw in product(steps, steps)}
    wide = [sign * angle for angle in (20.0, 25, 30, 45, 90) for sign in (-1, 1)] + [180]
    turns |= {(0, yaw, 0) for yaw in wide} | {(0, 0, roll) for roll in (*wide, *coarse)}
    found = []
    for degrees in sorted(turns, key=lambda degrees: (np.linalg.norm(degrees), degrees)):
        size, turn = float(np.linalg.norm(degrees)), Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        found.append(Guess("turn", size, size < (2 if degrees[2] == 0 else 4), rigid(turn)))
    for cells, axis in product((-4, -2, -1, 1, 2, 4), np.eye(3)[:2]):  # A shift along the way is the same as a lag.
        found.append(Guess("shift", abs(cells), turn=rigid(translation=cells * axis)))
    found += [Guess("lens", factor) for factor in (0.33, 0.5, 0.6, 0.7, 0.85, 1.2, 1.4, 1.7, 2, 3)]
    found += [Guess("size", factor) for factor in (0.25, 1 / 3, 0.5, 2 / 3, 1.5, 2, 3, 4)]
    found += [Guess("way", factor) for factor in (0.5, 0.7, 0.83, 1.18, 1.43, 2)]
    lags = np.r_[0.025, np.arange(0.05, 0.5, 0.05), np.arange(0.5, LONGEST_LAG + 0.01, 0.1)]
    return found + [Guess("clock", float(lag), abs(lag) < 0.06) for lag in (*lags, *-lags)]


@dataclass(frozen=True, eq=False)
class Detail:
    """The local contrast of an image, which neither exposure nor shade changes."""

    stamp: int
    camera: Camera
    world_from_camera: np.ndarray  # [4, 4]
    values: np.ndarray  # [H, W] float32, from about -1 to 1

    @staticmethod
    def of(image: Image, world_from_camera: np.ndarray) -> "Detail":
        """Measures the local contrast of an image. Raises UnreadableImageError."""
        scale = max(_FOCAL / image.camera.fx, 160 / image.camera.width)
        gray, camera = shrink(cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY), image.camera, scale)
        tones = log_brightness(gray)
        band = cv2.GaussianBlur(tones, (0, 0), 0.7) - cv2.GaussianBlur(tones, (0, 0), 2.5)
        values = band / np.sqrt(cv2.GaussianBlur(band * band, (0, 0), 4) + 0.02**2)  # Less than 2% is noise.
        return Detail(image.stamp, camera, world_from_camera, values)

    @property
    def is_blank(self) -> bool:
        """Whether the image shows too little to be compared."""
        return bool(self.values.std() < 0.15)


def agreement(first: Detail, second: Detail, points: np.ndarray, cell: float, path: Trajectory) -> np.ndarray:
    """Returns, for each guess, the correlation of two images at [N, 3] points of the world.

    `cell` is the scan's `cell_size`, and `path` is the range sensor's trajectory.
    """
    origin = first.world_from_camera[:3, 3]
    rays = points - origin  # So float32 is precise in UTM too.
    near_view = _near_view(first.camera, rays @ first.world_from_camera[:3, :3])
    # A few points from all round serve the guesses that turn the camera far.
    rays = np.concatenate([rays[near_view][:_POINTS], rays[~near_view][: _POINTS // 4]])
    before, after = (_projections(view, cell, path) @ rigid(translation=origin) for view in (first, second))
    longer = np.array([guess.size - 1 if guess.kind == "way" else 0 for guess in guesses()])
    after[:, :, 3] -= longer[:, None] * (after[:, :, :3] @ (second.world_from_camera[:3, 3] - origin))
    u, v = project(before, rays)
    a, b = look_up(first.values, u, v), look_up(second.values, *project(after, rays))
    # Far things agree under any guess. So each guess is compared with the first in the same tiles of the image.
    guess, _ = shown = np.nonzero(np.isfinite(a + b))
    tiles = (v[shown] * (_TILES / first.camera.height)).astype(int) * _TILES
    tiles += (u[shown] * (_TILES / first.camera.width)).astype(int) + guess * _TILES**2
    a, b = a[shown], b[shown]
    count, products, powers = (
        np.bincount(tiles, weights, len(u) * _TILES**2).reshape(len(u), -1) for weights in (None, a * b, a * a + b * b)
    )
    weights = np.minimum(count, count[0])
    correlations = 2 * products / (powers + 1e-6)
    own = (count[0] * correlations[0]).sum() / (count[0].sum() + _FEW)
    return own + (weights * (correlations - correlations[0])).sum(1) / (weights.sum(1) + _FEW)


def edge_agreement(frame: Frame, image: Image) -> np.ndarray:
    """Returns, for each guess, how well the edges of one scan lie on those of its image.

    This shows a rotated camera even when the robot is at rest.
    """
    pairs, given = point_pairs(frame), image.camera_from_sensor
    near = np.flatnonzero(_near_view(image.camera, transform(given, pairs.ends[0])))[: 2 * _POINTS]
    scores = np.zeros(len(guesses()))
    if len(near) > _FEW:
        turned = np.array([guess.kind == "turn" and guess.size < _WIDEST_TURN for guess in guesses()])
        mounts = np.stack([guess.turn for guess in compress(guesses(), turned)]) @ given
        correlations, count = edge_correlations(PointPairs(pairs.ends[:, near], pairs.contrast[near]), image, mounts)
        scores[turned] = correlations * count / (count + _FEW)
    return scores


def _near_view(camera: Camera, points: np.ndarray) -> np.ndarray:
    """Which of [N, 3] points in the camera's frame it shows, or would show after a small turn."""
    x, y, z = points.T
    half_width, half_height = np.arctan([camera.width / 2 / camera.fx, camera.height / 2 / camera.fy]) + 0.2
    return (np.abs(np.arctan2(x, z)) < half_width) & (np.abs(np.arctan2(y, z)) < half_height)


def _projections(view: Detail, cell: float, path: Trajectory) -> np.ndarray:
    """Returns the [guesses, 3, 4] projections from the world to pixels."""
    kinds, sizes = (np.array([getattr(guess, name) for guess in guesses()]) for name in ("kind", "size"))
    poses = np.stack([guess.turn for guess in guesses()])
    poses[:, :3, 3] *= cell
    poses = poses @ invert(view.world_from_camera)
    now, *then = _poses_at(path, view.stamp, -np.r_[0, sizes[kinds == "clock"]])
    poses[kinds == "clock"] = poses[0] @ now @ np.linalg.inv(then)
    poses[kinds == "lens", :2] *= sizes[kinds == "lens", None, None]
    projections = view.camera.matrix @ poses[:, :3]
    projections[kinds == "size", :2] *= sizes[kinds == "size", None, None]
    return projections


def _poses_at(path: Trajectory, stamp: int, seconds: np.ndarray) -> np.ndarray:
    """Returns the [N, 4, 4] poses at `seconds` after `stamp`. Beyond either end, the sensor goes straight on."""
    times, places = (path.stamps - stamp) / 1e9, path.poses[:, :3, 3]
    after = np.clip(np.searchsorted(times, seconds), 1, len(times) - 1)
    fraction = (seconds - times[after - 1]) / (times[after] - times[after - 1])
    positions = places[after - 1] + fraction[:, None] * (places[after] - places[after - 1])
    rotations = Slerp(times, Rotation.from_matrix(path.poses[:, :3, :3]))
    return rigid(rotations(seconds.clip(*times[[0, -1]])).as_matrix(), positions)
