"""Finds the recordings in a folder, or in USCILab3D's list of runs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError
from panogs_ros.sources import uscilab3d
from panogs_ros.sources.bag.files import ENDINGS
from panogs_ros.sources.bag.plain_folder import is_plain_recording
from panogs_ros.sources.datasets import KINDS

DATES = {"train": ("2023_07_05", "2023_07_11"), "test": ("2023_08_08",)}  # USCILab3D's benchmark
_ENDING = re.compile(f"({'|'.join(map(re.escape, (*ENDINGS, '.sens')))})$", re.IGNORECASE)


@dataclass(frozen=True)
class BatchInput:
    """One recording that a batch is to map."""

    name: str  # its output folder, within the batch's
    path: Path  # as `panogs map` takes it
    parts: tuple[Path, ...]  # the files and folders that hold it

    def size(self) -> int:
        """The size in bytes. It tells the recording from another of the same name, and from an incomplete copy."""
        files = (file for part in self.parts for file in (part, *part.rglob("[!.]*")))
        return sum(file.stat().st_size for file in files if file.is_file())


def find_recordings(path: Path, splits: Sequence[str] = ()) -> list[BatchInput]:
    """Lists the recordings in a folder, or the runs of USCILab3D in the given `splits`."""
    path = path.expanduser().absolute()
    if uscilab3d.recognises(path):
        return _runs(path.parent if path.name == uscilab3d.SESSIONS else path, splits)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if splits:
        raise InputError(f"--split chooses among USCILab3D's runs, and {path} has no All_sessions.txt. Leave it out.")
    if path.is_file():
        raise InputError(f"{path} is a file. Name a folder of recordings or All_sessions.txt, or use `panogs map`.")
    paths = list(_search(path, set()))
    names = [path.resolve().name if one == path else one.relative_to(path).as_posix() for one in paths]
    if not paths:
        raise InputError(f"{path} holds no recordings. Name a folder with bags or data sets' sequences in it.")
    uses = Counter(_ENDING.sub("", name) for name in names)
    names = [short if uses[short := _ENDING.sub("", name)] == 1 else name for name in names]
    return [BatchInput(name, one, (one,)) for name, one in zip(names, paths, strict=True)]


def _runs(path: Path, splits: Sequence[str]) -> list[BatchInput]:
    root = next(folder for folder in (path, *path.parents) if (folder / uscilab3d.SESSIONS).exists())
    dates = [date for split in splits for date in DATES[split]]
    runs = [BatchInput(name, root / name, tuple(bags)) for name, bags in uscilab3d.list_runs(root).items()]
    runs = [run for run in runs if run.path.is_relative_to(path) and (not dates or run.path.parent.name in dates)]
    present = [run for run in runs if any(bag.exists() for bag in run.parts)]
    if not present:
        wanted = f" of {', '.join(dates)}" if dates else ""
        raise InputError(f"{path} has no bags of the runs{wanted} in All_sessions.txt. Download them to DATE/camN/.")
    if len(present) < len(runs):
        logger.warning(f"{len(runs) - len(present)} of the {len(runs)} runs are not downloaded, and are left out.")
    return present


def _search(path: Path, visited: set[Path]) -> Iterator[Path]:
    """Yields the recordings under a path. An unreadable folder counts as one, so that its failure is reported."""
    if path.is_dir() and uscilab3d.recognises(path):
        raise InputError(f"{path} is USCILab3D's folder. Give it a batch of its own.")
    if path.resolve() in visited:
        return
    visited.add(path.resolve())
    if not path.is_dir():
        yield from [path] if _ENDING.search(path.name) else []
        return
    try:
        inside = sorted(one for one in path.iterdir() if not one.name.startswith("."))
        whole = _is_ros2_bag(path, inside) or is_plain_recording(path) or any(test(path) for test, _ in KINDS)
    except PermissionError:
        inside, whole = [], path.name != "lost+found"
    for one in [] if whole else inside:
        yield from _search(one, visited)
    yield from [path] if whole else []


def _is_ros2_bag(folder: Path, inside: Sequence[Path]) -> bool:
    """Whether the folder is a ROS 2 bag. A recorder that crashed leaves NAME/NAME_0.db3, and no metadata.yaml."""
    files = [one.name for one in inside if re.search(r"\.(db3|mcap)(\.zstd)?$", one.name)]
    parts = all(re.match(rf"{re.escape(folder.name)}_\d+\.", name) for name in files)
    return bool(files) and (parts or (folder / "metadata.yaml").exists())
