"""The data sets that come as folders."""

import shutil
from functools import partial

import dataset_folders as made
import numpy as np
import pytest
from scipy.spatial import cKDTree
from shared_data import SHARED, needs_shared

from panogs_ros.config.loading import load_config
from panogs_ros.core.frame import UnreadableImageError
from panogs_ros.core.geometry import rigid, transform
from panogs_ros.errors import InputError
from panogs_ros.ingest.pose_files import read_poses, read_tum, write_tum
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.sources import open_source

RGBD = {
    "exported": made.write_scannet,
    "flat": partial(made.write_scannet, flat=True),
    "sens": made.write_sens,
    "replica": made.write_replica,
    "tum": made.write_tum,
}


def opened(path, **settings):
    return open_source(path, config=load_config(None, {"input": settings}))


@pytest.mark.parametrize("layout", RGBD)
def test_depths_lie_on_the_walls_and_colours_on_the_depths(tmp_path, layout):
    source = opened(RGBD[layout](tmp_path, range(5)), stride=2)
    scans = list(map(Odometry(source.stats).locate, source))
    assert len(source) == len(scans) == 3
    for scan, number in zip(scans, (0, 2, 4), strict=True):
        assert scan.frame.sensor == "depth"
        assert scan.world_from_sensor == pytest.approx(made.world_from_sensor(number), abs=1e-4)
        points, image = transform(scan.world_from_sensor, scan.points), scan.frame.images[0]
        assert np.abs((np.abs(points) - made.ROOM).max(1)).max() < 0.002
        pixels, inside = image.camera.project(transform(np.linalg.inv(scan.world_from_cameras[0]), points))
        u, v = np.rint(pixels[inside]).astype(int).T
        assert np.abs(image.pixels[v, u] - made.paint(points[inside])[0].astype(int)).mean() < 20  # 90 at random
    assert source.trajectory().poses == pytest.approx(np.array([scan.world_from_sensor for scan in scans]))


def test_case_19_scannet_frames_come_in_numeric_order_and_lost_poses_are_counted(tmp_path):
    made.write_scannet(tmp_path, [2, 3, 10, 11, 12, 100])
    (tmp_path / "pose/3.txt").write_text("-inf -inf -inf -inf\n" * 4)
    (tmp_path / "pose/11.txt").unlink()
    (tmp_path / "depth/12.png").write_bytes(b"cut")
    (tmp_path / "color/10.jpg").unlink()
    source = opened(tmp_path)
    for _ in range(2):
        assert [(frame.name, len(frame.images)) for frame in source] == [("2", 1), ("10", 0), ("100", 1)]
        assert source.stats.dropped == {"scan: no pose": 2, "scan: unreadable file": 1, "image: missing": 1}


def test_scannet_intrinsics_of_another_size_are_refused(tmp_path):
    made.write_scannet(tmp_path, [0])
    np.savetxt(tmp_path / "intrinsic/intrinsic_color.txt", rigid(made.COLOR.resized(1296, 968).matrix))
    with pytest.raises(InputError, match="Scale the intrinsics"):
        opened(tmp_path)


def test_a_cut_sens_file_gives_its_whole_frames(tmp_path):
    file = made.write_sens(tmp_path, range(3))
    file.write_bytes(file.read_bytes()[:-100])
    source = opened(tmp_path)
    assert len(list(source)) == 2
    assert "2 of its 3 frames" in source.stats.notices[0]
    file.write_bytes(b"<html>")
    with pytest.raises(InputError, match="Download it again"):
        opened(file)


@pytest.mark.parametrize("raw", [False, True])
def test_kitti_points_fall_on_the_pixels_of_its_own_formula(tmp_path, raw):
    frames = list(opened(made.write_kitti(tmp_path / "drive", raw=raw)))
    image, points = frames[1].images[0], frames[1].points
    u, v, w = made.KITTI_P2 @ made.KITTI_TR @ np.c_[points, np.ones(len(points))].T
    pixels, inside = image.camera.project(transform(image.camera_from_sensor, points))
    assert inside.sum() > 100
    assert pixels[inside] == pytest.approx(np.c_[u / w, v / w][inside])
    assert tuple(image.pixels[0, 0]) == (11, 0, 0)
    assert frames[1].stamp - frames[0].stamp == 100_000_000
    if raw:
        assert (frames[1].stamp, image.stamp - frames[1].stamp) == (1317042272_100000007, 10_000_000)
        assert (np.sign(frames[1].point_times) == -np.sign(points[:, 1])).all()  # the left is swept first
    else:
        assert frames[2].world_from_sensor == pytest.approx(made.world_from_sensor(2))


