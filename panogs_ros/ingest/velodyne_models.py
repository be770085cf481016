"""Finds a Velodyne's model and the angles of its beams, where its packets do not name them."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import velodyne_decoder as velodyne
import yaml
from velodyne_decoder import Model, PointField, hdl64e

from panogs_ros.config.documents import read_yaml
from panogs_ros.config.input import InputSettings
from panogs_ros.errors import InputError

HOUR = 3600 * 10**6  # microseconds, after which the sensor's clock starts again
BLOCK_BYTES, BLOCKS = 100, 12  # in one packet
LOWER_LASERS, THIRD_BANK = 0xDD, 0xCC  # a block's second byte; only the Alpha Prime has a third bank
VLP32_A_OR_B = 0x23  # a packet's last byte
S2_INTERVAL, S3_INTERVAL = 288.0, 345.6  # microseconds between packets, or half that with two returns
STATUS_CYCLE = 4160  # packets in which an HDL-64E sends its calibration once, a byte in each
MOST_CYCLES = 4  # that are searched for a whole calibration, since one lost packet spoils a cycle
TYPICAL_UNITS = {
    Model.HDL64E_S1: "HDL-64E_S1-utexas.yml",
    Model.HDL64E_S2: "HDL-64E_S2.1-sztaki.yml",
    Model.HDL64E_S3: "HDL-64E_S3-VeloView.yml",
}


class VelodyneSensor:
    """Decodes the packets of one Velodyne. The settings override the model and calibration that the packets show."""

    def __init__(self, settings: InputSettings) -> None:
        self.model = _named_model(settings.velodyne_model) if settings.velodyne_model else None
        self._file = settings.velodyne_calibration
        self._calibration = _read_calibration(Path(self._file).expanduser()) if self._file else None
        self._status: list[bytes] = []  # the last six bytes of each packet of an HDL-64E
        self._decoder: Any = None

    @property
    def awaits_calibration(self) -> bool:
        """Whether it is an HDL-64E that may yet send its own calibration."""
        sends_it = self.model in (Model.HDL64E_S2, Model.HDL64E_S3)
        return sends_it and self._calibration is None and len(self._status) < MOST_CYCLES * STATUS_CYCLE

    @property
    def caveat(self) -> str:
        """A notice for the user if another unit's calibration must be used, or else an empty string."""
        if self.model not in TYPICAL_UNITS or self._calibration is not None:
            return ""
        return (
            "The HDL-64E has not sent its own calibration, so that of another unit is used, and surfaces may be "
            "thick. Give the sensor's YAML file with --set input.velodyne_calibration=FILE."
        )

    def study(self, data: np.ndarray) -> None:
        """Learns the model and the calibration from the [N, 1206] bytes of a scan's packets."""
        if self.model is None and self._decoder is None:
            self.model = _hdl64e_model(data)
        if self.awaits_calibration:
            self._status += [row.tobytes() for row in data[:, -6:]]
            if len(self._status) >= STATUS_CYCLE and (found := _sent_calibration(self._status)):
                self._calibration, self._decoder = found, None
        if self._calibration is not None and self._decoder is None:
            self._check_beam_count(data)

    def decode(self, packets: Any) -> np.ndarray:
        """Returns velodyne_decoder's table of points. Raises RuntimeError or ValueError for unreadable packets."""
        if self.model is None and packets[0].data[-1] == VLP32_A_OR_B:
            models = Model.VLP32A, Model.VLP32B
            self.model = min(models, key=lambda model: _roughness(self._make_decoder(model).decode(packets)[1]))
        decoder = self._decoder or self._make_decoder(self.model)
        table = decoder.decode(packets)[1]
        self._decoder = decoder
        return table

    def _make_decoder(self, model: Any) -> Any:
        calibration = self._calibration
        if calibration is None and model in TYPICAL_UNITS:
            calibration = velodyne.get_bundled_calibration(TYPICAL_UNITS[model])
        config = velodyne.Config(model=model, calibration=calibration, timestamp_first_packet=True, max_range=300)
        return velodyne.ScanDecoder(config)

    def _check_beam_count(self, data: np.ndarray) -> None:
        """Raises InputError if the calibration is for another number of beams. The library would read past its end."""
        banks, product = _banks(data), data[0, -1]
        beams = 64 if self.model in TYPICAL_UNITS else 128 if THIRD_BANK in banks else 32
        beams = 16 if beams == 32 and product in (0x22, 0x24) else beams  # the VLP-16 and the Puck Hi-Res
        if (given := yaml.safe_load(str(self._calibration))["num_lasers"]) != beams:
            raise InputError(f"{self._file} describes {given} beams, but the sensor has {beams}. Give its own file.")


