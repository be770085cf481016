"""Poses that arrive after their scans, as they do when a live node gets a burst."""

import numpy as np
import pytest
from recordings import IMAGE, INFO, Sent, assert_same_map, camera, mounts, odometry, scans, tf, world_from_base

from panogs_ros.config.input import InputSettings
from panogs_ros.core.run_stats import RunStats
from panogs_ros.ingest.assembler import MOST_WAITING, Assembler
from panogs_ros.ingest.topics import choose_topics


def poses(topic, count):
    def message(time):
        pose = world_from_base(time)
        return tf(time, ("odom", "base_link", pose)) if topic == "/tf" else odometry(time, pose)

    return [Sent(topic, time, message(time)) for time in np.arange(-2, 5 * count + 3) / 50]


def play(sent):
    listing = {one.topic: one.message.__msgtype__ for one in sent}
    assembler = Assembler(choose_topics(listing, InputSettings()), InputSettings(), RunStats())
    return [frame for one in sent for frame in assembler.push(one.topic, one.message, 0)], assembler.stats


def sensors(count):
    return sorted(scans(count) + camera(times=np.arange(count) / 10), key=lambda one: (one.topic != INFO, one.time))


@pytest.mark.parametrize("topic", ["/tf", "/odom"])
@pytest.mark.parametrize("early", [1, 2, 12])
def test_a_burst_of_scans_waits_for_the_poses_that_follow_it(topic, early):
    given = poses(topic, 16)
    frames, stats = play(mounts() + given[:early] + sensors(16) + given[early:])
    assert not stats.dropped
    assert_same_map(frames, range(16))


def test_scans_do_not_pile_up_when_the_poses_stop():
    frames, stats = play(mounts() + poses("/tf", 4) + sensors(100))
    assert len(frames) == 6  # The last one's pose is extrapolated.
    assert stats.dropped == {"scan: no pose": 100 - MOST_WAITING - 6}


def test_a_fixed_transform_with_an_old_stamp_holds_no_scan_back():
    fixed = [Sent("/tf", -1, tf(-1, ("map", "odom", np.eye(4))))]
    frames, _ = play(mounts() + fixed + poses("/tf", 16) + sensors(16))
    assert [[image.camera.name for image in frame.images] for frame in frames[:12]] == [[IMAGE]] * 12
