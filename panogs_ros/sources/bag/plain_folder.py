"""A plain folder of scans and images, read as if it were a bag, so that it is paired and checked like one."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from panogs_ros.config.input import InputSettings
from panogs_ros.core.frame import SECOND
from panogs_ros.core.limits import check_point_count
from panogs_ros.ingest.cloud_files import read_table
from panogs_ros.ingest.clouds import DATATYPES, encode_cloud
from panogs_ros.ingest.topics import CLOUD, IMAGES
from panogs_ros.sources.bag.file_streams import FileStream, find_series
from panogs_ros.sources.bag.files import Record, typestore

CALIBRATION_FILES = ("calib*.yaml", "calib*.yml", "camchain*.yaml", "calib.txt")
POSE_FILES = ("poses.txt", "poses.tum", "poses.csv")
BIN_WIDTHS = (4, 5, 3)  # float32 numbers a point: KITTI's x, y, z and intensity; nuScenes' with a ring; bare points


@dataclass(frozen=True, eq=False)
class FileRecord(Record):
    """A message that is made from a file when it is asked for."""

    read: Callable[[], Any]

    def message(self) -> Any:
        try:
            return self.read()
        except (ValueError, EOFError):
            return None


class PlainFolder:
    """A folder of files with the interface of a `Bag`. Each series of files is a topic."""

    damage: Sequence[str] = ()

    def __init__(self, path: Path, streams: Sequence[FileStream]) -> None:
        self.path, self.streams = path, {stream.topic: stream for stream in streams}
        self.types = {stream.topic: CLOUD if stream.is_scans else IMAGES[1] for stream in streams}
        self.counts = Counter({stream.topic: len(stream.files) for stream in streams})
        self.start, self.end = min(one.stamps[0] for one in streams), max(one.stamps[-1] for one in streams)
        self._bin_width = cache(lambda topic: _bin_width(self.streams[topic].files))

    def records(self, topics: Collection[str], start: int = 0) -> Iterator[Record]:
        """Yields the files of some topics as messages in order of time, from `start` on."""
        streams = [self._records(stream, start) for topic, stream in self.streams.items() if topic in topics]
        return heapq.merge(*streams, key=lambda record: record.received)

    def arrivals(self) -> Iterator[tuple[str, int]]:
        """Yields each file's topic and time."""
        return ((record.topic, record.received) for record in self.records(self.streams))

    def _records(self, stream: FileStream, start: int) -> Iterator[Record]:
        for index in range(bisect_left(stream.stamps, start), len(stream.files)):
            read = partial(self._message, stream, index)
            yield FileRecord(stream.topic, self.types[stream.topic], stream.stamps[index], b"", False, read)

    def _message(self, stream: FileStream, index: int) -> Any:
        types, file = typestore().types, stream.files[index]
        time = types["builtin_interfaces/msg/Time"](*divmod(stream.stamps[index], SECOND))
        header = types["std_msgs/msg/Header"](time, "lidar" if stream.is_scans else f"{stream.topic[1:]}_optical")
        if not stream.is_scans:
            return types[IMAGES[1]](header, file.suffix[1:].lower(), np.frombuffer(file.read_bytes(), np.uint8))
        columns = _read_scan(file, self._bin_width(stream.topic))
        return encode_cloud(columns, header, types[CLOUD], types["sensor_msgs/msg/PointField"], np.asarray)


def is_plain_recording(folder: Path) -> bool:
    """Whether a folder can be mapped as it is: it has its own calibration file, and images beside it."""
    return any(any(folder.glob(pattern)) for pattern in CALIBRATION_FILES) and bool(find_series(folder))


def with_own_files(settings: InputSettings, folders: Sequence[Path]) -> InputSettings:
    """Returns the settings with the folders' own calibration and pose files, where the settings name none."""

    def found(patterns: Sequence[str]) -> list[str]:
        return [str(file) for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))]

    poses = found(POSE_FILES) if settings.poses.lower() == "auto" else []
    own = {"calibration": settings.calibration or found(CALIBRATION_FILES), "poses": (*poses, settings.poses)[0]}
    return settings.model_copy(update=own)


def _read_scan(file: Path, bin_width: int) -> dict[str, np.ndarray]:
    """The file's columns by name. Raises ValueError or EOFError if it is damaged."""
    if (ending := file.suffix.lower()) == ".bin":
        check_point_count(file.stat().st_size // (4 * bin_width), file)
        table = np.frombuffer(file.read_bytes(), "<f4").reshape(-1, bin_width)
    else:
        table = np.load(file) if ending == ".npy" else read_table(file)
    if table.dtype.names:
        columns = {name: table[name].ravel() for name in table.dtype.names}
    else:
        columns = dict(zip(("x", "y", "z", "intensity"), table.reshape(-1, table.shape[-1]).T, strict=False))
    columns = {name: column for name, column in columns.items() if column.dtype.str[1:] in DATATYPES.values()}
    if not columns:
        raise ValueError("no column of numbers")
    return columns


def _bin_width(files: Sequence[Path]) -> int:
    """Infers how many numbers a point has in .bin files, which have no header, from what divides their sizes."""
    sizes = np.array([file.stat().st_size for file in files[:100]])
    return next((width for width in BIN_WIDTHS if np.mean(sizes % (4 * width) == 0) > 0.8), BIN_WIDTHS[0])
