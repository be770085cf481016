"""Groups the clouds that several LiDARs publish on one topic into scans that hold one cloud of each."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from panogs_ros.core.frame import SECOND
from panogs_ros.ingest.clouds import sample_points
from panogs_ros.ingest.messages import frame_of

FASTEST, SLOWEST = SECOND // 125, SECOND * 22 // 100  # Every LiDAR's period lies between these.
MOST_LIDARS = 6  # that may share a topic
WINDOW = 3 * MOST_LIDARS  # clouds in which a repeating pattern is looked for
SAMPLE = 512  # points from which a cloud's viewing directions are measured
# Between two scans of one LiDAR, no moment of the directions changes by more. KITTI's upper and lower beams differ
# by 0.2, and a front and a rear LiDAR by over 1.
OTHER_VIEW = 0.1
BURST = 0.05  # Clouds that follow one another within this share of the period belong to one scan.
UNEVEN = 0.4  # One LiDAR that loses every third scan has intervals of 1 to 2. Two LiDARs may have any ratio.


@dataclass(frozen=True, eq=False)
class Part:
    """One message of the scan topic, which is the whole scan or one LiDAR's part of it."""

    stamp: int
    message: Any  # None if it could not be deserialised
    frame: str = ""
    view: np.ndarray | None = None  # the first and second moments of its points' directions; None if it has no points

    @classmethod
    def of(cls, stamp: int, message: Any) -> "Part":
        """Wraps a message, and measures in which directions its points lie."""
        if not hasattr(message, "fields"):  # Velodyne packets are told apart by their frames and stamps.
            return cls(stamp, message, frame_of(message), np.zeros(12))
        points = sample_points(message, SAMPLE)
        if not len(points):
            return cls(stamp, message, frame_of(message))
        rays = points / np.linalg.norm(points, axis=1, keepdims=True)
        return cls(stamp, message, frame_of(message), np.r_[rays.mean(0), (rays.T @ rays).ravel() / len(rays)])

    def resembles(self, other: "Part") -> bool:
        """Whether one LiDAR could have sent both, if their stamps allow it."""
        assert self.view is not None and other.view is not None
        return self.frame == other.frame and np.abs(self.view - other.view).max() < OTHER_VIEW


Parts = tuple[Part, ...]


@dataclass(frozen=True)
class Cycle:
    """The LiDARs together send `clouds` clouds every `period` nanoseconds."""

    clouds: int
    period: int


class ScanMerger:
    """Groups a topic's clouds into scans. It tells LiDARs apart by their frames, viewing directions and stamps.

    The clouds of a single LiDAR pass at once. Only the first two wait, and those after a cloud that could be another
    LiDAR's, until the pattern is clear. `discard` is given the reason for each cloud that is left out.
    """

    def __init__(self, discard: Callable[[str], None]) -> None:
        self.cycle: Cycle | None = None  # None while there is one LiDAR
        self._discard = discard
        self._recent: deque[Part] = deque(maxlen=WINDOW)
        self._held: list[Part] = []  # until the pattern is clear
        self._open: list[Part] = []  # the scan that is being filled
        self._last: int | None = None  # the stamp of the last cloud that went into a scan
        self._start, self._arrived = 0, 0  # when the current cycle began, and how many clouds have come since
        self._pauses: deque[int] = deque(maxlen=3)  # before the latest cycles' first clouds
        self._closed = True  # whether the current cycle's scan has left

    @property
    def waiting(self) -> int:
        """The number of scans that have begun to arrive and were not returned yet. Each held cloud counts as one."""
        return len(self._held) + bool(self._open)

    def add(self, part: Part) -> list[Parts]:
        """Returns the scans that are now complete, each with its clouds in order of time."""
        if any(_same_cloud(part, earlier) for earlier in list(self._recent)[-MOST_LIDARS:]):
            part = Part(part.stamp, part.message, part.frame)  # A message that was recorded twice shows no pattern.
        if part.view is not None:
            self._recent.append(part)
        recent, needed = list(self._recent), 2 * self.cycle.clouds + 1 if self.cycle else 3
        single = len(recent) >= needed and len({one.frame for one in recent}) == 1 and _one_lidar(recent[-needed:])
        if self.cycle:
            self.cycle = None if single else find_cycle(recent) or self.cycle
            return self._place(part) if self.cycle else self._close() + self._pass([part])
        self._held.append(part)
        if single:
            return self.flush()
        unclear = [held for held in self._held if held.view is not None]
        if cycle := find_cycle(unclear):
            self._recent = deque(unclear, WINDOW)
            return self._begin(cycle)
        return self.flush() if len(self._held) >= WINDOW else []

    def flush(self) -> list[Parts]:
        """Returns all that waits, grouped as well as can be told by now."""
        unclear = [held for held in self._held if held.view is not None]
        if cycle := _cycle_of_frames(unclear) or _cycle_of_bursts(unclear):
            return self._begin(cycle) + self._close()
        held, self._held = self._held, []
        return self._close() + self._pass(held)

    def _pass(self, parts: list[Part]) -> list[Parts]:
        """Returns each cloud as a scan of its own."""
        for part in parts:
            if part.view is not None:
                self._last = self._start = part.stamp
        return [(part,) for part in parts]

    def _begin(self, cycle: Cycle) -> list[Parts]:
        """Starts to merge clouds by a cycle that was just found."""
        held, self._held, self.cycle = self._held, [], cycle
        self._pauses.clear()
        self._closed = True
        if self._last is None:  # The recording's first cloud leads each scan, unless it is the end of a burst.
            stamps = sorted(part.stamp for part in held if part.view is not None)
            gap = stamps[0] + cycle.period - stamps[min(cycle.clouds, len(stamps)) - 1]
            self._last = stamps[0] - gap
            self._start = self._last if gap < cycle.period * BURST else stamps[0] - cycle.period
        return [scan for part in held for scan in self._place(part)]

    def _place(self, part: Part) -> list[Parts]:
        """Adds a cloud to the open scan, and returns the scans that are complete.

        A cloud that comes after its own scan was returned joins the next one. Its points keep their own times.
        """
        assert self.cycle and self._last is not None
        if part.view is None:
            self._discard("corrupt, empty or repeated")
            return []
        period, scans = self.cycle.period, []
        # A cycle may begin early by half of the usual pause. The shortest pause is one in which no cloud was lost.
        slack = round(min(max(min(self._pauses, default=0) / 2, period * BURST / 2), period / 2))
        cycles = (part.stamp - self._start + slack) // period
        if cycles > 0 or cycles < -2:
            scans = self._close() if not self._closed or not 0 < cycles < 3 else []
            self._start, self._closed, self._arrived = self._start + cycles * period, False, 0
            if abs(part.stamp - self._start) <= max(slack, period * BURST):  # Follow the leading LiDAR's clock.
                self._start = part.stamp
                self._pauses.append(part.stamp - self._last)
        self._open.append(part)
        self._last, self._arrived = part.stamp, self._arrived + 1
        frames = {recent.frame for recent in self._recent}
        if not self._closed and self._arrived >= self.cycle.clouds and frames <= {one.frame for one in self._open}:
            scans += self._close()
        return scans

    def _close(self) -> list[Parts]:
        parts, self._open, self._closed = self._open, [], True
        return [tuple(sorted(parts, key=lambda part: part.stamp))] if parts else []


