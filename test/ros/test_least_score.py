"""The parameter node.min_score."""

import pytest
from panogs_ros.msg import InstanceArray
from ros import maps
from ros.processes import FAKE_NODE
from ros.robot import first_scans

pytestmark = pytest.mark.ros


def test_it_holds_for_the_topics_and_for_a_query_that_gives_none(start, robot, messages, tmp_path):
    start(FAKE_NODE, quality="fast", **{"node.min_score": 1.0})
    robot.play(first_scans(messages, 12))
    assert maps.instances(robot.save(tmp_path / "map"))
    assert not robot.latest("/panogs/instances", InstanceArray).instances
    assert not robot.call("query", text="tree").instances
    assert robot.call("query", text="tree", min_score=0.0).instances
