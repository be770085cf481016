"""ScanNet's .sens files, read in place: a header, then for each frame a pose, a JPEG and deflated depths."""

import zlib
from pathlib import Path

import numpy as np

from panogs_ros.config.input import InputSettings
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.limits import check_image_size
from panogs_ros.errors import InputError
from panogs_ros.ingest.pose_files import as_poses
from panogs_ros.sources.folder import BadFrameError, ideal_lens
from panogs_ros.sources.rgbd import RgbdSource, read_camera_poses

START = np.dtype([("version", "<u4"), ("name_length", "<u8")])
# Colour comes before depth in each pair; the matrices are intrinsics and extrinsics.
HEADER = np.dtype(
    [("matrices", "<f4", (2, 2, 4, 4)), ("codecs", "<i4", 2), ("sizes", "<u4", (2, 2)), ("units", "<f4"), ("n", "<u8")]
)
FRAME = np.dtype([("pose", "<f4", (4, 4)), ("times", "<u8", 2), ("lengths", "<u8", 2)])
PNG, JPEG, ZLIB = 1, 2, 1


def recognises(path: Path) -> bool:
    """Whether a path is a .sens file, or a folder with exactly one."""
    return path.suffix.lower() == ".sens" or len(list(path.glob("*.sens"))) == 1


class Sens(RgbdSource):
    """A ScanNet scene in its .sens file."""

    def __init__(self, path: Path, settings: InputSettings) -> None:
        path = next(path.glob("*.sens")) if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"{path} does not exist. Check the path.")
        start = _record(path, START, 0)
        offset = START.itemsize + int(start["name_length"]) if start is not None and start["version"] == 4 else None
        if offset is None or (header := _record(path, HEADER, offset)) is None:
            raise InputError(f"{path} is no .sens file of version 4. Download it again.")
        if header["codecs"][0] not in (PNG, JPEG) or header["codecs"][1] != ZLIB:
            raise InputError(f"{path} is not compressed as ScanNet's are. Export its frames with ScanNet's SensReader.")
        self._frames = _index(path, offset + HEADER.itemsize, int(header["n"]))
        super().__init__("ScanNet", path, settings, range(len(self._frames)))
        if len(self._frames) < header["n"]:
            self.stats.notice(f"{path} is cut short: {len(self._frames)} of its {header['n']} frames are there.")
        color_size, self._depth_size = map(tuple, header["sizes"].tolist())
        for width, height in (color_size, self._depth_size):
            check_image_size(width, height, path)
        color, depth = header["matrices"][:, 0]
        self.units = float(header["units"])
        self.use_cameras(
            ideal_lens("color", color_size, color, path), ideal_lens("depth", self._depth_size, depth, path)
        )
        poses = as_poses(np.array([frame["pose"] for _, frame in self._frames])) @ OPTICAL_FROM_SENSOR
        self.use_poses(path, lambda file: dict(enumerate(poses)) if file == path else read_camera_poses(file))

    def load(self, number: int) -> tuple[str, np.ndarray, bytes]:
        offset, frame = self._frames[number]
        with self.path.open("rb") as file:
            file.seek(offset)
            color, packed = map(file.read, frame["lengths"].tolist())
        width, height = self._depth_size
        try:
            depth = np.frombuffer(zlib.decompressobj().decompress(packed, 2 * width * height), "<u2")
            return str(number), depth.reshape(height, width), color
        except (zlib.error, ValueError) as error:
            raise BadFrameError("corrupt depth") from error


def _record(path: Path, kind: np.dtype, offset: int) -> np.void | None:
    return np.fromfile(path, kind, 1, offset=offset)[0] if offset + kind.itemsize <= path.stat().st_size else None


def _index(path: Path, offset: int, count: int) -> list[tuple[int, np.void]]:
    """Where each whole frame's pictures start, and its record."""
    frames: list[tuple[int, np.void]] = []
    while len(frames) < count and (frame := _record(path, FRAME, offset)) is not None:
        start = offset + FRAME.itemsize
        if (offset := start + sum(frame["lengths"].tolist())) <= path.stat().st_size:
            frames.append((start, frame))
    if not frames:
        raise InputError(f"{path} holds no whole frame. Download it again.")
    return frames
