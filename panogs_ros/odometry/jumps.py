"""Takes the jumps out of given poses, so that the active map is built in a frame that is smooth.

A localiser's correction changes the pose although the robot has not moved. The true step comes from the recording's
own odom frame if it has one. Otherwise a step that looks too sudden is checked against the scans.
"""

from dataclasses import dataclass

import numpy as np
import small_gicp
from scipy.spatial import cKDTree

from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import interpolate, transform
from panogs_ros.core.trajectory import Motion
from panogs_ros.odometry.surfaces import Surfaces

# Sizes below are shares of the lever: the usual distance in metres to what the sensor sees.
_LEVER = {"lidar": 10.0, "depth": 3.0}
_NEGLIGIBLE = 0.003  # A change so small does not show in the map: 3 cm for a LiDAR.
_SUDDEN = 0.015  # A step that is so far from the one before it is checked.
_ROUTINE = 0.1  # the largest correction that may be only the undoing of drift
_CATCH_UP = 0.5  # of travel, over which such a correction is taken in
_SPEED, _ACCELERATION = 40.0, 5.0  # m/s and m/s^2, which few robots exceed
_FADING = 0.97  # for each scan; what was learnt about sudden steps lasts some dozens of them
_IN_FOLIAGE = 0.25  # cells from the nearest return, within which a point lies on something that is not flat
_ON_SURFACE = 0.1  # cells from a surface, within which a point lies on it


@dataclass(frozen=True, eq=False)
class _PosedScan:
    """What is kept of a frame, to compare it with the next."""

    stamp: int
    returns: np.ndarray  # [N, 3]
    given: np.ndarray  # world_from_sensor
    odom: np.ndarray | None  # odom_from_sensor


class JumpFilter:
    """Turns given poses that may jump into smooth ones. Until the first jump, the smooth frame is the world.

    A lone or large correction is never taken in: the map moves with it instead. The small ones of a localiser that
    corrects all the time are taken in over a few metres. They undo drift, which would smear the map.
    """

    def __init__(self) -> None:
        self.world_from_smooth: np.ndarray | None = None  # None while the two are the same
        self.has_just_jumped = False
        self._last: _PosedScan | None = None
        self._motion: Motion | None = None
        self._agility = 0.0  # levers: how sudden a step lately proved to be real, as in thinned frames
        self._pose = np.eye(4)  # smooth_from_sensor
        self._goal_from_world = np.eye(4)  # where the smooth poses would be with all routine corrections taken in
        self._quiet, self._correcting = np.inf, 0.0  # levers of travel since the last correction, and since the first

    def add(self, frame: Frame, returns: np.ndarray, world_from_sensor: np.ndarray) -> np.ndarray:
        """Returns the frame's smooth pose, smooth_from_sensor. `returns` are [N, 3] of its points."""
        last, now = self._last, _PosedScan(frame.stamp, returns, world_from_sensor, frame.odom_from_sensor)
        self._last = now
        if last is None:
            self._pose = world_from_sensor
            return self._pose
        lever, seconds = _LEVER[frame.sensor], (now.stamp - last.stamp) / 1e9
        given = np.linalg.solve(last.given, now.given)
        step = self._true_step(last, now, given, lever)
        self._motion = Motion.between(np.eye(4), step, seconds)
        correction, travel = _apart(given, step, lever), _apart(np.eye(4), step, lever)
        self.has_just_jumped = correction > _NEGLIGIBLE
        if not self._is_routine(correction, travel) and self.has_just_jumped:
            self._goal_from_world = self._goal_from_world @ last.given @ step @ np.linalg.inv(now.given)
        pose, goal = self._pose @ step, self._goal_from_world @ now.given
        arrived = _apart(pose, goal, lever) <= _NEGLIGIBLE
        self._pose = goal if arrived else interpolate(pose, goal, min(travel / _CATCH_UP, 1))
        self._update_correction(lever)
        return self._pose

    def move_to(self, smooth_from_sensor: np.ndarray, frame: Frame) -> None:
        """Puts the newest frame where an earlier run had it."""
        if not np.array_equal(smooth_from_sensor, self._pose):
            self._goal_from_world = smooth_from_sensor @ np.linalg.inv(self._pose) @ self._goal_from_world
            self._pose = smooth_from_sensor
            self._update_correction(_LEVER[frame.sensor])

    def _update_correction(self, lever: float) -> None:
        """Updates `world_from_smooth` from the newest given and smooth poses."""
        assert self._last
        given = self._last.given
        if _apart(self._pose, given, lever) > _NEGLIGIBLE:
            self.world_from_smooth = given @ np.linalg.inv(self._pose)
        else:  # The poses have never jumped, or have jumped back.
            self.world_from_smooth, self._goal_from_world, self._pose = None, np.eye(4), given

    def _is_routine(self, correction: float, travel: float) -> bool:
        """Whether a correction is small, and the localiser has been making them for a lever or more."""
        self._quiet, self._correcting = self._quiet + travel, self._correcting + travel
        if correction > _NEGLIGIBLE / 100:
            self._quiet, self._correcting = 0.0, self._correcting if self._quiet < 1 else 0.0
        return self._correcting > 1 and correction < _ROUTINE

    def _true_step(self, last: _PosedScan, now: _PosedScan, given: np.ndarray, lever: float) -> np.ndarray:
        """How the sensor moved, as last_from_now. `given` is what the poses say."""
        step = given if last.odom is None or now.odom is None else np.linalg.solve(last.odom, now.odom)
        seconds = (now.stamp - last.stamp) / 1e9
        self._agility *= _FADING
        if self._motion:
            expected, metres = self._motion.over(seconds), _ACCELERATION * seconds**2 / 2
        else:
            expected, metres = np.eye(4), _SPEED * seconds
        if (surprise := _apart(step, expected, lever)) < max(_SUDDEN + metres / lever, 1.5 * self._agility):
            return step
        if _apart(given, expected, lever) < surprise / 3:  # The odom frame was reset, and the localiser made up for it.
            return given
        measured = _measured_step(last.returns, now.returns, step, expected, lever)
        if measured is None:
            self._agility = min(surprise, 1)
        return step if measured is None else measured


