"""Gives each frame its place in a level world: the recording's own poses, or else KISS-ICP's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from panogs_ros.core.frame import Frame, Scan
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.trajectory import STILL, Motion, Trajectory
from panogs_ros.odometry.jumps import JumpFilter
from panogs_ros.odometry.levelling import LevelCheck, level, level_from_sensor, turned
from panogs_ros.odometry.registration import MIN_POINTS, usable
from panogs_ros.odometry.tracker import Tracker

MAX_POINTS = {"lidar": 25_000, "depth": 40_000}  # of a scan, for registration; more only fall into the same voxels
FORESIGHT = 0.15  # seconds


class Odometry:
    """The first usable frame decides whether the recording has poses, and which way is up (`up` is input.up).

    To carry on a map, give `start`: the first scan is placed there and the rest follow it, whichever way the poses
    come. Or give `world_from_poses`, which takes the given poses into the map. The world is then not levelled again.
    """

    def __init__(
        self,
        stats: RunStats,
        start: np.ndarray | None = None,
        up: str = "auto",
        world_from_poses: np.ndarray | None = None,
    ) -> None:
        self.correction = np.eye(4)  # from the loops that have closed; another thread may replace it
        self._stats, self._start, self._up = stats, start, up
        # The origin is the frame of the given poses, or else the tracker's.
        self._world_from_origin = world_from_poses
        self._tracker: Tracker | None = None
        self._level_from_sensor = np.eye(4)  # The tracker sees the sensor as if it were upright at the first scan.
        # A stored map is in the localiser's frame already, so its corrections must not move the map.
        self._jumps = JumpFilter() if start is None and world_from_poses is None else None
        self._check = LevelCheck(stats) if self._jumps and up == "auto" else None
        self._last: Scan | None = None  # in the smooth frame

    def locate(self, frame: Frame) -> Scan | None:
        """None for a frame that is skipped; the ledger has the reason."""
        sample = _sample(frame)
        if fault := self._fault(frame, len(sample[0])):
            self._stats.drop(f"scan: {fault}")
            return None
        if self._last is None:
            self._last = self._begin(frame, *sample)
        else:
            self._last = self._track(frame, *sample) if self._tracker else self._follow_poses(frame, sample[0])
        if self._check:
            self._check.add(self._last)
        if self._jumps and self._jumps.world_from_smooth is not None:
            return replace(self._last.corrected(self._jumps.world_from_smooth), jumped=True)
        return self._last.corrected(self.correction)

    def retrace(self, frame: Frame, odometry_from_sensor: np.ndarray, world_from_poses: np.ndarray) -> Scan:
        """Locates a frame that an earlier run placed, and puts it there. Later frames follow on from it."""
        if self._last is None and frame.world_from_sensor is None:
            self._start = odometry_from_sensor
        elif self._last is None:
            self._world_from_origin = world_from_poses
        self.locate(frame)
        assert self._last and self._world_from_origin is not None
        # Not `invert`: its rounding errors would double with each frame.
        move = odometry_from_sensor @ np.linalg.inv(self._last.world_from_sensor)
        if self._jumps and not self._tracker:
            self._jumps.move_to(odometry_from_sensor, frame)
        else:
            self._world_from_origin = move @ self._world_from_origin
        self._last = replace(self._last.corrected(move), world_from_odometry=np.eye(4))
        return self._last

    def foresee(self, frame: Frame) -> Scan | None:
        """Where a LiDAR's next scan will be if it keeps its speed, without the wait for registration, or None."""
        if not (self._tracker and self._last and frame.sensor == "lidar"):
            return None
        seconds = (frame.stamp - self._last.frame.stamp) / 1e9
        if self._tracker.motion is STILL or not 0 < seconds < FORESIGHT:
            return None
        motion = self._tracker.motion.seen_from(self._level_from_sensor)
        pose = self._last.world_from_sensor @ motion.over(seconds)
        return _place(replace(frame, images=()), pose, motion).corrected(self.correction)

    def _fault(self, frame: Frame, points: int) -> str | None:
        if points < MIN_POINTS:
            return "empty"
        if self._last and frame.stamp <= self._last.frame.stamp:
            self._stats.notice("Time stood still or jumped back. Scans are skipped until it passes the newest one.")
            return "time went back"
        if frame.world_from_sensor is None:
            return "no pose" if self._last and not self._tracker else None
        return None if self._tracker or np.isfinite(frame.world_from_sensor).all() else "no pose"

    def _begin(self, frame: Frame, points: np.ndarray, times: np.ndarray | None) -> Scan:
        given, pose = frame.world_from_sensor, self._start
        if given is None:
            pose = level(frame, points, self._up, self._stats) if pose is None else pose
            self._level_from_sensor = level_from_sensor(pose[2, :3])
            self._world_from_origin = pose @ invert(self._level_from_sensor)
            self._tracker = Tracker(*self._upright(frame, points), times, self._stats)
            self._stats.chosen["poses"] = "KISS-ICP"
            return _place(frame, pose, STILL)
        if self._world_from_origin is None:
            pose = level(frame, points, self._up, self._stats) if pose is None else pose
            self._world_from_origin = np.eye(4) if np.array_equal(pose, given) else pose @ np.linalg.inv(given)
        return self._follow_poses(frame, points)

    def _track(self, frame: Frame, points: np.ndarray, times: np.ndarray | None) -> Scan:
        assert self._tracker and self._world_from_origin is not None
        origin_from_level = self._tracker.track(*self._upright(frame, points), times)
        pose = self._world_from_origin @ origin_from_level @ self._level_from_sensor
        return _place(frame, pose, self._tracker.motion.seen_from(self._level_from_sensor))

    def _upright(self, frame: Frame, points: np.ndarray) -> tuple[Frame, np.ndarray]:
        turn = self._level_from_sensor
        if np.array_equal(turn, np.eye(4)):
            return frame, points
        return turned(frame, turn), transform(turn, points).astype(np.float32)

    def _follow_poses(self, frame: Frame, points: np.ndarray) -> Scan:
        assert frame.world_from_sensor is not None and self._world_from_origin is not None
        pose, last, jumps = self._world_from_origin @ frame.world_from_sensor, self._last, self._jumps
        pose = jumps.add(frame, points, pose) if jumps else pose
        motion = Motion.between(last.world_from_sensor, pose, (frame.stamp - last.frame.stamp) / 1e9) if last else STILL
        if jumped := bool(jumps and jumps.has_just_jumped):
            self._stats.counts["pose jumps"] += 1
        return _place(frame, pose, motion, trust_images=not jumped)


