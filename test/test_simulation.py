"""The simulator is the other tests' ground truth, so its sensors must agree with it and with each other."""

import numpy as np
import pytest
from pypcd4 import PointCloud

from panogs_ros.calibration.board import Board, find_corners
from panogs_ros.calibration.intrinsics import board_pose
from panogs_ros.core.geometry import invert, separation, transform
from panogs_ros.odometry.localiser import replay
from panogs_ros.simulation import BoardSession, Lidar, Street, uscilab3d_mounts, write_bag, write_uscilab3d
from panogs_ros.simulation.layout import WALKING_SPEED
from panogs_ros.simulation.uscilab3d import CLOCKS, LABEL_IDS
from panogs_ros.sources import open_source
from panogs_ros.sources.bag.recording import Recording
from panogs_ros.sources.uscilab3d import list_runs

SMALL = {"image_size": (96, 64), "lidar": Lidar(16, 360)}


def test_a_seed_fixes_the_street():
    first, again, other = (Street(3, seed=seed, **SMALL).frame(2) for seed in (0, 0, 1))
    assert np.array_equal(first.points, again.points)
    assert np.array_equal(first.images[0].pixels, again.images[0].pixels)
    assert not np.array_equal(first.images[0].pixels, other.images[0].pixels)


@pytest.mark.parametrize("index", [20, 50_000])
def test_the_street_has_every_class_however_far_it_is_driven(index):
    truth = Street(index + 1).truth(index)
    assert set(truth.names) >= {"road", "sidewalk", "grass", "building", "car", "tree", "pole", "bench", "person"}
    assert np.abs(truth.points[truth.names == "road", 2]).max() < 1e-6
    assert not truth.instances[np.isin(truth.names, ["road", "building"])].any()
    cars = [truth.points[truth.instances == car] for car in np.unique(truth.instances[truth.names == "car"])]
    assert len(cars) >= 4
    assert all(np.ptp(car, axis=0).max() < 5 for car in cars)


def test_only_the_walker_moves_and_it_keeps_its_id():
    street = Street(11, speed=0)
    before, after = street.truth(0), street.truth(10)
    assert np.array_equal(before.moving, before.names == "person")
    walker = np.bincount(before.instances[before.moving]).argmax()
    start, end = (truth.points[truth.instances == walker].mean(0) for truth in (before, after))
    assert abs(end[0] - start[0]) == pytest.approx(WALKING_SPEED, abs=0.2)


def test_a_sweep_is_skewed_by_motion_and_its_point_times_undo_that():
    street = Street(16, lidar=Lidar(16, 360, noise=0), mounts=[], posed=True)
    frames, truth = list(street), street.truth(14)
    scan = list(replay(frames, [frame.stamp for frame in frames], [frame.world_from_sensor for frame in frames]))[14]
    raw, deskewed = (transform(truth.world_from_sensor, points) for points in (scan.frame.points, scan.points))
    assert np.median(np.linalg.norm(raw - truth.points, axis=1)) > 0.1
    assert np.median(np.linalg.norm(deskewed - truth.points, axis=1)) < 0.015


def test_camera_and_lidar_see_the_board_in_one_place():
    mount = uscilab3d_mounts(640)[1]
    session = BoardSession([mount], 1, lidar=Lidar(noise=0))
    pose, pixels = board_pose(find_corners(session.picture(mount, 0), Board()), mount.lens, Board())
    frame, truth = session.sweep(0)
    on_board = transform(invert(pose) @ mount.camera_from_lidar, frame.points[truth.names == "board"])
    assert pixels < 0.2
    assert np.median(np.abs(on_board[:, 2])) < 0.005
    assert np.abs(on_board[:, :2]).max(0) == pytest.approx(Board().half + Board().square / 2, abs=0.01)


@pytest.mark.parametrize("name", ["ros2", "ros1.bag"])
def test_a_bag_holds_what_was_simulated(tmp_path, name):
    street = Street(4, **SMALL)
    frames = list(open_source(write_bag(street, tmp_path / name, odometry=True)))
    assert len(frames) == 4
    for index, (read, made) in enumerate(zip(frames, street, strict=True)):
        assert read.stamp == made.stamp
        assert np.array_equal(read.points, made.points)
        assert read.point_times == pytest.approx(made.point_times, abs=1e-6)
        assert np.array_equal(read.images[0].pixels, made.images[0].pixels)
        assert read.images[0].camera_from_sensor == pytest.approx(made.images[0].camera_from_sensor)
        assert max(separation(read.world_from_sensor, street.truth(index).world_from_sensor)) < 1e-6


def test_a_uscilab3d_run_has_five_bags_on_five_clocks_and_labelled_scans(tmp_path):
    street = Street(2, mounts=uscilab3d_mounts(64), lidar=SMALL["lidar"])
    run = write_uscilab3d(street, tmp_path)
    (bags,) = list_runs(tmp_path).values()
    recordings = [Recording([bag]) for bag in bags]
    starts = np.array([recording.bags[0].start for recording in recordings])
    assert (starts - starts[0]) / 1e9 == pytest.approx(CLOCKS, abs=0.1)
    assert [recording.counts["/velodyne_points"] for recording in recordings] == [2, 0, 0, 0, 0]
    labels = PointCloud.from_path(run / "labels" / "000001.pcd").numpy(("obj_id",)).ravel()
    assert labels.tolist() == [LABEL_IDS[name] for name in street.truth(1).names]