def find_cycle(parts: Sequence[Part]) -> Cycle | None:
    """The shortest pattern of several clouds that has been seen to repeat, or None."""
    parts = sorted(parts, key=lambda part: part.stamp)
    stamps = np.array([part.stamp for part in parts])
    # Where only uneven stamps speak for it, a pattern must last longer, as lost scans may make one by chance.
    turns = 4 if all(b.stamp - a.stamp >= FASTEST and a.resembles(b) for a, b in pairwise(parts)) else 2
    for clouds in range(2, min((len(parts) - 1) // turns, MOST_LIDARS) + 1):
        spans = stamps[clouds:] - stamps[:-clouds]
        period = int(np.median(spans))
        alike = [first.resembles(second) for first, second in zip(parts, parts[clouds:], strict=False)]
        if FASTEST < period < SLOWEST and np.mean(alike & (np.abs(spans - period) < period / 10)) > 0.8:
            return None if _one_lidar(parts) else Cycle(clouds, period)
    return None


def _cycle_of_frames(parts: Sequence[Part]) -> Cycle | None:
    """Finds the cycle of LiDARs that have their own frames and rates. It lasts as long as the slowest one's sweep."""
    stamps = [[part.stamp for part in parts if part.frame == frame] for frame in {part.frame for part in parts}]
    periods = [int(np.median(np.diff(own))) for own in stamps if len(own) > 1]
    if len(periods) < 2 or not FASTEST < min(periods) <= max(periods) < SECOND:
        return None
    return Cycle(sum(round(max(periods) / period) for period in periods), max(periods))


def _cycle_of_bursts(parts: Sequence[Part]) -> Cycle | None:
    """Finds the cycle of clouds that come closer together than one LiDAR's can, even if some are lost."""
    gaps = np.diff(np.sort([part.stamp for part in parts]))
    pauses = gaps[gaps >= FASTEST]
    if len(pauses) < 1 or len(gaps) - len(pauses) < max(len(pauses) / 2, 2) or np.median(pauses) > SECOND:
        return None
    return Cycle(max(round(len(parts) / (len(pauses) + 1)), 2), int(np.median(pauses)))


def _one_lidar(parts: Sequence[Part]) -> bool:
    """Whether the clouds look alike and come at intervals that a single LiDAR may have."""
    gaps = [abs(second.stamp - first.stamp) for first, second in pairwise(parts)]
    even = min(gaps) > UNEVEN * max(gaps) or min(gaps) + max(gaps) >= SLOWEST
    return min(gaps) >= FASTEST and even and all(first.resembles(second) for first, second in pairwise(parts))


def _same_cloud(part: Part, other: Part) -> bool:
    return (part.stamp, part.frame) == (other.stamp, other.frame) and np.array_equal(part.view, other.view)  # type: ignore[arg-type]