def replay(frames: Iterable[Frame], stamps: Sequence[int] | np.ndarray, poses: np.ndarray) -> Iterator[Scan]:
    """A second pass over a source, along a known trajectory. Frames that are not on it are left out."""
    trajectory = Trajectory(np.asarray(stamps, np.int64), np.asarray(poses))
    return (follow(frame, trajectory) for frame in on_path(frames, trajectory.stamps))


def on_path(frames: Iterable[Frame], stamps: np.ndarray) -> Iterator[Frame]:
    """Gives the frames that were located at these stamps."""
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


def _place(frame: Frame, world_from_sensor: np.ndarray, motion: Motion, trust_images: bool = True) -> Scan:
    """Deskews a frame and places its cameras. Their given poses are not trusted where a jump may lie in between."""
    cameras = []
    for image in frame.images:
        if image.world_from_sensor is None or frame.world_from_sensor is None or not trust_images:
            now_from_then = motion.over((image.stamp - frame.stamp) / 1e9)
        else:
            now_from_then = invert(frame.world_from_sensor) @ image.world_from_sensor
        cameras.append(world_from_sensor @ now_from_then @ invert(image.camera_from_sensor))
    points = frame.points
    if frame.point_times is not None:
        points = motion.deskew(points, frame.point_times)
        points[~usable(frame.points)] = np.nan
    return Scan(frame, world_from_sensor, points, tuple(cameras))
