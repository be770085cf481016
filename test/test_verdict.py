"""The verdict names what spoils a map, and passes a sound recording however hard it is."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from fakes import fake_models
from scenes import Replayed, quick_config, small_street
from shared_data import SHARED, needs_shared

from benchmarks.verdicts import faults, scenes
from benchmarks.verdicts.summary import summarise
from panogs_ros import Mapper, open_source, pipeline
from panogs_ros.config.motion import MotionSettings
from panogs_ros.core.run_stats import RunStats
from panogs_ros.ingest.pose_files import write_tum
from panogs_ros.mapper import NothingMappedError
from panogs_ros.motion import MoverTracker
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.quality.monitor import QualityMonitor
from panogs_ros.quality.verdict import LEVELS, Verdict, judge
from panogs_ros.simulation import Corridor, Street, write_bag
from panogs_ros.simulation.sensors import mount
from panogs_ros.store.reading import read_run

SIZE = {"image_size": (320, 192), "posed": True}
RECORDINGS = {
    "street": lambda: Street(12, speed=6, **SIZE),
    "still": lambda: Street(6, speed=0, **SIZE),
    "turn": lambda: scenes.SharpTurn(8, speed=2, **SIZE),
    "traffic": lambda: scenes.Traffic(10, speed=5, seed=4, **SIZE),
    "tunnel": lambda: Corridor(12, speed=2, spacing=None, **SIZE),
    "depth": lambda: scenes.simulated_depth(Street(10, speed=8, **SIZE)).frames,
    "kitti": lambda: open_source(SHARED / "data/semantickitti/sequences/00"),
}
KITTI = pytest.param("kitti", marks=needs_shared)


@cache
def frames(name):
    return list(RECORDINGS[name]())


def measured(recording, move=lambda scans: scans):
    stats = RunStats()
    odometry, monitor = Odometry(stats), QualityMonitor(stats)
    for scan in move([odometry.locate(frame) for frame in recording]):
        monitor.add(scan)
    monitor.flush()
    return judge(stats.as_dict())


@pytest.mark.parametrize("name", [*list(RECORDINGS)[:-1], KITTI])
def test_a_sound_recording_is_good(name):
    verdict = measured(frames(name))
    assert (verdict.level, verdict.causes, verdict.summary) == ("good", [], "The map is good.")
    assert {check.name for check in verdict.checks} >= {"Poses", f"Camera {frames(name)[0].images[0].camera.name}"}


@needs_shared
@pytest.mark.parametrize(
    ("change", "sizes"),
    [
        (faults.thinned, (0, 1, 2, 5, 6, 9)),
        (faults.thinned, (0, 3, 6, 9)),
        (faults.fewer_beams, (4,)),
        (faults.exposed, (1, 0.5, 1.8)),
        (faults.no_poses, ()),
    ],
)
def test_a_hard_recording_is_good(change, sizes):
    assert measured(change(frames("kitti"), *sizes)).summary == "The map is good."


def test_views_too_far_apart_say_nothing_against_the_camera():
    street = Street(200, speed=8, **SIZE)
    assert measured([street.frame(number) for number in (0, 60, 120, 199)]).summary == "The map is good."


@pytest.mark.parametrize("name", ["street", "depth", KITTI])
@pytest.mark.parametrize(
    ("change", "sizes", "cause", "words"),
    [
        (faults.camera_moved, [(0, 6, 0)], "calibration", "turned by about"),
        (faults.camera_moved, [(0, 0, 20)], "calibration", "turned by about 20 degrees"),
        (faults.intrinsics_scaled, [0.5], "calibration", "should be 2 times as large"),
        (faults.camera_late, [3], "clock", "0.30 s ahead"),
        (faults.camera_late, [-3], "clock", "s behind"),
        (faults.frozen, [], "images", "frozen"),
        (faults.pose_scale, [0.7], "pose_scale", "out of scale"),
        (faults.pose_scale, [1.3], "pose_scale", "out of scale"),
        (faults.w_first, [], "quaternion_order", "w first"),
        (faults.poses_inverted, [], "poses", "inverted"),
        (faults.poses_stuck, [], "poses", "input.poses=none"),
    ],
)
def test_a_fault_is_bad_and_named(name, change, sizes, cause, words):
    verdict = measured(change(frames(name), *sizes))
    assert (verdict.level, verdict.causes) == ("bad", [cause]) and words in verdict.summary, verdict.summary


@pytest.mark.parametrize("kept", [(1, 1, 0), (1, 0, 0), None], ids=["plane", "line", "one point"])
def test_scans_with_no_shape_stop_no_run(kept):
    def flat(points):
        return np.ones_like(points) if kept is None else points * np.float32(kept)

    assert measured([replace(frame, points=flat(frame.points)) for frame in frames("street")[:6]]).level in LEVELS


def test_the_images_show_a_wrong_scale_in_a_tunnel():
    assert measured(faults.pose_scale(frames("tunnel"), 0.7)).causes == ["pose_scale"]


@needs_shared
def test_stuck_poses_do_not_pass_because_the_whole_street_then_seems_to_move():
    stats, movers = RunStats(), MoverTracker(MotionSettings())
    odometry, monitor = Odometry(stats), QualityMonitor(stats)
    stuck = faults.poses_stuck(list(open_source(SHARED / "data/semantickitti/sequences/04")))
    for segmented in [each for frame in stuck for each in movers.push(odometry.locate(frame))] + movers.flush():
        monitor.add(segmented.scan, segmented.tracks > 0)
    monitor.flush()
    assert judge(stats.as_dict()).summary.startswith("The map is bad (poses)")


def test_a_turned_camera_shows_at_rest():
    verdict = measured(faults.camera_moved(frames("still"), (0, 6, 0)))
    assert (verdict.level, verdict.causes) == ("bad", ["calibration"]) and "about 6 degrees" in verdict.summary


@needs_shared
def test_headlights_at_night_are_no_turned_camera():
    first = frames("kitti")[0]
    rows, columns = np.indices((image := first.images[0]).pixels.shape[:2])
    light = 0.03 + 0.5 * np.exp(-(((columns - 620) / 200) ** 2) - ((rows - 330) / 80) ** 2)
    night = replace(image, decode=lambda: (image.pixels * light[..., None]).astype(np.uint8))
    waiting = [replace(first, stamp=stamp, images=(replace(night, stamp=stamp),)) for stamp in range(0, 10**9, 10**8)]
    assert measured(waiting).summary == "The map is good."


def test_a_camera_may_look_where_a_narrow_lidar_does_not_if_another_sees_its_scan():
    mounts = [mount("front", 320, 192), mount("rear", 320, 192, yaw=np.pi)]
    ahead = [
        replace(frame, points=np.where(frame.points[:, :1] > 1, frame.points, np.float32("nan")))
        for frame in Street(12, speed=6, posed=True, mounts=mounts)
    ]
    assert measured(ahead).summary == "The map is good."
    assert measured([replace(frame, images=frame.images[1:]) for frame in ahead]).causes == ["calibration"]


def test_a_jump_that_the_scans_did_not_make_tears_the_map():
    def torn(scans):
        jump = faults.turn((0, 0, 0), (0, 1.2, 0))
        return scans[:7] + [replace(scan.corrected(jump), world_from_odometry=np.eye(4)) for scan in scans[7:]]

    verdict = measured(frames("street"), torn)
    assert (verdict.level, verdict.causes) == ("bad", ["poses"]) and "jump at scan 000007" in verdict.summary


def test_odometry_that_stalls_is_blamed_and_the_camera_is_not():
    def stalled(scans):
        return [replace(scan, world_from_sensor=scans[0].world_from_sensor) for scan in scans]

    assert measured(faults.no_poses(frames("street")), stalled).causes == ["odometry"]


def test_faults_count_and_notices_do_not():
    stats = RunStats()
    stats.notice("The scans have no point times.")
    assert judge(stats.as_dict()).level == "good"
    stats.fault("units", "The ranges are in millimetres.")
    assert judge(stats.as_dict()).summary == "The map is bad (units). The ranges are in millimetres."


@pytest.mark.parametrize(
    ("dropped", "level", "causes"),
    [
        ({"scan: corrupt message": 5}, "good", []),
        ({"scan: corrupt message": 30}, "doubtful", ["scans"]),
        ({"scan: no pose": 70}, "bad", ["poses"]),
        ({"scan: not localised": 70}, "good", []),
    ],
)
def test_dropped_scans(dropped, level, causes):
    verdict = judge({"counts": {"scans read": 100}, "dropped": dropped})
    assert (verdict.level, verdict.causes) == (level, causes)


def test_the_verdict_is_known_while_mapping():
    mapper = Mapper(quick_config(), models=fake_models())
    for frame in faults.pose_scale(list(small_street(16)), 0.7):
        mapper.add(frame)
    assert judge(mapper.stats.as_dict()).causes == ["pose_scale"]


@pytest.mark.parametrize(
    "change", [faults.frozen, lambda frames: faults.exposed(frames, 1 / 80)], ids=["frozen", "black"]
)
def test_useless_images_never_pass(change, tmp_path):
    source = Replayed(change(list(small_street())))
    with suppress(NothingMappedError):
        pipeline.run(source, tmp_path, quick_config(), models=fake_models())
    verdict = judge(source.stats.as_dict())
    assert (verdict.level, verdict.causes[0]) == ("bad", "images")


def test_a_pose_file_with_w_first_is_the_last_line_also_after_relabelling(panogs, tmp_path):
    street = small_street(8)
    wrong = faults.w_first(list(street))
    stamps, poses = [frame.stamp for frame in wrong], [frame.world_from_sensor for frame in wrong]
    write_tum(tmp_path / "poses.txt", np.array(stamps), np.array(poses))
    bag = write_bag(street, tmp_path / "drive.bag")
    code, output, errors = panogs("map", bag, "-o", "out", "--quality", "fast", "--set", "input.poses=poses.txt")
    assert code == 0, errors
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["verdict"], report["causes"][0]) == ("bad", "quaternion_order")
    assert output.splitlines()[-1] == report["summary"] == Verdict.of_report(report).summary
    assert "w first" in (tmp_path / "out/report.html").read_text("utf-8")
    assert panogs("relabel", "out", "--classes", "tree, road")[1].splitlines()[-1] == report["summary"]


def test_notices_stand_apart_in_the_report(tmp_path):
    source = Replayed(small_street(8))
    source.stats.notice("The camera <front> has no point times.")
    pipeline.run(source, tmp_path, quick_config(), models=fake_models())
    assert read_run(tmp_path)["verdict"] == "good"
    assert "&lt;front&gt;" in (tmp_path / "report.html").read_text("utf-8").partition("</header>")[2]


def test_the_benchmark_counts_only_harmed_recordings_and_their_first_cause():
    def result(miou, verdict="good", causes=(), expected=(), path=0.0):
        entries = {"miou": miou, "path error": path, "verdict": verdict, "causes": causes, "expected": expected}
        return entries | {"cpu seconds": 1, "summary": ""}

    results = {
        "clean": result(50),
        "harmless": result(45, expected=["clock"]),
        "named": result(30, "bad", ["clock"], ["clock"]),
        "misnamed": result(50, "bad", ["clock", "poses"], ["poses"], path=0.2),
        "passed": result(30, expected=["clock"]),
    }
    text = "\n".join(summarise({("street", case): each for case, each in results.items()}))
    assert "refused | 2 | 3 |" in text and "cause first | 1 | 3 |" in text and "`good` | 1 | 1 |" in text
