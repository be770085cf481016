"""Holds the first scans until their poses have come, since the first scan decides where poses come from."""

from collections.abc import Collection
from typing import Generic, TypeVar

Item = TypeVar("Item")
LONGEST = 3.5  # seconds; DDS may take 3 to connect a topic, and a publisher may have nothing to say
SETTLE = 0.3  # seconds after the first scan, and after a topic's first message, for publishers not yet found
STEP = 0.1  # seconds; of a longer silence no more counts, since a node that is held up reads no topic


class PoseGate(Generic[Item]):
    def __init__(self) -> None:
        self.held: list[Item] = []
        self._heard: dict[str, float] = {}
        self._clock = self._last = self._since = 0.0
        self._open = False

    def hear(self, topic: str) -> None:
        self._heard.setdefault(topic, self._clock)

    def add(self, item: Item) -> None:
        self._since = self._since if self.held else self._clock
        self.held.append(item)

    def take(self, awaited: Collection[str], placed: bool, now: float) -> list[Item]:
        """What may pass now, given the topics that should speak and whether the scans can be `placed`."""
        self._clock, self._last = self._clock + min(now - self._last, STEP), now
        latest = max([self._since, *(self._heard.get(topic, self._clock) for topic in awaited)])
        due = (placed and self._clock - latest >= SETTLE) or self._clock - self._since >= LONGEST
        return self.release() if due or self._open else []

    def release(self) -> list[Item]:
        """Once anything has passed, all does."""
        held, self.held = self.held, []
        self._open = self._open or bool(held)
        return held
