"""Dataclasses of arrays as files. An array's name is a path such as `objects.boxes`.

A field's part of that path is its `stored_as` metadata, or else its name. So the code can be renamed while the files
stay the same.

A field is an array, an int, a str, such a dataclass, or a tuple of one of these. One that may be None is left
out if it is, which is how a record reads the files of an older format. The cached properties that a class
lists in `DERIVED` are stored with its fields, so that they need not be worked out again.
"""

from dataclasses import Field, fields
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from types import UnionType
from typing import Any, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from panogs_ros.store.record_file import RecordFile, pack

Record = TypeVar("Record")


class Offload(Protocol):
    """Gives the same record, backed by a file, so that the system may drop it from memory."""

    def __call__(self, record: Record, /) -> Record: ...


def offload_to_temporary_file(record: Record) -> Record:
    """Shelves a record in a temporary file with no name."""
    digest, data = pack(flatten(record))
    with TemporaryDirectory(prefix="panogs") as folder:
        Path(folder, "record").write_bytes(data)
        return backed(record, RecordFile(Path(folder, "record"), digest))


def flatten(value: Any, name: str = "") -> dict[str, np.ndarray]:
    if value is None:
        return {}
    if isinstance(value, str):
        return {name: np.frombuffer(value.encode(), np.uint8)}
    if isinstance(value, np.ndarray | np.integer | int):
        return {name: np.ascontiguousarray(value)}
    kind: Any = type(value)
    if kind is tuple:
        parts = {str(number): part for number, part in enumerate(value)}
    else:
        parts = {_array_name(kind, key): getattr(value, key) for key in (*_stored(kind), *_derived(kind))}
    return {path: array for key, part in parts.items() for path, array in flatten(part, _join(name, key)).items()}


def read_record(file: RecordFile, kind: Any, **unstored: Any) -> Any:
    """Its fields are checked and paged in as they are used."""
    record = object.__new__(_lazy(kind))
    vars(record).update(unstored, _file=file, _built={}, **_read_derived(file, kind, ""))
    return record


def backed(record: Record, file: RecordFile) -> Record:
    """The record as read from the file that it was just written to."""
    kind = next(kind for kind in type(record).__mro__ if not issubclass(kind, _Lazy))
    return read_record(file, kind, **{f.name: getattr(record, f.name) for f in _fields(kind, stored=False)})


def file_of(record: Any) -> RecordFile | None:
    return vars(record).get("_file")


def build(file: RecordFile, kind: Any, name: str = "") -> Any:
    """Reads it all at once."""
    if get_origin(kind) is UnionType:
        return build(file, get_args(kind)[0], name) if name in file.branches else None
    if kind is np.ndarray:
        return file[name]
    if kind in (int, str):
        return file[name].item() if kind is int else file[name].tobytes().decode()
    if get_origin(kind) is tuple:
        names = takewhile(file.branches.__contains__, (_join(name, str(number)) for number in count()))
        return tuple(build(file, get_args(kind)[0], each) for each in names)
    record = kind(
        **{key: build(file, part, _join(name, _array_name(kind, key))) for key, part in _stored(kind).items()}
    )
    vars(record).update(_read_derived(file, kind, name))
    return record


class _Lazy:
    """Its stored fields are not among its attributes, so that each use of one comes through here."""

    def __getattr__(self, name: str) -> Any:
        kinds = _stored(cast(Any, type(self)))
        if name not in kinds:
            raise AttributeError(name)
        self._file.pages.use()
        if name not in self._built:
            self._built.setdefault(name, build(self._file, kinds[name], _array_name(cast(Any, type(self)), name)))
        return self._built[name]


@cache
def _lazy(kind: type) -> Any:
    return type(kind.__name__, (_Lazy, kind), {})


def _read_derived(file: RecordFile, kind: Any, name: str) -> dict[str, Any]:
    paths = {key: (part, _join(name, key)) for key, part in _derived(kind).items()}
    return {key: build(file, part, path) for key, (part, path) in paths.items() if path in file.branches}


def _fields(kind: Any, stored: bool) -> list[Field]:
    return [field for field in fields(kind) if field.metadata.get("stored", True) == stored]


@cache
def _stored(kind: Any) -> dict[str, Any]:
    return {field.name: field.type for field in _fields(kind, stored=True)}


@cache
def _derived(kind: Any) -> dict[str, Any]:
    return {name: get_type_hints(getattr(kind, name).func)["return"] for name in getattr(kind, "DERIVED", ())}


@cache
def _array_name(kind: Any, key: str) -> str:
    return next((field.metadata.get("stored_as", key) for field in fields(kind) if field.name == key), key)


def _join(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key
