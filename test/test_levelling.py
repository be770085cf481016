"""The world has z up, however the sensor is mounted and whichever way the given poses have it."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import recordings as rec
from fakes import fake_models
from mountings import DEPTH, DEPTH_RAYS, OFFICE, hit_distances, looking, pose, remounted, tilt
from scenes import Replayed, quick_config, small_street
from scipy.spatial.transform import Rotation
from shared_data import SHARED, needs_shared

from panogs_ros import Mapper, PanopticMap, open_source, pipeline
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.frame import Frame, Scan, Up
from panogs_ros.core.geometry import invert, rigid, separation, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.ingest.transform_tree import TransformTree
from panogs_ros.nodes.frames import LEAF, MapFrame, robot_frames
from panogs_ros.nodes.localization import Localizer
from panogs_ros.odometry.levelling import LevelCheck
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.simulation import Lidar

MOUNTS = {"upside down": pose(180), "pitched": pose(0, 25), "on its side": pose(90), "askew": pose(40, 130, 20)}
MOUNTS |= {"a little pitched": pose(0, 7), "optical": OPTICAL_FROM_SENSOR.T}
WORLDS = {"z down": pose(180), "y up": pose(-90, at=(5, 6, 7)), "y down": pose(90, 0, 30), "tilted": pose(10, 30)}
SETTINGS = {"splatting.steps": 0, "splatting.final_passes": 0, "classes": "car, tree, road"}


def located(frame, **options):
    return Odometry(RunStats(), **options).locate(frame).world_from_sensor


@pytest.fixture(scope="module")
def street():
    return list(small_street(8))


@pytest.mark.parametrize("camera_roll", [0, 90, 180])
@pytest.mark.parametrize("mount", MOUNTS)
def test_the_ground_levels_a_lidar_at_any_angle(street, mount, camera_roll):
    found = located(remounted(street[0], MOUNTS[mount], camera_roll=camera_roll))
    assert tilt(found, MOUNTS[mount]) < 1
    assert not found[:3, 3].any()


@needs_shared
@pytest.mark.parametrize("sequence", ["00", "02", "04", "07"])
def test_real_streets_are_levelled_and_level_ones_are_left_alone(sequence):
    frame = next(iter(open_source(SHARED / "data/semantickitti/sequences" / sequence)))
    np.testing.assert_array_equal(located(frame), frame.world_from_sensor)
    np.testing.assert_array_equal(located(remounted(frame)), np.eye(4))
    for mount in MOUNTS.values():
        assert tilt(located(remounted(frame, mount, camera_roll=180)), mount) < 2.5  # The roads lean by up to 1.8.


@pytest.mark.parametrize("mount", ["upside down", "on its side"])
def test_odometry_finds_the_same_path_and_describes_the_real_sensor(street, mount):
    paths = []
    for turn in (np.eye(4), MOUNTS[mount]):
        odometry = Odometry(RunStats())
        scans = [odometry.locate(remounted(frame, turn)) for frame in street]
        paths.append((scans[-1].world_from_sensor @ invert(turn), scans[-1].world_from_cameras[0]))
    np.testing.assert_allclose(paths[1], paths[0], atol=1e-3)


@pytest.mark.parametrize("world", WORLDS)
def test_poses_whose_z_is_not_up_are_levelled_about_the_first_scan(street, world):
    odometry = Odometry(stats := RunStats())
    first, *_, last = (odometry.locate(remounted(frame, world=WORLDS[world])).world_from_sensor for frame in street)
    assert np.linalg.norm(first[:3, 3]) < 1e-9
    assert tilt(last, street[-1].world_from_sensor) < 0.5
    np.testing.assert_allclose(last[:3, 3], street[-1].world_from_sensor[:3, 3] - (0, 0, 1.7), atol=0.03)
    assert "levelled" in stats.notices[0]
    kept = remounted(street[0], world=WORLDS[world])
    np.testing.assert_array_equal(located(kept, up="poses"), kept.world_from_sensor)


@pytest.mark.parametrize("told", [None, "base", "gravity"])
@pytest.mark.parametrize("mount", [np.eye(4), pose(180), pose(0, 25)], ids=["upright", "upside down", "pitched"])
@pytest.mark.parametrize("degrees", [4, 9, 15])
def test_a_sloping_street_keeps_the_frame_of_its_poses(street, degrees, mount, told):
    true, points = street[0].world_from_sensor, street[0].points
    hill = transform(true, points)
    hill[:, 2] += np.tan(np.radians(degrees)) * hill[:, 0]  # Walls stay upright.
    true = pose(0, -degrees) @ true
    frame = replace(street[0], points=transform(invert(true), hill).astype(np.float32), world_from_sensor=true)
    frame = remounted(frame, mount, world=pose(yaw=57, at=(384_512.125, 3_765_432.875, 80)))
    up = {"base": Up(mount[2, :3], "base"), "gravity": Up(frame.world_from_sensor[2, :3])}.get(told)
    np.testing.assert_array_equal(located(replace(frame, up=up)), frame.world_from_sensor)


@pytest.mark.parametrize(("pitch", "roll"), [(-30, 0), (0, 10), (35, -25), (60, 5), (89, 40)])
def test_a_hand_held_start_keeps_the_frame_of_its_poses(pitch, roll):
    for yaw in (0, 70, 200):
        frame = looking(OFFICE, held := pose(roll, pitch, yaw, (0.3, 0.2, 1.4)))
        np.testing.assert_array_equal(located(frame), held)
        np.testing.assert_array_equal(located(replace(frame, up=Up(np.eye(3)[2], "base"))), held)


@pytest.mark.parametrize("pitch", [10, 30, 50, 75])
@pytest.mark.parametrize("yaw", [0, 50, 100, 200])
def test_a_depth_camera_that_looks_down_is_levelled(pitch, yaw):
    frame = looking(OFFICE, held := pose(4, pitch, yaw, (0, 0, 1.4)))
    assert tilt(located(remounted(frame)), held) < 1


@pytest.mark.parametrize("yaw", [20, 170, 290, 350])
def test_a_level_depth_camera_that_sees_no_floor_stays_level(yaw):
    assert tilt(located(remounted(looking(OFFICE, held := pose(0, 0, yaw, (0, 0, 1.4))))), held) < 1


def test_a_wall_that_fills_the_view_is_no_floor():
    frame = looking(OFFICE[:1], held := pose(0, 15, 0, (1.8, 0, 1.5)))
    assert tilt(located(remounted(frame)), held) < 2  # One wall does not show the roll, so the camera's is taken.


@pytest.mark.parametrize("mount", [pose(), pose(0, 20), pose(180)], ids=["upright", "pitched", "upside down"])
@pytest.mark.parametrize("size", [(20, 1, 2.6), (6, 5, 2.5), (30, 2.5, 12)], ids=["corridor", "room", "aisle"])
def test_walls_and_ceilings_that_are_larger_than_the_floor_do_not_mislead(size, mount):
    x, y, z = size
    rays = Lidar(32, 360, (-0.4, 0.4)).rays.reshape(-1, 3)
    frame = looking([[(-x, -y, 0), (x, y, z)]], true := pose(0, 0, 10, (0, 0.2, 0.5)) @ mount, rays)
    assert tilt(located(remounted(frame)), true) < 1


def test_a_lidar_that_sees_mostly_the_ceiling_stays_upright():
    frame = looking(OFFICE, pose(at=(0, 0, 0.6)), Lidar(40, 360, (-0.12, 0.9)).rays.reshape(-1, 3))
    np.testing.assert_array_equal(located(remounted(frame)), np.eye(4))


@needs_shared
@pytest.mark.parametrize("height", [8, 30])
@pytest.mark.parametrize("sequence", ["00", "04"])
def test_the_ground_far_below_a_drone_is_no_ceiling(sequence, height):
    street = next(iter(open_source(SHARED / "data/semantickitti/sequences" / sequence)))
    points = transform(invert(flying := pose(0, 90, 0, (0, 0, height - 1.7))), street.points).astype(np.float32)
    frame = Frame(0, "0", points[points[:, 0] > 0.82 * np.linalg.norm(points, axis=1)], (), flying)  # a 70 degree cone
    np.testing.assert_array_equal(located(frame), flying)
    assert tilt(located(remounted(frame)), flying) < 3


def test_a_start_that_misleads_is_a_fault_that_names_the_setting_that_mends_it():
    poses = [pose(90, 20, 15 * second, (0, 0, 1.4)) for second in range(12)]
    frames = [looking(OFFICE[:1] if not n else OFFICE, at, seconds=n) for n, at in enumerate(poses)]
    start = located(remounted(frames[0]))
    assert tilt(start, poses[0]) > 45  # A bare corner looks the same from a camera that lies on its side.
    check = LevelCheck(stats := RunStats())
    for frame in frames:
        check.add(Scan(remounted(frame), start @ invert(poses[0]) @ frame.world_from_sensor, frame.points, ()))
    assert "input.up=y" in stats.faults["levelling"]
    assert tilt(located(remounted(frames[0]), up="y"), poses[0]) < 1


@pytest.mark.parametrize("roll", [0, 90, 180])
@pytest.mark.parametrize("world", ["z up", "y up", "y down", "tilted", "none"])
def test_a_folder_of_depth_images_is_levelled(world, roll, tmp_path):
    name, world = world, WORLDS.get(world, np.eye(4))
    poses = [pose(roll, 25, 30 * number, (0, 0, 1.4)) for number in range(12)]
    for number, held in enumerate(poses):
        depth = hit_distances(OFFICE, DEPTH_RAYS, held).reshape(DEPTH.height, DEPTH.width)
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.rint(1000 * depth).astype(np.uint16))
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), np.zeros((*depth.shape, 3), np.uint8))
        np.savetxt(tmp_path / f"{number}.txt", world @ held @ OPTICAL_FROM_SENSOR.T)
    np.savetxt(tmp_path / "intrinsic.txt", rigid(DEPTH.matrix))
    found = located(next(iter(rec.opened(tmp_path, poses="none" if name == "none" else "auto"))))
    assert tilt(found, poses[0]) < 0.5
    np.testing.assert_allclose(found[:3, 3], (0, 0, 1.4 * (name == "z up")), atol=1e-9)


def bag_with(mount, base="base_link", sensor="velodyne"):
    """The small robot's drive with a turned LiDAR and no poses. Its landmarks show no ground."""
    links = [(sensor, "camera_optical", invert(rec.CAMERA_FROM_LIDAR @ mount))]
    links += [(base, sensor, rec.BASE_FROM_LIDAR @ mount)] * bool(base)
    turned = rec.changed(
        rec.drive("/tf", "/tf_static"), rec.POINTS, lambda t: rec.cloud(t, rec.seen(t) @ mount[:3, :3], sensor)
    )
    return [*turned, rec.Sent("/tf_static", -0.2, rec.tf(0, *links))]


