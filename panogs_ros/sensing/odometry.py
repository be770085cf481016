"""Gives each frame its place in the world: the recording's own poses, or else KISS-ICP's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from panogs_ros.geometry import invert
from panogs_ros.sensing.frame import Frame, Scan
from panogs_ros.sensing.ledger import Ledger
from panogs_ros.sensing.registration import MIN_POINTS, usable
from panogs_ros.sensing.tracker import Tracker
from panogs_ros.sensing.trajectory import STILL, Motion, Trajectory

MAX_POINTS = {"lidar": 25_000, "depth": 40_000}  # of a scan, for registration; more only fall into the same voxels
FORESIGHT = 0.15  # seconds


class Odometry:
    """The first usable frame decides whether the recording has poses.

    With `start`, the first scan is placed there and the rest follow it, whichever way the poses come.
    """

    def __init__(self, ledger: Ledger, start: np.ndarray | None = None) -> None:
        self.correction = np.eye(4)  # from the loops that have closed; another thread may replace it
        self._ledger, self._start = ledger, start
        self._world_from_origin = np.eye(4)
        self._tracker: Tracker | None = None
        self._last: Scan | None = None

    def locate(self, frame: Frame) -> Scan | None:
        """None for a frame that is skipped; the ledger has the reason."""
        sample = _sample(frame)
        if fault := self._fault(frame, len(sample[0])):
            self._ledger.drop(f"scan: {fault}")
            return None
        if self._last is None:
            self._last = self._begin(frame, sample)
        elif self._tracker:
            pose = self._world_from_origin @ self._tracker.track(frame, *sample)
            self._last = _place(frame, pose, self._tracker.motion)
        else:
            assert frame.world_from_sensor is not None
            pose, last = self._world_from_origin @ frame.world_from_sensor, self._last
            motion = Motion.between(last.world_from_sensor, pose, (frame.stamp - last.frame.stamp) / 1e9)
            self._last = _place(frame, pose, motion)
        return self._last.corrected(self.correction)

    def retrace(self, frame: Frame, odometry_from_sensor: np.ndarray) -> Scan:
        """Locates a frame that an earlier run placed, and puts it there. Later frames follow on from it."""
        self.locate(frame)
        assert self._last
        # Not `invert`: its rounding errors would double with each frame.
        move = odometry_from_sensor @ np.linalg.inv(self._last.world_from_sensor)
        self._world_from_origin = move @ self._world_from_origin
        self._last = replace(self._last.corrected(move), world_from_odometry=np.eye(4))
        return self._last

    def foresee(self, frame: Frame) -> Scan | None:
        """Where a LiDAR's next scan will be if it keeps its speed, without the wait for registration, or None."""
        if not (self._tracker and self._last and frame.sensor == "lidar"):
            return None
        seconds, motion = (frame.stamp - self._last.frame.stamp) / 1e9, self._tracker.motion
        if motion is STILL or not 0 < seconds < FORESIGHT:
            return None
        pose = self._last.world_from_sensor @ motion.over(seconds)
        return _place(replace(frame, images=()), pose, motion).corrected(self.correction)

    def _fault(self, frame: Frame, points: int) -> str | None:
        if points < MIN_POINTS:
            return "empty"
        if self._last and frame.stamp <= self._last.frame.stamp:
            self._ledger.notice("Time stood still or jumped back. Scans are skipped until it passes the newest one.")
            return "time went back"
        if frame.world_from_sensor is None:
            return "no pose" if self._last and not self._tracker else None
        return None if self._tracker or np.isfinite(frame.world_from_sensor).all() else "no pose"

    def _begin(self, frame: Frame, sample: tuple[np.ndarray, np.ndarray | None]) -> Scan:
        pose = frame.world_from_sensor
        if pose is None:
            pose, self._tracker = np.eye(4), Tracker(frame, *sample, self._ledger)
            self._ledger.chosen["poses"] = "KISS-ICP"
        if self._start is not None:
            self._world_from_origin = self._start @ invert(pose)
        return _place(frame, self._world_from_origin @ pose, STILL)


def replay(frames: Iterable[Frame], stamps: Sequence[int] | np.ndarray, poses: np.ndarray) -> Iterator[Scan]:
    """A second pass over a source, along a known trajectory. Frames that are not on it are left out."""
    trajectory = Trajectory(np.asarray(stamps, np.int64), np.asarray(poses))
    return (follow(frame, trajectory) for frame in on_path(frames, trajectory.stamps))


def on_path(frames: Iterable[Frame], stamps: np.ndarray) -> Iterator[Frame]:
    """Those that were located at these stamps."""
    waiting = set(stamps.tolist())
    for frame in frames:
        if frame.stamp in waiting and usable(frame.points).sum() >= MIN_POINTS:
            waiting.remove(frame.stamp)
            yield frame


def follow(frame: Frame, trajectory: Trajectory, world_from_sensor: np.ndarray | None = None) -> Scan:
    """Places a frame where the trajectory is at its time, unless its pose is known better."""
    times = frame.point_times
    middle = frame.stamp + (0 if times is None else round(float(np.nanmean(times)) * 1e9))
    motion = Motion.between(trajectory.at(middle - 50_000_000), trajectory.at(middle + 50_000_000), 0.1)
    return _place(frame, trajectory.at(frame.stamp) if world_from_sensor is None else world_from_sensor, motion)


def _sample(frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
    """Some of the frame's returns, and their times."""
    index = np.flatnonzero(usable(frame.points))
    # An odd step, since an even one would keep the same few beams of a cloud in firing order.
    index = index[:: len(index) // MAX_POINTS[frame.sensor] | 1]
    return frame.points.take(index, 0), None if frame.point_times is None else frame.point_times[index]


def _place(frame: Frame, world_from_sensor: np.ndarray, motion: Motion) -> Scan:
    cameras = []
    for image in frame.images:
        if image.world_from_sensor is None or frame.world_from_sensor is None:
            now_from_then = motion.over((image.stamp - frame.stamp) / 1e9)
        else:
            now_from_then = invert(frame.world_from_sensor) @ image.world_from_sensor
        cameras.append(world_from_sensor @ now_from_then @ invert(image.camera_from_sensor))
    points = frame.points
    if frame.point_times is not None:
        points = motion.deskew(points, frame.point_times)
        points[~usable(frame.points)] = np.nan
    return Scan(frame, world_from_sensor, points, tuple(cameras))
