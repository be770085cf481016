"""The names that RViz shows."""

import pytest
from geometry_msgs.msg import Vector3
from panogs_ros.msg import Instance

from panogs_ros.nodes.markers import WHITE, instance_markers

pytestmark = pytest.mark.ros


def name_marker(label, side=1.0):
    instance = Instance(id=7, class_id=3, label=label, size=Vector3(x=side, y=side, z=side))
    return instance_markers([instance], "map", lambda _: WHITE).markers[-1]


@pytest.mark.parametrize(("side", "letters"), [(0.2, 0.1), (2.0, 0.3), (20.0, 0.6)])
def test_a_space_is_as_wide_as_suits_the_letters(side, letters):
    marker = name_marker("fire hydrant", side)
    assert marker.text == "fire hydrant 7"
    assert (marker.scale.x, marker.scale.z) == pytest.approx((letters / 2, letters))


@pytest.mark.parametrize(("label", "text"), [("Straße", "Strasse 7"), ("vélo", "velo 7"), ("汽车", "class 3: 7")])
def test_a_name_has_only_letters_that_rviz_draws(label, text):
    assert name_marker(label).text == text