@pytest.mark.parametrize("base", ["base_link", "robot1/base_footprint"])
@pytest.mark.parametrize("mount", ["upside down", "pitched", "askew"])
def test_the_robots_base_levels_a_bag(mount, base, tmp_path):
    frames, _ = rec.read(tmp_path, bag_with(MOUNTS[mount], base))
    assert tilt(located(frames[0]), MOUNTS[mount]) < 1e-3


def imu(time, force, world_from_imu=None):
    vector, quaternion = rec.kind("geometry_msgs/Vector3"), rec.kind("geometry_msgs/Quaternion")
    turn = quaternion(
        *Rotation.from_matrix((np.eye(4) if world_from_imu is None else world_from_imu)[:3, :3]).as_quat()
    )
    unknown = np.zeros(9)
    fields = turn, unknown, vector(0, 0, 0), unknown, vector(*force), unknown
    return rec.Sent("/imu", time, rec.kind("sensor_msgs/Imu")(rec.header(time, "imu"), *fields))


@pytest.mark.parametrize("kind", ["at rest", "in g", "braking", "braking, z down"])
def test_gravity_wins_over_a_base_that_stands_on_a_slope(kind, tmp_path):
    world_from_lidar, lidar_from_imu = pose(3, -11), pose(90, 0, 90)
    world_from_imu = world_from_lidar @ lidar_from_imu
    force = np.array({"at rest": (0, 0, 9.81), "in g": (0, 0, 1)}.get(kind, (-3, 0, 9.81))) @ world_from_imu[:3, :3]
    turn = {"braking": world_from_imu, "braking, z down": pose(180) @ world_from_imu}.get(kind)
    link = rec.Sent("/tf_static", -0.2, rec.tf(0, ("velodyne", "imu", lidar_from_imu)))
    frames, _ = rec.read(tmp_path, [*rec.drive("/tf"), link, *(imu(t, force, turn) for t in rec.pose_times())])
    assert tilt(located(frames[0]), world_from_lidar) < 1e-3


