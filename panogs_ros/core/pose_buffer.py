"""The latest poses of one frame, interpolated as tf2 does."""

from bisect import bisect_left

import numpy as np

from panogs_ros.core.frame import SECOND
from panogs_ros.core.geometry import interpolate

HISTORY = 30 * SECOND  # nanoseconds for which poses are kept; a scan may wait for several seconds
LONGEST_GAP = 2 * SECOND  # between two poses; across a longer gap the path is unknown, so none is interpolated
OVERHANG = SECOND // 10  # how far poses are extrapolated past the first and the last one: one scan at 10 Hz


class PoseBuffer:
    """The recent poses of one frame, by stamp. `constant` says whether all that were ever added are equal."""

    def __init__(self, history: float = HISTORY) -> None:
        self.stamps: list[int] = []
        self.poses: list[np.ndarray] = []
        self.constant = True
        self._history = history

    def add(self, stamp: int, pose: np.ndarray) -> None:
        """Inserts a pose, and forgets those that are too old. A stamp far in the past clears the buffer."""
        self.constant = self.constant and (not self.poses or np.array_equal(pose, self.poses[-1]))
        if self.stamps and stamp < self.stamps[-1] - LONGEST_GAP:  # Time jumped back.
            del self.stamps[:], self.poses[:]
        index = bisect_left(self.stamps, stamp)
        end = index + (self.stamps[index : index + 1] == [stamp])
        self.stamps[index:end], self.poses[index:end] = [stamp], [pose]
        old = bisect_left(self.stamps, stamp - self._history)
        del self.stamps[:old], self.poses[:old]

    def is_behind(self, stamp: int) -> bool:
        """Whether the poses have not reached `stamp` yet, and are recent enough to be on the same clock."""
        return bool(self.stamps) and 0 < stamp - self.stamps[-1] < HISTORY

    def at(self, stamp: int, overhang: int = OVERHANG) -> np.ndarray | None:
        """Returns the interpolated pose, or None in a long gap or more than `overhang` nanoseconds past either end."""
        if not self.stamps or not self.stamps[0] - overhang <= stamp <= self.stamps[-1] + overhang:
            return None
        after = min(max(bisect_left(self.stamps, stamp), 1), len(self.stamps) - 1)
        if after == 0 or self.stamps[after] == stamp:
            return self.poses[after]
        start, end = self.stamps[after - 1 : after + 1]
        if end - start > LONGEST_GAP and stamp != start:
            return None
        return interpolate(self.poses[after - 1], self.poses[after], (stamp - start) / (end - start))