def test_case_18_calibration_without_tr_names_the_download(tmp_path):
    calibration = made.write_kitti(tmp_path) / "calib.txt"
    calibration.write_text(calibration.read_text().splitlines()[0])
    with pytest.raises(InputError, match=r"no Tr line.*data_odometry_calib\.zip"):
        opened(tmp_path)


def test_case_18_surplus_poses_and_times_are_ignored(tmp_path):
    made.write_kitti(tmp_path, 5)
    for number in (0, 3, 4):
        (tmp_path / f"velodyne/00000{number}.bin").unlink()
    frames = list(opened(tmp_path))
    assert [frame.name for frame in frames] == ["000001", "000002"]
    assert frames[0].world_from_sensor == pytest.approx(made.world_from_sensor(1))


def test_one_bad_kitti_file_costs_one_frame(tmp_path):
    made.write_kitti(tmp_path)
    (tmp_path / "velodyne/000000.bin").write_bytes(b"12345")
    (tmp_path / "image_2/000001.png").write_bytes(b"12345")
    source = opened(tmp_path)
    first, second = source
    assert source.stats.dropped == {"scan: unreadable file": 1}
    assert second.images[0].pixels.shape == (120, 160, 3)
    with pytest.raises(UnreadableImageError):
        first.images[0].decode()


@pytest.mark.parametrize(("part", "fix"), [("velodyne", "Velodyne data"), ("image_2", "images")])
def test_half_a_kitti_download_names_the_other_half(tmp_path, part, fix):
    shutil.rmtree(made.write_kitti(tmp_path) / part)
    with pytest.raises(InputError, match=f"Download .*{fix}"):
        opened(tmp_path)


def test_poses_can_be_dropped_or_replaced_without_loss_of_precision(tmp_path):
    made.write_kitti(tmp_path)
    assert all(frame.world_from_sensor is None for frame in opened(tmp_path, poses="None"))
    poses = np.array([made.world_from_sensor(number) for number in range(3)])
    poses[:, :2, 3] += (500_000.123456, 5_400_000.654321)
    write_tum(tmp_path / "utm.tum", np.arange(3) * 10**8, poses)
    given = [frame.world_from_sensor for frame in opened(tmp_path, poses=str(tmp_path / "utm.tum"))]
    assert np.abs(given - poses).max() < 1e-7


def test_pose_files_as_people_save_them(tmp_path):
    file = tmp_path / "poses.csv"
    file.write_bytes(
        b"\xef\xbb\xbf#\r\n1700000000.000000002, 2, 0, 0, 0, 0, 0, 1\r\n\r\n1e9\t1 0 0 0 0 0 1\r\n5 0 0 0 0 0 0 0\r\n"
    )
    trajectory = read_tum(file)
    assert trajectory.stamps.tolist() == [10**18, 1700000000_000000002]
    assert trajectory.poses[:, 0, 3].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3", "3 numbers a line"),
        ("1e18 0 0 0 0 0 0 1", "too large"),
        ("1 2\n3", "as many"),
        ("", "0 numbers"),
        ("time x", "'time'"),
    ],
)
def test_a_bad_pose_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_poses(tmp_path / "poses.txt")


@needs_shared
def test_real_kitti_scans_meet_under_their_poses():
    first, *_, last = opened(SHARED / "data/semantickitti/sequences/00", stride=3)
    near = last.points[::20][(np.linalg.norm(last.points[::20], axis=1) < 15) & (last.points[::20, 2] > -1)]
    distances, _ = cKDTree(transform(first.world_from_sensor, first.points)).query(
        transform(last.world_from_sensor, near)
    )
    assert np.median(distances) < 0.1
