"""Odometry where it is hard: tight places, corridors, traffic, and scenes that show no motion at all."""

from dataclasses import replace

import numpy as np
import pytest
from fakes import fake_models
from queue_scene import Queue
from scenes import quick_config, small_street
from shared_data import SHARED, needs_shared
from yard import Yard

from panogs_ros import Mapper
from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import invert
from panogs_ros.core.run_stats import RunStats
from panogs_ros.odometry.tracker import Tracker
from panogs_ros.simulation import Corridor, Lidar, Street
from panogs_ros.simulation.corridor import VLP16
from panogs_ros.simulation.parts import part
from panogs_ros.sources import open_source


class Garage(Street):
    """The drive starts in a hall 4.4 m wide, whose door is 8 m ahead. `inwards`, it is played backwards."""

    def __init__(self, frames, inwards):
        super().__init__(frames, mounts=[], lidar=VLP16)
        self.inwards = inwards

    def pose(self, time):
        return super().pose(self.frames / 10 - np.asarray(time) if self.inwards else time)

    def scene(self, time):
        walls = [part("building", (0, y, 1.5), (16, 0.3, 3)) for y in (-2.2, 2.2)]
        back, roof = part("building", (-8, 0, 1.5), (0.3, 4.4, 3)), part("building", (0, 0, 3), (16, 4.4, 0.3))
        return np.concatenate([*walls, back, roof, super().scene(time)])


class Field(Street):
    def scene(self, time):
        return part("grass", (0, 0, -0.5), (400, 400, 1))


def sweeps(simulator, first=0):
    pairs = map(simulator.sweep, range(first, len(simulator)))
    return [replace(frame, world_from_sensor=truth.world_from_sensor) for frame, truth in pairs]


def follow(frames, since=0):
    """Tracks the frames without their poses. Gives the worst error of the path from frame `since` on, in metres."""
    tracker = Tracker(frames[0], frames[0].points, frames[0].point_times, stats := RunStats())
    poses = [np.eye(4), *(tracker.track(frame, frame.points, frame.point_times) for frame in frames[1:])]
    found, true = (invert(path[since]) @ path[since:] for path in (poses, [one.world_from_sensor for one in frames]))
    return np.linalg.norm((found - true)[:, :3, 3], axis=1).max(), tracker, stats


def within(frame, metres):
    near = np.linalg.norm(frame.points, axis=1) < metres
    times = None if frame.point_times is None else frame.point_times[near]
    return replace(frame, points=frame.points[near], point_times=times, intensities=None)


@pytest.mark.parametrize("inwards", [False, True])
def test_odometry_follows_a_drive_between_a_garage_and_the_street(inwards):
    error, _, stats = follow(sweeps(Garage(60, inwards)))
    assert error < 0.25  # of 22 m
    assert not stats.faults


@needs_shared
@pytest.mark.parametrize(("sequence", "tight"), [("00", [0]), ("04", [0]), ("02", [0, 1, 2]), ("04", [4])])
def test_real_scans_that_reach_only_five_metres_do_not_spoil_the_others(sequence, tight):
    source = open_source(SHARED / "data/semantickitti/sequences" / sequence)
    frames = [replace(frame, points=frame.points[::5]) for frame in source]
    frames = [within(frame, 5) if index in tight else frame for index, frame in enumerate(frames)]
    error, _, stats = follow(frames, since=len(tight) if 0 in tight else 0)
    assert error < 0.15
    assert not stats.faults


@pytest.mark.parametrize(
    ("first", "options"),
    [
        (0, {}),
        (20, {"width": 1.8, "lidar_height": 0.35, "speed": 1.5, "lidar": Lidar(16, 1800, (-0.262, 0.262), 0.03)}),
        (0, {"width": 3.5, "spacing": 10, "speed": 0.4}),
    ],
    ids=["office", "narrow, noisy and at speed", "wide and slow"],
)
def test_sixteen_beams_follow_a_corridor_by_its_recesses(first, options):
    error, tracker, stats = follow(sweeps(Corridor(70, mounts=[], **options), first))
    assert error < 0.15
    assert tracker.constrained
    assert not stats.faults


@pytest.mark.parametrize(
    ("scene", "free"),
    [
        (Corridor(14, mounts=[], spacing=None), [0]),
        (Corridor(14, mounts=[], spacing=None, width=9, height=6, lidar_height=1.7, speed=10, lidar=Lidar()), [0]),
        (Field(14, mounts=[]), [0, 1, 5]),
    ],
    ids=["smooth corridor", "road tunnel", "open field"],
)
def test_a_scene_that_shows_no_motion_is_named(scene, free):
    _, tracker, stats = follow(sweeps(scene))
    assert "too little shape" in stats.faults["odometry"]
    assert not tracker.constrained
    strengths, directions = np.linalg.eigh(tracker.information)
    assert np.count_nonzero(strengths < 1e-3) == len(free)
    assert abs(np.linalg.det(directions[free, : len(free)])) > 0.8


def test_a_street_fixes_the_pose_to_a_few_centimetres():
    _, tracker, _ = follow(sweeps(Street(4, mounts=[])))
    deviations = np.sqrt(np.diag(np.linalg.inv(tracker.information)))
    assert 0.001 < deviations[:3].min() < deviations[:3].max() < 0.05
    assert deviations[3:].max() < 0.002


def test_a_depth_camera_that_sees_one_wall_and_has_no_pictures_is_named():
    wall = np.random.default_rng(0).uniform((2, -1, -0.8), (2.005, 1, 0.8), (12, 5000, 3)).astype("f4")
    frames = [
        Frame(k * 10**8, "", points, sensor="depth", world_from_sensor=np.eye(4)) for k, points in enumerate(wall)
    ]
    assert "odometry" in follow(frames)[2].faults


@pytest.mark.parametrize(
    "queue",
    [Queue(40, VLP16), Queue(40, Lidar(), 0.5), Queue(40, Lidar(), dense=True, truck_start=-10)],
    ids=["16 beams", "at a crawl", "among vans"],
)
def test_a_queue_that_moves_along_does_not_hold_odometry(queue):
    error, _, stats = follow(sweeps(queue))
    assert error < 0.15  # of up to 4.3 m
    assert not stats.faults


def test_sixteen_beams_follow_a_yard_whose_walls_are_far():
    """At 40 m the beams are further apart than a voxel."""
    error, _, stats = follow(sweeps(Yard(1.5, speed=2, lidar=VLP16)))
    assert error < 0.1
    assert not stats.faults


def test_a_robot_that_swerves_hard_is_followed():
    """Its turn rate changes by up to 0.8 rad/s from one scan to the next."""
    error, _, stats = follow(sweeps(Street(20, mounts=[], lidar=Lidar(columns=270), speed=12)))
    assert error < 0.4  # of 20 m
    assert not stats.faults


def test_a_view_that_opens_is_a_keyframe_at_once():
    """Else the image of a first scan that reaches 5 m would be the only one of a robot that hardly moves."""
    first, *others = small_street(3, speed=0.1, image_size=(96, 64))
    mapper = Mapper(quick_config(**{"splatting.steps": 0}), models=fake_models())
    for frame in (within(first, 5), *others):
        mapper.add(frame)
    mapper.finish()
    assert mapper.stats.counts["keyframes"] == 2
