"""Placing scans: by given poses, by ICP, by a depth camera's pictures, and in a known cloud."""

import subprocess
import sys
from dataclasses import replace

import dataset_folders as made
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shared_data import SHARED, needs_shared

from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import invert, rigid, separation, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.odometry.localiser import Odometry, replay
from panogs_ros.odometry.registration import refine_pose
from panogs_ros.simulation import Lidar, Street
from panogs_ros.sources import open_source


@pytest.fixture(scope="module")
def sweeps():
    """Frames with their truth, from a robot that is already at speed."""
    street = Street(mounts=[], lidar=Lidar(columns=540), speed=8)
    return [street.sweep(index) for index in range(10, 24)]


def end_error(poses, truths):
    return separation(invert(poses[0]) @ poses[-1], invert(truths[0]) @ truths[-1])


@pytest.mark.parametrize("dropped", [(), (3, 4, 5, 6), (5, 6, 7, 8), (7, 8, 9, 10)])
def test_odometry_follows_a_drive(sweeps, dropped):
    frames, truths = zip(*(sweep for index, sweep in enumerate(sweeps) if index not in dropped), strict=True)
    stats = RunStats()
    poses = [scan.world_from_sensor for scan in map(Odometry(stats).locate, frames)]
    metres, angle = end_error(poses, [truth.world_from_sensor for truth in truths])
    assert metres < 0.15  # over 10 m
    assert angle < 0.02
    assert stats.chosen["poses"] == "scan registration"


def test_the_next_scan_is_foreseen_to_within_a_voxel():
    odometry, errors = Odometry(RunStats()), []
    for frame in Street(12, lidar=Lidar(16, 720)):
        foreseen, scan = odometry.foresee(frame), odometry.locate(frame)
        if foreseen:
            errors.append(np.linalg.norm((foreseen.world_from_sensor - scan.world_from_sensor)[:3, 3]))
    assert len(errors) == 10
    assert np.median(errors) < 0.12


def test_given_poses_deskew_on_both_passes(sweeps):
    frames = [replace(frame, world_from_sensor=truth.world_from_sensor) for frame, truth in sweeps]
    first = list(map(Odometry(RunStats()).locate, frames))
    second = list(replay(frames, [f.stamp for f in frames[1:]], [f.world_from_sensor for f in frames[1:]]))
    assert len(second) == len(first) - 1

    def error(points):
        return np.linalg.norm(transform(frames[6].world_from_sensor, points) - sweeps[6][1].points, axis=1).mean()

    assert error(frames[6].points) > 0.2
    assert max(error(first[6].points), error(second[5].points)) < 0.06


def test_bad_scans_are_skipped_and_counted(sweeps):
    a, b, c = (replace(frame, world_from_sensor=truth.world_from_sensor) for frame, truth in sweeps[:3])
    frames = [replace(a, points=a.points * np.nan), b, a, b, replace(c, world_from_sensor=None), c]
    odometry = Odometry(stats := RunStats())
    assert [odometry.locate(frame) is not None for frame in frames] == [False, True, False, False, False, True]
    assert stats.dropped == {"scan: empty": 1, "scan: time went back": 2, "scan: no pose": 1}


def test_equal_point_times_and_shapeless_scans_do_not_abort():
    odometry, line = Odometry(RunStats()), np.outer(np.linspace(1, 9, 50), (1, 0, 0)).astype("f4")
    for number, points in enumerate([line, line, line + 500, np.ones_like(line), line]):
        scan = odometry.locate(Frame(number * 10**8, "", points, point_times=np.zeros(50, "f4")))
        assert np.isfinite(scan.world_from_sensor).all()


def test_a_start_moves_the_whole_trajectory(sweeps):
    start, frames = made.world_from_sensor(200), [frame for frame, _ in sweeps[:3]]
    plain, moved = (list(map(Odometry(RunStats(), place).locate, frames))[-1] for place in (None, start))
    assert moved.world_from_sensor == pytest.approx(start @ plain.world_from_sensor)


def test_a_depth_camera_is_followed_along_a_flat_wall(tmp_path):
    """Its depths alone show no motion there."""
    frames = list(open_source(made.write_replica(tmp_path, range(10))))
    odometry = Odometry(RunStats())
    poses = [odometry.locate(replace(frame, world_from_sensor=None)).world_from_sensor for frame in frames]
    assert end_error(poses, [frame.world_from_sensor for frame in frames])[0] < 0.05  # of 0.27 m


def test_a_rough_pose_is_refined_and_a_wrong_one_refused(sweeps):
    cloud, truth = np.concatenate([truth.points for _, truth in sweeps[::3]]), sweeps[4][1]
    points = transform(invert(truth.world_from_sensor), truth.points)
    slip = rigid(Rotation.from_euler("z", 9, degrees=True).as_matrix(), np.array([0.8, -0.6, 0.1]))
    fit = refine_pose(points, cloud, truth.world_from_sensor @ slip)
    assert fit.fits
    assert separation(fit.world_from_sensor, truth.world_from_sensor)[0] < 0.1
    for turns in (7, 1000):
        far = rigid(Rotation.from_euler("z", 70, degrees=True).as_matrix(), np.array([turns, 0, 0]))
        assert not refine_pose(points, cloud, truth.world_from_sensor @ far).fits


@needs_shared
@pytest.mark.parametrize("sequence", ["00", "02", "04", "07"])
def test_bags_of_real_sequences_end_within_half_a_metre(tmp_path, sequence):
    folder, bag = SHARED / "data/semantickitti/sequences" / sequence, tmp_path / "drive.bag"
    subprocess.run([sys.executable, SHARED / "tools/kitti_to_bag.py", folder, bag], check=True)
    poses = [scan.world_from_sensor for scan in map(Odometry(RunStats()).locate, open_source(bag))]
    assert end_error(poses, open_source(folder).trajectory().poses)[0] < 0.5
