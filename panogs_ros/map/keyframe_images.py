"""Input images that are kept with the map, to show what its instances look like and how it is calibrated."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import astuple, dataclass, field, replace

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import invert

_QUALITY = 80  # of the JPEGs, from 0 to 100; it trades their size against their sharpness


@dataclass(frozen=True, eq=False)
class KeyframeImage:
    """One stored image. Its pose is relative to its scan, so it moves with the trajectory when a loop closes."""

    camera: Camera
    scan: int  # a row of the trajectory
    sensor_from_camera: np.ndarray  # [4, 4]
    jpeg: np.ndarray  # [B] uint8; empty if the picture is not kept
    points: np.ndarray  # [P, 3] float16, some of the scan's points that it shows, in the camera's frame

    @property
    def pixels(self) -> np.ndarray:  # [H, W, 3] uint8 RGB
        """The decoded picture."""
        return np.ascontiguousarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR)[..., ::-1])

    def without_picture(self) -> "KeyframeImage":
        """A copy with only the camera, the pose and the points."""
        return replace(self, jpeg=np.zeros(0, np.uint8))


@dataclass(frozen=True, eq=False)
class KeyframeImages:
    """A batch of keyframe images of one camera, packed as one record.

    Until people are blurred in them, new pictures are only in `originals`, which is never stored. So neither a
    checkpoint nor any other writer can put them in the output folder.
    """

    name: np.ndarray  # uint8, the camera's name in UTF-8
    lenses: np.ndarray  # [K, 6] width, height, fx, fy, cx, cy
    scans: np.ndarray  # [K]
    sensor_from_cameras: np.ndarray  # [K, 4, 4]
    jpegs: np.ndarray  # uint8, end to end
    points: np.ndarray  # float16, likewise
    starts: np.ndarray  # [K + 1, 2] of each image in `jpegs` and `points`
    originals: "KeyframeImages | None" = field(default=None, kw_only=True, metadata={"stored": False})

    def __len__(self) -> int:
        return len(self.scans)

    def __iter__(self) -> Iterator[KeyframeImage]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> KeyframeImage:
        width, height, *lens = self.lenses[row].tolist()
        camera = Camera(self.camera_name, int(width), int(height), *lens)
        jpeg, points = (slice(*ends) for ends in self.starts[row : row + 2].T)
        return KeyframeImage(
            camera, int(self.scans[row]), self.sensor_from_cameras[row], self.jpegs[jpeg], self.points[points]
        )

    @property
    def camera_name(self) -> str:
        """The name of the camera that took them."""
        return self.name.tobytes().decode()

    @property
    def point_counts(self) -> np.ndarray:
        """[K] how many of its scan's points each image keeps."""
        return np.diff(self.starts[:, 1])

    @property
    def pictured(self) -> np.ndarray:
        """[K] bool: whether each image has its picture."""
        return np.diff(self.starts[:, 0]) > 0

    def to_be_blurred(self) -> "KeyframeImages":
        """The same batch with its pictures as its originals, so that people are looked for in them once more."""
        if self.originals or not self.pictured.any():
            return self
        return self.with_originals(self)

    def with_originals(self, originals: "KeyframeImages") -> "KeyframeImages":
        """A copy that also holds the same images with their unblurred pictures."""
        batch = copy(self)  # It keeps the file that backs it.
        vars(batch)["originals"] = originals
        return batch

    @staticmethod
    def of(images: Sequence[KeyframeImage]) -> "KeyframeImages":
        """Packs one or more images of one camera."""
        return KeyframeImages(
            np.array(list(images[0].camera.name.encode()), np.uint8),
            np.array([astuple(image.camera)[1:] for image in images], float),
            np.array([image.scan for image in images]),
            np.array([image.sensor_from_camera for image in images]),
            np.concatenate([image.jpeg for image in images]),
            np.concatenate([image.points for image in images]),
            np.cumsum([(0, 0)] + [(len(image.jpeg), len(image.points)) for image in images], axis=0),
        )


def as_jpeg(pixels: np.ndarray) -> np.ndarray:
    """Encodes [H, W, 3] uint8 RGB as the bytes of a JPEG file."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].ravel()


def from_format1_picture(
    pixels: np.ndarray, lens: np.ndarray, world_from_camera: np.ndarray, poses: np.ndarray
) -> KeyframeImages:
    """Converts a picture of format 1, which names no scan and has no points. `poses` are the trajectory's."""
    scan = int(np.linalg.norm(poses[:, :3, 3] - world_from_camera[:3, 3], axis=1).argmin())
    camera = Camera("camera", pixels.shape[1], pixels.shape[0], *lens.tolist())
    mount = invert(poses[scan]) @ world_from_camera
    return KeyframeImages.of([KeyframeImage(camera, scan, mount, as_jpeg(pixels), np.zeros((0, 3), np.float16))])


def reduced(camera: Camera, pixels: int) -> Camera:
    """The camera, scaled down if need be to about this many pixels."""
    scale = min(1, (pixels / (camera.width * camera.height)) ** 0.5)
    return camera.resized(round(camera.width * scale), round(camera.height * scale))
