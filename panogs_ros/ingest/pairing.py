"""Time sync: which of a camera's images goes with a scan."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from statistics import median
from typing import Generic, TypeVar

from panogs_ros.core.frame import SECOND

Item = TypeVar("Item")
MOST_WAITING = 128  # images of one camera
JUMP = SECOND // 2  # A stamp this much older than the last starts a new timeline, as when a bag loops.


class Cadence:
    """The usual interval of a stream, which dropped messages do not disturb."""

    def __init__(self) -> None:
        self.last: int | None = None
        self._intervals: deque[int] = deque(maxlen=15)

    def add(self, stamp: int) -> None:
        if self.last is not None and stamp > self.last:
            self._intervals.append(stamp - self.last)
        self.last = stamp

    @property
    def period(self) -> int | None:
        return int(median(self._intervals)) if self._intervals else None

    @property
    def shortest(self) -> int:
        """The soonest that the next message may come; 0 while a few losses could still pass for a slow rate."""
        return min(self._intervals) if len(self._intervals) >= 5 else 0


class Timeline(Generic[Item]):
    """Holds a scan whose stamp leaps until the next one bears it out. One wrong stamp would void all later scans."""

    def __init__(self, discard: Callable[[str], None]) -> None:
        self.cadence = Cadence()
        self._discard = discard
        self._held: list[tuple[int, Item]] = []

    def add(self, stamp: int, item: Item) -> list[tuple[int, Item]]:
        """Those that are now believed, in order."""
        last = self.cadence.last
        if last is not None and self._held and stamp > last and not last < self._held[0][0] <= stamp:
            self._held.clear()
            self._discard("stamp far from its neighbours'")
        believed, last = self.flush(), self.cadence.last
        if last is not None and not -JUMP < stamp - last < max(JUMP, 3 * (self.cadence.period or 0)):
            self._held = [(stamp, item)]
        elif last is not None and stamp <= last:
            self._discard("stamp repeated or out of order")
        else:
            self.cadence.add(stamp)
            believed.append((stamp, item))
        return believed

    def flush(self) -> list[tuple[int, Item]]:
        held, self._held = self._held, []
        for stamp, _ in held:
            self.cadence.add(stamp)
        return held


class ImageQueue(Generic[Item]):
    """One camera's images, until a scan takes them or has passed them. Each is taken at most once."""

    def __init__(self) -> None:
        self.cadence = Cadence()
        self._waiting: list[tuple[int, Item]] = []

    def add(self, stamp: int, item: Item) -> None:
        self._waiting = [entry for entry in self._waiting if entry[0] <= stamp + JUMP]
        self.cadence.add(stamp)
        insort(self._waiting, (stamp, item), key=lambda entry: entry[0])
        del self._waiting[:-MOST_WAITING]

    def settled(self, stamp: int, reach: int) -> bool:
        """Whether the images still to come will be farther from `stamp` than the last one, or out of reach."""
        if self.cadence.last is None:
            return False
        lead, period = stamp - self.cadence.last, self.cadence.shortest
        return lead <= 0 or lead < 0.4 * period or 0.8 * period - lead > reach

    def nearest(self, stamp: int, reach: int) -> tuple[int, Item] | None:
        near = [entry for entry in self._waiting if abs(entry[0] - stamp) <= reach]
        return min(near, key=lambda entry: abs(entry[0] - stamp), default=None)

    def take(self, stamp: int, reach: int) -> tuple[int, Item] | None:
        """Removes the nearest image, and those that no later scan could take."""
        taken = self.nearest(stamp, reach)
        self._waiting = [entry for entry in self._waiting if entry[0] > (taken[0] if taken else stamp - reach)]
        return taken
