from dataclasses import replace

import numpy as np
import pytest
from fakes import fake_models
from plyfile import PlyData
from scenes import quick_config
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from panogs_ros import Mapper, PanopticMap
from panogs_ros.core.geometry import invert, rigid, separation, transform
from panogs_ros.motion import Tracks
from panogs_ros.odometry.corrected_path import CorrectedPath
from panogs_ros.odometry.loop_matching import match
from panogs_ros.simulation import Circuit, Lidar, Street, drifting, mount
from panogs_ros.store.records import offload_to_temporary_file

LIDAR = Lidar(16, 500, (-0.3, 0.3))
SETTINGS = {"mapping.lidar_range": 35, "mapping.lidar_voxel": 0.3, "motion.enabled": False, "classes": "tree, road"}
CELL = 0.6


def turn(yaw, shift):
    return rigid(Rotation.from_euler("z", yaw).as_matrix(), np.array(shift))


def street_cloud(seed, first=0):
    street = Street(0, lidar=LIDAR, speed=8, seed=seed)
    points = np.concatenate([street.truth(index).points for index in range(first, 50, 3)]) - (20, 0, 1.7)
    return points[np.linalg.norm(points, axis=1) < 40]


def test_a_place_is_found_from_far_off():
    old_from_new = turn(0.2, (9, -6, 1.5)) @ rigid(Rotation.from_euler("x", 0.02).as_matrix())
    found = match(transform(invert(old_from_new), street_cloud(0, first=1)), street_cloud(0), CELL, 20)
    metres, radians = separation(found.old_from_new, old_from_new)
    assert metres < 0.1
    assert radians < 0.003


def test_a_street_of_the_same_plan_is_not_the_same_street():
    assert match(street_cloud(1), street_cloud(0), CELL, 20) is None


@pytest.mark.parametrize("period", [1, 12])
def test_a_street_that_repeats_itself_gives_no_match(period):
    stretch = (cloud := street_cloud(0))[abs(cloud[:, 0]) < period / 2]
    row = np.concatenate([stretch + np.array([x, 0, 0]) for x in range(-36, 37, period)])
    assert match(row[abs(row[:, 0]) < 25], row, CELL, 15) is None


def test_the_path_and_the_movers_take_their_share_of_a_correction():
    origin = np.array([456_789.0, 5_432_100.0, 120.0])
    route = CorrectedPath(origin, reach=40)
    for row in range(101):
        route.add(row, rigid(translation=origin + np.array([row, 0, 0])))
        route.advance(row)
    route.graph.tie(0, 10, turn(0.1, (100, 5, 0)))
    route.graph.solve()
    path = route.trajectory()
    np.testing.assert_allclose(path.poses[0, :3, 3], origin, rtol=0, atol=1e-6)
    assert (np.diff(path.poses[:, 1, 3]) > 0).all()
    np.testing.assert_allclose(
        route.correction @ rigid(translation=origin + np.array([100, 0, 0])), path.poses[-1], 0, 1e-6
    )

    rows = np.array([35, 100])
    seen = Tracks(rows, rows, origin + np.c_[rows, [3, 3], [0, 0]], yaws=np.zeros(2), velocities=np.eye(3)[[0, 0]])
    moved = route.corrected(seen)
    for pose, centre, velocity, yaw in zip(path.poses[rows], moved.centres, moved.velocities, moved.yaws, strict=True):
        np.testing.assert_allclose(transform(invert(pose), centre), (0, 3, 0), atol=1e-3)
        np.testing.assert_allclose([velocity, (np.cos(yaw), np.sin(yaw), 0)], [pose[:3, 0]] * 2, atol=1e-3)


@pytest.fixture(scope="module")
def frames():
    """A lap of 260 m and 30 m more, with a scan every 3 m."""
    circuit = Circuit(0, blocks=1, lidar=LIDAR, mounts=[mount("camera", 96, 64, rate=10 / 12)], speed=8, posed=True)
    return [circuit.frame(index) for index in range(0, 370, 4)]


def mapped(frames, start=None, **settings):
    config = quick_config(**SETTINGS | {"splatting.steps": 0, "splatting.final_passes": 0} | settings)
    mapper = Mapper(config, models=fake_models(), start=start)
    for frame in frames:
        mapper.add(frame)
    return mapper


@pytest.fixture(scope="module")
def closed(frames):
    mapper = mapped(drifted := list(drifting(frames, 2))[:-1])
    return mapper, mapper.finish(), drifted


def test_a_loop_takes_out_the_drift(frames, closed):
    _, known, drifted = closed
    truth = frames[-2].world_from_sensor
    before, after = (separation(truth, pose)[0] for pose in (drifted[-1].world_from_sensor, known.trajectory.poses[-1]))
    assert after < before / 5


def test_what_was_mapped_twice_is_one_instance(frames, closed):
    _, known, _ = closed
    trees = np.array([one.center for one in known.instances() if min(one.size) > 3])
    near = trees[np.linalg.norm(trees - frames[0].world_from_sensor[:3, 3], axis=1) < 20]
    assert 2 <= len(near) <= 4
    assert not cKDTree(near).query_pairs(5)


