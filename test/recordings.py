"""A small robot's messages, to spoil in some way and write as a bag of any form.

It drives a steady arc among fixed landmarks, so every point and every camera has a known place.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from scipy.spatial.transform import Rotation

from panogs_ros.config.loading import load_config
from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.geometry import invert, rigid, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.ingest.clouds import encode_cloud
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.sources import open_source
from panogs_ros.sources.bag.files import typestore

START, SCANS, PERIOD, DELAY = 1_700_000_000 * 10**9, 12, 0.1, 0.01
POINTS, IMAGE, INFO = "/velodyne_points", "/camera/image_raw", "/camera/camera_info"
CAMERA = Camera(IMAGE, 64, 48, 50.0, 52.0, 31.0, 24.0)
LANDMARKS = np.random.default_rng(0).uniform((-20, -20, -1), (20, 20, 3), (400, 3))


def turned(yaw, *place):
    return rigid(Rotation.from_euler("z", yaw).as_matrix(), np.array(place or (0, 0, 0), float))


BASE_FROM_LIDAR = turned(0.3, 0.2, 0, 1.5)
CAMERA_FROM_LIDAR = OPTICAL_FROM_SENSOR @ turned(0.1, -0.1, 0.05, 0.2)


def world_from_base(time):
    return turned(0.2 * time, 10 * np.sin(0.2 * time), 10 - 10 * np.cos(0.2 * time), 0)


def world_from_lidar(time):
    return world_from_base(time) @ BASE_FROM_LIDAR


def stamp(time):
    return START + round(time * 1e9)


def kind(name):
    return typestore().types[name.replace("/", "/msg/")]


def header(time, frame):
    """A time of None is a stamp of zero."""
    when = kind("builtin_interfaces/Time")(*divmod(0 if time is None else stamp(time), 10**9))
    return kind("std_msgs/Header")(when, frame)


def _placement(name, vector, matrix):
    turn = kind("geometry_msgs/Quaternion")(*Rotation.from_matrix(matrix[:3, :3]).as_quat())
    return kind(f"geometry_msgs/{name}")(kind(f"geometry_msgs/{vector}")(*matrix[:3, 3]), turn)


def tf(time, *links):
    """Each link is a parent, a child and parent_from_child."""
    stamped = kind("geometry_msgs/TransformStamped")
    return kind("tf2_msgs/TFMessage")(
        [stamped(header(time, parent), child, _placement("Transform", "Vector3", at)) for parent, child, at in links]
    )


def pose_stamped(time, matrix, frame="odom"):
    return kind("geometry_msgs/PoseStamped")(header(time, frame), _placement("Pose", "Point", matrix))


def odometry(time, matrix, frame="odom", child="base_link"):
    still = kind("geometry_msgs/Twist")(*[kind("geometry_msgs/Vector3")(0, 0, 0)] * 2)
    pose = kind("geometry_msgs/PoseWithCovariance")(_placement("Pose", "Point", matrix), np.zeros(36))
    twist = kind("geometry_msgs/TwistWithCovariance")(still, np.zeros(36))
    return kind("nav_msgs/Odometry")(header(time, frame), child, pose, twist)


def cloud(time, /, points, frame="velodyne", dtype=np.float32, **columns):
    columns = dict(zip("xyz", points.astype(dtype).T, strict=True)) | columns
    kinds = kind("sensor_msgs/PointCloud2"), kind("sensor_msgs/PointField")
    return encode_cloud(columns, header(time, frame), *kinds, as_data=np.asarray)


def seen(time):
    return transform(invert(world_from_lidar(time)), LANDMARKS)


def image(time, pixels, encoding="rgb8", frame="camera_optical", padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    layout = encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1]
    return kind("sensor_msgs/Image")(header(time, frame), *pixels.shape[:2], *layout, rows.ravel())


def compressed(time, pixels, description, ending, frame="camera_optical", prefix=b""):
    data = np.frombuffer(prefix + cv2.imencode(ending, pixels)[1].tobytes(), np.uint8)
    return kind("sensor_msgs/CompressedImage")(header(time, frame), description, data)


def camera_info(time, camera=CAMERA, model="plumb_bob", distortion=(0,) * 5, rectified=None, frame="camera_optical"):
    projection = np.c_[(rectified or camera).matrix, np.zeros(3)].ravel()
    matrices = np.array(distortion, float), camera.matrix.ravel(), np.eye(3).ravel(), projection
    whole = kind("sensor_msgs/RegionOfInterest")(0, 0, 0, 0, False)
    size = camera.height, camera.width
    return kind("sensor_msgs/CameraInfo")(header(time, frame), *size, model, *matrices, 0, 0, whole)


def picture(time):
    """One colour, which tells when it was taken."""
    return np.full((CAMERA.height, CAMERA.width, 3), (round(time * 100) % 256, 120, 240), np.uint8)


@dataclass(frozen=True)
class Sent:
    topic: str
    time: float
    message: object
    data: bytes | None = None  # written in place of the message


def scans(count=SCANS):
    return [Sent(POINTS, time, cloud(time, seen(time))) for time in np.arange(count) * PERIOD]


def camera(name="camera", times=None, clock=0.0):
    frame, sent = f"{name}_optical", []
    for time in np.arange(SCANS) * PERIOD if times is None else times:
        sent.append(Sent(f"/{name}/camera_info", time, camera_info(time + clock, frame=frame)))
        sent.append(Sent(f"/{name}/image_raw", time, image(time + clock, picture(time), frame=frame)))
    return sent


def mounts(camera_from_lidar=CAMERA_FROM_LIDAR):
    links = ("base_link", "velodyne", BASE_FROM_LIDAR), ("velodyne", "camera_optical", invert(camera_from_lidar))
    return [Sent("/tf_static", -0.2, tf(0, *links))]


def pose_times(count=SCANS):
    return np.arange(-0.13, count * PERIOD + 0.1, 0.04)


def moving_tf(count=SCANS):
    return [Sent("/tf", time, tf(time, ("odom", "base_link", world_from_base(time)))) for time in pose_times(count)]


@cache
def _clean():
    return (*mounts(), *moving_tf(), *camera(), *scans())


def drive(*without):
    """The clean recording, less some topics."""
    return [sent for sent in _clean() if sent.topic not in without]


def changed(recording, topic, change):
    """`change` takes a message's time and gives its replacement."""
    return [replace(sent, message=change(sent.time)) if sent.topic == topic else sent for sent in recording]


