"""Reads ROS 1 .bag files, record by record. rosbags' own `open` would read the index of every chunk."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, IndexData, Reader, ReaderError, RecordType, read_bytes, read_uint32

from panogs_ros.sources.bag.storage import DAMAGE, Chunk, ChunkedFile, Entry


class Ros1File(ChunkedFile):
    """One ROS 1 .bag file."""

    ros1 = True

    def listed(self, stream: BinaryIO) -> tuple[list[Chunk], Counter[int]]:
        header = _bag_header(stream)
        if not header.get_uint64("index_pos"):
            raise ReaderError("no index")
        reader = self._reader(stream, header.get_uint64("index_pos"))
        for _ in range(header.get_uint32("conn_count")):
            self._connect(reader)
        infos = [reader.read_chunk_info() for _ in range(header.get_uint32("chunk_count"))]
        counts: Counter[int] = Counter()
        for info in infos:
            counts.update(info.connection_counts)
        return [Chunk(i.start_time, i.end_time - 1, frozenset(i.connection_counts), i.pos) for i in infos], counts

    def walk(self, stream: BinaryIO) -> Iterator[tuple[int, int]]:
        _bag_header(stream)
        position = read_uint32(stream) + stream.tell()
        while True:  # A file without an index has no proper end, so an error ends this loop.
            stream.seek(position)
            kind, following = Header.read(stream).get_uint8("op"), read_uint32(stream) + stream.tell()
            if kind == RecordType.CHUNK:
                yield position, 0
            position = following

    def index(self, stream: BinaryIO, chunk: Chunk) -> list[Entry]:
        reader = self._reader(stream, chunk.position)
        reader.read_chunk()
        indexes: dict[int, list[IndexData]] = defaultdict(list)
        with suppress(*DAMAGE):
            while _next_kind(stream) == RecordType.IDXDATA:
                reader.read_index_data(chunk.position, indexes)
        return [(channel, entry.time) for channel, entries in indexes.items() for entry in entries]

    def messages(self, stream: BinaryIO, chunk: Chunk) -> list[tuple[int, int, bytes]]:
        packed = self._reader(stream, chunk.position).read_chunk()
        stream.seek(packed.datapos)
        data = read_bytes(stream, packed.datasize)
        try:
            data = packed.decompressor(data)
        except OSError as error:  # bz2 raises this for damaged data.
            raise ReaderError(str(error)) from error
        records, messages = BytesIO(data), []
        while (position := records.tell()) < len(data):
            header = Header.read(records)
            if header.get_uint8("op") == RecordType.CONNECTION:
                self._connect(self._reader(records, position))
            else:
                payload = read_bytes(records, read_uint32(records))
                messages.append((header.get_uint32("conn"), header.get_time("time"), payload))
        return messages

    def _reader(self, stream: BinaryIO, position: int) -> Reader:
        reader = Reader(self.path)
        reader.bio = stream
        stream.seek(position)
        return reader

    def _connect(self, reader: Reader) -> None:
        link = reader.read_connection()
        if link.id not in self.topics:
            self.declare(link.id, link.topic, link.msgtype)


def _bag_header(stream: BinaryIO) -> Header:
    stream.seek(len(b"#ROSBAG V2.0\n"))
    return Header.read(stream, RecordType.BAGHEADER)


def _next_kind(stream: BinaryIO) -> int:
    position, header = stream.tell(), Header.read(stream)
    stream.seek(position)
    return header.get_uint8("op")
