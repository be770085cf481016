"""Reads ROS 2 .db3 files, and salvages the rows of damaged ones."""

import errno
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from panogs_ros.errors import InputError
from panogs_ros.sources.bag.storage import DAMAGE, END_OF_TIME, BoundedReader, Row, repair_advice, topic_name, type_name

LONGEST_HOLE = 5000  # missing rows in a row, after which the salvage takes the file to have ended


class SqliteFile:
    """One .db3 file."""

    ros1 = False

    def __init__(self, path: Path) -> None:
        self.path, self.damaged = path, False
        # A recorder that was killed leaves its last messages in a write-ahead log, which `immutable` would ignore.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
        query = self._database.execute
        try:
            query("PRAGMA writable_schema = ON")  # lets a file open that is shorter than its header says
            listed = query("SELECT id, name, type FROM topics").fetchall()
        except sqlite3.DatabaseError as error:
            self._raise_if_unreadable(error)
            raise InputError(f"{path} cannot be read ({error}). {repair_advice(path)}") from error
        self._topics = {number: topic_name(name) for number, name, _ in listed}
        self.types = {topic_name(name): type_name(kind) for _, name, kind in listed}
        with self._noting_damage():
            first, last = (query(f"SELECT {end}(timestamp) FROM messages").fetchone()[0] for end in ("min", "max"))
            query("SELECT length(data) FROM messages ORDER BY id DESC LIMIT 1").fetchall()
            self.span = (END_OF_TIME, 0) if first is None else (first, last)
        if self.damaged:
            stamps = [received for _, received in self.arrivals()]
            self.span = min(stamps, default=END_OF_TIME), max(stamps, default=0)

    def __del__(self) -> None:
        self._database.close()

    @cached_property
    def counts(self) -> Counter[str]:
        """The number of messages on each topic."""
        if not self.damaged:
            with self._noting_damage():
                listed = self._database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id").fetchall()
                return sum((Counter({self._topics[number]: rows}) for number, rows in listed), Counter())
        return Counter(topic for _, _, topic in self._salvaged)

    def arrivals(self) -> Iterator[tuple[str, int]]:
        """Yields each message's topic and record time."""
        if self.damaged:
            yield from ((topic, received) for received, _, topic in self._salvaged)
            return
        with self._noting_damage():
            for number, received in self._database.execute("SELECT topic_id, timestamp FROM messages NOT INDEXED"):
                yield self._topics[number], received

    def rows(self, topics: Collection[str], start: int) -> Iterator[Row]:
        """Yields the messages of some topics in order of record time, from `start` on."""
        numbers = ", ".join(str(number) for number, topic in self._topics.items() if topic in topics)
        query = f"SELECT timestamp, id, topic_id, data FROM messages WHERE topic_id IN ({numbers}) AND timestamp >= ?"
        done = (start, 0)
        if not self.damaged:
            with self._noting_damage():
                for received, row, number, data in self._database.execute(f"{query} ORDER BY timestamp", (start,)):
                    yield self._topics[number], received, data
                    done = received, row
                return
        for received, row, topic in self._salvaged:
            if topic in topics and (received, row) > done:
                yield topic, received, (self._fetch("data", row) or [b""])[0]

    @cached_property
    def _salvaged(self) -> list[tuple[int, int, str]]:
        """The record time, row and topic of each readable row. They are read singly, as a broken page ends a query."""
        found: list[tuple[int, int, str]] = []
        for row in count(1):
            if row > (found[-1][1] if found else 0) + LONGEST_HOLE:
                break
            received, number = self._fetch("timestamp, topic_id", row) or (None, None)
            if isinstance(received, int) and number in self._topics:
                found.append((received, row, self._topics[number]))
        return sorted(found)

    def _fetch(self, columns: str, row: int) -> Any:
        with self._noting_damage():
            return self._database.execute(f"SELECT {columns} FROM messages WHERE id = ?", (row,)).fetchone()

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        """Marks the file as damaged if the `with` block meets a broken part, and goes on."""
        try:
            yield
        except DAMAGE as error:
            self._raise_if_unreadable(error)
            self.damaged = True

    def _raise_if_unreadable(self, error: Exception) -> None:
        """Raises OSError if the disk has failed. SQLite reports some read errors as corruption, so the file is read."""
        if re.search("disk I/O error|unable to open|is locked", str(error)):
            raise OSError(errno.EIO, str(error), str(self.path)) from error
        if not self.damaged:
            with BoundedReader(self.path) as stream:
                while stream.read(2**20):
                    pass
