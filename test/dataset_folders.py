"""Writes small folders in each data set's layout. The RGB-D ones show the same painted room."""

import json
import struct
import zlib

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.geometry import invert, rigid

COLOR = Camera("color", 160, 120, 140.0, 140.0, 79.5, 59.5)
DEPTH = Camera("depth", 80, 60, 60.0, 60.0, 39.5, 29.5)
ROOM = np.array([2.0, 3.0, 1.5])  # half sizes
PAINT = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 2, (256, 256, 3)).astype("f4"), (0, 0), 1.2) * 3 - 1


def world_from_sensor(number):
    """Slides along the wall that it faces."""
    return rigid(Rotation.from_euler("z", 0.004 * number).as_matrix(), np.array([0, 0.03 * number, 0]))


def world_from_camera(number):
    return world_from_sensor(number) @ invert(OPTICAL_FROM_SENSOR)


def paint(points):
    x, y, z = np.moveaxis(points, -1, 0).astype("f4") * 50
    colors = cv2.remap(PAINT, np.atleast_2d(x + y), np.atleast_2d(x + z), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.rint(255 * colors.clip(0.1, 1)).astype(np.uint8)


def look(camera, pose):
    """RGB, and depth in metres."""
    v, u = np.indices((camera.height, camera.width))
    rays = np.dstack([u, v, np.ones_like(u)]) @ np.linalg.inv(camera.matrix).T @ pose[:3, :3].T + 1e-9
    depth = ((np.sign(rays) * ROOM - pose[:3, 3]) / rays).min(2)
    return paint(pose[:3, 3] + rays * depth[..., None]), depth


def pictures(number, depth_camera=DEPTH, units=1000):
    """BGR and 16-bit depth, as OpenCV writes them."""
    pose = world_from_camera(number)
    return look(COLOR, pose)[0][..., ::-1], np.rint(units * look(depth_camera, pose)[1]).astype("<u2")


def _save(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".txt":
        np.savetxt(file, content)
    else:
        cv2.imwrite(str(file), content)


def write_scannet(folder, numbers, flat=False):
    names = ("{:05d}.jpg", "{:05d}.png", "{:05d}.txt") if flat else ("color/{}.jpg", "depth/{}.png", "pose/{}.txt")
    for number in numbers:
        for name, content in zip(names, (*pictures(number), world_from_camera(number)), strict=True):
            _save(folder / name.format(number), content)
    for camera, name in ((COLOR, "intrinsic.txt"), (DEPTH, "depth_intrinsic.txt")):
        _save(folder / (name if flat else f"intrinsic/intrinsic_{camera.name}.txt"), rigid(camera.matrix))
    return folder


def write_sens(folder, numbers):
    matrices = np.array([rigid(COLOR.matrix), np.eye(4), rigid(DEPTH.matrix), np.eye(4)], "<f4").tobytes()
    sizes = COLOR.width, COLOR.height, DEPTH.width, DEPTH.height
    data = struct.pack("<IQ6s", 4, 6, b"sensor") + matrices + struct.pack("<2i4IfQ", 2, 1, *sizes, 1000, len(numbers))
    for number in numbers:
        color, depth = pictures(number)
        color, depth = cv2.imencode(".jpg", color)[1].tobytes(), zlib.compress(depth.tobytes())
        data += world_from_camera(number).astype("<f4").tobytes() + struct.pack("<4Q", 0, 0, len(color), len(depth))
        data += color + depth
    (folder / "scene.sens").write_bytes(data + struct.pack("<Q", 0))
    return folder / "scene.sens"


def write_replica(folder, numbers):
    for number in numbers:
        color, depth = pictures(number, COLOR, 6553.5)
        _save(folder / f"room0/results/frame{number:06d}.jpg", color)
        _save(folder / f"room0/results/depth{number:06d}.png", depth)
    _save(folder / "room0/traj.txt", [world_from_camera(number).ravel() for number in numbers])
    optics = {"w": 160, "h": 120, "fx": COLOR.fx, "fy": COLOR.fy, "cx": COLOR.cx, "cy": COLOR.cy, "scale": 6553.5}
    (folder / "cam_params.json").write_text(json.dumps({"camera": optics}))
    return folder / "room0"


def write_tum(folder, numbers):
    """The colours are taken 10 ms after the depths, and the poses come on times of their own."""
    folder, camera = folder / "rgbd_dataset_freiburg3_room", Camera("rgb", 640, 480, 535.4, 539.2, 320.1, 247.6)
    camera, lines = camera.resized(160, 120), {"rgb": [], "depth": [], "groundtruth": []}
    for number in numbers:
        color, depth = look(camera, world_from_camera(number + 0.1))[0], look(camera, world_from_camera(number))[1]
        for kind, delay, image in (("rgb", 0.01, color[..., ::-1]), ("depth", 0, np.rint(5000 * depth).astype("u2"))):
            time = f"{1341847980 + number / 10 + delay:.6f}"
            _save(folder / kind / f"{time}.png", image)
            lines[kind].append(f"{time} {kind}/{time}.png")
    for number in np.arange(-0.7, len(numbers), 0.3):
        pose = world_from_camera(number)
        values = [1341847980 + number / 10, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        lines["groundtruth"].append(" ".join(f"{value:.6f}" for value in values))
    for kind, rows in lines.items():
        (folder / f"{kind}.txt").write_text("\n".join(["# timestamp and the rest", *rows]))
    return folder


KITTI_P2 = np.c_[COLOR.matrix, [9.0, 0.2, 0.003]]
KITTI_TR = OPTICAL_FROM_SENSOR @ rigid(translation=np.array([-0.27, 0, 0.08]))
KITTI_POINTS = np.random.default_rng(1).uniform((-10, -10, -2), (10, 10, 2), (3000, 3)).astype("<f4")


def write_kitti(folder, count=3, raw=False):
    def line(key, matrix):
        return f"{key}: {' '.join(map(str, np.ravel(matrix)))}\n"

    scans, images = ("velodyne_points/data", "image_02/data") if raw else ("velodyne", "image_2")
    (folder / scans).mkdir(parents=True)
    for number in range(count):
        name = f"{number:010d}" if raw else f"{number:06d}"
        np.c_[KITTI_POINTS, np.full(len(KITTI_POINTS), 0.5)].astype("<f4").tofile(folder / scans / f"{name}.bin")
        _save(folder / images / f"{name}.png", np.full((120, 160, 3), (0, 0, 10 + number), np.uint8))
    if raw:
        rectify = Rotation.from_euler("x", 0.01).as_matrix()
        mount, dated = rectify.T @ KITTI_TR[:3], "calib_time: 09-Jan-2012 13:57:47\n"
        files = {"cam_to_cam": line("R_rect_00", rectify) + line("P_rect_02", KITTI_P2)}
        files["velo_to_cam"] = line("R", mount[:, :3]) + line("T", mount[:, 3])
        for name, text in files.items():
            (folder.parent / f"calib_{name}.txt").write_text(dated + text)
        for sensor, digit in (("velodyne_points", 0), ("image_02", 1)):
            times = (f"2011-09-26 13:04:32.{number}{digit}0000007\n" for number in range(count))
            (folder / sensor / "timestamps.txt").write_text("".join(times))
    else:
        (folder / "calib.txt").write_text(line("P2", KITTI_P2) + line("Tr", KITTI_TR[:3]))
        _save(folder / "times.txt", np.arange(count) / 10)
        poses = [(KITTI_TR @ world_from_sensor(number) @ invert(KITTI_TR))[:3].ravel() for number in range(count)]
        _save(folder / "poses.txt", poses)
    return folder