def test_an_accelerometer_alone_is_not_believed_while_the_robot_brakes(tmp_path):
    link = rec.Sent("/tf_static", -0.2, rec.tf(0, ("velodyne", "imu", np.eye(4))))
    frames, _ = rec.read(tmp_path, [*rec.drive("/tf"), link, *(imu(t, (-3, 0, 9.81)) for t in rec.pose_times())])
    np.testing.assert_allclose(located(frames[0]), np.eye(4), atol=1e-9)


def test_a_base_whose_transform_was_never_measured_gives_way_to_the_room():
    frame = looking(OFFICE, held := pose(0, 30, 20, (0, 0, 1.4)))
    assert tilt(located(replace(remounted(frame), up=Up(np.eye(3)[2], "base"))), held) < 1


def test_a_depth_cameras_cloud_in_its_optical_frame(tmp_path):
    points = transform(OPTICAL_FROM_SENSOR, looking(OFFICE, held := pose(0, 35, 20, (0, 0, 1.4))).points)
    sent = rec.changed(rec.drive("/tf", "/tf_static"), rec.POINTS, lambda t: rec.cloud(t, points, "camera_optical"))
    frames, _ = rec.read(tmp_path, sent, check_calibration=False)
    assert frames[0].sensor == "depth"
    assert tilt(located(frames[0]), held @ OPTICAL_FROM_SENSOR.T) < 1


