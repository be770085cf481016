"""Decodes VelodyneScan packets into clouds."""

from typing import Any

import numpy as np
import velodyne_decoder as velodyne
from velodyne_decoder.velodyne_decoder_pylib import TimePair

from panogs_ros.config.input import InputSettings
from panogs_ros.core.frame import SECOND
from panogs_ros.core.run_stats import RunStats
from panogs_ros.ingest.clouds import LONGEST_SWEEP, Cloud
from panogs_ros.ingest.messages import CorruptMessageError, frame_of, stamp_of
from panogs_ros.ingest.velodyne_models import VelodyneSensor, device_seconds


class PacketDecoder:
    """Decodes the scans of every Velodyne on one topic. It tells the sensors apart by their frames."""

    def __init__(self, settings: InputSettings, stats: RunStats) -> None:
        self._settings, self._stats = settings, stats
        self._sensors: dict[str, VelodyneSensor] = {}

    def study(self, message: Any) -> bool:
        """Learns the sensor's model and calibration from a scan. Returns whether later scans could tell more."""
        sensor = self._sensor(message)
        sensor.study(_payloads(message))
        return sensor.awaits_calibration

    def __call__(self, message: Any) -> Cloud:
        """Decodes a VelodyneScan. Raises CorruptMessageError."""
        data, sensor = _payloads(message), self._sensor(message)
        stamps = np.array([packet.stamp.sec * SECOND + packet.stamp.nanosec for packet in message.packets])
        sensor.study(data)
        # The sensor's own clock has no jitter, but the oldest models have none.
        seconds = device_seconds(data)
        if not 0 < np.ptp(seconds) < LONGEST_SWEEP or sensor.model == velodyne.Model.HDL64E_S1:
            seconds = (stamps - stamps[0]) / SECOND
        # Given only a host's time, the library would guess the hour of each packet, and could guess two.
        packets = [
            velodyne.VelodynePacket(TimePair(time, time), row)
            for time, row in zip(seconds.tolist(), data.tolist(), strict=True)
        ]
        try:
            table = sensor.decode(velodyne.PacketVector(packets))
        except (RuntimeError, ValueError) as error:
            raise CorruptMessageError(f"undecodable packets ({error})") from error
        if not len(table):
            raise CorruptMessageError("no points")
        if sensor.caveat:
            self._stats.notice(sensor.caveat)
        start = (stamps[0] - stamp_of(message)) / SECOND
        times = table[:, velodyne.PointField.time] + np.float32(start if abs(start) < 1 else 0)
        return Cloud(table[:, :3].copy(), times, table[:, velodyne.PointField.intensity].copy())

    def _sensor(self, message: Any) -> VelodyneSensor:
        if (frame := frame_of(message)) not in self._sensors:
            self._sensors[frame] = VelodyneSensor(self._settings)
        return self._sensors[frame]


def _payloads(message: Any) -> np.ndarray:  # [N, 1206] uint8
    if not len(message.packets):
        raise CorruptMessageError("no points")
    return np.array([packet.data for packet in message.packets], np.uint8)
