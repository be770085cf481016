"""Notices scans whose ranges are not in metres, and names the unit that they are likely in."""

import numpy as np

from panogs_ros.config import Config
from panogs_ros.core.frame import Frame
from panogs_ros.core.run_stats import RunStats

SAMPLE = 500  # points of each scan that are looked at
EARLY = 5  # scans, after which the user of a live run is warned
# Metres. A scan's median range is seldom beyond this, unless the user has raised the mapping range too.
FAR = {"lidar": 60.0, "depth": 6.0}
TINY_VOXELS, TINY_VOXEL = 10, 0.05  # A scene that ends within ten voxels, of at most 5 cm, is too small to map.
USUAL_MEDIAN = {"lidar": (1.5, 40.0), "depth": (0.6, 4.0)}  # metres, from a corridor to an open street or hall
# The input.range_scale for each unit, most common first. Integer depths have already been read as millimetres.
UNITS = {
    "lidar": {0.001: "millimetres", 0.01: "centimetres", 0.0254: "inches", 1000: "kilometres"},
    "depth": {
        0.25: "quarter millimetres",
        0.2: "fifths of a millimetre",
        0.1: "tenths of a millimetre",
        0.001: "millimetres, stored as floats",
        0.01: "centimetres, stored as floats",
        10: "centimetres, stored as integers",
        1000: "metres, stored as integers",
    },
}


class UnitCheck:
    """Collects the ranges of scans, and says whether those of the typical scan can be metres."""

    def __init__(self, config: Config, stats: RunStats) -> None:
        self._config, self._stats, self._sensor = config, stats, "lidar"
        self._ranges: list[np.ndarray] = []  # for each scan, the 5th, 50th and 95th percentile

    def add(self, frame: Frame) -> None:
        """Takes a scan. After the first few, it gives a notice if their unit is in doubt."""
        index = np.random.default_rng(0).random(SAMPLE if len(frame.points) else 0) * len(frame.points)
        ranges = np.linalg.norm(frame.points[index.astype(int)].astype(float), axis=1)
        if len(ranges := np.sort(ranges[np.isfinite(ranges) & (ranges > 0)])):
            self._sensor = frame.sensor
            self._ranges.append(ranges[np.array([1, 10, 19]) * len(ranges) // 20])
            if len(self._ranges) == EARLY and (doubt := self.doubt()):
                self._stats.notice(doubt)

    def conclude(self) -> None:
        """Records a fault if the scans so far cannot be in metres."""
        if doubt := self.doubt():
            self._stats.fault("units", doubt)

    def doubt(self) -> str:
        """A message with the likely unit and the setting for it, or "" if the ranges can be metres."""
        if not self._ranges:
            return ""
        sensor, mapping, given = self._sensor, self._config.mapping, self._config.input.range_scale
        near, median, far = np.median(self._ranges, axis=0)
        reach = max(mapping.reach(sensor), FAR[sensor])
        if median > reach and near > reach / 2:
            otherwise = f"raise mapping.{sensor}_range"
        elif far < TINY_VOXELS * min(getattr(mapping, f"{sensor}_voxel"), TINY_VOXEL):
            otherwise = f"check that nothing covers the sensor, or lower mapping.{sensor}_voxel"
        else:
            return ""
        low, high = USUAL_MEDIAN[sensor]
        likely = [
            f"If they are in {unit}, use --set input.range_scale={scale:g}."
            for scale, unit in UNITS[sensor].items()
            if low <= median / given * scale <= high
        ]
        likely = likely or ["If they are in other units, set input.range_scale to the factor that gives metres."]
        return (
            f"The {'depths' if sensor == 'depth' else 'ranges of the scans'} seem to be in the wrong units: their "
            f"median is read as {median:,.{3 if median < 1 else 1}f} m. {' '.join(likely)} "
            f"If they are right, {otherwise}."
        )
