"""Ways to change a recording's frames: faults that spoil the map, and hard conditions that must not."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.frame import Frame, Image
from panogs_ros.core.geometry import invert, rigid

Frames = list[Frame]


def turn(degrees: Sequence[float], metres: Sequence[float] = (0, 0, 0)) -> np.ndarray:
    return rigid(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), np.array(metres))


def _images(frames: Frames, change: Callable[[int, Image], Image]) -> Frames:
    return [replace(f, images=tuple(change(n, image) for image in f.images)) for n, f in enumerate(frames)]


def _pixels(frames: Frames, change: Callable[[int, np.ndarray], np.ndarray]) -> Frames:
    def decode(number: int, image: Image) -> np.ndarray:
        return change(number, image.pixels).clip(0, 255).astype(np.uint8)

    return _images(frames, lambda number, image: replace(image, decode=partial(decode, number, image)))


def _poses(frames: Frames, change: Callable[[int, np.ndarray], np.ndarray | None]) -> Frames:
    frames = _images(frames, lambda _, image: replace(image, world_from_sensor=None))
    return [replace(f, world_from_sensor=change(n, f.world_from_sensor)) for n, f in enumerate(frames)]


def _written(frames: Frames, change: Callable[[np.ndarray], np.ndarray]) -> Frames:
    """Changes the poses as their file has them: a depth camera's are those of its optical frame."""
    body_from_sensor = OPTICAL_FROM_SENSOR if frames[0].sensor == "depth" else np.eye(4)
    return _poses(frames, lambda _, pose: change(pose @ invert(body_from_sensor)) @ body_from_sensor)


def camera_moved(frames: Frames, degrees: Sequence[float], metres: Sequence[float] = (0, 0, 0)) -> Frames:
    """The extrinsic is wrong by a turn about the camera's x, y and z, and by a shift."""
    return _images(frames, lambda _, i: replace(i, camera_from_sensor=turn(degrees, metres) @ i.camera_from_sensor))


def focal_length(frames: Frames, factor: float) -> Frames:
    def change(_: int, image: Image) -> Image:
        return replace(image, camera=replace(image.camera, fx=image.camera.fx * factor, fy=image.camera.fy * factor))

    return _images(frames, change)


def intrinsics_scaled(frames: Frames, factor: float) -> Frames:
    """The intrinsics are those of images of another size."""

    def change(_: int, image: Image) -> Image:
        lens = {name: getattr(image.camera, name) * factor for name in ("fx", "fy", "cx", "cy")}
        return replace(image, camera=replace(image.camera, **lens))

    return _images(frames, change)


def camera_late(frames: Frames, scans: int) -> Frames:
    """Each image is stamped so many scans after it was taken."""
    return [
        replace(frame, images=tuple(replace(i, decode=frames[n - scans].images[0].decode) for i in frame.images))
        if 0 <= n - scans < len(frames)
        else replace(frame, images=())
        for n, frame in enumerate(frames)
    ]


def exposed(frames: Frames, *gains: float) -> Frames:
    """The images take these gains in turn."""
    return _pixels(frames, lambda number, pixels: pixels * np.float32(gains[number % len(gains)]))


def frozen(frames: Frames, at: int = 0) -> Frames:
    """From this scan on, the camera repeats one image."""
    return _pixels(frames, lambda number, pixels: frames[at].images[0].pixels if number > at else pixels)


def noise_only(frames: Frames) -> Frames:
    return _pixels(frames, lambda number, pixels: np.random.default_rng(number).normal(90, 40, pixels.shape))


def lens_covered(frames: Frames) -> Frames:
    return _pixels(frames, lambda _, pixels: cv2.blur(pixels, (pixels.shape[1],) * 2))


def pose_scale(frames: Frames, factor: float) -> Frames:
    return _poses(frames, lambda _, pose: rigid(pose[:3, :3], factor * pose[:3, 3]))


def w_first(frames: Frames) -> Frames:
    def misread(pose: np.ndarray) -> np.ndarray:
        x, y, z, w = Rotation.from_matrix(pose[:3, :3]).as_quat()
        return rigid(Rotation.from_quat([w, x, y, z]).as_matrix(), pose[:3, 3])

    return _written(frames, misread)


def poses_inverted(frames: Frames) -> Frames:
    return _written(frames, invert)


def poses_of_other_frame(frames: Frames, degrees: Sequence[float]) -> Frames:
    return _poses(frames, lambda _, pose: pose @ turn(degrees))


def poses_stuck(frames: Frames, at: int = 0) -> Frames:
    return _poses(frames, lambda number, pose: frames[at].world_from_sensor if number > at else pose)


def poses_jump(frames: Frames, degrees: float, metres: Sequence[float]) -> Frames:
    """The poses jump half way through, and there is no odom frame that shows it."""
    middle = frames[len(frames) // 2].world_from_sensor
    jump = middle @ turn((0, 0, degrees), metres) @ invert(middle)
    return _poses(frames, lambda number, pose: jump @ pose if number >= len(frames) // 2 else pose)


def poses_noisy(frames: Frames, degrees: float, metres: float) -> Frames:
    random = np.random.default_rng(0)
    return _poses(frames, lambda _, pose: pose @ turn(random.normal(0, degrees, 3), random.normal(0, metres, 3)))


def ranges_scaled(frames: Frames, factor: float) -> Frames:
    return [replace(frame, points=frame.points * np.float32(factor)) for frame in frames]


def no_poses(frames: Frames) -> Frames:
    return _poses(frames, lambda *_: None)


def no_point_times(frames: Frames) -> Frames:
    return [replace(frame, point_times=None) for frame in frames]


def thinned(frames: Frames, *kept: int) -> Frames:
    """Only these frames are left, and they are stamped as if none were missing."""
    chosen = [replace(frames[number], stamp=frame.stamp) for number, frame in zip(kept, frames, strict=False)]
    return _images(chosen, lambda number, image: replace(image, stamp=chosen[number].stamp))


def fewer_beams(frames: Frames, step: int) -> Frames:
    """Keeps one band of elevation in `step`, of 64. The other points become NaN, so the labels still line up."""

    def thin(points: np.ndarray) -> np.ndarray:
        bands = np.degrees(np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))) // 0.42
        return np.where((bands % step == 0)[:, None], points, np.float32(np.nan))

    return [replace(frame, points=thin(frame.points)) for frame in frames]
