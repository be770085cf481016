"""Instance ids in the 16 bits of a label file."""

from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from panogs_ros.errors import InputError

LARGEST = 0xFFFF


class ShortIds:
    """An id that fits is kept. A larger one borrows a number that the map lacks, or else the one longest out of sight.

    `in_map` holds every id that may come. No two instances of one scan ever share a number.
    """

    def __init__(self, in_map: Collection[int]) -> None:
        self.changes: list[tuple[str, int, int]] = []  # from this scan on, this number stands for this id
        numbers = sorted(range(1, LARGEST + 1), key=set(in_map).__contains__)
        self._holders = OrderedDict(zip(numbers, numbers, strict=True))  # the next to be lent comes first
        self._borrowed: dict[int, int] = {}

    def shorten(self, scan: str, ids: np.ndarray) -> np.ndarray:
        """[N] uint32 numbers for the ids of the next scan. 0 stays 0."""
        present, rows = np.unique(ids, return_inverse=True)
        if np.count_nonzero(present) > LARGEST:
            raise InputError(f"Scan {scan} shows over {LARGEST} instances. Use a vocabulary with fewer things.")
        numbers = {0: 0}
        for one in present[present > 0].tolist():  # Small ids come first, and take their numbers back.
            number = one if one <= LARGEST else self._borrowed.get(one, 0)
            if number == one or self._holders.get(number) == one:
                numbers[one] = self._give(scan, number, one)
        for one in present.tolist():
            if one not in numbers:
                numbers[one] = self._borrowed[one] = self._give(scan, next(iter(self._holders)), one)
        return np.array([numbers[one] for one in present.tolist()], np.uint32)[rows]

    def write(self, path: Path) -> None:
        rows = [("from_scan", "number", "id"), *self.changes]
        path.write_text("".join(f"{scan},{number},{one}\n" for scan, number, one in rows))

    def _give(self, scan: str, number: int, one: int) -> int:
        if self._holders[number] != one:
            self._holders[number] = one
            self.changes.append((scan, number, one))
        self._holders.move_to_end(number)
        return number
