"""Lens models: reads them from CameraInfo, checks them, and undistorts images."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.errors import InputError

Model = Literal["plumb_bob", "equidistant"]
MODELS: dict[str, Model] = dict.fromkeys(["", "none", "plumb_bob", "radtan", "rational_polynomial"], "plumb_bob")
MODELS |= dict.fromkeys(["equidistant", "equi", "fisheye", "kannala_brandt"], "equidistant")
# How far the principal point lies from the image's middle, as a share of its side. Real lenses stay within 0.04.
OFF_CENTRE, FAR_OFF_CENTRE = 0.08, 0.15


@dataclass(frozen=True)
class Lens:
    """A real camera's intrinsics and distortion."""

    camera: Camera  # of the raw image; a width of 0 fits any size
    model: Model = "plumb_bob"
    distortion: tuple[float, ...] = ()  # OpenCV's order: k1, k2, p1, p2, k3 and, if rational, k4 to k6; or k1 to k4

    @property
    def pinhole(self) -> Camera:
        """The camera of the undistorted image."""
        return _undistortion(self)[0]

    def undistort(self, pixels: np.ndarray, nearest: bool = False) -> np.ndarray:
        """Undistorts an image. Use `nearest` for depths, since a blend of two would lie between their surfaces."""
        sources = _undistortion(self)[1]
        if sources is None:
            return pixels
        blend = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
        return cv2.remap(pixels, sources, None, blend, borderMode=cv2.BORDER_REPLICATE)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Converts [N, 2] pixels of the distorted image to [N, 3] unit rays in the camera's frame."""
        library, distortion = _opencv_model(self)
        ideal = library.undistortPoints(pixels.reshape(-1, 1, 2).astype(float), self.camera.matrix, distortion)
        rays = np.c_[ideal.reshape(-1, 2), np.ones(len(ideal))]
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def fitted(self, name: str, width: int, height: int) -> "Lens":
        """Returns the lens for images of this name and size, which may have been scaled after calibration."""
        camera = replace(self.camera, name=name)
        if not camera.width or (camera.width, camera.height) == (width, height):
            return replace(self, camera=replace(camera, width=width, height=height))
        if not _same_shape(camera, width, height):
            raise InputError(
                f"The images of {name} are {width}x{height}, which is no scaling of its calibration's "
                f"{camera.width}x{camera.height}. Give a calibration of that size with --set input.calibration=FILE."
            )
        return replace(self, camera=camera.resized(width, height))


def make_lens(size: Any, matrix: Any, model: str, distortion: Any, origin: str) -> Lens:
    """Builds and checks a Lens from a width and height, a [3, 3] camera matrix, and a distortion model."""
    (fx, _, cx), (_, fy, cy), _ = np.reshape(matrix, (3, 3)).astype(float).tolist()
    distortion = tuple(map(float, distortion))
    if not (np.isfinite([fx, fy, cx, cy, *distortion]).all() and fx > 0 and fy > 0):
        raise InputError(f"{origin} has focal lengths of {fx:g} and {fy:g}, so the camera is not calibrated.")
    kind = MODELS.get(model.strip().lower())
    if kind is None or any(distortion[4 if kind == "equidistant" else 14 :]):
        raise InputError(
            f"{origin} has a '{model}' lens with {len(distortion)} coefficients. "
            "Use plumb_bob (5), rational_polynomial (8) or equidistant (4)."
        )
    return Lens(Camera("", int(size[0]), int(size[1]), fx, fy, cx, cy), kind, distortion)


