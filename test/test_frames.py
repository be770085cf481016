from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panogs_ros.core.frame import Frame, Scan
from panogs_ros.core.geometry import rigid
from panogs_ros.ingest.transform_tree import TransformTree
from panogs_ros.nodes.frames import MapFrame, robot_frames

STAMP = 10**18
OURS, GIVEN, MOUNT = (
    rigid(Rotation.from_rotvec([0.3, seed, -1]).as_matrix(), np.arange(3.0) + seed) for seed in range(3)
)


@pytest.mark.parametrize(
    ("chain", "world", "name", "added"),
    [
        ("lidar", None, "map", ["map odom", "odom lidar"]),
        ("base_link lidar", None, "map", ["map odom", "odom base_link"]),
        ("base_link lidar", "odom", "map", ["map odom", "odom base_link"]),  # poses on a topic alone
        ("odom base_link lidar", "odom", "map", ["map odom"]),
        ("odom base_link lidar", None, "map", ["map odom"]),
        ("world base_link lidar", "world", "map", ["map world"]),
        ("map odom base_link lidar", "map", "map", []),
        ("earth map odom base_link lidar", "map", "map", []),
        ("map odom base_link lidar", "odom", "panogs_map", ["map panogs_map"]),
        ("map odom base_link lidar", None, "panogs_map", ["map panogs_map"]),
    ],
)
def test_only_the_missing_links_are_added(chain, world, name, added):
    tree, chain = TransformTree(), chain.split()
    for parent, child in pairwise(chain):
        tree.add(parent, child, MOUNT, None if child == "lidar" else STAMP)
    pose = tree.lookup("map", "lidar", STAMP) if world == "map" else OURS
    frame = Frame(STAMP, "0", np.zeros((0, 3)), world_from_sensor={"map": pose, None: None}.get(world, GIVEN))
    map_frame = MapFrame("map")
    links = map_frame.links(
        Scan(frame, pose, frame.points, ()), robot_frames(tree, "lidar", np.eye(4), world, "map", STAMP)
    )
    assert (map_frame.name, [f"{link.parent} {link.child}" for link in links]) == (name, added)
    for link in links:
        assert link.child not in tree.parents
        tree.add(link.parent, link.child, link.parent_from_child)
    np.testing.assert_allclose(tree.lookup(name, "lidar", STAMP), pose, atol=1e-9)


def test_our_own_odom_starts_at_the_base_and_stays_put():
    tree, map_frame = TransformTree(), MapFrame("map")
    tree.add("base_link", "lidar", MOUNT)
    robot = robot_frames(tree, "lidar", np.eye(4), None, "map", STAMP)
    scan = Scan(Frame(STAMP, "0", np.zeros((0, 3))), np.eye(4), np.zeros((0, 3)), ())
    first, second = map_frame.links(scan, robot), map_frame.links(replace(scan, world_from_sensor=OURS), robot)
    np.testing.assert_allclose(first[1].parent_from_child, np.eye(4), atol=1e-9)
    np.testing.assert_allclose(first[0].parent_from_child, second[0].parent_from_child)


def test_a_closed_loop_moves_the_map_and_never_odom():
    map_frame, robot = MapFrame("map"), robot_frames(TransformTree(), "lidar", np.eye(4), None, "map", STAMP)
    scan = Scan(Frame(STAMP, "0", np.zeros((0, 3))), OURS, np.zeros((0, 3)), ())
    before, after = map_frame.links(scan, robot), map_frame.links(scan.corrected(GIVEN), robot)
    np.testing.assert_allclose(after[1].parent_from_child, before[1].parent_from_child, atol=1e-9)
    np.testing.assert_allclose(after[0].parent_from_child @ after[1].parent_from_child, GIVEN @ OURS, atol=1e-9)
