"""Several LiDARs that publish on one topic."""

from dataclasses import replace

import numpy as np
import pytest
from recordings import (
    CAMERA_FROM_LIDAR,
    IMAGE,
    LANDMARKS,
    POINTS,
    SCANS,
    Sent,
    assert_same_map,
    cloud,
    drive,
    opened,
    read,
    seen,
    stamp,
    tf,
    turned,
    write_mcap,
)

from panogs_ros.config.input import InputSettings
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.ingest.assembler import Assembler
from panogs_ros.ingest.calibration_files import CameraCalibration, write_calibration
from panogs_ros.ingest.scan_merger import Part, ScanMerger
from panogs_ros.ingest.topics import choose_topics

LIDAR_FROM_REAR = turned(3.0, -1.0, 0.1, -0.4)
FRONT = np.flatnonzero(seen(0)[:, 0] > 0)
HALVES = {"front and rear": (FRONT, np.setdiff1d(range(400), FRONT)), "alike": (np.r_[0:400:2], np.r_[1:400:2])}


def two_lidars(delay, frame="velodyne", halves=HALVES["front and rear"], latency=0.0):
    """Each LiDAR sees its own landmarks, from where the robot is at its own stamp."""
    sent = [*drive(POINTS), Sent("/tf_static", -0.2, tf(0, ("velodyne", "rear", LIDAR_FROM_REAR)))]
    for time in np.arange(SCANS) / 10:
        second = seen(time + delay)[halves[1]]
        second = transform(invert(LIDAR_FROM_REAR), second) if frame == "rear" else second
        sent.append(Sent(POINTS, time, cloud(time, seen(time)[halves[0]])))
        sent.append(Sent(POINTS, time + delay + latency + 1e-6, cloud(time + delay, second, frame)))
    return sent


def in_landmark_order(frames, halves=HALVES["front and rear"]):
    order = np.argsort(np.concatenate(halves))
    times = [None if frame.point_times is None else frame.point_times[order] for frame in frames]
    return [replace(one, points=one.points[order], point_times=own) for one, own in zip(frames, times, strict=True)]


@pytest.mark.parametrize("frame", ["velodyne", "rear"])
@pytest.mark.parametrize("delay", [0, 0.0004, 0.02, 0.05, 0.07, 0.09])
def test_two_lidars_give_one_scan_whatever_their_frames_and_delay(delay, frame, tmp_path):
    source = opened(write_mcap(tmp_path / "two.mcap", two_lidars(delay, frame)))
    assert_same_map(in_landmark_order(list(source)), since=1, tolerance=4e-3)  # The first scan's motion is unknown.
    assert len(source) == source.stats.counts["scans read"] == SCANS
    assert not source.stats.dropped


@pytest.mark.parametrize("delay", [0.0004, 0.02])
def test_two_lidars_with_one_view_are_told_by_their_stamps(delay, tmp_path):
    frames, _ = read(tmp_path, two_lidars(delay, halves=HALVES["alike"]))
    assert_same_map(in_landmark_order(frames, HALVES["alike"]), since=1, tolerance=4e-3)


def test_a_stride_counts_whole_scans(tmp_path):
    frames, stats = read(tmp_path, two_lidars(0.0004), stride=3)
    assert_same_map(in_landmark_order(frames), range(0, SCANS, 3), tolerance=4e-3)
    assert stats.counts["scans read"] == 4


def test_a_calibration_file_must_say_which_lidar_it_is_for(tmp_path):
    write_calibration(file := tmp_path / "rig.yaml", [CameraCalibration(IMAGE, None, CAMERA_FROM_LIDAR)])
    with pytest.raises(InputError, match=r"rear and velodyne.*input\.sensor_frame"):
        read(tmp_path, two_lidars(0, "rear"), calibration=str(file))
    frames, _ = read(tmp_path, two_lidars(0, "rear"), calibration=str(file), sensor_frame="velodyne")
    assert_same_map(in_landmark_order(frames))