def renamed(recording, names):
    return [replace(sent, topic=names.get(sent.topic, sent.topic)) for sent in recording]


def _rows(recording, ros1):
    store = typestore()
    for sent in sorted(recording, key=lambda sent: sent.time):
        name = sent.message.__msgtype__
        data = store.serialize_cdr(sent.message, name)
        data = store.cdr_to_ros1(data, name) if ros1 else data
        yield sent.topic, name, stamp(sent.time + DELAY), bytes(data) if sent.data is None else sent.data


def _write(writer, recording, ros1):
    links = {}
    with writer:
        for topic, name, received, data in _rows(recording, ros1):
            if topic not in links:
                links[topic] = writer.add_connection(topic, name, typestore=typestore())
            writer.write(links[topic], received, data)


def write_ros1(path, recording, compression=None, chunk_size=20_000):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_size
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    _write(writer, recording, ros1=True)
    return path


def write_ros2(path, recording, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    _write(writer, recording, ros1=False)
    return path


def write_mcap(path, recording, ros1=False, compression="ZSTD", chunk_size=20_000, **options):
    """A bare file, with no type definitions."""
    with ExitStack() as stack:
        writer = McapWriter(stack.enter_context(path.open("wb")), chunk_size, CompressionType[compression], **options)
        writer.start("ros1" if ros1 else "ros2")
        channels = {}
        for topic, name, received, data in _rows(recording, ros1):
            if topic not in channels:
                schema = writer.register_schema(name.replace("/msg/", "/") if ros1 else name, "", b"")
                channels[topic] = writer.register_channel(topic, "ros1" if ros1 else "cdr", schema)
            writer.add_message(channels[topic], received, data, received)
        writer.finish()
    return path


def opened(*paths, **settings):
    return open_source(*paths, config=load_config(None, {f"input.{key}": value for key, value in settings.items()}))


def read(folder, recording, **settings):
    """The frames and the ledger of a recording, by way of a bag."""
    source = opened(write_mcap(folder / "drive.mcap", recording), **settings)
    return list(source), source.stats


def assert_same_map(frames, numbers=range(SCANS), world=None, mounts=None, tolerance=2e-3, images=True, since=0):
    """Each point lands on its landmark, and each picture is placed where it was taken."""
    world, mounts = np.eye(4) if world is None else world, mounts or {"camera": CAMERA_FROM_LIDAR}
    assert [frame.name for frame in frames] == [f"{number:06d}" for number in numbers]
    assert all(frame.world_from_sensor is not None for frame in frames)
    for scan in list(map(Odometry(RunStats()).locate, frames))[since:]:
        placed = transform(scan.world_from_sensor, scan.points)
        np.testing.assert_allclose(placed, transform(world, LANDMARKS), rtol=0, atol=tolerance)
        assert not images or len(scan.frame.images) == len(mounts)
        for taken, pose in zip(scan.frame.images, scan.world_from_cameras, strict=True):
            time, mount = taken.pixels[0, 0, 0] / 100, mounts[taken.camera.name.split("/")[1]]
            np.testing.assert_allclose(pose, world @ world_from_lidar(time) @ invert(mount), rtol=0, atol=tolerance)
            np.testing.assert_allclose(taken.camera.matrix, CAMERA.matrix)
            assert tuple(taken.pixels[0, 0, 1:]) == (120, 240)