def _measured_step(
    before: np.ndarray, after: np.ndarray, doubted: np.ndarray, expected: np.ndarray, lever: float
) -> np.ndarray | None:
    """Registers two scans from the `expected` step. Gives the result only if it clearly refutes the `doubted` one."""
    surfaces = Surfaces.of(before)
    target, tree = small_gicp.preprocess_points(before.astype(float), surfaces.cell / 2)
    source, _ = small_gicp.preprocess_points(after.astype(float), surfaces.cell / 2)
    step = small_gicp.align(target, source, tree, expected, max_correspondence_distance=surfaces.cell).T_target_source
    if _apart(step, doubted, lever) < max(_SUDDEN, 2 * _apart(step, expected, lever)):
        return None
    points = source.points()[:, :3]
    dense = cKDTree(before, balanced_tree=False)
    ours, theirs = (_lie_on(surfaces, dense, transform(each, points)) for each in (step, doubted))
    gained, lost = (ours & ~theirs).mean(), (theirs & ~ours).mean()
    return step if ours.mean() > 0.2 and gained > max(0.02, 3 * lost) else None


def _lie_on(surfaces: Surfaces, dense: cKDTree, points: np.ndarray) -> np.ndarray:
    """Says which points lie on a scan. A flat surface counts as endless, so the rings of two scans need not meet."""
    _, nearest = surfaces.tree.query(points)
    heights = ((points - surfaces.points[nearest]) * surfaces.normals[nearest]).sum(1)
    touching = np.isfinite(dense.query(points, distance_upper_bound=_IN_FOLIAGE * surfaces.cell)[0])
    return np.where(surfaces.flat[nearest], abs(heights) < _ON_SURFACE * surfaces.cell, touching)


def _apart(first: np.ndarray, second: np.ndarray, lever: float) -> float:
    """How far the scene shifts between two poses, in levers."""
    turn = np.linalg.norm(first[:3, :3] - second[:3, :3]) / np.sqrt(2)  # the angle; arccos is too coarse near zero
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3]) / lever + turn)
