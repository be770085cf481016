"""Rotates images upright. The 2D models were trained on upright images, and label others wrongly."""

from dataclasses import dataclass

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import rigid

_STRAIGHT_DOWN = np.radians(15)  # A camera that looks this nearly down or up has no clear roll.
_SLIGHT = np.radians(15)  # Ordinary photos are tilted by this much, so the models need no help with it.


def quarter_turns(up: np.ndarray) -> int:
    """How many anticlockwise quarter turns bring a picture nearest to upright.

    `up` is the world's z axis in the camera's frame.
    """
    return 0 if np.hypot(up[0], up[1]) < np.sin(_STRAIGHT_DOWN) else round(_roll(up) / (np.pi / 2)) % 4


@dataclass(frozen=True, eq=False)
class Turn:
    """A camera turned about its optical axis. The turned camera's picture is just large enough to hold the original."""

    camera: Camera  # the turned one
    turned_from_camera: np.ndarray  # [4, 4]
    affine: np.ndarray  # [2, 3] takes a pixel of the original picture to the turned picture

    @classmethod
    def by(cls, camera: Camera, radians: float) -> "Turn":
        """Turns the picture anticlockwise. Quarter turns move whole pixels, and so lose nothing."""
        cos, sin = np.round([np.cos(radians), np.sin(radians)], 12)
        rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        focals = np.sqrt(rotation[:2, :2] ** 2 @ np.square([camera.fx, camera.fy]))
        linear = focals[:, None] * rotation[:2, :2] / (camera.fx, camera.fy)
        size = np.array([camera.width, camera.height])
        turned_size = np.rint(abs(linear) @ size).astype(int)
        shift = (turned_size - 1) / 2 - linear @ (size - 1) / 2
        centre = linear @ (camera.cx, camera.cy) + shift
        turned = Camera(camera.name, *turned_size.tolist(), *focals.tolist(), *centre.tolist())
        return cls(turned, rigid(rotation), np.c_[linear, shift])

    @classmethod
    def upright(cls, camera: Camera, up: np.ndarray) -> "Turn | None":
        """The turn that makes the picture upright, or None if it nearly is. `up` is as for `quarter_turns`."""
        if abs(up[0]) < np.sin(_SLIGHT) and not quarter_turns(up):
            return None
        return cls.by(camera, _roll(up))

    def picture(self, pixels: np.ndarray) -> np.ndarray:
        """Turns an [H, W, 3] uint8 picture. The new corners get its mean colour."""
        size = self.camera.width, self.camera.height
        return cv2.warpAffine(pixels, self.affine, size, flags=cv2.INTER_LINEAR, borderValue=cv2.mean(pixels))

    def places(self, pixels: np.ndarray) -> np.ndarray:
        """Maps [N, 2] pixel coordinates of the original picture to the turned picture."""
        return pixels @ self.affine[:, :2].T + self.affine[:, 2]


def _roll(up: np.ndarray) -> float:
    """The angle from the picture's top, clockwise, to where up is in it."""
    return float(np.arctan2(up[0], -up[1]))
