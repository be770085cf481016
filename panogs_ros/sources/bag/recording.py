"""Several bags as one recording: parts that follow one another, or recorders that ran side by side."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from panogs_ros.errors import InputError
from panogs_ros.ingest.conversion_advice import advice_for_path
from panogs_ros.ingest.topics import IMAGES
from panogs_ros.sources.bag.file_streams import find_streams
from panogs_ros.sources.bag.files import ENDINGS, Bag, Record, open_bag
from panogs_ros.sources.bag.plain_folder import PlainFolder

Holder = Bag | PlainFolder


class Recording:
    """The bags and plain folders of one recording. `rate` is in frames a second, for files that have no times."""

    def __init__(self, paths: Sequence[Path], rate: float = 0) -> None:
        self.bags = [bag for path in {path.resolve(): path for path in paths}.values() for bag in _open(path, rate)]
        self.folders = [bag for bag in self.bags if isinstance(bag, PlainFolder)]
        self.streams = {topic: stream for folder in self.folders for topic, stream in folder.streams.items()}
        self.types = {topic: kind for bag in self.bags for topic, kind in bag.types.items()}
        self._holders = {topic: self._choose_holders(topic) for topic in self.types}
        self.counts = Counter({topic: sum(bag.counts[topic] for bag in self.holders(topic)) for topic in self.types})

    def holders(self, topic: str) -> list[Holder]:
        """The bags from which a topic is read, in order of time."""
        return self._holders.get(topic, [])

    def records(self, topics: Collection[str], start: int = 0, leads: Mapping[str, int] = {}) -> Iterator[Record]:
        """Yields the messages of some topics in order of record time. A topic's lead is taken off its times first."""
        streams: defaultdict[tuple[Holder, int], list[str]] = defaultdict(list)
        for topic in topics:
            for bag in self.holders(topic):
                streams[bag, leads.get(topic, 0)].append(topic)
        cursors = [bag.records(names, start and start + lead) for (bag, lead), names in streams.items()]
        return heapq.merge(*cursors, key=lambda record: record.received - leads.get(record.topic, 0))

    def _choose_holders(self, topic: str) -> list[Holder]:
        """Chooses the bags from which to read a topic. If several recorders hold copies of it, the first is taken."""
        holders = [bag for bag in self.bags if topic in bag.types]
        if topic.endswith("/tf_static"):
            return holders
        taken = holders[:1]
        for bag in holders[1:]:
            first, own = _cameras(taken[0]), _cameras(bag)
            other_recorder = first and own and first.isdisjoint(own)
            copy = not topic.endswith("/tf") and any(_overlap(bag, other) > 0.5 for other in taken)
            if not (other_recorder or copy):
                taken.append(bag)
        return sorted(taken, key=lambda bag: bag.start)


def _open(path: Path, rate: float) -> list[Holder]:
    """Opens one input. A folder that holds a pcap beside a camera's images gives two."""
    if advice := advice_for_path(path):
        raise InputError(advice)
    files = [file for file in path.glob("*") if file.name.endswith(ENDINGS)]
    if all(".pcap" in file.suffix for file in files) and (streams := find_streams(path, rate)):
        return [*([open_bag(path)] if files else []), PlainFolder(path, streams)]
    return [open_bag(path)]


def _cameras(bag: Holder) -> set[str]:
    return {topic for topic, kind in bag.types.items() if kind in IMAGES}


def _overlap(first: Holder, second: Holder) -> float:
    """The time that two bags have in common, as a share of the shorter one."""
    shorter = min(first.end - first.start, second.end - second.start)
    return (min(first.end, second.end) - max(first.start, second.start) + 1) / (shorter + 1)
