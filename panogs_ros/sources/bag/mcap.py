"""Reads MCAP files of ROS 1 or ROS 2, record by record. mcap's own seeking gets slower as the file grows."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import MAGIC_SIZE, breakup_chunk
from zstandard import frame_content_size

from panogs_ros.sources.bag.storage import Chunk, ChunkedFile, Entry

PREFIX = struct.Struct("<BQ")  # of every record: its opcode and length
MESSAGE_HEAD = 22  # bytes before a message's data
LOOSE_BYTES = 2**20  # of records outside any chunk, read together
MOST_SHRUNK = 2**15  # zstd's best ratio: four bytes for a block of 128 KiB


class McapFile(ChunkedFile):
    """One .mcap file."""

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, str] = {}
        super().__init__(path)

    def listed(self, stream: BinaryIO) -> tuple[list[Chunk], Counter[int]]:
        summary = SeekingReader(stream).get_summary()
        if not (summary and summary.chunk_indexes and summary.schemas and summary.statistics):
            raise McapError("no index")
        self._learn([*summary.schemas.values(), *summary.channels.values()])
        chunks = [
            Chunk(
                index.message_start_time,
                index.message_end_time,
                frozenset(index.message_index_offsets or summary.channels),
                index.chunk_start_offset,
                index.chunk_length + index.message_index_length,
            )
            for index in summary.chunk_indexes
            if index.message_end_time or index.message_index_offsets  # Others hold only definitions.
        ]
        return chunks, Counter(summary.statistics.channel_message_counts)

    def walk(self, stream: BinaryIO) -> Iterator[tuple[int, int]]:
        start = end = MAGIC_SIZE
        ends = (Opcode.DATA_END, Opcode.FOOTER)
        for opcode, position, length in _records(stream, start, self.path.stat().st_size):
            full = position - start > LOOSE_BYTES and opcode != Opcode.MESSAGE_INDEX
            if full or opcode in (Opcode.CHUNK, *ends):
                yield start, position - start
                start = position
            if opcode in ends:
                return
            end = position + PREFIX.size + length
        yield start, end - start
        raise McapError("cut off")

    def index(self, stream: BinaryIO, chunk: Chunk) -> list[Entry]:
        entries, data = [], ReadDataStream(stream)
        for opcode, _, _ in _records(stream, chunk.position, chunk.position + chunk.size):
            if opcode == Opcode.MESSAGE_INDEX:
                index = records.MessageIndex.read(data)
                entries += [(index.channel_id, received) for received, _ in index.records]
            elif opcode == Opcode.MESSAGE:
                message = records.Message.read(data, MESSAGE_HEAD)
                entries.append((message.channel_id, message.log_time))
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                return []  # The definitions must be read too.
        return entries

    def messages(self, stream: BinaryIO, chunk: Chunk) -> list[tuple[int, int, bytes]]:
        found, data = list[records.McapRecord](), ReadDataStream(stream)
        for opcode, _, length in _records(stream, chunk.position, chunk.position + chunk.size):
            if opcode == Opcode.CHUNK:
                found += breakup_chunk(_plausible(records.Chunk.read(data)), validate_crc=True)
            elif opcode == Opcode.MESSAGE:
                found.append(records.Message.read(data, length))
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                found.append((records.Schema if opcode == Opcode.SCHEMA else records.Channel).read(data))
        if chunk.channels and not found:
            raise McapError("no chunk where one is listed")
        self._learn(found)
        return [(each.channel_id, each.log_time, each.data) for each in found if isinstance(each, records.Message)]

    def _learn(self, found: Iterable[records.McapRecord]) -> None:
        for record in found:
            if isinstance(record, records.Schema):
                self._schemas[record.id] = record.name
            elif isinstance(record, records.Channel) and record.id not in self.topics:
                self.declare(record.id, record.topic, self._schemas.get(record.schema_id, ""))
                self.ros1 |= record.message_encoding == "ros1"


def _plausible(chunk: records.Chunk) -> records.Chunk:
    """Returns the chunk if its stated size can be right. zstandard would allocate a damaged size, and fail."""
    if chunk.compression == "zstd":
        stated = frame_content_size(chunk.data)
        if stated not in (-1, chunk.uncompressed_size) or chunk.uncompressed_size > MOST_SHRUNK * len(chunk.data):
            raise McapError("damaged chunk size")
    return chunk


def _records(stream: BinaryIO, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each whole record's opcode, position and length, with the stream at its content."""
    while position + PREFIX.size <= end:
        stream.seek(position)
        opcode, length = PREFIX.unpack(stream.read(PREFIX.size))
        if not opcode or position + PREFIX.size + length > end:  # A power loss may leave zeros.
            return
        yield opcode, position, length
        position += PREFIX.size + length
