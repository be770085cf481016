"""The active map never takes a jump of the given poses, and the outputs end up in their frame."""

from dataclasses import replace

import numpy as np
import pytest
import recordings as rec
from fakes import fake_models
from mountings import OFFICE, looking, pose, remounted
from scenes import quick_config, small_street
from scipy.spatial import cKDTree

from panogs_ros import Mapper
from panogs_ros.core.geometry import invert, separation, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.odometry.corrected_path import CorrectedPath
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.store.records import offload_to_temporary_file

JUMPS = {"sideways": pose(at=(0, 0.9, 0)), "a turn": pose(yaw=4), "far": pose(yaw=120, at=(300, -40, 2))}
SETTINGS = {"splatting.steps": 0, "splatting.final_passes": 0, "classes": "car, tree, road"}


@pytest.fixture(scope="module")
def street():
    return list(small_street(12))


def jumping(frames, jump, odom, when=range(6, 1000)):
    return [
        replace(
            remounted(frame, world=jump if n in when else np.eye(4)),
            odom_from_sensor=frame.world_from_sensor if odom else None,
        )
        for n, frame in enumerate(frames)
    ]


def smooth_path(frames):
    odometry = Odometry(RunStats())
    scans = [odometry.locate(frame) for frame in frames]
    np.testing.assert_allclose([s.world_from_sensor for s in scans], [f.world_from_sensor for f in frames], atol=1e-6)
    return np.array([scan.corrected(np.eye(4)).world_from_sensor for scan in scans])


def mapped(frames, **settings):
    mapper = Mapper(quick_config(**SETTINGS | settings), models=fake_models())
    for frame in frames:
        mapper.add(frame)
    return mapper


@pytest.mark.parametrize(("odom", "metres"), [(True, 1e-6), (False, 0.1)], ids=["with odom", "without"])
@pytest.mark.parametrize("when", [range(6, 12), range(6, 7)], ids=["for good", "for one scan"])
@pytest.mark.parametrize("jump", JUMPS)
def test_the_smooth_path_does_not_jump(street, jump, when, odom, metres):
    """Without odom, two sweeps give the step between their middles. This robot gathers speed fast, so it differs."""
    path = smooth_path(jumping(street, JUMPS[jump], odom, when))
    np.testing.assert_allclose(path, [frame.world_from_sensor for frame in street], atol=metres)


def test_a_localiser_that_finds_its_place_at_the_second_scan(street):
    path = smooth_path(jumping(street, JUMPS["far"], False, range(1, 12)))
    np.testing.assert_allclose(path, [frame.world_from_sensor for frame in street], atol=0.15)  # a voxel


def test_a_depth_cameras_jump_is_found_from_its_scans():
    frames = [looking(OFFICE, pose(0, 25, 30 + 2 * n, (0.02 * n, 0, 1.4)), seconds=n / 10) for n in range(9)]
    path = smooth_path(jumping(frames, pose(yaw=3, at=(0.2, 0.1, 0)), odom=False))
    np.testing.assert_allclose(path, [frame.world_from_sensor for frame in frames], atol=0.01)


def test_sudden_steps_that_are_real_are_left_alone(street):
    frames = [replace(street[n], stamp=step * 10**8, images=()) for step, n in enumerate([0, 1, 2, 8, 9, 4, 4, 11])]
    np.testing.assert_array_equal(smooth_path(frames), [frame.world_from_sensor for frame in frames])


def test_an_odom_frame_that_is_reset_moves_nothing(street):
    reset = jumping(street, JUMPS["far"], odom=False)
    frames = [replace(f, odom_from_sensor=other.world_from_sensor) for f, other in zip(street, reset, strict=True)]
    np.testing.assert_array_equal(smooth_path(frames), [frame.world_from_sensor for frame in street])


