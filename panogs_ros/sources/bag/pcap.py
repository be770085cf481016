"""A Velodyne's pcap or pcapng capture, read as a bag with one VelodyneScan for each turn of the sensor."""

import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import dpkt
from velodyne_decoder import PACKET_SIZE

from panogs_ros.core.frame import SECOND
from panogs_ros.errors import InputError
from panogs_ros.ingest.conversion_advice import OUSTER_PCAP
from panogs_ros.ingest.topics import PACKETS
from panogs_ros.sources.bag.storage import DAMAGE, BoundedReader, Row

MAGICS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
TOPIC = "/velodyne_packets"
# Where the payload starts: after Ethernet, with a VLAN tag, and after the two headers of Linux's `any` interface.
PAYLOAD_STARTS = (42, 46, 44, 48)
UDP_LENGTH = (PACKET_SIZE + 8).to_bytes(2, "big")
TURN = 36_000  # hundredths of a degree
LONGEST_TURN = SECOND // 2  # After this, the capture has paused or the sensor stands still.
CDR, ALIGNMENT = b"\x00\x01\x00\x00", b"\x00\x00"


class Packet(NamedTuple):
    """One UDP packet of a Velodyne."""

    position: int  # in the file
    time: int
    sender: bytes  # the source's address, and the destination's port
    data: bytes


class PacketScan(NamedTuple):
    """Where the packets of one sweep start in the file, and how many they are."""

    time: int
    position: int
    sender: bytes
    packets: int


class PcapFile:
    """One capture, in which each sensor is a topic. It has no index, so it is read through once on opening."""

    ros1 = False

    def __init__(self, path: Path) -> None:
        self.path, self.damaged = path, False
        self._sweeps = self._find_sweeps()
        if not self._sweeps:
            raise InputError(f"{path} holds no whole sweep of a Velodyne. {OUSTER_PCAP}")
        senders = sorted({sweep.sender for sweep in self._sweeps})
        self._topics = {sender: TOPIC if len(senders) == 1 else _topic_of(sender) for sender in senders}
        self.types = dict.fromkeys(self._topics.values(), PACKETS)
        self.counts = Counter(self._topics[sweep.sender] for sweep in self._sweeps)
        self.span = self._sweeps[0].time, self._sweeps[-1].time

    def arrivals(self) -> Iterator[tuple[str, int]]:
        """Yields each sweep's topic and time."""
        return ((self._topics[sweep.sender], sweep.time) for sweep in self._sweeps)

    def rows(self, topics: Collection[str], start: int) -> Iterator[Row]:
        """Yields each sweep of some topics as a serialised VelodyneScan, from the time `start` on."""
        with BoundedReader(self.path) as stream:
            for sweep in self._sweeps:
                if sweep.time >= start and self._topics[sweep.sender] in topics:
                    own = (packet for packet in self._packets(stream, sweep.position) if packet.sender == sweep.sender)
                    yield self._topics[sweep.sender], sweep.time, _serialised(list(islice(own, sweep.packets)))

    def _find_sweeps(self) -> list[PacketScan]:
        """Cuts each sensor's packets wherever it has turned once more. The unfinished last turn is left out."""
        sweeps: list[PacketScan] = []
        turns: defaultdict[bytes, list[Packet]] = defaultdict(list)
        first_azimuths: dict[bytes, int] = {}
        angles: dict[bytes, int] = {}
        with BoundedReader(self.path) as stream:
            for packet in self._packets(stream):
                azimuth, turn = int.from_bytes(packet.data[2:4], "little"), turns[packet.sender]
                angle = (azimuth - first_azimuths.setdefault(packet.sender, azimuth)) % TURN
                # A packet that was overtaken on the network steps back by a fraction of a degree only.
                if turn and (angle < angles[packet.sender] - TURN / 36 or packet.time - turn[0].time > LONGEST_TURN):
                    sweeps.append(PacketScan(turn[0].time, turn[0].position, packet.sender, len(turn)))
                    turn.clear()
                turn.append(packet)
                angles[packet.sender] = angle
        return sorted(sweeps)

    def _packets(self, stream: BinaryIO, position: int = 0) -> Iterator[Packet]:
        """The Velodyne data packets from a position on. Other traffic is passed over."""
        try:
            stream.seek(0)
            reader = dpkt.pcap.UniversalReader(stream)
            position = stream.seek(position or stream.tell())
            for seconds, frame in reader:
                for start in PAYLOAD_STARTS:
                    data = frame[start : start + PACKET_SIZE]
                    if frame[start - 4 : start - 2] == UDP_LENGTH and len(data) == PACKET_SIZE and data[0] == 0xFF:
                        sender = frame[start - 16 : start - 12] + frame[start - 6 : start - 4]
                        yield Packet(position, round(float(seconds) * 1e6) * 1000, sender, data)
                        break
                position = stream.tell()
        except (dpkt.UnpackError, *DAMAGE):
            self.damaged = True


def _topic_of(sender: bytes) -> str:
    return f"/{'_'.join(map(str, struct.unpack('>4BH', sender)))}{TOPIC}"


def _serialised(packets: list[Packet]) -> bytes:
    """A VelodyneScan in CDR, in the frame `velodyne` and stamped with its first packet."""

    def stamp(packet: Packet) -> bytes:
        return struct.pack("<II", *divmod(packet.time, SECOND))

    if not packets:  # The file has changed, and the scan counts as corrupt.
        return b""
    header = stamp(packets[0]) + struct.pack("<I12sI", len("velodyne") + 1, b"velodyne", len(packets))
    return CDR + header + ALIGNMENT.join(stamp(packet) + packet.data for packet in packets)
