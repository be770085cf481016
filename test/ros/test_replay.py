"""The player and the mapping node together, as the launch file starts them."""

import numpy as np
import pytest
from fakes import WITHOUT_BUSHES, fake_models
from panogs_ros.msg import InstanceArray, SemanticClassArray
from rcl_interfaces.srv import ListParameters
from ros import maps
from ros.processes import FAKE_NODE
from ros.robot import read_cloud
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from shared_data import SHARED, needs_shared
from visualization_msgs.msg import Marker, MarkerArray

from panogs_ros import load_config, open_source, pipeline
from panogs_ros.ingest.messages import stamp_of
from panogs_ros.simulation import write_bag

pytestmark = pytest.mark.ros


def map_offline(recording, folder, settings, models=None):
    config = load_config(settings=settings)
    pipeline.run(open_source(recording, config=config), folder, config, models=models)
    return folder


def test_a_ros1_bag_gives_the_map_of_panogs_map(start, robot, drive, tmp_path):
    bag, output = write_bag(drive, tmp_path / "my run, 1.bag", odometry=True), tmp_path / "live"
    settings = {"quality": "fast", "node.output": str(output), "node.queue_size": 10}
    ticks = robot.listen("/clock", Clock, 100)
    node = start(FAKE_NODE, replay=True, use_sim_time=True, **settings)
    player = start("player_node", bag=str(bag), **settings)
    offline = map_offline(bag, tmp_path / "offline", settings, fake_models(WITHOUT_BUSHES))
    robot.until(lambda: robot.status.scans_mapped == len(drive))
    assert player.wait() == 0

    assert len(maps.trajectory(output)) == len(drive)
    np.testing.assert_allclose(maps.trajectory(output), maps.trajectory(offline), atol=1e-3, rtol=0)
    assert len(np.unique(maps.vertices(output)["label"])) > 3
    assert maps.agreement(output, offline) >= 0.95
    robot.refresh()
    assert (robot.status.scans_mapped, robot.status.scans_hurried, robot.dropped) == (len(drive), 0, {})
    assert stamp_of(robot.status) == ticks[-1].clock.sec * 10**9 + ticks[-1].clock.nanosec

    again = start("player_node", bag=str(bag), **settings)
    assert again.wait() == 2
    assert "holds another map" in again.log

    robot.call("reset")
    clocked = start("player_node", bag=str(bag), rate=4.0, **{"input.stride": 3})
    assert clocked.wait() == 0
    assert len(maps.trajectory(tmp_path / "live_2")) == len(drive) // 3
    assert len(maps.trajectory(output)) == len(drive)
    assert node.interrupt() == 0


@needs_shared
@pytest.mark.models
def test_kitti_with_the_real_models(start, robot, tmp_path):
    sequence, output = SHARED / "data/semantickitti/sequences/07", tmp_path / "live"
    settings = {"quality": "fast", "classes": "semantickitti", "node.output": str(output)}
    offline = map_offline(sequence, tmp_path / "offline", settings)
    scans = robot.listen("/panogs/labeled_scan", PointCloud2, 100)
    start("mapping_node", replay=True, use_sim_time=True, **settings)
    player = start("player_node", bag=str(sequence), **settings)
    robot.until(lambda: robot.status.scans_mapped == 10)
    assert player.wait() == 0

    assert len(maps.trajectory(output)) == len(maps.trajectory(offline)) == 10
    robot.until(lambda: scans and abs(stamp_of(scans[-1]) / 1e9 - maps.trajectory(output)[-1, 0]) < 0.01)
    assert maps.agreement(output, offline) >= 0.95
    ids = {entry.name: entry.id for entry in robot.latest("/panogs/classes", SemanticClassArray).classes}
    for cloud in map(read_cloud, (robot.latest("/panogs/panoptic_cloud", PointCloud2), scans[-1])):
        assert np.mean(cloud["label"] > 0) > 0.1
        assert np.mean(cloud["label"] == ids["car"]) > 0.002
    cars = [one for one in robot.latest("/panogs/instances", InstanceArray).instances if one.label == "car"]
    markers = robot.latest("/panogs/instance_markers", MarkerArray).markers
    assert len(cars) >= 2
    assert {f"car {car.id}" for car in cars} <= {marker.text for marker in markers}
    assert {car.id for car in cars} <= {marker.id for marker in markers if marker.type == Marker.CUBE}


def test_a_missing_recording_gets_one_message(start):
    player = start("player_node", bag="nowhere.bag")
    assert player.wait() == 2
    assert "nowhere.bag" in player.log
    assert "Traceback" not in player.log


def test_the_player_lists_its_parameters_while_it_runs(start, robot, drive_bag):
    start("player_node", bag=str(drive_bag))
    lister = robot.create_client(ListParameters, "/panogs_player/list_parameters")
    assert {"bag", "rate", "quality", "use_sim_time"} <= set(robot.ask(lister, ListParameters.Request()).result.names)
