"""Keeps two commands from writing one folder at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from panogs_ros.errors import InputError
from panogs_ros.store.folder import entering

LOCK = ".panogs.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and locks it during the block. The lock also ends if the process is killed."""
    with entering(folder):
        file = (folder / LOCK).open("a")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"Another panogs is writing in {folder}. Wait for it, or name another folder.") from error
        yield
