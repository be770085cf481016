"""Adds one mapped recording, with its labels, to a data set for training."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from panogs_ros.core.frame import Frame
from panogs_ros.errors import InputError
from panogs_ros.export import semantickitti, uscilab3d
from panogs_ros.export.catalogue import CATALOGUE, Catalogue, Entry, open_catalogue
from panogs_ros.export.map_files import write_classes, write_yaml
from panogs_ros.export.own_input import own_frames
from panogs_ros.export.scan_labels import LabelledScan, label_scans, short_ids
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.store.folder import clear_partial
from panogs_ros.store.lock import locked
from panogs_ros.store.output_folder import ID_TABLE
from panogs_ros.store.own_files import OwnFiles, files_under

LAYOUTS = {"semantickitti": semantickitti, "uscilab3d": uscilab3d}


def export(
    map_: LabelledMap,
    origin: Path,
    frames: Iterable[Frame],
    root: Path,
    layout: str,
    sequence: str | None = None,
    split: str = "train",
    overwrite: bool = False,
) -> tuple[Path, int]:
    """Writes a sequence into the data set at `root`. Returns the sequence's folder and its number of scans.

    `map_` is the map in the folder `origin`, and `frames` is its input. Without a `sequence`, a map that was exported
    before keeps its name, and a new one takes the first free number.
    """
    writer, entry = LAYOUTS[layout], Entry(map=str(origin.resolve()), split=split)
    open_catalogue(root, layout, map_.vocabulary)  # Checked first, so that a refused folder gets no lock file.
    with locked(root):
        catalogue = open_catalogue(root, layout, map_.vocabulary)
        name = _name(catalogue, entry, sequence)
        folder = root / (relative := writer.sequence_path(name))
        own = OwnFiles(root, partial(_written_by_earlier_release, root, catalogue.model_copy(deep=True)))
        own.check([*_listings(root, layout), *_sequence_files(folder, layout), folder / ID_TABLE])
        if name in catalogue.sequences and folder.exists() and not overwrite:
            raise InputError(f"{folder} exists. Replace it with --overwrite, or give another --sequence.")
        if any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in catalogue.sequences):
            raise InputError(f"{folder} would hold another sequence, or lie in one. Give another --sequence.")
        ids, points = short_ids(map_), np.zeros(1 << 16, np.int64)
        clear_partial(root)
        with own.adding(replacing=[relative.as_posix()]) as stage:
            (written := stage / relative).mkdir(parents=True)
            for labels in writer.write(_scans(map_, frames, entry), written, map_.vocabulary, ids):
                points += np.bincount(labels, minlength=len(points))
            ids.write(written / ID_TABLE)
            entry.points = {label: int(points[label]) for label in np.flatnonzero(points).tolist()}
            catalogue.sequences[name] = entry
            (stage / CATALOGUE).write_text(catalogue.model_dump_json(), "utf-8")
            write_yaml(stage / writer.CLASS_FILE, writer.class_file(catalogue))
            write_classes(stage / "classes.yaml", map_.vocabulary)
    return folder, len(entry.scans)


def _name(catalogue: Catalogue, entry: Entry, given: str | None) -> str:
    if given is not None:
        return f"{int(given):02}" if given.strip().isdecimal() else given.strip()
    free = next(name for name in map("{:02}".format, count()) if name not in catalogue.sequences)
    return next((name for name, other in catalogue.sequences.items() if other.map == entry.map), free)


def _scans(map_: LabelledMap, frames: Iterable[Frame], entry: Entry) -> Iterator[LabelledScan]:
    """Labels the scans and notes their names in `entry`. The input may be one stretch of what was mapped."""
    for labelled in label_scans(map_, own_frames(map_.contents, frames, entry.map, whole=False)):
        entry.scans.append(labelled.scan.frame.name)
        yield labelled.returns()


def _listings(root: Path, layout: str) -> list[Path]:
    """The files that describe the whole data set."""
    return [root / name for name in (CATALOGUE, LAYOUTS[layout].CLASS_FILE, "classes.yaml")]


def _sequence_files(folder: Path, layout: str) -> list[Path]:
    """The files in a sequence's folder that are named as an export names them, and links in place of its folders."""
    return [
        path for path in files_under(folder) if LAYOUTS[layout].FILES.fullmatch(path.relative_to(folder).as_posix())
    ]


def _written_by_earlier_release(root: Path, catalogue: Catalogue) -> Iterator[Path]:
    """The files of a data set from release 0.2.0 or earlier, which lists its sequences but not its files."""
    yield from _listings(root, catalogue.format)
    for folder in (root / LAYOUTS[catalogue.format].sequence_path(name) for name in catalogue.sequences):
        yield from (*_sequence_files(folder, catalogue.format), folder / ID_TABLE)