@pytest.mark.parametrize("pitch", [0, 20, 35])
def test_an_optical_cloud_is_levelled_before_its_first_image_comes(pitch):
    frame = remounted(looking(OFFICE, held := pose(0, pitch, 20, (0, 0, 1.4))), OPTICAL_FROM_SENSOR.T)
    assert tilt(located(frame), held @ OPTICAL_FROM_SENSOR.T) < 1


@pytest.mark.parametrize("roll", [0, 90, 180, 270])
def test_a_bag_of_a_rolled_depth_camera_is_levelled_by_its_later_views(roll, tmp_path):
    def view(time):
        frame = looking(OFFICE if time else OFFICE[:1], pose(roll, 20, 300 * time, (0, 0, 1.4)))
        return rec.cloud(time, transform(OPTICAL_FROM_SENSOR, frame.points), "camera_optical")

    frames, _ = rec.read(tmp_path, rec.changed(rec.drive("/tf", "/tf_static"), rec.POINTS, view))
    assert tilt(located(frames[0]), pose(roll, 20) @ OPTICAL_FROM_SENSOR.T) < 2


@pytest.mark.parametrize("body", ["base_link", "camera_optical"])
def test_a_kitti_pose_file_with_an_inverted_lidar_does_not_flip_the_world(body, tmp_path):
    lidar_from_body = invert(rec.BASE_FROM_LIDAR if body == "base_link" else rec.CAMERA_FROM_LIDAR)
    poses = [rec.world_from_lidar(number / 10) @ lidar_from_body for number in range(rec.SCANS)]
    np.savetxt(file := tmp_path / "poses.txt", [(invert(poses[0]) @ each)[:3].ravel() for each in poses])
    frames, _ = rec.read(tmp_path, bag_with(pose(180)), poses=str(file), body_frame=body)
    world = np.eye(4) if body == "base_link" else invert(rec.world_from_lidar(0))
    rec.assert_same_map(frames, world=world, images=False)


@pytest.fixture(scope="module")
def outputs(street, tmp_path_factory):
    """The street from a level LiDAR, and from one that is upside down with poses that have y up."""
    level = [remounted(frame, world=invert(street[0].world_from_sensor)) for frame in street]
    odd = [remounted(frame, pose(180), WORLDS["y up"]) for frame in level]
    folders = [tmp_path_factory.mktemp("levelling") / "out" for _ in range(2)]
    for frames, folder in zip((level, odd), folders, strict=True):
        pipeline.run(Replayed(frames), folder, quick_config(**SETTINGS), scan_labels=True, models=fake_models())
    return level, odd, folders


def test_an_odd_rig_gives_the_same_scan_labels(outputs):
    ours, theirs = (np.fromfile(folder / "labels/000005.label", "<u4") & 0xFFFF for folder in outputs[2])
    assert (ours > 0).mean() > 0.2
    assert (ours == theirs).mean() > 0.98


def test_a_levelled_map_is_carried_on_with_its_own_poses_or_with_level_ones(outputs):
    level, odd, (_, folder) = outputs
    known = PanopticMap.load(folder, fake_models().encoder)
    for frame in (odd[4], remounted(level[4], pose(180), np.eye(4))):
        scan = Mapper(quick_config(**SETTINGS), models=fake_models(), start=known).locate(frame)
        np.testing.assert_allclose(scan.world_from_sensor, known.trajectory.poses[4], atol=1e-6)


def test_a_level_guess_places_a_sensor_that_is_upside_down(outputs):
    _, odd, (_, folder) = outputs
    known = PanopticMap.load(folder, fake_models().encoder)
    localizer = Localizer(known, "map")
    place, turn = SimpleNamespace(x=1.5, y=0.4, z=0), SimpleNamespace(x=0, y=0, z=0.03, w=1)
    localizer.suggest("map", SimpleNamespace(position=place, orientation=turn))
    found = localizer.place(remounted(odd[4]), robot_frames(TransformTree(), "lidar", np.eye(4), None, "map", 0))
    metres, radians = separation(found, known.trajectory.poses[4])
    assert metres < 0.3
    assert radians < 0.02


def test_a_levelled_map_is_not_published_in_a_map_frame_with_z_down(street):
    frame, tree, published = remounted(street[0], world=pose(180)), TransformTree(), MapFrame("map")
    tree.add("map", "lidar", frame.world_from_sensor, frame.stamp)
    scan = Odometry(RunStats()).locate(frame)
    (link,) = published.links(scan, robot_frames(tree, "lidar", np.eye(4), "map", "map", frame.stamp))
    assert (published.name, link.parent, link.child) == (LEAF, "map", LEAF)
    np.testing.assert_allclose(link.parent_from_child @ scan.world_from_sensor, frame.world_from_sensor, atol=1e-9)
