"""Blurs the people in a map's keyframe images, before those are stored or shown."""

from dataclasses import replace

import cv2
import numpy as np

from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.trajectory import Trajectory
from panogs_ros.map.keyframe_images import KeyframeImage, KeyframeImages, as_jpeg
from panogs_ros.map.labelling import Labelling
from panogs_ros.map.map_data import MapData
from panogs_ros.map.people import People, find_people
from panogs_ros.panoptic.boxes import corners
from panogs_ros.store.records import offload_to_temporary_file

_MARGIN = 0.2  # metres around a box, for limbs and for small errors of calibration and timing
_TALL = 1.8  # metres. A box is raised to this height, since a scan often misses the head.
_DETAIL = 0.3  # metres; the finest detail that is left, which is larger than a face
_NEAREST = 0.1  # metres in front of the camera, at which a box is cut off
_SMALLEST = 12  # pixels of a person's height; a face of less than two pixels shows nothing


def blurred_images(contents: MapData, labelling: Labelling) -> tuple[KeyframeImages, ...]:
    """Returns the map's images with people blurred. A batch without `originals` is returned as it is."""
    if not any(batch.originals for batch in contents.images):
        return contents.images
    people = find_people(contents, labelling)
    return tuple(_blurred_batch(batch, people, contents.trajectory) for batch in contents.images)


def _blurred_batch(batch: KeyframeImages, people: People, path: Trajectory) -> KeyframeImages:
    if not batch.originals:
        return batch
    images = [_blurred_image(image, people, path) for image in batch.originals]
    return offload_to_temporary_file(KeyframeImages.of(images))


def _blurred_image(image: KeyframeImage, people: People, path: Trajectory) -> KeyframeImage:
    """Blurs the boxes of the people in one image. An image whose pose is not known loses its picture."""
    if not len(image.jpeg) or image.scan >= len(path.stamps):
        return image.without_picture()
    camera_from_world = invert(path.poses[image.scan] @ image.sensor_from_camera)
    if not (regions := _regions(image, people.boxes(int(path.stamps[image.scan])), camera_from_world)):
        return image
    pixels = image.pixels
    for (left, top, right, bottom), detail in regions:
        region, size = pixels[top:bottom, left:right], (right - left, bottom - top)
        coarse = cv2.resize(region, [max(int(side / detail), 1) for side in size], interpolation=cv2.INTER_AREA)
        region[:] = cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)
    return replace(image, jpeg=as_jpeg(pixels))


def _regions(image: KeyframeImage, boxes: np.ndarray, camera_from_world: np.ndarray) -> list[tuple[list[int], float]]:
    """For each box in view: the left, top, right and bottom of its pixels, and the size of _DETAIL in pixels."""
    camera, boxes = image.camera, boxes.copy()
    depths = transform(camera_from_world, boxes[:, :3])[:, 2]
    boxes = boxes[camera.fx * _TALL > _SMALLEST * abs(depths)]
    lacking = np.maximum(_TALL - boxes[:, 5], 0)
    boxes[:, 2] += lacking / 2
    boxes[:, 3:6] += np.outer(lacking, (0, 0, 1)) + 2 * _MARGIN
    regions = []
    for points in corners(boxes) @ camera_from_world[:3, :3].T + camera_from_world[:3, 3]:
        if len(points := _in_front(points)):
            places = points[:, :2] / points[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
            low, high = np.clip([places.min(0), places.max(0) + 1], 0, (camera.width, camera.height)).astype(int)
            if (high > low).all():
                regions.append(([*low.tolist(), *high.tolist()], max(camera.fx * _DETAIL / points[:, 2].mean(), 2)))
    return regions


def _in_front(points: np.ndarray) -> np.ndarray:
    """Points that span the part of a box that is in front of the camera, from its [8, 3] corners."""
    front, back = points[points[:, 2] >= _NEAREST], points[points[:, 2] < _NEAREST]
    steps = back[None] - front[:, None]
    crossings = front[:, None] + steps * (_NEAREST - front[:, None, 2:]) / steps[..., 2:]
    return np.r_[front, crossings.reshape(-1, 3)]
