"""Reads PLY and PCD files."""

import struct
from io import BytesIO
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyParseError
from pypcd4 import PointCloud

from panogs_ros.errors import InputError

PER_FIELD = (b"FIELDS", b"SIZE", b"TYPE", b"COUNT")  # the lines of a PCD header that have a word for each field


def read_columns(file: Path, *names: str, element: str = "vertex") -> list[np.ndarray]:
    """Reads the named columns of a PLY or PCD file. `element` chooses among the tables of a PLY file."""
    try:
        table = read_table(file, element)
        return [np.array(table[name]) for name in names]
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        kind = "PCD" if file.suffix.lower() == ".pcd" else "PLY"
        raise InputError(f"{file} is no whole {kind} file with {', '.join(names)}. Copy or export it again.") from error


def read_points(file: Path) -> np.ndarray:  # [N, 3]
    """Reads the points of a PLY or PCD file."""
    return np.column_stack(read_columns(file, *"xyz"))


def read_table(file: Path, element: str = "vertex") -> np.ndarray:
    """Reads all columns as a structured array. Raises ValueError if the file is damaged."""
    try:
        if file.suffix.lower() != ".pcd":
            return PlyData.read(file)[element].data
        return np.atleast_1d(PointCloud.from_fileobj(_without_empty_fields(file.read_bytes())).pc_data)  # type: ignore[arg-type]
    except (PlyParseError, LookupError, RuntimeError, TypeError, struct.error) as error:
        raise ValueError(str(error)) from error


def _without_empty_fields(pcd: bytes) -> BytesIO:
    """Removes the fields with a COUNT of 0 from a PCD header. PCL writes them as padding, and pypcd4 refuses them."""
    header, mark, rest = pcd.partition(b"\nDATA")
    rows = [line.split() for line in header.splitlines()]
    counts = next((row for row in rows if row[:1] == [b"COUNT"]), [])
    for row in rows if b"0" in counts else ():
        if row and row[0] in PER_FIELD and row is not counts:
            row[:] = [word for word, count in zip(row, counts, strict=True) if count != b"0"]
    counts[:] = [count for count in counts if count != b"0"]
    return BytesIO(b"\n".join(map(b" ".join, rows)) + mark + rest)
