"""Notices scans whose ranges are not in metres, and names the unit that they are likely in."""

import numpy as np

from panogs_ros.config import Config
from panogs_ros.core.frame import Frame
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError

SAMPLE = 500  # points of each scan that are looked at
EARLY = 5  # scans, after which the user of a live run is warned
# Metres. A scan's median range is seldom beyond this, unless the user has raised the mapping range too.
FAR = {"lidar": 60.0, "depth": 6.0}
BEYOND_DOUBT = {"lidar": 250.0, "depth": 50.0}  # metres; one scan with a larger median range is enough to tell
# A depth camera in a hall sees far too, but it sees a floor close below it. In too small a unit, no plane is so close.
CARRIED = 2.2  # metres above the floor, at most
FLOOR_SHARE, FLOOR_SLACK = 0.1, 0.008  # the least share of the points on a floor, and their error as a share of range
FLOOR_TRIES = 100  # planes that are tried, each through three near points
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
        self._floors: list[bool] = []  # for each depth image that sees far, whether it shows a floor close by

    def add(self, frame: Frame) -> None:
        """Takes a scan. After the first few, it gives a notice if their unit is in doubt."""
        index = np.random.default_rng(0).random(SAMPLE if len(frame.points) else 0) * len(frame.points)
        points = frame.points[index.astype(int)].astype(float)
        points = points[(abs(points) < 1e9).all(1) & points.any(1)]  # A missing return is NaN, zero or a huge number.
        if len(ranges := np.sort(np.linalg.norm(points, axis=1))):
            self._sensor = frame.sensor
            self._ranges.append(ranges[np.array([1, 10, 19]) * len(ranges) // 20])
            if frame.sensor == "depth" and self._ranges[-1][1] > FAR["depth"]:
                self._floors.append(_sees_floor(points))
            if len(self._ranges) == EARLY and (doubt := self.doubt()):
                self._stats.notice(doubt)

    @property
    def median(self) -> float:
        """The median range of the typical scan so far, or 0 before the first."""
        return float(np.median(self._ranges, axis=0)[1]) if self._ranges else 0.0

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
        if median > reach and near > reach / 2 and 2 * sum(self._floors) <= len(self._floors):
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


def refuse_far_frame(frame: Frame, config: Config, stats: RunStats) -> None:
    """Raises InputError at once if a single frame's ranges are far too large to be metres."""
    (check := UnitCheck(config, stats)).add(frame)
    if check.median > max(BEYOND_DOUBT[frame.sensor], 2 * config.mapping.reach(frame.sensor)) and check.doubt():
        check.conclude()
        raise InputError(f"{check.doubt()} A Frame that you make must be in metres, and in the sensor's own frame.")


def _sees_floor(points: np.ndarray) -> bool:
    """Whether many of the [N, 3] points lie on one plane that passes close to the sensor."""
    ranges = np.linalg.norm(points, axis=1)
    corners = np.random.default_rng(0).choice(points[ranges <= np.percentile(ranges, 25)], (FLOOR_TRIES, 3))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    offsets = (normals * corners[:, 0]).sum(1)
    shares = (abs(points @ normals.T - offsets) < FLOOR_SLACK * ranges[:, None]).mean(0)
    # A plane through the sensor itself is only a row of pixels.
    return bool(((shares > FLOOR_SHARE) & (abs(offsets) < CARRIED) & (abs(offsets) > CARRIED / 10)).any())
