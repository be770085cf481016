"""The transform tree, and the places where a recording may keep its poses."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import (
    BASE_FROM_LIDAR,
    CAMERA_FROM_LIDAR,
    IMAGE,
    LANDMARKS,
    POINTS,
    SCANS,
    Sent,
    assert_same_map,
    camera,
    changed,
    cloud,
    drive,
    image,
    mounts,
    moving_tf,
    odometry,
    picture,
    pose_stamped,
    pose_times,
    read,
    scans,
    seen,
    stamp,
    tf,
    turned,
    world_from_base,
    world_from_lidar,
)
from scipy.spatial.transform import Rotation

from panogs_ros.core.geometry import invert, rigid, transform
from panogs_ros.errors import InputError
from panogs_ros.ingest.pose_files import write_tum
from panogs_ros.ingest.transform_tree import TransformTree

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
UTM = turned(1.0, 384_512.125, 3_765_432.875, 80)
LINKS = ("base_link", "velodyne", BASE_FROM_LIDAR), ("velodyne", "camera_optical", invert(CAMERA_FROM_LIDAR))


@seeded
@given(st.integers(0, 2**32), st.integers(2, 9))
def test_any_tree_gives_any_transform_in_any_order_of_arrival(seed, count):
    random, tree = np.random.default_rng(seed), TransformTree()
    places = [rigid(Rotation.from_rotvec(random.normal(size=3)).as_matrix(), random.normal(size=3)) for _ in range(9)]
    for child in random.permutation(np.arange(1, count)):
        parent = random.integers(child)
        tree.add(str(parent), str(child), invert(places[parent]) @ places[child])
    tree.add("elsewhere", "apart", np.eye(4))
    tree.add(str(count - 1), "0", np.eye(4))  # would close a loop
    for target, source in random.integers(count, size=(6, 2)):
        expected = invert(places[target]) @ places[source]
        np.testing.assert_allclose(tree.lookup(str(target), str(source), 5), expected, atol=1e-9)
        assert tree.lookup(str(target), "apart", 5) is None


@seeded
@given(st.permutations([0, 0.1, 0.25, 0.5, 0.6, 1.0]), st.floats(-0.09, 1.09), st.floats(-2, 2))
def test_a_moving_link_is_interpolated_and_never_guessed_far_out(times, moment, spin):
    tree = TransformTree()
    for time in times:
        tree.add("odom", "base", turned(spin * time, 3 * time, 0, 0), stamp(time))
    tree.add("base", "lidar", BASE_FROM_LIDAR)
    expected = turned(spin * moment, 3 * moment, 0, 0) @ BASE_FROM_LIDAR
    np.testing.assert_allclose(tree.lookup("odom", "lidar", stamp(moment)), expected, atol=1e-6)
    np.testing.assert_allclose(tree.lookup("lidar", "odom", stamp(moment)), invert(expected), atol=1e-6)
    assert tree.lookup("odom", "lidar", stamp(1.2)) is tree.lookup("odom", "lidar", stamp(-0.2)) is None


def with_a_bad_link():
    message = tf(0, ("base_link", "gps", np.eye(4)), *LINKS)
    message.transforms[0].transform.rotation.w = 0.0
    return [Sent("/tf_static", 0, message)]


RIGS = {
    "late": [Sent("/tf_static", 30, tf(30, *LINKS))],
    "in several messages": [
        Sent("/tf_static", time, tf(time, link)) for time, link in zip((0.9, 0), LINKS, strict=True)
    ],
    "with slashes": [Sent("/tf_static", 0, tf(0, *((f"/{a}", f"/{b}", pose) for a, b, pose in LINKS)))],
    "in a namespace": [Sent("/robot/tf_static", 0, tf(0, *LINKS))],
    "repeated slowly on /tf": [Sent("/tf", time, tf(time + 0.5, *LINKS)) for time in (0.3, 1.3)],
    "beside a link that is no pose": with_a_bad_link(),
}


@pytest.mark.parametrize("rig", RIGS)
def test_fixed_transforms_however_they_come(rig, tmp_path):
    assert_same_map(read(tmp_path, drive("/tf_static") + RIGS[rig])[0])


def test_slashes_in_the_sensors_frames(tmp_path):
    recording = changed(drive(), POINTS, lambda time: cloud(time, seen(time), "/velodyne"))
    recording = changed(recording, IMAGE, lambda time: image(time, picture(time), frame="/camera_optical"))
    assert_same_map(read(tmp_path, recording)[0])


def on_topic(topic, make, world=None):
    world = np.eye(4) if world is None else world
    return [Sent(topic, time, make(time, world @ world_from_base(time))) for time in pose_times()]


def in_tf(time, pose):
    return tf(time, ("map", "base_link", pose))


@pytest.mark.parametrize("world", [np.eye(4), UTM], ids=["near", "UTM"])
@pytest.mark.parametrize(("topic", "make"), [("/tf", in_tf), ("/odom", odometry), ("/pose", pose_stamped)])
def test_poses_in_the_bag(topic, make, world, tmp_path):
    frames, stats = read(tmp_path, drive("/tf") + on_topic(topic, make, world))
    assert_same_map(frames, world=world)
    assert topic.lstrip("/") in stats.chosen["poses"].lower()


@pytest.mark.parametrize("body", ["", "base_link"])
def test_poses_in_a_tum_file(body, tmp_path):
    poses = np.stack([UTM @ (world_from_base if body else world_from_lidar)(time) for time in pose_times()])
    write_tum(tmp_path / "poses.tum", np.array([stamp(time) for time in pose_times()]), poses)
    frames, _ = read(tmp_path, drive(), poses=str(tmp_path / "poses.tum"), body_frame=body)
    assert_same_map(frames, world=UTM)


def test_poses_in_a_kitti_file_that_is_longer_than_the_scans(tmp_path):
    np.savetxt(tmp_path / "poses.txt", [(UTM @ world_from_lidar(number / 10))[:3].ravel() for number in range(20)])
    frames, _ = read(tmp_path, drive("/tf"), poses=str(tmp_path / "poses.txt"), stride=2)
    assert_same_map(frames, range(0, SCANS, 2), world=UTM)


def test_a_cameras_poses_need_their_frame_named(tmp_path):
    first = CAMERA_FROM_LIDAR @ invert(world_from_lidar(0))
    poses = [first @ world_from_lidar(number / 10) @ invert(CAMERA_FROM_LIDAR) for number in range(SCANS)]
    np.savetxt(file := tmp_path / "poses.txt", [pose[:3].ravel() for pose in poses])
    with pytest.raises(InputError, match=r"input\.body_frame"):
        read(tmp_path, drive("/tf"), poses=str(file))
    frames, _ = read(tmp_path, drive("/tf"), poses=str(file), body_frame="camera_optical")
    assert_same_map(frames, world=invert(world_from_lidar(0)))


def test_the_map_frame_is_preferred_unless_another_is_named(tmp_path):
    recording = drive() + [Sent("/tf", time, tf(time, ("map", "odom", UTM))) for time in (0, 1)]
    assert_same_map(read(tmp_path, recording)[0], world=UTM)
    assert_same_map(read(tmp_path, recording, poses="odom")[0])


@pytest.mark.parametrize(
    ("poses", "options", "notice"),
    [
        ([], {}, ""),
        (moving_tf(), {"poses": "none"}, ""),
        (on_topic("/goal_pose", pose_stamped), {}, ""),
        (on_topic("/odom", lambda time, pose: odometry(time, np.eye(4))), {}, "never change"),
        (on_topic("/odom", lambda time, pose: odometry(time + 900, pose)), {}, "not on the scans' clock"),
        (on_topic("/odom", lambda time, pose: odometry(time, pose, child="ins")), {}, "TF does not link"),
        (on_topic("/odom", odometry) + on_topic("/gps/odom", odometry), {}, "there are several"),
    ],
)
def test_without_usable_poses_frames_are_left_to_odometry(poses, options, notice, tmp_path):
    frames, stats = read(tmp_path, drive("/tf") + poses, **options)
    assert [(frame.world_from_sensor, len(frame.images)) for frame in frames] == [(None, 1)] * SCANS
    assert notice in " ".join(stats.notices)


def test_one_of_several_pose_topics_can_be_chosen(tmp_path):
    recording = drive() + on_topic("/odom", odometry) + on_topic("/gps/odom", odometry, UTM)
    assert_same_map(read(tmp_path, recording, poses="gps/odom")[0], world=UTM)


@pytest.mark.parametrize(
    ("choice", "words"),
    [("/odmo", "'/odmo'.*/odom"), ("lost.txt", "Cannot read lost.txt"), ("/late", "not of the scans' time")],
)
def test_poses_that_were_asked_for_must_be_there(choice, words, tmp_path):
    late = on_topic("/late", lambda time, pose: odometry(time + 900, pose))
    with pytest.raises(InputError, match=words):
        read(tmp_path, drive() + on_topic("/odom", odometry) + late, poses=choice)


def test_scans_before_the_first_pose_are_skipped_and_counted(tmp_path):
    frames, stats = read(tmp_path, drive("/tf") + [sent for sent in moving_tf() if sent.time > 0.45])
    assert_same_map(frames, range(4, SCANS), tolerance=0.01)
    assert stats.dropped == {"scan: no pose": 4}


def test_poses_that_begin_after_many_scans_are_told_of(tmp_path):
    late = [sent for sent in moving_tf(60) if sent.time > 3]
    frames, stats = read(tmp_path, [*mounts(), *camera(times=np.arange(60) / 10), *scans(60), *late])
    assert [frame.world_from_sensor for frame in frames] == [None] * 60
    assert any("do not cover the first scans" in notice for notice in stats.notices)


@pytest.mark.parametrize(("topic", "make"), [("/tf", in_tf), ("/odom", lambda *at: odometry(*at, "map"))])
def test_clouds_in_the_world_frame_get_their_origin_back(topic, make, tmp_path):
    placed = changed(drive("/tf"), POINTS, lambda time: cloud(time, transform(UTM, LANDMARKS), "map", np.float64))
    frames, _ = read(tmp_path, placed + on_topic(topic, make, UTM))
    assert_same_map(frames, world=UTM)
    np.testing.assert_allclose(frames[5].points, seen(0.5), atol=2e-3)


def test_clouds_in_the_world_frame_without_poses_are_refused(tmp_path):
    with pytest.raises(InputError, match="already in the world frame 'map'"):
        read(tmp_path, changed(drive("/tf"), POINTS, lambda time: cloud(time, LANDMARKS, "map")))


def test_clouds_in_the_robots_frame(tmp_path):
    moved = changed(drive(), POINTS, lambda time: cloud(time, transform(BASE_FROM_LIDAR, seen(time)), "base_link"))
    assert_same_map(read(tmp_path, moved)[0])
    np.testing.assert_allclose(read(tmp_path, moved, sensor_frame="velodyne")[0][5].points, seen(0.5), atol=1e-4)


def test_a_camera_on_a_joint_is_placed_at_each_images_time(tmp_path):
    fixed = [replace(mounts()[0], message=tf(0, LINKS[0]))]
    panned = [Sent("/tf", t, tf(t, ("velodyne", "camera_optical", turned(t / 4) @ LINKS[1][2]))) for t in pose_times()]
    frames, _ = read(tmp_path, drive("/tf_static") + fixed + panned)
    np.testing.assert_allclose(frames[8].images[0].camera_from_sensor, CAMERA_FROM_LIDAR @ turned(-0.2), atol=1e-6)
