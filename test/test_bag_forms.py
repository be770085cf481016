"""Bags of every form, whole and broken."""

import runpy
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from mcap.writer import IndexType
from pypcd4 import PointCloud
from recordings import (
    IMAGE,
    POINTS,
    SCANS,
    assert_same_map,
    camera,
    drive,
    mounts,
    moving_tf,
    opened,
    read,
    scans,
    stamp,
    write_mcap,
    write_ros1,
    write_ros2,
)
from scipy.spatial import KDTree
from shared_data import SHARED, needs_shared

from panogs_ros.config.input import InputSettings
from panogs_ros.errors import InputError
from panogs_ros.sources.bag import storage as bag_storage
from panogs_ros.sources.bag.files import open_bag
from panogs_ros.sources.bag.playback import Playback
from panogs_ros.sources.bag.source import BagSource


def halves():
    return [sent for sent in drive() if sent.time < 0.55], [sent for sent in drive() if sent.time >= 0.55]


def split_folder(path):
    """The names sort against the order of time, as _10 does before _9."""
    path.mkdir()
    for name, half in zip(("drive_9.mcap", "drive_10.mcap"), halves(), strict=True):
        write_mcap(path / name, half)
    return path


def without_definitions(path):
    file = next(write_ros2(path, drive()).glob("*.db3"))
    with closing(sqlite3.connect(file)) as database:
        database.execute("DROP TABLE message_definitions")
    return path


def without_metadata(path):
    (write_ros2(path, drive()) / "metadata.yaml").unlink()
    return path