def test_a_lidar_that_tf_does_not_place_is_left_out_and_named(tmp_path):
    frames, stats = read(tmp_path, two_lidars(0, "unknown"))
    assert [len(frame.points) for frame in frames] == [len(FRONT)] * SCANS
    assert stats.dropped == {"cloud of one LiDAR: no transform": SCANS}
    assert any("TF does not link the scans' 'unknown'" in notice for notice in stats.notices)


def merged(arrivals):
    """Takes each cloud's seconds and LiDAR, in order of arrival. LiDARs in capitals have their own frames."""
    merger, scans = ScanMerger(pytest.fail), []
    for time, name in arrivals:
        points = LANDMARKS + 30 * np.eye(3)["abc".index(name.lower())]
        part = Part.of(round(time * 1e9), cloud(time, points, name if name.isupper() else "lidar"))
        scans += merger.add(replace(part, message=name))
    return ["".join(part.message for part in scan) for scan in scans + merger.flush()]


def every(period, name, start=0.0, end=3.0):
    return [(time, name) for time in np.arange(start, end - 1e-6, period)]


def test_three_lidars():
    assert merged(sorted(every(0.1, "a") + every(0.1, "b", 0.033) + every(0.1, "c", 0.066))) == ["abc"] * 30


@pytest.mark.parametrize("delay", [0.0004, 0.03, 0.07])
@pytest.mark.parametrize("names", ["ab", "AB"])
def test_a_lost_cloud_does_not_shift_the_later_scans(names, delay):
    first, second = every(0.1, names[0]), every(0.1, names[1], delay)
    del first[10], second[20]
    assert merged(sorted(first + second)) == [names] * 10 + [names[1]] + [names] * 9 + [names[0]] + [names] * 9


@pytest.mark.parametrize("period", [0.05, 0.025, 0.081, 0.1003])
def test_lidars_of_different_rates_lose_no_cloud(period):
    clouds = sorted(every(0.1, "A") + every(period, "B", 0.01))
    scans = merged(clouds)
    assert len("".join(scans)) == len(clouds)
    assert 29 <= len(scans) <= 32
    assert sum({"A", "B"} <= set(scan) for scan in scans) >= 28


def test_a_lidar_may_start_late_and_stop_early():
    scans = merged(sorted(every(0.1, "a") + every(0.1, "b", 1.0004, 2)))
    assert scans == ["a"] * 11 + ["bab"] + ["ab"] * 8 + ["a"] * 10


@pytest.mark.parametrize("rate", [5, 10, 20, 30])
def test_one_lidar_that_jitters_and_loses_scans_is_never_merged(rate):
    random = np.random.default_rng(rate)
    times = (np.arange(400) + random.normal(0, 0.03, 400))[random.random(400) > 0.3] / rate
    assert merged([(time, "a") for time in times]) == ["a"] * len(times)


def test_live_scans_leave_whole_as_soon_as_their_second_cloud_is_in():
    sent = sorted(two_lidars(0.03, "rear"), key=lambda sent: sent.time)
    listing = {one.topic: one.message.__msgtype__ for one in sent}
    assembler = Assembler(choose_topics(listing, InputSettings()), InputSettings(), RunStats())
    left = [(one.time, frame) for one in sent for frame in assembler.push(one.topic, one.message, stamp(one.time))]
    assert_same_map(in_landmark_order([frame for _, frame in left]), since=1, tolerance=4e-3)
    assert [time for time, _ in left[4:]] == pytest.approx(np.arange(4, SCANS) / 10 + 0.03, abs=1e-4)


def test_each_ray_starts_at_its_own_lidar(tmp_path):
    frame = next(iter(opened(write_mcap(tmp_path / "two.mcap", two_lidars(0.02, "rear")))))
    np.testing.assert_array_equal(frame.ray_origins[: len(FRONT)], 0)
    np.testing.assert_allclose(frame.ray_origins[len(FRONT) :], [LIDAR_FROM_REAR[:3, 3]] * (400 - len(FRONT)), 1e-6)
    assert next(iter(opened(write_mcap(tmp_path / "one.mcap", two_lidars(0.02))))).ray_origins is None
