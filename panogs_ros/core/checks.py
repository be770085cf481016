"""Checks the values that users pass to the Python API. Each function raises InputError, or gives the value back."""

from typing import Any

import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.errors import InputError

_NEAREST_DEPTH = 30  # millimetres; no depth camera measures so near
_ROUNDING = 0.02  # by which the axes of a rotation may miss being unit and square; files round them to a few digits


def describe(value: Any) -> str:
    """A value's type and shape, for a message."""
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"


def checked_numbers(value: Any, name: str, shape: tuple[int, ...], form: str) -> np.ndarray:
    """An array of numbers in this `shape`, where -1 is any length. `form` says that in words."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be {form}, but it cannot be made an array: {error}") from error
    fits = array.ndim == len(shape) and all(n in (-1, m) for n, m in zip(shape, array.shape, strict=True))
    if not fits or array.dtype.kind not in "fiu":
        raise InputError(f"`{name}` must be {form}, but it is {describe(value if array.dtype == object else array)}.")
    return array


def checked_transform(value: Any, name: str, may_be_lost: bool = False) -> np.ndarray:
    """A float64 [4, 4] rigid transform. If the pose `may_be_lost`, one with NaN or infinity passes."""
    matrix = checked_numbers(value, name, (4, 4), "a [4, 4] transform").astype(float)
    if not np.isfinite(matrix).all():
        if may_be_lost:
            return matrix
        raise InputError(f"`{name}` holds NaN or infinity.")
    rotation = matrix[:3, :3]
    if abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-3:
        raise InputError(f"The last row of `{name}` must be 0, 0, 0, 1, but it is {matrix[3]}. Is it transposed?")
    if abs(rotation @ rotation.T - np.eye(3)).max() > _ROUNDING or np.linalg.det(rotation) < 0:
        raise InputError(f"`{name}` scales or mirrors. Its upper left [3, 3] must be a rotation.")
    return matrix


def checked_stamp(value: Any, name: str = "stamp") -> int:
    """A time in integer nanoseconds."""
    if not isinstance(value, int | np.integer) or abs(int(value)) >= 2**63:
        raise InputError(f"`{name}` must be an int of nanoseconds, but it is {value!r}. Use round(seconds * 1e9).")
    return int(value)


def checked_camera(camera: Any) -> Camera:
    """A camera whose focal lengths and centre can be in pixels."""
    if not isinstance(camera, Camera):
        raise InputError(f"`camera` must be a Camera(name, width, height, fx, fy, cx, cy), not {describe(camera)}.")
    if not all(isinstance(side, int | np.integer) and side > 0 for side in (camera.width, camera.height)):
        raise InputError(f"The width and the height of {camera} must be ints above 0.")
    # A twentieth of the width is a view of 169 degrees, which no pinhole has.
    if not (camera.width / 20 < min(camera.fx, camera.fy) and np.isfinite(camera.matrix).all()):
        raise InputError(f"The focal lengths of {camera} must be in pixels, and not in millimetres or metres.")
    return camera


def checked_pixels(value: Any, camera: Camera) -> np.ndarray:
    """A contiguous [H, W, 3] uint8 image of the camera's size. A grey [H, W] one is given three channels."""
    pixels = np.asarray(value)
    pixels = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise InputError(
            f"An image must be uint8 [H, W, 3] RGB, from 0 to 255, but it is {describe(np.asarray(value))}."
        )
    if pixels.shape[:2] != (camera.height, camera.width):
        raise InputError(
            f"The image is {pixels.shape[1]}x{pixels.shape[0]}, but its camera is {camera.width}x{camera.height}. "
            "If it was scaled, use camera.resized(width, height)."
        )
    return np.ascontiguousarray(pixels)


def checked_depths(value: Any, camera: Camera, scale: float | None) -> np.ndarray:
    """[H, W] metres. Without a `scale`, integers are millimetres and floats are metres, as in ROS."""
    shape = camera.height, camera.width
    depth = checked_numbers(value, "depth", shape, f"{list(shape)}, the height and the width of its camera")
    if depth.itemsize == 1 and scale is None:
        raise InputError("`depth` has only 8 bits, like a picture of depths. Give uint16 millimetres or float metres.")
    if scale is not None and not 0 < scale <= 1:
        raise InputError(f"`scale` must be the metres in one unit of depth, such as 0.001, but it is {scale}.")
    if scale is None and depth.dtype.kind != "f" and 0 < depth.max() < _NEAREST_DEPTH:
        raise InputError(f"Integer depths are millimetres, and these end at {depth.max()} mm. Give metres as floats.")
    return depth.astype(np.float32) * np.float32(scale or (1 if depth.dtype.kind == "f" else 0.001))


def scaled_to(camera: Camera, pixels: Any) -> Camera:
    """The camera at the size of an image, if that is a scaling of its own size. Else the camera as it is."""
    height, width = (*np.shape(pixels), 0, 0)[:2]
    fits = abs(width * camera.height - height * camera.width) < _ROUNDING * height * camera.width
    return camera.resized(width, height) if fits else camera
