"""A label for each point of each scan, in SemanticKITTI's form."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from panogs_ros.core.frame import Frame, Scan
from panogs_ros.core.geometry import transform
from panogs_ros.export.short_ids import ShortIds
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.odometry.localiser import replay
from panogs_ros.odometry.registration import usable
from panogs_ros.store.folder import SCAN_LABELS
from panogs_ros.store.output_folder import ID_TABLE, LABEL_FOLDERS, label_obstacles, own_files
from panogs_ros.store.own_files import InTheWayError

STATIC, MOVING = 9, 251


@dataclass(frozen=True, eq=False)
class LabelledScan:
    scan: Scan
    intensities: np.ndarray  # [N] float32; 0 where the sensor gives none
    labels: np.ndarray  # [N] uint16 class ids
    instances: np.ndarray  # [N] uint32, the map's ids
    movable: np.ndarray  # [N] bool
    moving: np.ndarray  # [N] bool

    def returns(self) -> "LabelledScan":
        """Without the points that drivers mark with NaN or zeros."""
        kept, (scan, *columns) = usable(self.scan.points), vars(self).values()
        return LabelledScan(replace(scan, points=scan.points[kept]), *(column[kept] for column in columns))

    def write(self, folder: Path, name: str, ids: ShortIds) -> None:
        """Writes a file in each of LABEL_FOLDERS."""
        words = ids.shorten(name, self.instances) << 16 | self.labels
        columns = words, np.where(self.moving, MOVING, STATIC), self.movable
        for kind, column in zip(LABEL_FOLDERS, columns, strict=True):
            (folder / kind).mkdir(exist_ok=True)
            (folder / kind / f"{name}.label").write_bytes(column.astype("<u4").data)


def label_scans(known: LabelledMap, frames: Iterable[Frame]) -> Iterator[LabelledScan]:
    """A second pass over the input, so that each scan gains from all later views."""
    movable = np.zeros(1 << 16, bool)
    movable[[entry.id for entry in known.vocabulary.classes if entry.movable]] = True
    for scan in replay(frames, known.trajectory.stamps, known.trajectory.poses):
        cloud, moving = known.label_scan(transform(scan.world_from_sensor, scan.points), scan.frame.stamp)
        given = scan.frame.intensities
        intensities = np.zeros(len(moving), np.float32) if given is None else np.nan_to_num(given, posinf=0, neginf=0)
        yield LabelledScan(scan, intensities, cloud.labels, cloud.instances, movable[cloud.labels], moving)


def short_ids(known: LabelledMap) -> ShortIds:
    ids = set(known.labelling.of_movers(known.contents)[1].tolist())
    for submap in known.contents.submaps:
        ids.update(np.unique(known.labelling.of_anchors(submap, np.arange(len(submap.anchors)))[1]).tolist())
    return ShortIds(ids)


def write_scan_labels(known: LabelledMap, frames: Iterable[Frame], folder: Path) -> None:
    with staged_scan_labels(known, frames, folder):
        pass


@contextmanager
def staged_scan_labels(known: LabelledMap, frames: Iterable[Frame], folder: Path) -> Iterator[None]:
    """Writes the labels aside. When the block ends, they replace the earlier scan labels of panogs."""
    for path in label_obstacles(folder):
        raise InTheWayError.of(path)
    ids = short_ids(known)
    with own_files(folder).adding(replacing=SCAN_LABELS) as stage:
        for labelled in label_scans(known, frames):
            labelled.write(stage, labelled.scan.frame.name, ids)
        if ids.changes:
            ids.write(stage / ID_TABLE)
        yield
