"""The interface of a bag's file, and the reading of files that are made of chunks (ROS 1 and MCAP)."""

import heapq
import os
import re
import shlex
import sqlite3
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from io import BufferedReader, FileIO
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from mcap.exceptions import McapError
from rosbags import rosbag1
from rosbags.serde import SerdeError
from zstandard import ZstdError

Row = tuple[str, int, bytes]  # topic, record time, serialised message
Entry = tuple[int, int]  # channel, record time
END_OF_TIME = 2**63 - 1
# What the libraries and their decompressors raise on reaching a broken part of a file. OSError and MemoryError are
# faults of the computer, and must stop the run: the file is whole, and a later run can read it.
DAMAGE: tuple[type[Exception], ...] = (
    *(McapError, rosbag1.ReaderError, SerdeError, sqlite3.DatabaseError, ZstdError, struct.error, EOFError),
    *(RuntimeError, ValueError, LookupError, AssertionError, OverflowError),
)


class BoundedReader(BufferedReader):
    """A file that never reads or seeks past its end, so that a damaged length cannot exhaust the memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(FileIO(path))
        self._size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(None if size is None or size < 0 else min(size, self._size))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.name)) from error  # It did not name the file.

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0 if whence == os.SEEK_SET else self.tell() if whence == os.SEEK_CUR else self._size)
        if position < 0:
            raise EOFError("the file is shorter than its footer")
        return super().seek(min(position, self._size))


def raise_if_out_of_memory(error: BaseException) -> None:
    """Raises MemoryError if rosbags, zstandard or lz4 has reported a failed allocation as an error of its own."""
    if isinstance(error.__cause__, MemoryError) or re.search("Allocation error|allocation_failed", str(error)):
        raise MemoryError("There is not enough memory to read the bag.") from error


class Storage(Protocol):
    """One file of a bag, in any format."""

    path: Path
    ros1: bool
    types: dict[str, str]
    span: tuple[int, int]  # the first and the last record time
    damaged: bool  # as far as it has been read

    @property
    def counts(self) -> Counter[str]: ...

    def rows(self, topics: Collection[str], start: int) -> Iterator[Row]:
        """Yields the messages of some topics in order of record time, from `start` on."""

    def arrivals(self) -> Iterator[tuple[str, int]]:
        """Each message's topic and record time, in about that order, from the index."""


class Chunk(NamedTuple):
    """Where a block of messages lies in its file, and which times and channels it holds."""

    start: int  # record times
    end: int
    channels: frozenset[int]
    position: int
    size: int = 0  # with its index, where the format needs to be told


