"""Draws range points on a camera's image, so that the calibration can be judged by eye."""

from collections.abc import Sequence

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.frame import Frame, Image
from panogs_ros.core.geometry import invert, transform


def draw_overlay(pixels: np.ndarray, camera: Camera, points: np.ndarray) -> np.ndarray:
    """Draws [N, 3] points of the camera's frame on a copy of its RGB image, red when near and blue when far."""
    places, inside = camera.project(points)
    canvas, depths = pixels.copy(), points[inside, 2]
    if not len(depths):
        return canvas
    order = np.argsort(-depths)  # Near points are drawn last.
    order = order[:: len(order) * 12 // (camera.width * camera.height) + 1]  # Dense depth would hide the image.
    near, far = np.log(np.percentile(depths, [2, 98]))
    shades = 255 * np.clip((far - np.log(depths[order])) / max(far - near, 1e-3), 0, 1)
    colours = cv2.applyColorMap(shades.astype(np.uint8)[:, None], cv2.COLORMAP_TURBO)[:, 0, ::-1]
    u, v = np.rint(places[inside][order]).astype(int).T
    for right, down in np.ndindex(2 * (1 + camera.width // 1000,)):
        canvas[np.clip(v + down, 0, camera.height - 1), np.clip(u + right, 0, camera.width - 1)] = colours
    return canvas


def points_in_camera(frame: Frame, image: Image) -> np.ndarray:
    """Returns the scan's [N, 3] points in the camera's frame. Given poses make up for the time between the two."""
    camera_from_sensor = image.camera_from_sensor
    if frame.world_from_sensor is not None and image.world_from_sensor is not None:
        camera_from_sensor = camera_from_sensor @ invert(image.world_from_sensor) @ frame.world_from_sensor
    return transform(camera_from_sensor, frame.points)


def overlay_frame(frame: Frame) -> np.ndarray:
    """Draws the scan on each of the frame's images, and stacks them in one picture."""
    panels = [draw_overlay(image.pixels, image.camera, points_in_camera(frame, image)) for image in frame.images]
    return stack_panels(panels, [image.camera.name for image in frame.images])


def stack_panels(panels: Sequence[np.ndarray], captions: Sequence[str]) -> np.ndarray:
    """Stacks RGB pictures one below the other, each under its caption."""
    width, rows = max(panel.shape[1] for panel in panels), []
    for panel, caption in zip(panels, captions, strict=True):
        bar = np.zeros((24, width, 3), np.uint8)
        cv2.putText(bar, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
        rows += [bar, np.pad(panel, ((0, 0), (0, width - panel.shape[1]), (0, 0)))]
    return np.vstack(rows)
