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


def test_rooms_and_the_parts_of_one_object_get_markers_of_their_own():
    answer = [
        Instance(id=number, label=label) for number, label in ((7, "wheel"), (7, "wheel"), (0, "office"), (0, "office"))
    ]
    _, *markers = instance_markers(answer, "map", lambda _: WHITE).markers
    assert len({(marker.ns, marker.id) for marker in markers}) == 8
    assert [marker.text for marker in markers[1::2]] == ["wheel 7", "wheel 7", "office", "office"]
