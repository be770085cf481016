"""Writes the packets that Velodynes of each model would send from inside a room, and pcaps of them."""

import struct

import dpkt
import numpy as np
import velodyne_decoder as velodyne
import yaml
from recordings import header, kind

ROOM = np.array([[-9.0, -7.0, -1.5], [12.0, 8.0, 4.0]])  # its two corners
BLOCK = np.dtype([("flag", "<u2"), ("azimuth", "<u2"), ("returns", [("range", "<u2"), ("intensity", "u1")], 32)])
MODELS = {  # the product byte, and microseconds between packets
    "HDL32E": (0x21, 552.96),
    "VLP32A": (0x23, 663.552),
    "VLP32B": (0x23, 663.552),
    "HDL64E_S2": (0, 288.0),
    "HDL64E_S3": (0, 345.6),
}
OWN_ELEVATIONS = np.linspace(-24, 2, 64).round(2)  # degrees, of an HDL-64E that is like none in the library


def own_calibration():
    lasers = [
        {"laser_id": number, "rot_correction": 0.0, "vert_correction": float(np.radians(degrees))}
        for number, degrees in enumerate(OWN_ELEVATIONS)
    ]
    return {"lasers": lasers, "num_lasers": 64, "distance_resolution": 0.002}


def _status_cycle():
    """The type and value in each of 4160 packets, in which an S2 sends its calibration."""
    values = b"UNIT#\0\0"
    for number, degrees in enumerate(OWN_ELEVATIONS):
        values += struct.pack("<B9hBB7x", number, round(degrees * 100), *[0] * 8, 0, 255)
    values = values[:-7] + bytes([20, 1, 1, 0, 0, 0, 0]) + bytes(19) + struct.pack("<H", 1820)
    clock = [(ord(name), 1) for name in "HMSDNYGTV"]
    return [pair for row in np.frombuffer(values, "u1").reshape(-1, 7) for pair in clock + list(enumerate(row, 1))]


def packets(model, seconds, clock=100.0, calibration=None):
    """Each packet's seconds from the start, and its bytes. `clock` is the sensor's seconds past the hour."""
    product, interval = MODELS[model]
    calibration = calibration or yaml.safe_load(str(velodyne.Calibration.default_calibs[velodyne.Model[model]]))
    times, banks = np.arange(0, seconds, interval / 1e6), calibration["num_lasers"] // 32
    blocks = np.zeros((len(times), 12), BLOCK)
    blocks["flag"] = np.tile([0xEEFF, 0xDDFF][:banks], 12 // banks)
    fired = times[:, None] + np.arange(12) // banks * banks / 12 * interval / 1e6
    blocks["azimuth"] = np.rint(fired * 360_000) % 36_000

    def of_lasers(name):
        return np.tile([laser.get(name, 0) for laser in calibration["lasers"]], 12 // banks).reshape(12, 32)

    yaw = of_lasers("rot_correction") - np.radians(blocks["azimuth"] / 100)[..., None]
    pitch = of_lasers("vert_correction") + 0 * yaw
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1) + 1e-12
    ranges = (np.where(rays > 0, ROOM[1], ROOM[0]) / rays).min(-1) - of_lasers("dist_correction")
    blocks["returns"]["range"] = np.rint(ranges / calibration["distance_resolution"])
    ends = np.resize(_status_cycle() if model == "HDL64E_S2" else [(0x37, product)], (len(times), 2))
    stamps = np.rint((clock + times) * 1e6).astype(np.int64) % 3_600_000_000
    data = [row.tobytes() + struct.pack("<IBB", *tail) for row, *tail in zip(blocks, stamps, *ends.T, strict=True)]
    return list(zip(times, data, strict=True))


def scan_message(sent):
    packet = kind("velodyne_msgs/VelodynePacket")
    rows = [packet(header(time, "").stamp, np.frombuffer(data, np.uint8)) for time, data in sent]
    return kind("velodyne_msgs/VelodyneScan")(header(sent[0][0], "velodyne"), rows)


def off_the_walls(points):
    """Each point's distance from the room's nearest wall."""
    return np.abs(points[:, None] - ROOM).min((1, 2))


def write_pcap(path, sent, start=1_700_000_000, hosts=(201,)):
    with path.open("wb") as file:
        writer = (dpkt.pcapng if path.suffix == ".pcapng" else dpkt.pcap).Writer(file, snaplen=65535)
        for number, (time, data) in enumerate(sent):
            for host in hosts:
                for port, payload in [(2368, data)] + [(8308, bytes(512))] * (number % 14 == 0):
                    udp = dpkt.udp.UDP(sport=port, dport=port, ulen=len(payload) + 8, sum=1, data=payload)
                    ip = dpkt.ip.IP(src=bytes([192, 168, 1, host]), dst=b"\xff" * 4, p=17, data=udp)
                    writer.writepkt(bytes(dpkt.ethernet.Ethernet(data=ip)), start + time)
    return path
