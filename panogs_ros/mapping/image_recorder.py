"""Keeps a photo from each place and direction, so that the albums grow with the map and not with time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.frame import Frame, UnreadableImageError
from panogs_ros.core.geometry import invert
from panogs_ros.core.view import View
from panogs_ros.map.keyframe_images import KeyframeImage, KeyframeImages, as_jpeg, reduced
from panogs_ros.store.records import Offload, offload_to_temporary_file
from panogs_ros.voxels.visibility import Visibility

_PLACE = 20  # voxels across
_PIXELS = 500_000
_POINTS = 6000  # of its scan with each photo, to tell what it shows
_OVERLAY = 2  # This photo of an album keeps four times as many, to show the calibration.
_ALBUM = 32  # photos
_MOVER = 30  # points in view, for a mover to be worth a photo


class ImageRecorder:
    """Without `pictures`, a photo has only its camera's lens and place, and some of its scan's points."""

    def __init__(self, voxel: float, start: Sequence[KeyframeImages], offload: Offload, pictures: bool = True) -> None:
        self._place, self._offload, self._pictures = _PLACE * voxel, offload, pictures
        self._full = [album.to_be_blurred() if pictures else _blank(list(album)) for album in start]
        self._open: dict[str, list[KeyframeImage]] = defaultdict(list)
        self._stands: set[tuple[str, bytes]] = set()
        self._best_of_movers: dict[int, int] = {}

    def add(self, view: View, scan: int, map_from_sensor: np.ndarray, movers: Visibility) -> None:
        """`scan` is the view's row in the trajectory, and `movers` has a track number for each moving point in it."""
        name, map_from_camera = view.camera.name, invert(view.camera_from_map)
        stand = name, np.rint([map_from_camera[:3, 3] / self._place, 2 * map_from_camera[:3, 2]]).astype(int).tobytes()
        shown = zip(*(column.tolist() for column in np.unique(movers.anchors, return_counts=True)), strict=True)
        better = {
            track: count for track, count in shown if count >= max(_MOVER, 2 * self._best_of_movers.get(track, 0))
        }
        if stand in self._stands and not better:
            return
        self._stands.add(stand)
        self._best_of_movers |= better
        points = _some_points(view, _POINTS * (4 if len(self._open[name]) == _OVERLAY else 1))
        small = reduced(view.camera, _PIXELS)
        jpeg = _jpeg(view.pixels, small) if self._pictures else np.zeros(0, np.uint8)
        self._open[name].append(KeyframeImage(small, scan, invert(map_from_sensor) @ map_from_camera, jpeg, points))
        if len(self._open[name]) == _ALBUM:
            photos = self._open.pop(name)
            self._full.append(self._holding(self._offload(_blank(photos)), photos, offload_to_temporary_file))

    def retake(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Passes on the frames of a checkpoint, and takes their pictures again, since a checkpoint holds none."""
        lacking = {n: list(album) for n, album in enumerate(self._full) if self._pictures and not album.pictured.any()}
        wanted = defaultdict(list)
        for number, photos in lacking.items():
            for row, photo in enumerate(photos):
                wanted[photo.scan].append((number, row))
        for scan, frame in enumerate(frames):
            for number, row in wanted[scan]:
                photos = lacking[number]
                photos[row] = _retaken(photos[row], frame)
                if row == len(photos) - 1:
                    self._full[number] = self._holding(
                        self._full[number], lacking.pop(number), offload_to_temporary_file
                    )
            yield frame

    def images(self) -> tuple[KeyframeImages, ...]:
        """The full ones are the same objects at each call."""
        return (*self._full, *(self._holding(_blank(photos), photos) for photos in self._open.values()))

    def _holding(
        self, album: KeyframeImages, photos: Sequence[KeyframeImage], offload: Offload | None = None
    ) -> KeyframeImages:
        """The album with these photos as its originals."""
        if not self._pictures:
            return album
        return album.with_originals(offload(KeyframeImages.of(photos)) if offload else KeyframeImages.of(photos))


def _blank(photos: Sequence[KeyframeImage]) -> KeyframeImages:
    return KeyframeImages.of([photo.without_picture() for photo in photos])


def _jpeg(pixels: np.ndarray, camera: Camera) -> np.ndarray:
    return as_jpeg(cv2.resize(pixels, (camera.width, camera.height), interpolation=cv2.INTER_AREA))


def _retaken(photo: KeyframeImage, frame: Frame) -> KeyframeImage:
    for image in frame.images:
        with suppress(UnreadableImageError):
            if image.camera.name == photo.camera.name:
                # The photo was turned upright, and its mount tells by how many quarter turns.
                cos, sin = (invert(photo.sensor_from_camera) @ invert(image.camera_from_sensor))[0, :2]
                pixels = np.ascontiguousarray(np.rot90(image.pixels, round(np.arctan2(sin, cos) / (np.pi / 2))))
                return replace(photo, jpeg=_jpeg(pixels, photo.camera))
    return photo


def _some_points(view: View, count: int) -> np.ndarray:
    camera, hits = view.camera, np.flatnonzero(view.depth > 0)
    v, u = np.divmod(np.random.default_rng(0).choice(hits, min(len(hits), count), replace=False), camera.width)
    rays = np.c_[(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(len(u))]
    return (rays * view.depth[v, u, None]).astype(np.float16)
