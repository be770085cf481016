"""A safetensors file with a checksum for each array. It holds no code, and is mapped rather than read."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from panogs_ros.errors import InputError
from panogs_ros.store.pages import Pages


class DamagedMapError(InputError):
    """A map's file is missing, cut short or changed."""

    @classmethod
    def of(cls, path: Path, how: str) -> "DamagedMapError":
        """Makes the error. `how` says what is wrong with the file."""
        return cls(f"The map in {path.parent} is damaged: {path.name} {how}. Copy it again, or map anew.")


def pack(arrays: dict[str, np.ndarray]) -> tuple[str, bytes]:
    """Returns the digest and the bytes of a file of these arrays.

    The digest is of the header. That holds each array's checksum, so the digest stands for the whole file.
    """
    data = save(arrays, {"crc32": json.dumps({name: zlib.crc32(array.data) for name, array in arrays.items()})})
    return digest_of(_header(memoryview(data))), data


def digest_of(data: bytes | memoryview) -> str:
    """Returns the 8-byte BLAKE2b hash of the data, in hexadecimal."""
    return hashlib.blake2b(data, digest_size=8).hexdigest()


class RecordFile:
    """The named arrays of one file. Each is checked against its checksum before its first use.

    Files of format 1 have no `digest`, and no checksums. `branches` holds the arrays' names and their dotted prefixes.
    """

    def __init__(self, path: Path, digest: str | None) -> None:
        self.path, self.digest = path, digest
        if not path.is_file() or not path.stat().st_size:
            raise DamagedMapError.of(path, "is missing or empty")
        self.pages = Pages(path)
        header = _header(self.pages.bytes.data)
        if digest and digest_of(header) != digest:
            raise DamagedMapError.of(path, "has been changed or cut short")
        try:
            entries, body = json.loads(bytes(header[8:])), self.pages.bytes[len(header) :]
            self._unchecked = json.loads(entries.pop("__metadata__")["crc32"]) if digest else {}
            self._arrays = {name: _view(body, **entry) for name, entry in entries.items()}
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DamagedMapError.of(path, "has been changed or cut short") from error
        self.branches = {name.rsplit(".", depth)[0] for name in self._arrays for depth in range(name.count(".") + 1)}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise DamagedMapError.of(self.path, f"lacks {name}")
        if (checksum := self._unchecked.get(name)) is not None:
            self.pages.use()
            if zlib.crc32(self._arrays[name].data) != checksum:
                raise DamagedMapError.of(self.path, f"fails its checksum in {name}")
            self._unchecked[name] = None
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def check(self) -> None:
        """Checks all the arrays now. Raises DamagedMapError if one has changed."""
        for name in self:
            _ = self[name]


def _header(data: memoryview) -> memoryview:
    return data[: 8 + int.from_bytes(data[:8], "little")]


def _view(body: np.ndarray, dtype: str, shape: list[int], data_offsets: Any) -> np.ndarray:
    """Returns an array that shares the file's memory. The reader of safetensors would copy it."""
    kind = "?" if dtype == "BOOL" else f"<{dtype[0].lower()}{int(dtype[1:]) // 8}"
    return body[slice(*data_offsets)].view(kind).reshape(shape)
