import numpy as np
import pytest

from panogs_ros.nodes.pose_gate import LONGEST, SETTLE, PoseGate


def opening_time(heard, placed, ticks=None):
    """A scan comes at second 100. /tf speaks, and the scan can be placed, so many seconds later."""
    gate = PoseGate()
    assert gate.take([], True, 100) == []
    gate.add("scan")
    for after in np.arange(0, 20, 0.05) if ticks is None else ticks:
        if passed := gate.take(["/tf"], after >= placed, 100 + after):
            gate.add("next")
            assert (passed, gate.take(["/odom"], False, 100 + after)) == (["scan"], ["next"])
            return after
        if after >= heard:
            gate.hear("/tf")
    return None


@pytest.mark.parametrize(
    ("heard", "placed", "opens"), [(0, 0, SETTLE), (1, 1, 1 + SETTLE), (0, 2, 2), (0, 99, LONGEST), (99, 0, LONGEST)]
)
def test_the_first_scan_waits_until_it_can_be_placed_but_not_for_ever(heard, placed, opens):
    assert opening_time(heard, placed) == pytest.approx(opens, abs=0.06)


def test_a_node_that_was_held_up_still_waits():
    assert opening_time(0, 11, np.arange(10, 20, 0.05)) == pytest.approx(11, abs=0.06)
