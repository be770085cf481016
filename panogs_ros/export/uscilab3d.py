"""Writes a run in USCILab3D's layout (Lekkala, Bao et al., 2024): a PCD file for each scan, named by its time."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pypcd4 import Encoding, PointCloud

from panogs_ros.errors import InputError
from panogs_ros.export.catalogue import Catalogue
from panogs_ros.export.scan_labels import LabelledScan
from panogs_ros.export.short_ids import ShortIds
from panogs_ros.language.vocabulary import Vocabulary

CLASS_FILE = "semantic.yaml"
FILES = re.compile(r"(\d{10}\.\d{9})(/\1\.pcd)?")  # in a run's folder
_FIELDS = ("x", "y", "z", "intensity", "obj_id", "instance_id", "movable", "moving")
_TYPES = (*[np.float32] * 4, np.int32, np.int32, np.uint8, np.uint8)


def sequence_path(name: str) -> Path:
    """The folder of a run, from the data set's root."""
    if not re.fullmatch(r"[\w-]+(/[\w-]+)?", name):
        raise InputError(f"'{name}' cannot name a run. Use letters and digits, as in --sequence 2023_08_08/0.")
    return Path(name)


def write(scans: Iterable[LabelledScan], folder: Path, vocabulary: Vocabulary, ids: ShortIds) -> Iterator[np.ndarray]:
    """Writes the run, and yields each scan's labels as they were written."""
    for labelled in scans:
        name = "{:010}.{:09}".format(*divmod(labelled.scan.frame.stamp, 10**9))
        numbers = ids.shorten(name, labelled.instances).astype(np.int32)
        columns = [*labelled.scan.points.T, labelled.intensities, labelled.labels, np.where(numbers, numbers, -1)]
        cloud = PointCloud.from_points([*columns, labelled.movable, labelled.moving], _FIELDS, _TYPES)
        (folder / name).mkdir()
        cloud.save(folder / name / f"{name}.pcd", Encoding.BINARY)
        yield labelled.labels


def class_file(catalogue: Catalogue) -> dict[str, Any]:
    """The contents of the class file."""
    classes = catalogue.vocabulary.classes
    return {
        "color_map": {0: [0, 0, 0]} | {entry.id: list(entry.color) for entry in classes},
        "labels": {0: "unlabeled"} | {entry.id: entry.name for entry in classes},
    }