def lens_of(info: Any, rectified: bool, origin: str, size: tuple[int, int]) -> Lens:
    """The lens of a CameraInfo's raw or rectified images, whose width and height are `size`.

    As ROS defines it, the size, the matrices and the region of interest are those of the sensor before binning.
    """
    if rectified and info.p[0]:
        lens = make_lens((info.width, info.height), np.reshape(info.p, (3, 4))[:, :3], "", (), origin)
    else:
        model, distortion = ("", ()) if rectified else (info.distortion_model, info.d)
        lens = make_lens((info.width, info.height), info.k, model, distortion, origin)
    camera, roi = lens.camera, info.roi
    binning = np.maximum((info.binning_x, info.binning_y), 1)
    if roi.width and roi.height and (roi.width, roi.height) != (camera.width, camera.height):
        camera = replace(camera, width=roi.width, height=roi.height)
        camera = replace(camera, cx=camera.cx - roi.x_offset, cy=camera.cy - roi.y_offset)
    elif camera.width and camera.height:
        scaled = binning.max() > 1 or _same_shape(camera, *size)
        camera = _at_its_own_size(camera, [size, tuple(size * binning)], origin) if scaled else camera
    # Some drivers state a binning and have applied it to the lens already. Then the sizes are equal.
    if binning.max() > 1 and np.abs((camera.width, camera.height) / binning - size).max() < 1:
        camera = replace(camera, width=size[0] * int(binning[0]), height=size[1] * int(binning[1])).resized(*size)
    return replace(lens, camera=camera)


def _same_shape(camera: Camera, width: int, height: int) -> bool:
    return abs(camera.width * height / (camera.height * width) - 1) <= 0.02


def _at_its_own_size(camera: Camera, others: list[tuple[int, ...]], origin: str) -> Camera:
    """Corrects the image size of a camera whose driver scaled only the size, or only the intrinsics.

    The principal point lies near the middle of the right size, which is looked for among `others`. Cropping moves that
    point too, but seldom by the same share along both axes.
    """

    def off_centre(size: tuple[int, ...]) -> np.ndarray:
        return np.array([camera.cx + 0.5, camera.cy + 0.5]) / size - 0.5

    stated = off_centre((camera.width, camera.height))
    width, height = min(others, key=lambda size: np.abs(off_centre(size)).max())
    if np.abs(stated).max() > max(OFF_CENTRE, 3 * np.abs(off_centre((width, height))).max()):
        return replace(camera, width=int(width), height=int(height))
    if np.abs(stated).min() > FAR_OFF_CENTRE and np.ptp(stated) < np.abs(stated).min() / 4:
        raise InputError(
            f"{origin} states {camera.width}x{camera.height} pixels, but its centre ({camera.cx:.0f}, {camera.cy:.0f}) "
            f"is that of a calibration at about {2 * camera.cx:.0f}x{2 * camera.cy:.0f}. The images were probably "
            "binned or scaled, and the lens was not scaled with them."
        )
    return camera


def _opencv_model(lens: Lens) -> tuple[Any, np.ndarray]:
    """Returns the part of OpenCV that handles a lens, and its distortion with as many terms as that part takes."""
    library, count = (cv2.fisheye, 4) if lens.model == "equidistant" else (cv2, 14)
    return library, np.r_[lens.distortion, np.zeros(count)][:count]


@lru_cache(maxsize=16)
def _undistortion(lens: Lens) -> tuple[Camera, np.ndarray | None]:
    """Returns the undistorted camera, and [H, W, 2] where each of its pixels lies in the raw image."""
    raw = pinhole = lens.camera
    if lens.model == "plumb_bob" and not any(lens.distortion):
        return raw, None
    (library, distortion), size = _opencv_model(lens), (raw.width, raw.height)
    for zoom in 1.02 ** np.arange(20):  # until no pixel comes from outside the raw image
        pinhole = replace(raw, fx=float(raw.fx * zoom), fy=float(raw.fy * zoom))
        maps = library.initUndistortRectifyMap(raw.matrix, distortion, np.eye(3), pinhole.matrix, size, cv2.CV_32FC1)
        if all(axis.min() >= -1 and axis.max() <= side for axis, side in zip(maps, size, strict=True)):
            break
    return pinhole, np.dstack(maps)