def test_scans_and_gaussians_lie_on_the_moved_anchors(frames, closed):
    _, known, _ = closed
    anchors = cKDTree(known.cloud().points)
    for frame, pose in list(zip(frames, known.trajectory.poses, strict=False))[::10]:
        points = transform(pose, frame.points[np.linalg.norm(frame.points, axis=1) < 20])
        assert np.median(anchors.query(points)[0]) < 0.3
    for submap in known.contents.submaps:
        gaussians = submap.placed_gaussians()
        assert np.median(np.linalg.norm(gaussians.means - submap.points(gaussians.anchors), axis=1)) < 0.2
        assert len(gaussians) < 1.15 * len(submap.anchors)


def test_later_scans_are_placed_in_the_moved_map(frames, closed):
    mapper, _, _ = closed
    last = list(drifting(frames, 2))[-1]
    scan = mapper.locate(last)
    assert separation(scan.world_from_sensor, frames[-1].world_from_sensor)[0] < 1
    np.testing.assert_allclose(scan.corrected(np.eye(4)).world_from_sensor, last.world_from_sensor, atol=1e-9)


def test_a_closed_map_is_stored_whole(closed, tmp_path):
    _, known, _ = closed
    known.save(tmp_path)
    loaded = PanopticMap.load(tmp_path, known.encoder)
    assert len(loaded.contents.loops)
    assert loaded.instances() == known.instances()
    np.testing.assert_array_equal(loaded.cloud().points, known.cloud().points)
    splats = PlyData.read(tmp_path / "gaussians.ply")["vertex"]
    distances, _ = cKDTree(known.cloud().points).query(np.column_stack([splats[axis] for axis in "xyz"])[::20])
    assert np.percentile(distances, 90) < 0.2


def test_good_poses_stay_as_they_are(frames):
    known = mapped(frames).finish()
    assert len(known.contents.loops)
    np.testing.assert_array_equal(known.trajectory.poses, [frame.world_from_sensor for frame in frames])
    cells = np.floor((known.cloud().points - known.origin) / 0.3)
    assert len(np.unique(cells, axis=0)) > 0.98 * len(cells)


def test_anchored_poses_are_never_corrected(frames):
    given = [replace(frame, anchored=True, images=()) for frame in drifting(frames[::2], 2)]
    known = mapped(given).snapshot()
    np.testing.assert_array_equal(known.trajectory.poses, [frame.world_from_sensor for frame in given])
    assert not len(known.contents.loops)


def test_a_checkpoint_keeps_the_graph_as_it_was(closed):
    mapper, known, drifted = closed
    contents, work = mapper.builder.checkpoint(known.vocabulary)
    resumed = mapped([])
    resumed.resume(contents, offload_to_temporary_file(work), drifted)
    ours, theirs = resumed.builder, mapper.builder
    assert ours.path.graph.loops == theirs.path.graph.loops != []
    assert [entry.node for entry in ours.atlas.submap_index] == [entry.node for entry in theirs.atlas.submap_index]
    np.testing.assert_array_equal(ours.path.graph.distances(0), theirs.path.graph.distances(0))
    np.testing.assert_array_equal(ours.path.trajectory().poses, known.trajectory.poses)
    np.testing.assert_array_equal(resumed.odometry.correction, mapper.odometry.correction)


@pytest.mark.parametrize("false_first", [True, False])
def test_a_false_loop_is_outvoted(false_first):
    """The robot drives three laps of a circle with exact odometry, and one match is 4 m off."""
    route = CorrectedPath(np.zeros(3), reach=40)
    for row in range(91):
        route.add(row, turn(2 * np.pi * row / 30, (0, 0, 0)) @ turn(np.pi / 2, (50, 0, 0)))
        route.advance(row, always=True)
    graph, loops = route.graph, [(0, 30), (1, 31), (2, 32), (3, 63), (4, 34)]
    false = loops[0 if false_first else -1]
    for old, new in loops:
        step = invert(route.poses[old]) @ route.poses[new] @ turn(0, (0, 4 * ((old, new) == false), 0))
        graph.tie(old, new, graph.placed(old) @ step)
        graph.solve()
    np.testing.assert_allclose(route.trajectory().poses[:, :3, 3], np.array(route.poses)[:, :3, 3], atol=0.1)
    assert graph.true_loops() == [loop for loop in loops if loop != false]


@pytest.mark.parametrize("loops", [[(0, 16)], [(0, 16), (1, 17)]], ids=["one", "two"])
def test_true_loops_hold_against_the_worst_drift(loops):
    """Odometry is 19 degrees off after one short lap, which is as far as the search reaches."""
    route, odometry = CorrectedPath(np.zeros(3), reach=40), np.eye(4)
    step = turn(2 * np.pi / 16, (10, 0, 0))
    for row in range(18):
        route.add(row, odometry)
        route.advance(row, always=True)
        odometry = odometry @ step @ turn(np.radians(19 / 16), (0, 0, 0))
    for old, new in loops:
        route.graph.tie(old, new, route.graph.placed(old))
    route.graph.solve()
    assert route.graph.true_loops() == loops
    assert separation(route.graph.placed(16), np.eye(4))[0] < 0.1
