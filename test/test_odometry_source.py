"""A user's own odometry, and the initial pose."""

from dataclasses import replace

import numpy as np
import pytest
from fakes import fake_models
from scenes import quick_config, small_street
from scipy.spatial.transform import Rotation

from panogs_ros import Mapper
from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import invert, rigid
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.odometry.source import PoseEstimate

START = rigid(Rotation.from_euler("z", 0.7).as_matrix(), np.array([30.0, -4, 1]))
WALL = np.c_[np.full(400, 10.0), np.random.default_rng(0).uniform(-2, 2, (400, 2))].astype(np.float32)


class Wheels:
    """Reports 2 m/s straight ahead, and nothing at the `silent` stamps."""

    def __init__(self, silent=()):
        self.silent = silent

    def set_initial_pose(self, world_from_sensor):
        self.start, self.first = world_from_sensor, None

    def track(self, frame):
        if frame.stamp in self.silent:
            return None
        self.first = frame.stamp if self.first is None else self.first
        return PoseEstimate(self.start @ ahead(2e-9 * (frame.stamp - self.first)))


def ahead(metres):
    return rigid(translation=np.array([metres, 0, 0]))


def frames(posed=False):
    times = np.full(len(WALL), 0.05, np.float32)
    return [Frame(n * 10**8, "", WALL, (), ahead(n) if posed else None, times, anchored=posed) for n in range(4)]


@pytest.mark.parametrize("posed", [False, True])
def test_a_source_places_and_deskews_the_scans_in_place_of_any_given_poses(posed):
    odometry = Odometry(stats := RunStats(), source=Wheels())
    odometry.set_initial_pose(START)
    *_, last = map(odometry.locate, frames(posed))
    np.testing.assert_allclose(last.world_from_sensor, START @ ahead(0.6), atol=1e-9)
    np.testing.assert_allclose(last.points[:, 0], 10.1, atol=1e-4)
    assert stats.chosen["poses"] == "Wheels" and not last.frame.anchored


def test_frames_that_a_source_cannot_place_are_skipped_and_counted():
    odometry = Odometry(stats := RunStats(), START, source=Wheels(silent=(0, 2 * 10**8)))
    scans = list(map(odometry.locate, frames()))
    assert [scan is not None for scan in scans] == [False, True, False, True]
    np.testing.assert_allclose(scans[3].world_from_sensor, START @ ahead(0.4), atol=1e-9)
    assert stats.dropped == {"scan: no pose": 2}


def test_a_new_initial_pose_holds_after_a_closed_loop():
    odometry, given = Odometry(RunStats(), up="poses"), frames(posed=True)
    odometry.locate(given[0])
    odometry.set_correction(invert(START) @ ahead(3))
    odometry.set_initial_pose(START)
    *_, last = map(odometry.locate, given[1:])
    np.testing.assert_allclose(last.world_from_sensor, START @ ahead(2), atol=1e-9)


def test_a_stored_map_needs_poses_or_an_initial_pose():
    odometry, frame = Odometry(RunStats(), world_from_poses=np.eye(4), source=Wheels()), frames()[0]
    with pytest.raises(InputError, match="set_initial_pose"):
        odometry.locate(frame)
    odometry.set_initial_pose(START)
    np.testing.assert_allclose(odometry.locate(replace(frame, stamp=1)).world_from_sensor, START)


def test_a_mapper_follows_the_source_that_it_is_given():
    mapper = Mapper(quick_config(**{"splatting.steps": 0}), models=fake_models(), odometry=Wheels())
    mapper.set_initial_pose(START)
    for frame in small_street(3):
        mapper.add(frame)
    np.testing.assert_allclose(mapper.snapshot().trajectory.poses[0], START, atol=1e-9)
    mapper.flush()
    np.testing.assert_allclose(mapper.snapshot().trajectory.poses[-1], START @ ahead(0.4), atol=1e-6)
