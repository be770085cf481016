"""Judges how well each photo shows each object, so that the second look can crop the best one."""

from collections.abc import Sequence

import cv2
import numpy as np

from panogs_ros.core.geometry import transform
from panogs_ros.map.keyframe_images import KeyframeImage

_SAMPLES = 96  # points of an object that are projected into each photo
_CELLS = 1500  # in a photo's coarse depth image, so that about four of the photo's points fall into each
_TOLERANCE = 0.07  # of the depth, by which a point may differ from what the photo measured
_OCCLUDER = 0.15  # of the depth. Beside something that is nearer by this much, a point's pixel may show that thing.
_SHARP = 100  # pixels across. A larger picture of an object tells little more, since crops are scaled down.
_CUT = 0.6  # what a view is worth if the photo's edge cuts the object
_LEAST_SHARE = 0.15  # of an object's points, for a photo to show it


def sample_points(points: np.ndarray, groups: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[C, K, 3] points that are spread over each chosen group. A small group's points are repeated."""
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    steps = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    return points[order[(np.cumsum(counts) - counts)[chosen, None] + (counts[chosen, None] * steps).astype(int)]]


def view_qualities(
    samples: np.ndarray, photos: Sequence[KeyframeImage], poses: Sequence[np.ndarray], voxel: float
) -> np.ndarray:
    """[P, C] how well each photo shows each object. `poses` take the samples into each photo's camera frame."""
    qualities = np.zeros((len(photos), len(samples)), np.float32)
    centres = samples.mean(1)
    for row, (photo, pose) in enumerate(zip(photos, poses, strict=True)):
        if not len(ahead := np.flatnonzero(photo.camera.project(transform(pose, centres))[1])):
            continue
        pixels, depths, inside, visible = _project(samples[ahead], photo, pose, voxel)
        shown = visible.mean(1) >= _LEAST_SHARE
        pixels, depths, inside, visible = pixels[shown], depths[shown], inside[shown], visible[shown]
        low, high = (np.where(visible[..., None], pixels, far) for far in (np.inf, -np.inf))
        spans = high.max(1) - low.min(1) + photo.camera.fx * voxel / abs(depths).mean(1, keepdims=True)
        qualities[row, ahead[shown]] = quality_of(visible.mean(1), spans, inside.all(1))
    return qualities


def quality_of(shares: np.ndarray | float, spans: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """From 0 to 1, by the share of each object that shows, its [N, 2] pixels across, and whether it is uncut."""
    sides = np.sqrt(spans.prod(1))
    return shares * np.where(whole, 1, _CUT) * sides / np.hypot(sides, _SHARP)


def visible_spots(samples: np.ndarray, photo: KeyframeImage, pose: np.ndarray, voxel: float) -> np.ndarray:
    """[V, 2] where one object's samples show in a photo, as fractions of its width and height."""
    pixels, _, _, visible = _project(samples[None], photo, pose, voxel)
    return (pixels[visible] + 0.5) / (photo.camera.width, photo.camera.height)


def _project(samples: np.ndarray, photo: KeyframeImage, pose: np.ndarray, voxel: float) -> tuple[np.ndarray, ...]:
    """The samples' pixels and depths, whether each is in the photo, and whether the photo's depths agree with it."""
    camera, shape = photo.camera, samples.shape[:2]
    points = transform(pose, samples.reshape(-1, 3))
    (pixels, inside), depths = camera.project(points), points[:, 2]
    nearest, farthest, cell = _depth_ranges(photo)
    columns, rows = (np.where(inside[:, None], pixels, 0).clip(0) / cell).astype(int).T
    slack = _TOLERANCE * depths + voxel
    nearest, farthest = nearest[rows, columns], farthest[rows, columns]
    farthest = np.minimum(farthest / (1 + _OCCLUDER), nearest) * (1 + _OCCLUDER)
    visible = inside & (depths > nearest - slack) & (depths < farthest + slack)
    return pixels.reshape(*shape, 2), depths.reshape(shape), inside.reshape(shape), visible.reshape(shape)


def _depth_ranges(photo: KeyframeImage) -> tuple[np.ndarray, np.ndarray, float]:
    """The least and the greatest measured depth in each cell of the photo, and a cell's side in pixels."""
    camera, points = photo.camera, photo.points.astype(np.float32)
    cell = np.sqrt(camera.width * camera.height / _CELLS)
    pixels, inside = camera.project(points)
    cells, depths = tuple((pixels[inside] / cell).astype(int).T[::-1]), points[inside, 2]
    shape = int(camera.height / cell) + 1, int(camera.width / cell) + 1
    nearest, farthest = np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32)
    np.minimum.at(nearest, cells, depths)
    np.maximum.at(farthest, cells, depths)
    # A cell between two rings of a LiDAR takes the depths of the cells around it.
    empty, around = farthest == 0, np.ones((3, 3), np.uint8)
    nearest[empty], farthest[empty] = cv2.erode(nearest, around)[empty], cv2.dilate(farthest, around)[empty]
    return nearest, farthest, cell
