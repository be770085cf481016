"""The map beside the input that it was made from."""

from dataclasses import dataclass

import cv2
import numpy as np

from panogs_ros.geometry import transform
from panogs_ros.sensing.overlay import draw_overlay
from panogs_ros.store.album import Photo, reduced
from panogs_ros.store.panoptic_map import PanopticMap
from panogs_ros.viewer.layers import Layer

_PIXELS = 80_000
_OVERLAY = 1200  # pixels across
_TOLERANCE = 0.15  # of the depth; a coarse render of sparse scans lies up to a tenth too near


@dataclass(frozen=True, eq=False)
class Comparison:
    scan: int
    pictures: list[np.ndarray]  # the input, the render, and the classes over the input
    errors: np.ndarray  # the squared error of colour in 0..1, at each pixel that the map covers
    met: np.ndarray  # for each of the scan's points on nothing that moved, whether the rendered depth agrees


def compare(known: PanopticMap, photo: Photo, world_from_camera: np.ndarray, classes: Layer) -> Comparison:
    camera = reduced(photo.camera, _PIXELS)
    pixels = cv2.resize(photo.pixels, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    colours, depth, alpha = known.draw(camera, world_from_camera)
    labels = cv2.addWeighted(pixels, 0.35, known.render(camera, world_from_camera, classes.colours), 0.65, 0)
    stamp, points = int(known.trajectory.stamps[photo.scan]), photo.points.astype(np.float32)
    places, inside = camera.project(points)
    inside &= known.contents.cast.tracks.at(stamp, transform(world_from_camera, points))[0] == 0
    (u, v), measured = (places[inside] + 0.5).astype(int).T, points[inside, 2]
    met = (abs(depth[v, u] - measured) < _TOLERANCE * measured)[alpha[v, u] > 0.5]
    errors = ((colours - pixels / np.float32(255))[alpha > 0.9] ** 2).mean(1)
    return Comparison(photo.scan, [pixels, np.rint(255 * colours).astype(np.uint8), labels], errors, met)


def overlay(photo: Photo) -> np.ndarray:
    """Dimmed and large, so that the points stand out."""
    camera = photo.camera.resized(_OVERLAY, round(_OVERLAY * photo.camera.height / photo.camera.width))
    pixels = cv2.convertScaleAbs(cv2.resize(photo.pixels, (camera.width, camera.height)), alpha=0.7)
    return draw_overlay(pixels, camera, photo.points.astype(np.float32))
