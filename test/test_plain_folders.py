"""Folders of scans and images that follow no data set's layout, and KITTI's layouts from other cars."""

import json
import shutil
from dataclasses import replace

import cv2
import dataset_folders as made
import numpy as np
import pytest
from mcap.writer import Writer
from plyfile import PlyData, PlyElement
from pypcd4 import PointCloud
from recordings import CAMERA, CAMERA_FROM_LIDAR, assert_same_map, opened, picture, seen, stamp, world_from_lidar
from scipy.spatial.transform import Rotation

from panogs_ros.config.input import InputSettings
from panogs_ros.core.geometry import invert, rigid
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, write_calibration
from panogs_ros.ingest.lens import Lens
from panogs_ros.ingest.pose_files import write_tum
from panogs_ros.inspection import inspect
from panogs_ros.sources.bag.file_streams import find_streams

TIMES = np.arange(6) / 10
RIG = [CameraCalibration("", Lens(CAMERA), CAMERA_FROM_LIDAR)]


def write_scan(file, points, width=4):
    file.parent.mkdir(parents=True, exist_ok=True)
    points = points.astype("f4")
    if file.suffix == ".pcd":
        PointCloud.from_xyz_points(points).save(file)
    elif file.suffix == ".ply":
        PlyData([PlyElement.describe(np.rec.fromarrays(points.T, names="x,y,z"), "vertex")]).write(file)
    elif file.suffix == ".npy":
        np.save(file, points)
    else:
        np.pad(points, ((0, 0), (0, width - 3))).tofile(file)


def write_folder(folder, scan="scans/{n}.pcd", image="camera/{n}.png", image_times=TIMES):
    """In the names, {n} is the frame's number, {s} its time in seconds and {ns} in nanoseconds."""

    def named(pattern, number, time):
        file = folder / pattern.format(n=number, s=f"{1_700_000_000 + time:.6f}", ns=stamp(time))
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    for number, time in enumerate(TIMES):
        write_scan(named(scan, number, time), seen(time))
    for number, time in enumerate(image_times):
        cv2.imwrite(str(named(image, number, time)), picture(time)[..., ::-1])
    stamps = np.array([stamp(time) - stamp(0) * ("{n}" in scan) for time in TIMES])
    write_tum(folder / "poses.txt", stamps, np.array([world_from_lidar(time) for time in TIMES]))
    write_calibration(folder / "calibration.yaml", RIG)
    return folder


def assert_is_the_drive(source, names, mounts=None):
    frames = list(source)
    assert [frame.name for frame in frames] == names
    numbered = [replace(frame, name=f"{number:06d}") for number, frame in enumerate(frames)]
    assert_same_map(numbered, range(len(names)), mounts=mounts)


@pytest.mark.parametrize("scan", ["scans/{n}.pcd", "velodyne/{n}.bin", "lidar/top/{n}.ply", "{n}.npy"])
def test_a_plain_folder_is_read_with_its_calibration_and_poses(scan, tmp_path):
    assert_is_the_drive(opened(write_folder(tmp_path, scan)), list("012345"))
    found = inspect([tmp_path], InputSettings())
    assert (found.scans, found.lacking, found.cameras[0].name) == (6, [], "/camera/image")
    assert found.chosen["times"].startswith("assumed")


def test_names_that_are_times_pair_a_faster_camera(tmp_path):
    write_folder(tmp_path, "scans/scan_{ns}.pcd", "camera/{s}.png", np.arange(0.01, 0.5, 0.04))
    assert_is_the_drive(opened(tmp_path), [f"scan_{stamp(time)}" for time in TIMES])


def test_numbered_files_of_different_rates_need_their_times(tmp_path):
    write_folder(tmp_path, image_times=(times := np.arange(0, 0.5, 0.04)))
    with pytest.raises(InputError, match=r"0\.5 s of /scans/points, 1\.2 s of /camera/image.*times\.txt"):
        opened(tmp_path)
    np.savetxt(tmp_path / "camera/times.txt", times)
    assert_is_the_drive(opened(tmp_path), list("012345"))


def test_each_camera_of_a_folder_has_its_own_entry(tmp_path):
    shutil.copytree(write_folder(tmp_path) / "camera", tmp_path / "rear")
    mounts = {"camera": CAMERA_FROM_LIDAR, "rear": CAMERA_FROM_LIDAR @ np.diag([-1, -1, 1, 1])}
    write_calibration(file := tmp_path / "rig.yaml", [CameraCalibration(n, Lens(CAMERA), m) for n, m in mounts.items()])
    assert_is_the_drive(opened(tmp_path, calibration=str(file)), list("012345"), mounts)


def test_bin_files_of_five_numbers_a_point_are_told_by_their_sizes(tmp_path):
    write_folder(tmp_path, "scans/{n}.bin")
    for number, time in enumerate(TIMES):
        write_scan(tmp_path / f"scans/{number}.bin", seen(time)[number:], width=5)
    np.testing.assert_allclose(next(iter(opened(tmp_path))).points, seen(0), atol=1e-5)


