"""Refines an extrinsic by gradient ascent on how well the contrasts of scans and images agree.

Of two neighbouring points, the one that reflects more tends to fall on the brighter pixel, and two points at different
ranges tend to fall on pixels that differ. The measure in `ingest/edges.py` only tells gross errors. This
score is finer, and has a gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.spatial import cKDTree

from panogs_ros.calibration.extrinsics import nudge
from panogs_ros.core.camera import Camera
from panogs_ros.core.pixels import log_brightness, shrink

MOST_POINTS = 16_000  # of a view; OpenCV samples fewer than 2**15 pairs at once
FEWEST_PAIRS, NEIGHBOURS = 50, 12  # the pairs that a view needs, and those over which range steps are averaged
TONE = 0.3  # a clear difference in log brightness
METRES_PER_RADIAN = 8.0  # a shift and a turn that move the points about as far in the picture


@dataclass(frozen=True, eq=False)
class ScanImagePair:
    """A picture, and the scan as it would have been at that instant."""

    camera: Camera
    pixels: np.ndarray  # [H, W, 3] uint8 RGB
    points: np.ndarray  # [N, 3] in the LiDAR's frame; those in the picture or near it
    intensities: np.ndarray  # [N]


@dataclass(frozen=True, eq=False)
class Contrasts:
    """One view's pairs of points and its image, prepared at one scale."""

    spacing: float  # radians between the points of a pair
    camera: Camera
    tones: np.ndarray  # [H, W, 3] log brightness, and its slopes in x and y
    ends: np.ndarray  # [2, P, 3] pairs of points, in the LiDAR's frame
    brighter: np.ndarray  # [P] from -1 to 1: how much more the second reflects
    apart: np.ndarray  # [P] positive across a step in range; 0 on average nearby


def find_contrasts(view: ScanImagePair, spacing: float, count: int) -> Contrasts | None:
    """Pairs up to `count` points with those `spacing` radians beside and above them. Returns None if too few pair."""
    camera, points, intensities = view.camera, view.points, view.intensities
    ranges = np.linalg.norm(points, axis=1)
    rays = points / ranges[:, None]
    starts = np.random.default_rng(0).permutation(len(points))[: min(count, MOST_POINTS)]
    along = np.cross((0, 0, 1), rays[starts])
    aims = rays[starts] + spacing * np.stack([along, np.cross(rays[starts], along)])
    gaps, nearest = cKDTree(rays).query(aims, distance_upper_bound=0.6 * spacing)
    upwards, which = np.nonzero(np.isfinite(gaps))
    first, second = starts[which], nearest[upwards, which]
    if (level := int((upwards == 0).sum())) < FEWEST_PAIRS:
        return None
    change = intensities[second] - intensities[first]
    brighter = np.tanh(change / (2 * np.abs(change).mean() + 1e-9))
    # Ranges along the ground differ from ring to ring, so only steps along a ring count. Those pairs come first.
    steps = np.clip(np.abs(np.log(ranges[first] / ranges[second]))[:level] / (0.05 + 4 * spacing) - 1, 0, 1)
    # The mean nearby is subtracted. Otherwise foliage, which is all steps, would be drawn to any busy texture.
    steps -= steps[cKDTree(rays[first[:level]]).query(rays[first[:level]], NEIGHBOURS)[1]].mean(1)
    apart = np.pad(steps, (0, len(first) - level))
    gray, small = shrink(cv2.cvtColor(view.pixels, cv2.COLOR_RGB2GRAY), camera, 4 / (spacing * camera.fx))
    tones = cv2.GaussianBlur(log_brightness(gray), (0, 0), 1)
    layers = np.dstack([tones, *np.gradient(tones, axis=(1, 0))])
    ends = points[np.stack([first, second])]
    return Contrasts(spacing, small, layers, ends, brighter.astype("f4"), apart.astype("f4"))


def agreement(contrasts: Contrasts, camera_from_lidar: np.ndarray) -> np.ndarray:
    """Returns [7] values: the score of an extrinsic, and its gradient with respect to the step of `nudge`."""
    camera = contrasts.camera
    rotation, shift = camera_from_lidar[:3, :3].astype(np.float32), camera_from_lidar[:3, 3].astype(np.float32)
    x, y, z = (rotation @ contrasts.ends.reshape(-1, 3).T + shift[:, None]).reshape(3, 2, -1)
    z = np.maximum(z, 0.1)
    u, v = x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy
    samples = cv2.remap(contrasts.tones, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    tones, right, down = samples.transpose(2, 0, 1)  # each [2, P]
    inside = ((u > 0) & (v > 0) & (u < camera.width - 1) & (v < camera.height - 1)).all(0)
    change = np.tanh((tones[1] - tones[0]) / TONE) * inside
    edge = contrasts.apart * change
    pull = (contrasts.brighter + 2 * edge) * (inside - change**2) / TONE * np.array([[-1], [1]], np.float32) / z
    fx, fy = pull * right * camera.fx, pull * down * camera.fy
    fz = -(fx * x + fy * y) / z
    terms = (contrasts.brighter + edge) * change, y * fz - z * fy, z * fx - x * fz, x * fy - y * fx, fx, fy, fz
    return np.array([term.sum(dtype=float) for term in terms])


def climb(views: Sequence[Contrasts], camera_from_lidar: np.ndarray) -> np.ndarray:
    """Returns the extrinsic at the nearest peak of the score."""
    units = views[0].spacing * np.repeat([1, METRES_PER_RADIAN], 3)
    pairs = sum(len(view.brighter) for view in views)

    def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
        pose = nudge(camera_from_lidar, step * units)
        total = -20 * np.sum([agreement(view, pose) for view in views], axis=0) / pairs
        return total[0], total[1:] * units

    result = minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options={"maxfun": 40, "ftol": 1e-5, "maxls": 5})
    return nudge(camera_from_lidar, result.x * units)
