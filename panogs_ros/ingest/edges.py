"""Measures how well a scan and an image agree under an extrinsic.

Under the right extrinsic, neighbouring points that differ in range or intensity fall on pixels that differ in colour.
The check of extrinsics (`mount_check.py`) and the verdict (`quality/`) compare extrinsics by this measure.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from panogs_ros.core.frame import Frame, Image
from panogs_ros.core.geometry import from_rotvec, transform
from panogs_ros.core.pixels import log_brightness, shrink

POINTS = 12_000  # of a scan that are paired; more take longer
NEAREST = 0.3  # metres; nearer returns are left out
SPACING = np.radians(3)  # between the points of a pair: wide enough for a rough calibration to agree too
FOCAL = 150  # pixels of focal length to which the image is shrunk, so that fine texture counts for little


@dataclass(frozen=True, eq=False)
class PointPairs:
    """Pairs of points that the range sensor saw side by side."""

    ends: np.ndarray  # [2, P, 3] in the sensor's frame
    contrast: np.ndarray  # [P] how much the two differ in range and in intensity, as a sum of ranks


def point_pairs(frame: Frame) -> PointPairs:
    """Pairs a sample of a scan's points with their neighbours to the left."""
    ranges = np.linalg.norm(frame.points, axis=1)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(ranges > NEAREST))[:POINTS]
    rays = frame.points[chosen] / ranges[chosen, None]
    turned = transform(from_rotvec([0, 0, SPACING]), rays)
    gaps, beside = cKDTree(rays).query(turned, distance_upper_bound=SPACING / 2)
    first, second = chosen[gaps < np.inf], chosen[beside[gaps < np.inf]]
    contrast = _ranks(np.abs(np.log(ranges[first] / ranges[second])))
    if frame.intensities is not None:
        contrast += _ranks(np.abs(frame.intensities[first] - frame.intensities[second]))
    return PointPairs(frame.points[np.stack([first, second])], contrast)


def edge_correlations(
    pairs: PointPairs, image: Image, extrinsics: np.ndarray, ranked: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Correlates the pairs' contrast with their difference in colour, under each of [M, 4, 4] camera_from_sensor.

    Returns the [M] correlations, and how many pairs fall in the image under each. Large differences in colour are
    damped by a square root. If `ranked`, ranks are used instead: slower, but better for close extrinsics.
    """
    if not len(pairs.contrast):
        return np.zeros(len(extrinsics)), np.zeros(len(extrinsics))
    pixels, camera = shrink(image.pixels, image.camera, FOCAL / image.camera.fx)
    tones, projections = log_brightness(pixels), camera.matrix @ extrinsics[:, :3]
    first, second = (look_up(tones, *project(projections, end)) for end in pairs.ends)
    steps = np.abs(first - second) @ np.ones(3, np.float32)
    change = np.ma.array(np.apply_along_axis(_ranks, 1, steps) if ranked else np.sqrt(steps), mask=np.isnan(steps))
    contrast = np.ma.array(np.broadcast_to(pairs.contrast, change.shape), mask=change.mask)
    a, b = (values.anom(1).filled(0) for values in (change, contrast))
    return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1) + 1e-6), change.count(1)


def project(projections: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [M, N] pixel columns and rows of [N, 3] points under [M, 3, 4] projections.

    Points behind the camera fall outside the image.
    """
    columns = np.vstack([points.T, np.ones(len(points))]).astype(np.float32)
    x, y, z = projections.astype(np.float32).transpose(1, 0, 2) @ columns
    z = np.maximum(z, 1e-6)
    return (x / z).clip(-2, 30_000), (y / z).clip(-2, 30_000)


def look_up(image: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Interpolates a float32 image at the given pixels. The result is NaN outside the image."""
    return cv2.remap(image, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_CONSTANT, borderValue=(np.nan,) * 3)


def _ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(values))
