"""Memory-mapped files, so that a map may be larger than memory and have more files than may be open at once."""

import ctypes
import mmap
import os
import weakref
from collections import OrderedDict
from pathlib import Path
from threading import Lock

import numpy as np

_RESIDENT = 128 << 20  # bytes of the files that were used last; the pages of the others go back to the system

# Python's own mmap holds a descriptor for each file, and most systems allow 1,024.
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_LIBC.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
_LIBC.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

_recent: OrderedDict[weakref.ref["Pages"], int] = OrderedDict()  # their sizes, the latest last
_lock = Lock()


class Pages:
    """A file mapped into read-only memory. It stays readable after another process removes or replaces the file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._status = os.fstat(file.fileno())
            size = self._status.st_size
            self._address = _LIBC.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if self._address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        buffer = (ctypes.c_ubyte * size).from_address(self._address)
        weakref.finalize(buffer, _LIBC.munmap, self._address, size).atexit = False
        self.bytes = np.frombuffer(memoryview(buffer).toreadonly(), np.uint8)

    def are_of(self, path: Path) -> bool:
        """Whether `path` is still the file that was mapped."""
        return path.exists() and os.path.samestat(path.stat(), self._status)

    def use(self) -> None:
        """Marks the file as recently used, and frees the memory of files that were not. Call it before reading much.

        Freed pages are read from the disk again when they are needed.
        """
        with _lock:
            _recent[weakref.ref(self)] = len(self.bytes)
            _recent.move_to_end(weakref.ref(self))
            while len(_recent) > 1 and sum(_recent.values()) > _RESIDENT:
                if idle := _recent.popitem(last=False)[0]():
                    _LIBC.madvise(idle._address, len(idle.bytes), mmap.MADV_DONTNEED)