def test_a_localiser_that_undoes_drift_all_the_time_keeps_the_smooth_frame_in_place(street):
    """Else a robot that stays in one hall would smear its map with all the drift of its wheels."""
    frames = []
    for step in range(400):
        true, odom = pose(at=(0.25 * step, 0, 1.7)), pose(at=(0.25 * step, 0.0075 * step, 1.7))
        given = pose(at=(0, -0.075 * (step // 10), 0)) @ odom
        frames.append(replace(street[0], stamp=step * 10**8, images=(), world_from_sensor=given, odom_from_sensor=odom))
    path = smooth_path(frames)
    assert separation(path[-1], true)[0] < 0.6  # Odometry is 3 m off.
    assert abs(np.diff(path[:, 1, 3])).max() < 0.02


def test_a_bags_images_are_placed_in_the_smooth_frame(tmp_path):
    links = [
        rec.Sent("/tf", t, rec.tf(t, ("map", "odom", JUMPS["sideways"] if t > 0.5 else np.eye(4))))
        for t in rec.pose_times()
    ]
    pictures = rec.camera(times=np.arange(rec.SCANS) / 10 + 0.04)
    frames, _ = rec.read(tmp_path, rec.drive(rec.IMAGE, rec.INFO) + pictures + links)
    odometry = Odometry(RunStats())
    for number, frame in enumerate(frames):
        scan = odometry.locate(frame).corrected(np.eye(4))
        np.testing.assert_allclose(transform(scan.world_from_sensor, scan.points), rec.LANDMARKS, atol=2e-3)
        camera = rec.world_from_lidar(number / 10 + 0.04) @ invert(rec.CAMERA_FROM_LIDAR)
        np.testing.assert_allclose(scan.world_from_cameras[0], camera, atol=2e-3)


@pytest.mark.parametrize("jump", ["sideways", "far"])
def test_the_map_is_the_clean_one_in_the_final_frame(street, jump):
    clean, known = mapped(street).finish(), mapped(jumping(street, JUMPS[jump], odom=True)).finish()
    np.testing.assert_allclose(known.trajectory.poses, JUMPS[jump] @ clean.trajectory.poses, atol=1e-6)
    assert len(known.cloud().points) == pytest.approx(len(clean.cloud().points), rel=0.001)
    distances, _ = cKDTree(known.cloud().points).query(transform(JUMPS[jump], clean.cloud().points))
    assert np.percentile(distances, 99) < 0.001
    assert len(known.contents.dynamic_objects.tracks.stamps) == len(clean.contents.dynamic_objects.tracks.stamps)


def test_a_run_goes_on_from_a_checkpoint_after_a_jump(street):
    frames = [remounted(frame, world=pose(180)) for frame in jumping(street, JUMPS["sideways"], False, range(2, 12))]
    first = mapped(frames[:9], **{"motion.enabled": False})
    contents, work = first.builder.checkpoint(first.vocabulary)
    resumed = mapped([], **{"motion.enabled": False})
    resumed.resume(contents, offload_to_temporary_file(work), frames[:9])
    for frame in frames[9:]:
        first.add(frame)
        resumed.add(frame)
    np.testing.assert_allclose(resumed.builder.path.poses, first.builder.path.poses, atol=1e-9)
    np.testing.assert_allclose(resumed.finish().trajectory.poses, first.finish().trajectory.poses, atol=1e-9)


def test_finished_submaps_move_with_a_correction():
    street = small_street(40)
    frames = [replace(street.frame(n), images=()) for n in range(0, 40, 2)]
    settings = {"mapping.lidar_range": 8, "motion.enabled": False}
    known = mapped(jumping(frames, JUMPS["far"], True, range(18, 20)), **settings).snapshot()
    assert len(known.contents.submaps) > 1
    clean = mapped(frames, **settings).snapshot()
    np.testing.assert_allclose(known.cloud().points, transform(JUMPS["far"], clean.cloud().points), atol=1e-3)


def test_a_correction_after_a_long_way_is_spread_and_leaves_the_old_map_where_it_was():
    route = CorrectedPath(np.zeros(3), reach=40)
    for row in range(400):
        route.add(row, pose(at=(row, 0, 0)))
        if row >= 200:
            route.relocate(pose(at=(0, 1.5, 0)), radius=46)
        if route.advance(row) and route.graph.is_localised:
            route.graph.solve(radius=46)
    sideways = route.trajectory().poses[:, 1, 3]
    np.testing.assert_allclose(sideways[:120], 0, atol=0.1)
    np.testing.assert_allclose(sideways[280:], 1.5, atol=0.1)
    assert abs(np.diff(sideways)).max() < 0.04
