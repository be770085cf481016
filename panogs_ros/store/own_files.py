"""Keeps a list of the files that panogs wrote in a folder, so that it removes or replaces no others."""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from panogs_ros.errors import InputError, InTheWayError
from panogs_ros.store.folder import PARTIAL, flush, staged, writing

FILE_LIST = ".panogs.files"
_CACHED_CHECKSUMS = 1 << 16  # files; one command asks about the same files several times


class OwnFiles:
    """The list of the files that panogs wrote in one folder.

    It has each file's fingerprint: its size and checksum. So a file that the user has edited counts as the user's.
    Earlier releases kept no list. For a folder without one, `recognise` gives the files that such a release wrote.
    """

    def __init__(self, folder: Path, recognise: Callable[[], Iterable[Path]]) -> None:
        self._folder, self._recognise = folder, recognise
        self._fingerprints = self._load()

    def listed(self, name: str) -> list[Path]:
        """Returns the files that panogs wrote at this name or under it, whether or not they still exist."""
        return [self._folder / one for one in self._fingerprints if one == name or one.startswith(f"{name}/")]

    def present(self, name: str) -> list[Path]:
        """Returns the `listed` files that still exist."""
        return [path for path in self.listed(name) if path.exists()]

    def owns(self, path: Path) -> bool:
        """Whether it is a file that panogs wrote, and is unchanged."""
        ours = self._fingerprints.get(self._name(path), [])
        return bool(ours) and self._is_plain(path) and (str(path.stat().st_size) in ours or _fingerprint(path) in ours)

    def obstacles(self, paths: Iterable[Path]) -> Iterator[Path]:
        """Gives the user's files that lie at one of these paths, or where one of their folders must be."""
        for path in paths:
            if link_or_file := self._blocked_folder(path):
                yield link_or_file
            elif os.path.lexists(path) and not self.owns(path):
                yield path

    def check(self, paths: Iterable[Path]) -> None:
        """Raises InTheWayError unless files may be written at all these paths."""
        for path in self.obstacles(paths):
            raise InTheWayError.of(path)

    def remove(self, names: Iterable[str]) -> None:
        """Removes the files of panogs at these names or under them. The user's files, and their folders, stay."""
        with writing(self._folder), TemporaryDirectory(prefix=PARTIAL, dir=self._folder) as aside:
            self._save()  # What `recognise` found must be known even if the process is killed now.
            for name in names:
                for path in self._whole_pieces(self._folder / name):
                    # A folder goes in one step, since half a folder of labels would pass for a whole one.
                    path.rename(Path(aside, self._name(path).replace("/", " ")))
                for path in self.listed(name):
                    del self._fingerprints[self._name(path)]
            self._save()

    @contextmanager
    def adding(self, replacing: Iterable[str] = ()) -> Iterator[Path]:
        """Gives an empty folder to write in. At the end, the names in `replacing` are removed, and its files move in.

        Nothing changes if the writing fails, or if a file of the user's is in the way.
        """
        with writing(self._folder), TemporaryDirectory(prefix=PARTIAL, dir=self._folder) as temporary:
            yield (stage := Path(temporary))
            self._fingerprints = self._load()  # The block may have saved a map here.
            for path in stage.rglob("*"):
                flush(path)
            new = {path.relative_to(stage).as_posix(): [_fingerprint(path)] for path in sorted(files_under(stage))}
            self.check(self._folder / name for name in new)
            self.remove(replacing)
            # The list is written first and holds both versions, so that a killed writer leaves no file unlisted.
            self._fingerprints |= {name: self._fingerprints.get(name, []) + one for name, one in new.items()}
            self._save()
            _merge(stage, self._folder)
            self._fingerprints |= new
            self._save()

    def _whole_pieces(self, path: Path) -> list[Path]:
        """The largest files and folders, at `path` or under it, that hold nothing of the user's."""
        if not _is_folder(path):
            return [path] if self.owns(path) else []
        children = list(path.iterdir())
        pieces = [piece for child in children for piece in self._whole_pieces(child)]
        return [path] if children and pieces == children else pieces

    def _is_plain(self, path: Path) -> bool:
        """Whether it is a file, and no link leads to it. panogs makes no links."""
        return path.is_file() and not path.is_symlink() and not self._blocked_folder(path)

    def _blocked_folder(self, path: Path) -> Path | None:
        folders = (self._folder / parent for parent in reversed(path.relative_to(self._folder).parents[:-1]))
        return next((one for one in folders if os.path.lexists(one) and not _is_folder(one)), None)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def _load(self) -> dict[str, list[str]]:
        """Reads each file's possible fingerprints. That of an earlier release's file is its size alone."""
        if not (file := self._folder / FILE_LIST).exists():
            return {self._name(path): [str(path.stat().st_size)] for path in self._recognise() if self._is_plain(path)}
        try:
            return dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged. Delete it, or name another folder.") from error

    def _save(self) -> None:
        with staged(self._folder / FILE_LIST) as path:
            path.write_text(json.dumps(self._fingerprints, sort_keys=True))


def files_under(path: Path) -> Iterator[Path]:
    """Gives the files and links in a folder, at any depth; or the path itself if it is a file or a link."""
    if _is_folder(path):
        for child in sorted(path.iterdir()):
            yield from files_under(child)
    elif os.path.lexists(path):
        yield path


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _merge(source: Path, target: Path) -> None:
    """Moves a folder's contents into another. A folder that is not there yet arrives in one step."""
    for path in sorted(source.iterdir(), reverse=True):  # So labels/ comes after motion/ and movable/.
        if path.is_dir() and (target / path.name).is_dir():
            _merge(path, target / path.name)
        else:
            path.replace(target / path.name)


def _fingerprint(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}:{_checksum(path, status.st_ino, status.st_size, status.st_ctime_ns):08x}"


@lru_cache(_CACHED_CHECKSUMS)
def _checksum(path: Path, *version: int) -> int:
    """Returns a file's CRC-32. `version` changes whenever the file does, so the cache gives no stale answer."""
    checksum = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum
