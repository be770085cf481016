"""Fits instance ids into the 16 bits that a label file has for them."""

from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from panogs_ros.errors import InputError

LARGEST = 0xFFFF


class ShortIds:
    """Gives each instance id a 16-bit number. No two instances of one scan ever share a number.

    An id that fits is its own number. A larger id takes a number that is not in `in_map`, which holds every id that may
    come. If none is left, it takes the number that has been unused for longest.
    """

    def __init__(self, in_map: Collection[int]) -> None:
        self.changes: list[tuple[str, int, int]] = []  # (scan, number, id): from that scan on, the number means the id
        numbers = sorted(range(1, LARGEST + 1), key=set(in_map).__contains__)
        self._holders = OrderedDict(zip(numbers, numbers, strict=True))  # number to id, the longest unused first
        self._borrowed: dict[int, int] = {}

    def shorten(self, scan: str, ids: np.ndarray) -> np.ndarray:
        """[N] uint32 numbers for the ids of the next scan. 0 stays 0."""
        present, rows = np.unique(ids, return_inverse=True)
        if np.count_nonzero(present) > LARGEST:
            raise InputError(f"Scan {scan} shows over {LARGEST} instances. Use a vocabulary with fewer things.")
        numbers = {0: 0}
        for id_ in present[present > 0].tolist():  # Small ids come first, and take their numbers back.
            number = id_ if id_ <= LARGEST else self._borrowed.get(id_, 0)
            if number == id_ or self._holders.get(number) == id_:
                numbers[id_] = self._give(scan, number, id_)
        for id_ in present.tolist():
            if id_ not in numbers:
                numbers[id_] = self._borrowed[id_] = self._give(scan, next(iter(self._holders)), id_)
        return np.array([numbers[id_] for id_ in present.tolist()], np.uint32)[rows]

    def write(self, path: Path) -> None:
        """Writes the table of the numbers that differ from their ids, as CSV. If none does, it writes no file."""
        if self.changes:
            rows = [("from_scan", "number", "id"), *self.changes]
            path.write_text("".join(f"{scan},{number},{id_}\n" for scan, number, id_ in rows))

    def _give(self, scan: str, number: int, id_: int) -> int:
        if self._holders[number] != id_:
            self._holders[number] = id_
            self.changes.append((scan, number, id_))
        self._holders.move_to_end(number)
        return number