def test_a_damaged_file_costs_one_frame_and_a_missing_calibration_is_asked_for(tmp_path):
    (write_folder(tmp_path) / "scans/2.pcd").write_bytes(b"cut")
    source = opened(tmp_path)
    assert [frame.name for frame in source] == list("01345")
    assert source.stats.dropped == {"scan: corrupt message": 1}
    (tmp_path / "calibration.yaml").unlink()
    with pytest.raises(InputError, match=r"(?s)input\.calibration=FILE.*intrinsics.*camera_from_lidar"):
        opened(tmp_path)


def test_nuscenes_a_video_and_ouster_packets_get_the_step_that_converts_them(tmp_path):
    (tmp_path / "nuscenes/v1.0-mini").mkdir(parents=True)
    (tmp_path / "nuscenes/v1.0-mini/calibrated_sensor.json").write_text("[]")
    (tmp_path / "front.mp4").touch()
    with (tmp_path / "ouster.mcap").open("wb") as file:
        (writer := Writer(file)).start("ros2")
        schema = writer.register_schema("ouster_sensor_msgs/msg/PacketMsg", "", b"")
        writer.add_message(writer.register_channel("/ouster/lidar_packets", "cdr", schema), 1, b"", 1)
        writer.finish()
    steps = {
        "nuscenes": r"nuscenes2bag --scene_number 0061 --dataroot \S+ --version v1\.0-mini",
        "front.mp4": "ffmpeg -i",
        "ouster.mcap": r"ros2 launch ouster_ros replay\.launch\.xml bag_file:=",
    }
    for name, step in steps.items():
        with pytest.raises(InputError, match=step):
            opened(tmp_path / name)


def write_objects(folder, rectify):
    """KITTI's object layout. Each frame has a lens of its own."""
    for name in ("calib.txt", "poses.txt", "times.txt"):
        (made.write_kitti(folder) if name == "calib.txt" else folder).joinpath(name).unlink()
    (folder / "calib").mkdir()
    for number in range(3):
        lines = {"P2": np.c_[made.COLOR.matrix * [[1 + number], [1 + number], [1]], np.zeros(3)], "R0_rect": rectify}
        lines["Tr_velo_to_cam"] = (rigid(rectify.T) @ made.KITTI_TR)[:3]
        text = "".join(f"{key}: {' '.join(map(str, value.ravel()))}\n" for key, value in lines.items())
        (folder / f"calib/{number:06d}.txt").write_text(text + "Tr_imu_to_velo:")
    return folder


def test_kittis_object_layout_is_read_with_each_frames_calibration(tmp_path):
    frames = list(opened(write_objects(tmp_path, Rotation.from_euler("x", 0.02).as_matrix())))
    assert [frame.images[0].camera.fx for frame in frames] == [140, 280, 420]
    np.testing.assert_allclose(frames[1].images[0].camera_from_sensor, made.KITTI_TR, atol=1e-9)
    (tmp_path / "pose").mkdir()
    for number in range(3):  # as View of Delft has them
        pose = made.world_from_sensor(number) @ invert(made.KITTI_TR)
        (tmp_path / f"pose/{number:06d}.json").write_text("{}\n" + json.dumps({"mapToCamera": pose.ravel().tolist()}))
    np.testing.assert_allclose(list(opened(tmp_path))[2].world_from_sensor, made.world_from_sensor(2), atol=1e-9)


@pytest.mark.parametrize("own", ["missing", "without Tr", "for each frame"])
def test_a_given_calibration_wins_over_whatever_a_kitti_folder_has(own, tmp_path):
    folder = write_objects(tmp_path / "drive", np.eye(3))
    if own != "for each frame":
        shutil.rmtree(folder / "calib")
    if own == "without Tr":
        (folder / "calib.txt").write_text("P2: " + " ".join(map(str, made.KITTI_P2.ravel())))
    write_calibration(file := tmp_path / "rig.yaml", [replace(RIG[0], lens=Lens(replace(made.COLOR, fx=99.0)))])
    for frame in opened(folder, calibration=str(file)):
        assert frame.images[0].camera.fx == 99
        np.testing.assert_allclose(frame.images[0].camera_from_sensor, CAMERA_FROM_LIDAR, atol=1e-6)


def test_the_times_of_a_thinned_folder_are_its_own_or_said_to_be_assumed(tmp_path):
    made.write_kitti(tmp_path, 5)
    for number in (1, 3):
        (tmp_path / f"velodyne/00000{number}.bin").unlink()
    np.savetxt(tmp_path / "times.txt", [0, 1, 2])
    assert [frame.stamp for frame in opened(tmp_path)] == [0, 10**9, 2 * 10**9]
    (tmp_path / "times.txt").unlink()
    assert opened(tmp_path).stats.chosen["times"].startswith("assumed")
    assert [frame.stamp for frame in opened(tmp_path, rate=2)] == [0, 10**9, 2 * 10**9]


@pytest.mark.parametrize("decimals", [1, 6, 9])
def test_names_in_seconds_may_start_at_zero(decimals, tmp_path):
    for time in TIMES:
        write_scan(tmp_path / f"{time:.{decimals}f}.bin", seen(time))
    (stream,) = find_streams(tmp_path, 0)
    assert (stream.stamps, stream.assumed) == ([number * 10**8 for number in range(6)], False)
