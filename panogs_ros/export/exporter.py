"""Adds one recording to a data set."""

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
    known: LabelledMap,
    origin: Path,
    frames: Iterable[Frame],
    root: Path,
    layout: str,
    sequence: str | None = None,
    split: str = "train",
    overwrite: bool = False,
) -> tuple[Path, int]:
    """`known` is the map in `origin`, and `frames` its input. Returns the sequence's folder and how many scans it has.

    Without a `sequence`, a map that was exported before keeps its own, and a new one takes the first free number.
    """
    form, entry = LAYOUTS[layout], Entry(map=str(origin.resolve()), split=split)
    open_catalogue(root, layout, known.vocabulary)  # Not even the lock is left in a folder that is refused.
    with locked(root):
        catalogue = open_catalogue(root, layout, known.vocabulary)
        name = _name(catalogue, entry, sequence)
        folder = root / form.place(name)
        own = OwnFiles(root, partial(_written_by_earlier_release, root, catalogue.model_copy(deep=True)))
        own.check([*_listings(root, layout), *_sequence_files(folder, layout), folder / ID_TABLE])
        if name in catalogue.sequences and folder.exists() and not overwrite:
            raise InputError(f"{folder} exists. Replace it with --overwrite, or give another --sequence.")
        if any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in catalogue.sequences):
            raise InputError(f"{folder} would hold another sequence, or lie in one. Give another --sequence.")
        ids, points = short_ids(known), np.zeros(1 << 16, np.int64)
        clear_partial(root)
        with own.adding(replacing=[form.place(name).as_posix()]) as stage:
            (written := stage / form.place(name)).mkdir(parents=True)
            for labels in form.write(_scans(known, frames, entry), written, known.vocabulary, ids):
                points += np.bincount(labels, minlength=len(points))
            if ids.changes:
                ids.write(written / ID_TABLE)
            entry.points = {label: int(points[label]) for label in np.flatnonzero(points).tolist()}
            catalogue.sequences[name] = entry
            (stage / CATALOGUE).write_text(catalogue.model_dump_json(), "utf-8")
            write_yaml(stage / form.CLASS_FILE, form.describe(catalogue))
            write_classes(stage / "classes.yaml", known.vocabulary)
    return folder, len(entry.scans)


def _name(catalogue: Catalogue, entry: Entry, given: str | None) -> str:
    if given is not None:
        return f"{int(given):02}" if given.strip().isdecimal() else given.strip()
    free = next(name for name in map("{:02}".format, count()) if name not in catalogue.sequences)
    return next((name for name, other in catalogue.sequences.items() if other.map == entry.map), free)


def _scans(known: LabelledMap, frames: Iterable[Frame], entry: Entry) -> Iterator[LabelledScan]:
    """The input may be a stretch of what was mapped."""
    for labelled in label_scans(known, own_frames(known.contents, frames, entry.map, whole=False)):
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
    """Releases up to 0.2.0 listed their sequences, but not their files."""
    yield from _listings(root, catalogue.format)
    for folder in (root / LAYOUTS[catalogue.format].place(name) for name in catalogue.sequences):
        yield from (*_sequence_files(folder, catalogue.format), folder / ID_TABLE)
