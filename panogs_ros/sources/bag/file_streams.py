"""Finds the series of scan and image files in a plain folder, and the time of each file."""

import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from panogs_ros.errors import InputError
from panogs_ros.ingest.pose_files import read_times

SCAN_ENDINGS, IMAGE_ENDINGS = (".bin", ".pcd", ".ply", ".npy"), (".png", ".jpg", ".jpeg")
TIME_FILES = ("times.txt", "timestamps.txt")
DEFAULT_RATE = 10.0  # frame numbers a second, as most LiDARs have
LARGEST_STEP = 10_000  # between frame numbers; names that are further apart count something else
_NAME = re.compile(r"(.*?)(\d+\.\d+|\d{10}[_-]\d{9}|\d+)(\D*)")  # what comes before and after the last number


@dataclass(frozen=True)
class FileStream:
    """The files of one sensor, in order of time."""

    topic: str
    files: list[Path]
    stamps: list[int]  # nanoseconds
    assumed: bool  # whether the stamps are made from frame numbers

    @property
    def is_scans(self) -> bool:
        """Whether the files are scans, and not images."""
        return self.files[0].suffix.lower() in SCAN_ENDINGS


def find_series(folder: Path) -> dict[str, dict[Decimal, Path]]:
    """Groups the files whose names differ only in a number, up to two folders down.

    Each series is named like a topic, and holds its files by their numbers.
    """
    series: defaultdict[str, dict[Decimal, Path]] = defaultdict(dict)
    for file in sorted(file for depth in range(3) for file in folder.glob("[!.]*/" * depth + "[!.]*")):
        ending = file.suffix.lower()
        if ending in SCAN_ENDINGS + IMAGE_ENDINGS and (parts := _NAME.fullmatch(file.stem)):
            place = file.parent.relative_to(folder).parts or (folder.resolve().name,)
            words = [*place, (parts[1] + parts[3]).strip("_-. "), "points" if ending in SCAN_ENDINGS else "image"]
            series["/" + "/".join(filter(None, words))][Decimal(re.sub("[_-]", ".", parts[2]))] = file
    # A single file beside a series, such as overlay1.png, is not a sensor.
    return {topic: files for topic, files in series.items() if len(files) > 1} or dict(series)


def find_streams(folder: Path, rate: float) -> list[FileStream]:
    """Finds a folder's series of files and their times.

    The times come from a file of times, or else from names that are times, or else from frame numbers and `rate`.
    """
    return [_timed(topic, dict(sorted(files.items())), folder, rate) for topic, files in find_series(folder).items()]


def _timed(topic: str, series: dict[Decimal, Path], folder: Path, rate: float) -> FileStream:
    numbers, files = list(series), list(series.values())
    places = [place for place in files[0].parents if place.is_relative_to(folder)]
    if listing := next((place / name for place in places for name in TIME_FILES if (place / name).exists()), None):
        times = read_times(listing)
        if len(times) != len(files) and (numbers[-1] >= len(times) or numbers[-1] % 1):
            raise InputError(
                f"{listing} has {len(times)} times for the {len(files)} files of {topic}. "
                "Give each sensor's folder its own times.txt, with a line for each file."
            )
        stamps = times if len(times) == len(files) else [times[int(number)] for number in numbers]
        if stamps != sorted(stamps):
            raise InputError(f"The times in {listing} do not rise. List them in the order of the files' numbers.")
        return FileStream(topic, files, stamps, assumed=False)
    # Times since 1970 lie between 1e9 and 2.1e9 seconds. Names give them in seconds, or in up to nine more digits.
    digits = next((more for more in (0, 3, 6, 9) if 1e9 <= numbers[0].scaleb(-more) < 2.1e9), None)
    if digits is not None or not numbers[0].same_quantum(1):  # It has decimals.
        return FileStream(topic, files, [int(number.scaleb(9 - (digits or 0))) for number in numbers], assumed=False)
    if numbers[-1] > 10**8 or (len(files) > 1 and np.median(np.diff(np.array(numbers, float))) > LARGEST_STEP):
        raise InputError(
            f"Names such as {files[-1].name} are neither frame numbers nor times since 1970. "
            f"Put a times.txt in {files[0].parent}, with the seconds of each file on a line."
        )
    return FileStream(topic, files, [round(int(number) * 1e9 / (rate or DEFAULT_RATE)) for number in numbers], True)
