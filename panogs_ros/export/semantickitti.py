"""SemanticKITTI's layout (Behley et al., 2019)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from panogs_ros.core.frame import Image, UnreadableImageError
from panogs_ros.core.geometry import invert
from panogs_ros.errors import InputError
from panogs_ros.export.catalogue import SPLITS, Catalogue
from panogs_ros.export.scan_labels import LabelledScan
from panogs_ros.export.short_ids import ShortIds
from panogs_ros.language.vocabulary import Vocabulary

CLASS_FILE = "semantic-kitti.yaml"
FILES = re.compile(  # in a sequence's folder
    r"velodyne(/\d{6}\.bin)?|image_2(/\d{6}\.png)?|(labels|motion|movable)(/\d{6}\.label)?|(calib|poses|times)\.txt"
)
_MOVING = {
    (10, "car"): 252, (31, "bicyclist"): 253, (30, "person"): 254, (32, "motorcyclist"): 255, (18, "truck"): 258,
    (20, "other-vehicle"): 259,
}  # fmt: skip


def place(name: str) -> Path:
    if not name.isdecimal():
        raise InputError(f"SemanticKITTI's sequences have numbers, which '{name}' is not. Give --sequence 08, say.")
    return Path("sequences", name)


def write(scans: Iterable[LabelledScan], folder: Path, vocabulary: Vocabulary, ids: ShortIds) -> Iterator[np.ndarray]:
    """Yields each scan's labels as it has written them."""
    when_moving, twins = np.arange(1 << 16, dtype=np.uint16), _moving_ids(vocabulary)
    when_moving[list(twins)] = list(twins.values())
    for kind in ("velodyne", "image_2"):
        (folder / kind).mkdir()
    stamps, poses, brightest, front = [], [], 0.0, None
    for number, labelled in enumerate(scans):
        name, scan = f"{number:06}", labelled.scan
        labelled = replace(labelled, labels=np.where(labelled.moving, when_moving[labelled.labels], labelled.labels))
        labelled.write(folder, name, ids)
        (folder / "velodyne" / f"{name}.bin").write_bytes(np.c_[scan.points, labelled.intensities].astype("<f4").data)
        brightest = max(brightest, labelled.intensities.max())
        front = front or max(scan.frame.images, key=lambda image: image.camera_from_sensor[2, 0], default=None)
        for image in scan.frame.images:
            with suppress(UnreadableImageError):
                if front and image.camera == front.camera:
                    PIL.Image.fromarray(image.pixels).save(folder / "image_2" / f"{name}.png", compress_level=1)
        stamps.append(scan.frame.stamp)
        poses.append(scan.world_from_sensor)
        yield labelled.labels
    if front is None:
        raise InputError("No scan of the input has an image. Name the bags with the camera too.")
    _write_geometry(folder, front, np.array(stamps), np.array(poses))
    _scale_remissions(folder / "velodyne", brightest)


def describe(catalogue: Catalogue) -> dict[str, Any]:
    """The class file. Its colours are BGR."""
    classes, twins = catalogue.vocabulary.classes, _moving_ids(catalogue.vocabulary)
    rows = [(0, "unlabeled", (0, 0, 0), 0), *((c.id, c.name, c.color, n) for n, c in enumerate(classes, 1))]
    still = {learnt: label for label, _, _, learnt in rows}
    rows += [(twins[label], f"moving-{name}", color, learnt) for label, name, color, learnt in rows if label in twins]
    points = sum((Counter(entry.points) for entry in catalogue.sequences.values()), Counter[int]())
    entries = catalogue.sequences.items()
    return {
        "labels": {label: name for label, name, _, _ in rows},
        "color_map": {label: list(color[::-1]) for label, _, color, _ in rows},
        "content": {label: points[label] / points.total() for label, _, _, _ in rows},
        "learning_map": {label: learnt for label, _, _, learnt in rows},
        "learning_map_inv": still,
        "learning_ignore": {learnt: learnt == 0 for learnt in still},
        "split": {split: sorted(int(name) for name, entry in entries if entry.split == split) for split in SPLITS},
    }


def _moving_ids(vocabulary: Vocabulary) -> dict[int, int]:
    """SemanticKITTI's own classes have a second id for when they move."""
    twins = {c.id: _MOVING[c.id, c.name] for c in vocabulary.classes if (c.id, c.name) in _MOVING}
    return {label: twin for label, twin in twins.items() if all(c.id != twin for c in vocabulary.classes)}


def _write_geometry(folder: Path, image: Image, stamps: np.ndarray, world_from_sensors: np.ndarray) -> None:
    """The one camera stands for all four. Poses are that camera's, and count from the first, as times do."""
    camera_from_sensor, projection = image.camera_from_sensor, np.c_[image.camera.matrix, np.zeros(3)]
    matrices = {f"P{number}": projection for number in range(4)} | {"Tr": camera_from_sensor}
    (folder / "calib.txt").write_text("".join(f"{key}: {_line(matrix)}" for key, matrix in matrices.items()))
    poses = camera_from_sensor @ invert(world_from_sensors[0]) @ world_from_sensors @ np.linalg.inv(camera_from_sensor)
    (folder / "poses.txt").write_text("".join(map(_line, poses)))
    (folder / "times.txt").write_text("".join(f"{time / 1e9:.9f}\n" for time in stamps - stamps[0]))


def _line(matrix: np.ndarray) -> str:
    return " ".join(f"{value:.12e}" for value in matrix[:3].flat) + "\n"


def _scale_remissions(folder: Path, brightest: float) -> None:
    """To KITTI's 0..1, from 8 or 16 bits. Only the whole recording shows which."""
    if brightest > 1:
        for file in folder.iterdir():
            points = np.memmap(file, "<f4").reshape(-1, 4)
            points[:, 3] /= 255 if brightest <= 255 else max(0xFFFF, brightest)