class ChunkedFile(ABC):
    """A file of chunks, each read only when needed. So opening is quick, and a broken chunk is the only loss."""

    ros1 = damaged = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.types: dict[str, str] = {}
        self.topics: dict[int, str] = {}  # by channel
        with BoundedReader(path) as stream:
            try:
                chunks, counts = self.listed(stream)
            except DAMAGE:
                chunks, counts = self._rebuild_index(stream)
        self._chunks = sorted(chunks, key=attrgetter("start"))
        self.span = min((c.start for c in chunks), default=END_OF_TIME), max((c.end for c in chunks), default=0)
        self.counts: Counter[str] = Counter()
        for channel, topic in self.topics.items():
            self.counts[topic] += counts[channel]

    @abstractmethod
    def listed(self, stream: BinaryIO) -> tuple[list[Chunk], Counter[int]]:
        """Reads the chunks and each channel's count from the index. Raises one of DAMAGE if there is no index."""

    @abstractmethod
    def walk(self, stream: BinaryIO) -> Iterator[tuple[int, int]]:
        """Yields each chunk's position and size without an index. Raises one of DAMAGE where the file breaks off."""

    @abstractmethod
    def index(self, stream: BinaryIO, chunk: Chunk) -> list[Entry]:
        """Reads the channel and record time of each message in a chunk, without unpacking it."""

    @abstractmethod
    def messages(self, stream: BinaryIO, chunk: Chunk) -> list[tuple[int, int, bytes]]:
        """Reads the channel, record time and data of each message in a chunk, and declares any new channels."""

    def declare(self, channel: int, topic: str, kind: str) -> None:
        """Registers a channel's topic and message type."""
        self.topics[channel] = topic_name(topic)
        self.types[topic_name(topic)] = type_name(kind)

    def rows(self, topics: Collection[str], start: int) -> Iterator[Row]:
        """Yields the messages of some topics in order of record time, from `start` on."""
        wanted = {channel: topic for channel, topic in self.topics.items() if topic in topics}

        def read(chunk: Chunk) -> Iterator[Row]:
            for channel, received, data in _contents(self, chunk):
                if channel in wanted and received >= start:
                    yield wanted[channel], received, data

        chunks = (chunk for chunk in self._chunks if chunk.end >= start and not chunk.channels.isdisjoint(wanted))
        return in_time_order((chunk.start, read(chunk)) for chunk in chunks)

    def arrivals(self) -> Iterator[tuple[str, int]]:
        """Yields each message's topic and record time."""
        with BoundedReader(self.path) as stream:
            for chunk in self._chunks:
                entries = self.entries(stream, chunk) or [message[:2] for message in _contents(self, chunk)]
                yield from ((self.topics[channel], time) for channel, time in entries if channel in self.topics)

    def entries(self, stream: BinaryIO, chunk: Chunk) -> list[Entry]:
        """Returns a chunk's index, or nothing if that is damaged."""
        try:
            return self.index(stream, chunk)
        except DAMAGE:
            return []

    def read_chunk(self, chunk: Chunk) -> list[tuple[int, int, bytes]]:
        """Reads a chunk's messages. Those of a broken chunk are empty, so that later scans keep their numbers."""
        with BoundedReader(self.path) as stream:
            try:
                messages = self.messages(stream, chunk)
            except DAMAGE as error:
                raise_if_out_of_memory(error)
                self.damaged = True
                messages = [(*entry, b"") for entry in self.entries(stream, chunk)]
        return sorted(messages, key=itemgetter(1))

    def _rebuild_index(self, stream: BinaryIO) -> tuple[list[Chunk], Counter[int]]:
        """Rebuilds what `listed` gives, for a file that has no index."""
        chunks: list[Chunk] = []
        counts: Counter[int] = Counter()
        try:
            for place in self.walk(stream):
                entries = self.entries(stream, chunk := Chunk(0, 0, frozenset(), *place))
                if not entries or any(channel not in self.topics for channel, _ in entries):
                    entries = [message[:2] for message in self.read_chunk(chunk)]
                if entries:
                    channels, times = zip(*entries, strict=True)
                    chunks.append(Chunk(min(times), max(times), frozenset(channels), *place))
                    counts.update(channels)
        except DAMAGE:
            self.damaged = True
        return chunks, counts


_contents = lru_cache(maxsize=16)(ChunkedFile.read_chunk)  # A survey reads the first chunks many times.


def in_time_order(parts: Iterable[tuple[int, Iterator[Row]]]) -> Iterator[Row]:
    """Merges parts that come in order of their first time, beginning each only when that time is reached."""
    heap: list[tuple[int, int, Row, Iterator[Row]]] = []

    def advance(number: int, rows: Iterator[Row]) -> None:
        if row := next(rows, None):
            heapq.heappush(heap, (row[1], number, row, rows))

    def drain(until: float) -> Iterator[Row]:
        while heap and heap[0][0] <= until:
            _, number, row, rows = heapq.heappop(heap)
            yield row
            advance(number, rows)

    for number, (start, rows) in enumerate(parts):
        yield from drain(start)
        advance(number, rows)
    yield from drain(float("inf"))


def topic_name(name: str) -> str:
    """Normalises a topic's name to have one leading slash."""
    return "/" + name.strip("/")


def type_name(name: str) -> str:
    """Converts a ROS 1 or ROS 2 type name to the form `package/msg/Type`."""
    package, *_, kind = name.split("/") if "/" in name else ("", name)
    return "tf2_msgs/msg/TFMessage" if kind == "tfMessage" else f"{package}/msg/{kind}"


def repair_advice(path: Path) -> str:
    """Returns a sentence with the command that repairs a damaged file."""
    name = shlex.quote(str(path))
    commands = {".db3": f"sqlite3 {name} .recover | sqlite3 mended.db3", ".mcap": f"mcap recover {name} -o mended.mcap"}
    if path.suffix in (".zstd", ".pcap", ".pcapng"):
        return "Copy it again."
    return f"Try to repair it with `{commands.get(path.suffix, f'rosbag reindex {name}')}`."
