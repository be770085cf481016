"""Reads maps of format 1, which have no checksums, no poses of submaps, and one file for each image."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from panogs_ros.config.documents import validate
from panogs_ros.core.trajectory import Trajectory
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.map.dynamic_objects import DynamicObjects
from panogs_ros.map.keyframe_images import from_format1_picture
from panogs_ros.map.map_data import MapData, MapMetadata
from panogs_ros.map.submap import Submap
from panogs_ros.store.record_file import DamagedMapError, RecordFile
from panogs_ros.store.records import build, read_record

_LARGEST = 1e9  # no floating-point number in an undamaged map is larger


@dataclass(frozen=True, eq=False)
class _Picture:
    """The arrays of a photo-N.safetensors file."""

    pixels: np.ndarray  # [H, W, 3] uint8
    lens: np.ndarray  # [4] fx, fy, cx, cy
    world_from_camera: np.ndarray


def read_format1(path: Path, index: dict[str, Any]) -> MapData:
    """Reads the map whose `index` was read from `path`. Raises DamagedMapError if it cannot be right."""

    def read(name: str, kind: type) -> Any:
        file = RecordFile(path.with_name(f"{name}.safetensors"), None)
        record = build(file, kind)
        file.pages.use()
        if not _is_sound(file, record):
            raise DamagedMapError.of(file.path, "holds impossible numbers")
        return read_record(file, Submap, pose=np.eye(4)) if kind is Submap else deepcopy(record)

    try:
        trajectory = read("trajectory", Trajectory)
        pictures = [read(f"photo-{number}", _Picture) for number in range(index["photos"])]
        return MapData(
            MapMetadata(**index["facts"]),
            validate(Vocabulary, index["vocabulary"], str(path)),
            trajectory,
            tuple(read(f"submap-{number}", Submap) for number in range(index["submaps"])),
            read("movers", DynamicObjects),
            tuple(from_format1_picture(p.pixels, p.lens, p.world_from_camera, trajectory.poses) for p in pictures),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedMapError.of(path, f"has been changed ({error})") from error


def _is_sound(file: RecordFile, record: Any) -> bool:
    """Whether its numbers are in range, so that none can lead a kernel out of an array."""
    links = []
    if isinstance(record, Submap):
        objects, parts = record.objects, record.parts
        links += [(record.segments, objects.of_segments), (record.gaussians.anchors, record.segments)]
        links += [(objects.of_segments, objects.ids), (parts.of_segments, parts.ids), (record.contacts, objects.ids)]
    if isinstance(record, DynamicObjects):
        links += [(record.tracks.numbers, record.ids)]
    reals = (array for array in map(file.__getitem__, file) if array.dtype.kind == "f" and array.size)
    in_range = all(max(-float(array.min()), float(array.max())) < _LARGEST for array in reals)
    return in_range and all(((rows >= 0) & (rows < len(target))).all() for rows, target in links)
