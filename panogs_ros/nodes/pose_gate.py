"""Holds back the first scans until their poses have come, since the first scan decides where poses come from."""

from collections.abc import Collection
from typing import Generic, TypeVar

Item = TypeVar("Item")
LONGEST = 3.5  # seconds; DDS may take 3 to connect a topic, and a publisher may have nothing to say
SETTLE = 0.3  # seconds after the first scan, and after a topic's first message, for publishers not yet found
STEP = 0.1  # seconds; a longer gap between calls counts as this, since a stalled node reads no topic


class PoseGate(Generic[Item]):
    """A queue that opens once the pose topics have spoken, or after a timeout. It then stays open."""

    def __init__(self) -> None:
        self.held: list[Item] = []
        self._heard: dict[str, float] = {}
        self._clock = self._last = self._since = 0.0
        self._open = False

    def hear(self, topic: str) -> None:
        """Notes that a message has come on a topic."""
        self._heard.setdefault(topic, self._clock)

    def add(self, item: Item) -> None:
        """Holds back a message."""
        self._since = self._since if self.held else self._clock
        self.held.append(item)

    def take(self, awaited: Collection[str], placed: bool, now: float) -> list[Item]:
        """Returns the held messages if the gate opens now, and otherwise none.

        `awaited` are the topics that should speak first. `placed` says whether the poses reach the sensor's frame.
        """
        self._clock, self._last = self._clock + min(now - self._last, STEP), now
        latest = max([self._since, *(self._heard.get(topic, self._clock) for topic in awaited)])
        due = (placed and self._clock - latest >= SETTLE) or self._clock - self._since >= LONGEST
        return self.release() if due or self._open else []

    def release(self) -> list[Item]:
        """Returns the held messages at once. If there were any, the gate stays open."""
        held, self.held = self.held, []
        self._open = self._open or bool(held)
        return held
