"""Reads and writes pose files: TUM (seconds, position, xyzw quaternion), KITTI (a [3, 4] matrix a scan) and CSV."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.trajectory import Trajectory
from panogs_ros.errors import InputError
from panogs_ros.ingest.pose_columns import POSE_COLUMNS, pose_columns

_FORMS = "Write a pose a line, as TUM (time x y z qx qy qz qw) or KITTI (the 12 numbers of a 3x4 matrix)."
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|\.\d+|nan|inf)", re.IGNORECASE)


def read_rows(path: Path) -> list[list[str]]:
    """Returns the words of each line of a text file, without # comments and empty lines."""
    return [words for line in _read_lines(path) if (words := line.partition("#")[0].replace(",", " ").split())]


def _read_lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Check the path, or save the file as UTF-8.") from error


def numbers(rows: list[list[str]], path: Path) -> np.ndarray:
    """Converts rows of words to a float64 table. Raises InputError, which names `path`, if they are not one."""
    if len({len(row) for row in rows}) > 1:
        raise InputError(f"{path} must hold as many numbers on each line. Correct it, or put # before a heading.")
    try:
        return np.array(rows, float, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} must hold only numbers: {error}. Correct it, or put # before a heading.") from error


def nanoseconds(seconds: str) -> int:
    """Converts seconds as text to nanoseconds exactly. A float would round today's times to 0.25 microseconds."""
    return round(Decimal(seconds) * 10**9)


def read_times(path: Path) -> list[int]:
    """Reads times in nanoseconds from a file that has a number, or a date and time, on each line."""
    try:
        rows = read_rows(path)
        if rows and not _NUMBER.fullmatch(rows[0][0]):
            return [np.datetime64("T".join(row), "ns").item() for row in rows]
        times = [Decimal(time) for (time,) in rows]
        digits = _subsecond_digits(float(max(times, default=0)))
        return [round(time.scaleb(9 - digits)) for time in times]
    except (ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"{path} has a line that is no time. Restore it, or delete it to assume 10 Hz.") from error


def read_poses(path: Path) -> Trajectory | np.ndarray:
    """Reads a pose file.

    A TUM file, or a table whose header names its columns, gives a Trajectory. A KITTI file has no times, and gives [N,
    4, 4] poses, one for each scan.
    """
    rows = _pose_rows(path)
    table = numbers(rows, path)
    if table.shape[1] in (12, 16):
        return as_poses(table)
    if table.shape[1] != 8:
        raise InputError(f"{path} has {table.shape[1]} numbers a line. {_FORMS}")
    # Trackers write NaN or zeros while they are lost.
    good = np.flatnonzero(np.isfinite(table).all(1) & (np.abs(np.linalg.norm(table[:, 4:], axis=1) - 1) < 0.1))
    if not len(good):
        raise InputError(f"{path} has no line that ends in a unit quaternion. {_FORMS}")
    if np.abs(table[good, 0]).max() > 9e9:
        raise InputError(f"The times in {path} are too large to be seconds. {_FORMS}")
    stamps, first = np.unique([nanoseconds(rows[row][0]) for row in good], return_index=True)
    table = table[good[first]]
    return Trajectory(stamps, as_poses(np.dstack([Rotation.from_quat(table[:, 4:]).as_matrix(), table[:, 1:4]])))


def _pose_rows(path: Path) -> list[list[str]]:
    """The rows below any title and header. Where the header names the columns, they are put in TUM's order."""
    lines = [line for line in _read_lines(path) if line.strip(",; \t")]
    rows = [_cells(line) for line in lines]
    first = next((number for number, row in enumerate(rows) if any(map(_NUMBER.fullmatch, row[:2]))), len(rows))
    if first == len(rows) and any(rows):
        return rows  # Nothing is a number, which `numbers` reports.
    rows = [row for row in rows[first:] if row]
    named = max(map(pose_columns, lines[:first]), key=len, default={})
    if not named.keys() >= set(POSE_COLUMNS):
        rows = [row[:-1] if not row[-1] else row for row in rows]  # A line may end in a comma.
        titled = first and not lines[first - 1].lstrip().startswith("#")
        if rows and len(rows[0]) not in (12, 16) and (titled or named.get("qw", np.inf) < named.get("qx", 0)):
            raise InputError(
                f"The header of {path} has no column for {', '.join(n for n in POSE_COLUMNS if n not in named)}. "
                f"Name the columns {' '.join(POSE_COLUMNS)}, in any order."
            )
        return rows
    if not rows:
        raise InputError(f"{path} has a header, but no poses. {_FORMS}")
    if sum(map(bool, rows[0])) == len(named):  # A comment may hold other words between the names.
        filled = [index for index, cell in enumerate(rows[0]) if cell]
        named = dict(zip(sorted(named, key=named.__getitem__), filled, strict=True))
    if odd := [row for row in rows if len(row) != len(rows[0]) or len(row) <= max(named.values())]:
        raise InputError(f"The line `{' '.join(odd[0]):.80}` of {path} has too few or too many values. Correct it.")
    table = [[row[named[name]] for name in POSE_COLUMNS] for row in rows]
    times = numbers([row[:1] for row in table], path)
    digits = _subsecond_digits(np.nanmax(times, initial=0))
    if unit := re.search(r"(?:time|stamp|\bt)[ _\[(]+(ms|us|ns)\b", " ".join(lines[:first]).lower()):
        digits = {"ms": 3, "us": 6, "ns": 9}[unit[1]]
    fractions = numbers([[row[named["nanoseconds"]]] for row in rows], path) if "nanoseconds" in named else 0 * times
    for row, fraction in zip(table, fractions.ravel(), strict=False):
        row[0] = str(Decimal(row[0]).scaleb(-digits) + Decimal(fraction).scaleb(-9))
    return table


def _subsecond_digits(time: float) -> int:
    """Infers the unit of a time since 1970: 0 for seconds, and 3, 6 or 9 for milli-, micro- or nanoseconds."""
    return next((more for more in (0, 3, 6) if time < 9e9 * 10**more), 9)


def _cells(line: str) -> list[str]:
    """Splits a line into its values. Where semicolons separate them, commas are decimal points."""
    line = line.partition("#")[0].replace('"', "").strip()
    if ";" in line:
        return [cell.strip().replace(",", ".") for cell in line.split(";")]
    return re.split(r"\s*,\s*|\s+", line) if line else []


def read_tum(path: Path) -> Trajectory:
    """Reads a pose file that must have times."""
    if not isinstance(poses := read_poses(path), Trajectory):
        raise InputError(f"{path} has no times. Write a pose a line, as time x y z qx qy qz qw.")
    return poses


def as_poses(table: np.ndarray) -> np.ndarray:
    """Converts N row-major matrices of 12 or 16 numbers to [N, 4, 4]. One that is not rigid becomes NaN."""
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    poses[:, :3] = table.reshape(len(table), -1, 4)[:, :3]
    poses[~np.isfinite(poses).all((1, 2))] = 0
    rotations = poses[:, :3, :3]
    skew = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max((1, 2))
    poses[(skew > 0.01) | (np.linalg.det(rotations) < 0)] = np.nan
    return poses


def write_tum(path: Path, stamps: np.ndarray, poses: np.ndarray) -> None:
    """Writes [N] stamps in nanoseconds and [N, 4, 4] poses as a TUM file."""
    table = np.hstack([poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
    rows = zip(stamps, table, strict=True)
    path.write_text("".join(f"{Decimal(int(t)) / 10**9:.9f} {' '.join(f'{x:.9f}' for x in row)}\n" for t, row in rows))