FORMS = {
    "ros1": lambda path: write_ros1(path.with_suffix(".bag"), drive()),
    "ros1 bz2": lambda path: write_ros1(path.with_suffix(".bag"), drive(), "BZ2"),
    "ros1 lz4": lambda path: write_ros1(path.with_suffix(".bag"), drive(), "LZ4"),
    "sqlite3": lambda path: write_ros2(path, drive()),
    "sqlite3, zstd by file": lambda path: write_ros2(path, drive(), compression="FILE"),
    "sqlite3, zstd by message": lambda path: write_ros2(path, drive(), compression="MESSAGE"),
    "sqlite3 without definitions": without_definitions,
    "sqlite3 without metadata": without_metadata,
    "bare db3": lambda path: next(write_ros2(path, drive()).glob("*.db3")),
    "metadata.yaml": lambda path: write_ros2(path, drive()) / "metadata.yaml",
    "mcap": lambda path: write_ros2(path, drive(), "MCAP"),
    "mcap, zstd by file": lambda path: write_ros2(path, drive(), "MCAP", "FILE"),
    "bare mcap, zstd": lambda path: write_mcap(path, drive()),
    "bare mcap, lz4": lambda path: write_mcap(path, drive(), compression="LZ4"),
    "mcap without chunks": lambda path: write_mcap(path, drive(), use_chunking=False),
    "mcap without any index": lambda path: write_mcap(path, drive(), index_types=IndexType.NONE),
    "mcap without message indexes": lambda path: write_mcap(path, drive(), index_types=IndexType.CHUNK),
    "mcap of the ros1 profile": lambda path: write_mcap(path, drive(), ros1=True),
    "split": split_folder,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_map(form, tmp_path):
    source = opened(FORMS[form](tmp_path / "my drive"))
    assert len(source) == SCANS
    assert_same_map(list(source))
    assert not source.stats.dropped
    assert not any("damaged" in notice for notice in source.stats.notices)


def test_parts_may_be_given_in_any_order_and_twice(tmp_path):
    first, second = (write_ros1(tmp_path / f"{number}.bag", half) for number, half in enumerate(halves()))
    assert_same_map(list(opened(second, first, second)))


def test_a_source_can_be_read_again(tmp_path):
    source = opened(write_mcap(tmp_path / "drive.mcap", drive()))
    for _ in range(2):
        assert_same_map(list(source))
        assert source.stats.counts["scans read"] == SCANS


def cut(file, share=0.6, filler=b""):
    data = file.read_bytes()
    file.write_bytes(data[: int(len(data) * share)] + filler)
    return file


def active_bag(path):
    """As rosbag record leaves it: the header does not point to an index yet."""
    data = bytearray(write_ros1(path, drive()).read_bytes())
    struct.pack_into("<Q", data, data.index(b"index_pos=") + 10, 0)
    (active := path.with_suffix(".bag.active")).write_bytes(data)
    return cut(active)


def cut_folder(path, storage):
    (write_ros2(path, drive(), storage) / "metadata.yaml").unlink()
    cut(next(path.iterdir()), 0.75)
    return path


CUT = {
    "rosbag reindex": [active_bag, lambda path: cut(write_ros1(path, drive(), "LZ4"), 0.5)],
    "mcap recover": [
        lambda path: cut(write_mcap(path.with_suffix(".mcap"), drive())),
        lambda path: cut(write_mcap(path.with_suffix(".mcap"), drive()), filler=bytes(50_000)),
        lambda path: cut(write_mcap(path.with_suffix(".mcap"), drive(), use_chunking=False)),
    ],
    ".recover": [lambda path: cut_folder(path, "SQLITE3")],
}


@pytest.mark.parametrize(("command", "write"), [(command, write) for command in CUT for write in CUT[command]])
def test_a_cut_off_recording_is_mapped_as_far_as_it_goes(command, write, tmp_path):
    source = opened(write(tmp_path / "drive"))
    frames = list(source)
    assert 4 <= len(frames) < SCANS
    assert_same_map(frames[:-1], range(len(frames) - 1))
    (notice,) = [notice for notice in source.stats.notices if "cut off" in notice]
    assert command in notice
    assert "messages over 0." in notice or "messages over 1." in notice


@pytest.mark.parametrize(
    ("write", "name", "command"), [(write_ros1, "a b.bag", "rosbag reindex '"), (write_mcap, "a.mcap", "mcap recover")]
)
def test_a_recording_beyond_recovery_names_the_repair(write, name, command, tmp_path):
    with pytest.raises(InputError, match=command):
        opened(cut(write(tmp_path / name, drive()), 0.002))


@pytest.mark.parametrize("write", [lambda path: write_ros1(path, drive(), "BZ2"), lambda p: write_mcap(p, drive())])
def test_a_broken_chunk_is_the_only_loss(write, tmp_path):
    file = write(tmp_path / "drive.bag")
    chunk = open_bag(file)._files[0]._chunks[4]
    data = bytearray(file.read_bytes())
    data[chunk.position + 200 : chunk.position + 300] = bytes(100)
    file.write_bytes(data)
    source = opened(file)
    frames = list(source)
    assert SCANS - 2 <= len(frames) == SCANS - source.stats.dropped["scan: corrupt message"] < SCANS
    assert_same_map(frames[-3:], range(SCANS - 3, SCANS))
    assert any("damaged" in notice for notice in source.stats.notices)


def test_a_broken_database_page_is_the_only_loss(tmp_path):
    file = next(write_ros2(tmp_path / "drive", drive()).glob("*.db3"))
    data = bytearray(file.read_bytes())
    page = data.index(scans()[5].message.data[:24].tobytes()) // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    file.write_bytes(data)
    source = opened(file)
    frames = list(source)
    assert SCANS - 2 <= len(frames) < SCANS
    assert frames[-1].stamp == stamp(1.1)
    assert any("damaged" in notice for notice in source.stats.notices)


def test_a_missing_part_is_told(tmp_path):
    bag = write_ros2(tmp_path / "drive", drive())
    listing = (bag / "metadata.yaml").read_text().replace("  - drive.db3", "  - drive.db3\n  - drive_1.db3")
    (bag / "metadata.yaml").write_text(listing)
    assert any("lacks drive_1.db3" in notice for notice in opened(bag).stats.notices)


@pytest.mark.parametrize("write", [write_ros1, write_mcap])
def test_opening_reads_few_chunks_of_a_long_bag(write, tmp_path):
    recording = [*mounts(), *moving_tf(400), *camera(times=np.arange(400) / 10), *scans(400)]
    file = write(tmp_path / "long.bag", recording, chunk_size=40_000)
    bag_storage._contents.cache_clear()
    opened(file)
    assert bag_storage._contents.cache_info().misses < len(open_bag(file)._files[0]._chunks) / 4


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "neither a bag nor"),
        (lambda path: path.touch(), "is no bag"),
        (lambda path: path.write_text("<html>Not found</html>"), "is no bag"),
        (lambda path: write_ros1(path, []), "no readable messages"),
        (lambda path: write_mcap(path, drive(POINTS)), "No topic holds scans.*image_raw"),
        (lambda path: write_mcap(path, drive(IMAGE)), "no camera"),
    ],
)
def test_what_cannot_be_mapped_is_refused_with_its_cause(make, words, tmp_path):
    make(tmp_path / "input")
    with pytest.raises(InputError, match=words):
        opened(tmp_path / "input")


