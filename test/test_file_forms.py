"""Pose tables, calibration files, PCDs and CameraInfo as other tools write them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from recordings import CAMERA, CAMERA_FROM_LIDAR, INFO, camera_info, changed, drive, read
from scipy.spatial.transform import Rotation

from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import read_calibration
from panogs_ros.ingest.cloud_files import read_points
from panogs_ros.ingest.pose_files import read_poses

TURN = Rotation.from_euler("xyz", (0.1, 0.2, 0.3))
VALUES = dict(zip(("qx", "qy", "qz", "qw"), TURN.as_quat(), strict=True))
VALUES |= {"x": 1.5, "y": 2.5, "z": 3.5, "s": "1700000000.25", "ns": 1700000000_250000000}
ROS = "field.pose.pose."
TABLES = {
    "plain": "timestamp,x,y,z,qx,qy,qz,qw\n{s},{x},{y},{z},{qx},{qy},{qz},{qw}",
    "TUM's comment": "# ground truth\n# timestamp tx ty tz qx qy qz qw\n{s} {x} {y} {z} {qx} {qy} {qz} {qw}",
    "w first": "# time x y z qw qx qy qz\n{s} {x} {y} {z} {qw} {qx} {qy} {qz}",
    "other words": "# Format: time, x y z, qx qy qz qw\n{s} {x} {y} {z} {qx} {qy} {qz} {qw}",
    "groups": "# stamp position(x y z) orientation(w x y z)\n{s} {x} {y} {z} {qw} {qx} {qy} {qz}",
    "no names": "# poses of the robot, qw last\n{s},{x},{y},{z},{qx},{qy},{qz},{qw},",
    "bare w": "t x y z w x y z\n{s} {x} {y} {z} {qw} {qx} {qy} {qz}",
    "EuRoC": "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
    "v_RS_R_x [m s^-1]\n{ns},{x},{y},{z},{qw},{qx},{qy},{qz},9",
    "two time columns": "#counter,sec,nsec,x,y,z,qx,qy,qz,qw\n7,1700000000,250000000,{x},{y},{z},{qx},{qy},{qz},{qw}",
    "rostopic": f"%time,field.header.stamp,field.header.frame_id,field.child_frame_id,{ROS}position.x,{ROS}position.y,"
    f"{ROS}position.z,{ROS}orientation.x,{ROS}orientation.y,{ROS}orientation.z,{ROS}orientation.w,"
    "field.twist.twist.linear.x\n5,{ns},odom,,{x},{y},{z},{qx},{qy},{qz},{qw},9",
    "pandas": ',"Time (s)",QW,QX,QY,QZ,Pos X,Pos Y,Pos Z\n0,{s},{qw},{qx},{qy},{qz},{x},{y},{z}',
}


@pytest.mark.parametrize("form", [*TABLES, "semicolons"])
def test_a_header_says_which_column_of_a_pose_table_is_which(form, tmp_path):
    text = TABLES.get(form, TABLES["plain"]).format(**VALUES)
    (file := tmp_path / "poses.csv").write_text(text if form in TABLES else text.replace(",", ";").replace(".", ","))
    poses = read_poses(file)
    assert poses.stamps.tolist() == [VALUES["ns"]]
    np.testing.assert_allclose(poses.poses[0, :3], np.c_[TURN.as_matrix(), (1.5, 2.5, 3.5)], atol=1e-12)


def test_a_header_that_lacks_a_column_is_not_guessed_at(tmp_path):
    (file := tmp_path / "poses.csv").write_text("time,x,y,z,q0,q1,q2,q3\n1,0,0,0,1,0,0,0")
    with pytest.raises(InputError, match="no column for qx, qy, qz, qw"):
        read_poses(file)
    file.write_text('time,x,y,z,qx,qy,qz,qw\n1,0,0,0,0,0,0,1\n2,"1,000.5",0,0,0,0,0,1')
    with pytest.raises(InputError, match="too few or too many values"):
        read_poses(file)
    file.write_text("r11,r12,r13,tx,r21,r22,r23,ty,r31,r32,r33,tz\n1,0,0,5,0,1,0,0,0,0,1,0")
    assert read_poses(file)[0, 0, 3] == 5


@pytest.mark.parametrize("names", [("camera_matrix", "distortion_coefficients"), ("K", "D")])
def test_opencvs_yaml_is_read(names, tmp_path):
    storage = cv2.FileStorage(str(file := tmp_path / "camera.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write(names[0], CAMERA.matrix)
    storage.write(names[1], np.array([[-0.1, 1e-5, 0, 0, 0]]))
    storage.release()
    (lens,) = (camera.lens for camera in read_calibration(file))
    np.testing.assert_array_equal(lens.camera.matrix, CAMERA.matrix)
    assert lens.distortion == (-0.1, 1e-5, 0, 0, 0)


def test_our_own_calibration_may_be_written_in_opencvs_yaml(tmp_path):
    matrix = f"!!opencv-matrix {{rows: 4, cols: 4, dt: d, data: {CAMERA_FROM_LIDAR.ravel().tolist()}}}"
    (file := tmp_path / "rig.yaml").write_text(f"%YAML:1.0\ncameras:\n  - camera_from_lidar: {matrix}")
    np.testing.assert_allclose(read_calibration(file)[0].camera_from_lidar, CAMERA_FROM_LIDAR, atol=1e-9)


@pytest.mark.parametrize("encoding", ["binary", "ascii"])
def test_a_pcd_may_have_padding_of_no_length(encoding, tmp_path):
    points = np.arange(6, dtype="<f4").reshape(2, 3)
    header = "VERSION 0.7\nFIELDS x y _ z _\nSIZE 4 4 1 4 1\nTYPE F F U F U\nCOUNT 1 1 0 1 0\nWIDTH 2\nHEIGHT 1\n"
    header += f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2\nDATA {encoding}\n"
    data = points.tobytes() if encoding == "binary" else b"0 1 2\n3 4 5\n"
    (file := tmp_path / "cloud.pcd").write_bytes(header.encode() + data)
    np.testing.assert_array_equal(read_points(file), points)


def camera_of(folder, lens, size, binning, roi=(0, 0, 0, 0)):
    """The camera that is read from 64x48 images, and a CameraInfo with this lens and stated size."""
    info = camera_info(0, replace(lens, width=size[0], height=size[1]))
    info = replace(info, binning_x=binning[0], binning_y=binning[1], roi=type(info.roi)(*roi, False))
    return read(folder, changed(drive(), INFO, lambda time: info))[0][0].images[0].camera


@pytest.mark.parametrize(
    ("lens", "size", "binning"),
    [
        (CAMERA.resized(128, 96), (128, 96), (2, 2)),
        (CAMERA.resized(256, 96), (256, 96), (4, 2)),
        (CAMERA.resized(128, 96), (129, 97), (2, 2)),
        (CAMERA, (128, 96), (2, 2)),
        (CAMERA, (192, 144), (0, 0)),
        (CAMERA.resized(128, 96), (64, 48), (2, 2)),
        (CAMERA, (64, 48), (2, 2)),
    ],
    ids=["as ROS defines", "uneven", "odd size", "lens binned", "lens scaled", "size binned", "both binned"],
)
def test_binning_is_applied_once_whatever_the_driver_has_applied_it_to(lens, size, binning, tmp_path):
    np.testing.assert_allclose(camera_of(tmp_path, lens, size, binning).matrix, CAMERA.matrix, atol=1e-9)


def test_a_region_of_interest_is_in_unbinned_pixels(tmp_path):
    window = CAMERA.resized(128, 192)
    lens = replace(window, cx=window.cx + 300, cy=window.cy + 20)
    camera = camera_of(tmp_path, lens, (640, 480), (2, 4), roi=(300, 20, 192, 128))
    np.testing.assert_allclose(camera.matrix, CAMERA.matrix, atol=1e-9)


def test_a_lens_that_fits_no_known_size_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"states 64x48 pixels, but its centre .* at about 125x97"):
        camera_of(tmp_path, CAMERA.resized(128, 96), (64, 48), (0, 0))