def device_seconds(data: np.ndarray) -> np.ndarray:
    """Each packet's time after the first one's, by the sensor's clock, which restarts every hour."""
    microseconds = data[:, -6:-2].copy().view("<u4").ravel().astype(np.int64)
    return ((microseconds - microseconds[0] + HOUR // 2) % HOUR - HOUR // 2) / 1e6


def _banks(data: np.ndarray) -> np.ndarray:  # [N, 12] which 32 lasers each block holds
    return data[:, 1 : BLOCKS * BLOCK_BYTES : BLOCK_BYTES]


def _hdl64e_model(data: np.ndarray) -> Any:
    """Returns which HDL-64E sent the packets, or None for another sensor. The S1 fires its upper lasers more often."""
    banks = _banks(data)
    if (lower := np.mean(banks == LOWER_LASERS)) < 0.1 or np.mean(banks == THIRD_BANK) > 0.1:
        return None
    if lower < 0.4:
        return Model.HDL64E_S1
    interval = np.median(np.diff(device_seconds(data))) * 1e6 if len(data) > 1 else S3_INTERVAL
    misses = [min(abs(interval - usual), abs(2 * interval - usual)) for usual in (S2_INTERVAL, S3_INTERVAL)]
    return Model.HDL64E_S2 if misses[0] < misses[1] else Model.HDL64E_S3


def _sent_calibration(status: list[bytes]) -> Any:
    """The calibration in an HDL-64E's status bytes, or None if they do not hold a whole one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The library warns of each spoiled cycle.
            found = hdl64e.status_info_to_calib_dict(hdl64e.read_status_info(status))
    except (ValueError, KeyError):
        return None
    del found["status"]
    whole = [laser["laser_id"] for laser in found["lasers"]] == list(range(64))
    return velodyne.Calibration.from_string(yaml.safe_dump(found)) if whole else None


def _roughness(table: np.ndarray) -> float:
    """How much the range changes from each beam to the one above it. Another model's angles shuffle the beams."""
    table = table[np.lexsort((table[:, PointField.ring], table[:, PointField.column]))]
    steps = np.abs(np.diff(np.log(np.linalg.norm(table[:, :3], axis=1))))
    return float(steps[np.diff(table[:, PointField.column]) == 0].sum())


def _named_model(name: str) -> Any:
    models = {key.replace("_", "").lower(): model for key, model in Model.__members__.items()}
    if (model := models.get(re.sub(r"[\W_]", "", name).lower())) is None:
        raise InputError(f"input.velodyne_model is '{name}'. Choose from: {', '.join(Model.__members__)}.")
    return model


def _read_calibration(path: Path) -> Any:
    try:
        # The ROS driver's older files leave these two out.
        document = read_yaml(path)
        document = {"distance_resolution": 0.002, "num_lasers": len(document["lasers"])} | document
        return velodyne.Calibration.from_string(yaml.safe_dump(document))
    except (RuntimeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is no Velodyne calibration. Give the YAML file with a list of `lasers` that the ROS driver takes. "
            "The gen_calibration.py of velodyne_pointcloud makes it from the sensor's db.xml."
        ) from error