def test_corrupt_messages_are_skipped_and_counted(tmp_path):
    spoilt = {(POINTS, 0.0), (POINTS, 0.5), (IMAGE, 0.8), ("/tf", 0.27)}
    recording = [replace(s, data=b"\0\1\0\0junk") if (s.topic, round(s.time, 2)) in spoilt else s for s in drive()]
    frames, stats = read(tmp_path, recording)
    assert_same_map(frames, [1, 2, 3, 4, 6, 7, 8, 9, 10, 11], images=False)
    assert [frame.name for frame in frames if not frame.images] == ["000008"]
    assert stats.dropped == {"scan: corrupt message": 2, "image: corrupt message": 1, "/tf: corrupt message": 1}


def test_scans_that_are_all_corrupt_are_refused(tmp_path):
    with pytest.raises(InputError, match="velodyne_points are all corrupt"):
        read(tmp_path, [replace(sent, data=b"") if sent.topic == POINTS else sent for sent in drive()])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("form", ["ros1", "mcap without chunks", "bare db3"])
def test_random_damage_never_gives_a_traceback(form, tmp_path):
    whole, random, survived = FORMS[form](tmp_path / "drive").read_bytes(), np.random.default_rng(1), 0
    # Names lie next to the lengths and counts, where damage does the most harm.
    names = [place for place in range(len(whole)) if whole.startswith((b"velodyne", b"camera_optical"), place)]
    for trial in range(8):
        data = np.frombuffer(whole, np.uint8).copy()
        data[(random.choice(names, 6) + random.integers(-50, 70, 6)) % len(data)] = random.integers(0, 256, 6)
        (file := tmp_path / f"{trial}.bin").write_bytes(data.tobytes())
        try:
            survived += len(list(opened(file))) >= SCANS // 2
        except InputError:
            continue
    assert survived >= 4


def scans_of(name):
    source = BagSource([SHARED / "data/bags" / name], InputSettings())
    return list(Playback(source.survey, {}).frames(source.stats))


@needs_shared
@pytest.mark.parametrize(("name", "count"), [("vlp16_packets", 4), ("vlp32_packets", 5)])
def test_decoded_packets_lie_on_another_decoders_points(name, count):
    frames, theirs = scans_of(name), PointCloud.from_path(SHARED / f"data/bags/{name}.pcd").numpy(("x", "y", "z"))
    assert len(frames) == count
    ours = min(frames, key=lambda frame: np.median(KDTree(frame.points).query(theirs)[0]))
    assert np.median(KDTree(theirs).query(ours.points)[0]) < 0.02
    assert 0.02 < np.ptp(ours.point_times) < 0.11


@needs_shared
def test_real_clouds_are_read():
    ouster, luminar = scans_of("ouster_ros1_profile.mcap"), scans_of("luminar.bag")
    assert [frame.points.shape for frame in ouster] == [(2048 * 64, 3)] * 2
    assert np.isnan(ouster[0].points).any()
    assert np.ptp(ouster[0].point_times) == pytest.approx(0.1, abs=0.01)
    assert len(luminar) == 5
    assert all(np.isfinite(frame.points).all(1).sum() > 1000 for frame in luminar)


@needs_shared
@pytest.mark.parametrize("arguments", [["kitti.bag"], ["kitti", "--storage", "sqlite3"], ["kitti", "--jpeg"]])
def test_kitti_as_a_bag_gives_the_frames_of_its_folder(arguments, tmp_path, monkeypatch):
    folder = tmp_path / "07"
    shutil.copytree(SHARED / "data/semantickitti/sequences/07", folder, ignore=shutil.ignore_patterns("00000[2-9].*"))
    monkeypatch.setattr("sys.argv", ["", str(folder), str(tmp_path / arguments[0]), *arguments[1:]])
    runpy.run_path(str(SHARED / "tools/kitti_to_bag.py"), run_name="__main__")
    for ours, theirs in zip(opened(tmp_path / arguments[0]), opened(folder), strict=True):
        np.testing.assert_array_equal(ours.points, theirs.points)
        (image,), (original,) = ours.images, theirs.images
        np.testing.assert_allclose(image.camera_from_sensor, original.camera_from_sensor, atol=1e-5)
        np.testing.assert_allclose(image.camera.matrix, original.camera.matrix)
        assert np.abs(image.pixels.astype(int) - original.pixels).mean() <= 5 * ("--jpeg" in arguments)
