"""A disk that fails or memory that runs out is no damage to the recording, and stops the run."""

import errno
import io
import sqlite3
from itertools import takewhile
from pathlib import Path

import dataset_folders as made
import pytest
from fakes import fake_models
from recordings import SCANS, drive, opened, write_mcap, write_ros1, write_ros2
from rosbags.serde import SerdeError
from scenes import quick_config, small_street
from zstandard import ZstdError

from panogs_ros import pipeline
from panogs_ros.simulation import Lidar, write_bag
from panogs_ros.sources.bag import files as bag_files
from panogs_ros.sources.bag import mcap as bag_mcap
from panogs_ros.sources.bag import storage as bag_storage


def fail(error):
    def failing(*arguments, **options):
        raise error

    return failing


def assert_stops_and_recovers(source, monkeypatch, error, words=None):
    with pytest.raises(error, match=words):
        list(source)
    monkeypatch.undo()
    assert len(list(source)) == SCANS
    assert not source.stats.dropped
    assert not any("damaged" in notice for notice in source.stats.notices)


@pytest.mark.parametrize("write", [write_mcap, write_ros1])
def test_a_read_error_stops_the_run_and_names_the_file(write, tmp_path, monkeypatch):
    class FailingDisk(io.FileIO):
        readinto = fail(OSError(errno.EIO, "Input/output error"))

    source = opened(write(tmp_path / "drive.bag", drive()))
    bag_storage._contents.cache_clear()
    monkeypatch.setattr(bag_storage, "FileIO", FailingDisk)
    assert_stops_and_recovers(source, monkeypatch, OSError, r"Input/output error: .*drive\.bag")


@pytest.mark.parametrize(
    "error", [MemoryError(), ZstdError("decompression error: Allocation error : not enough memory")]
)
def test_a_lack_of_memory_for_a_chunk_stops_the_run(error, tmp_path, monkeypatch):
    source = opened(write_mcap(tmp_path / "drive.mcap", drive()))
    bag_storage._contents.cache_clear()
    monkeypatch.setattr(bag_mcap, "breakup_chunk", fail(error))
    assert_stops_and_recovers(source, monkeypatch, MemoryError)


def test_a_lack_of_memory_for_a_message_stops_the_run(tmp_path, monkeypatch):
    source, error = opened(write_mcap(tmp_path / "drive.mcap", drive())), SerdeError("Could not deserialize")
    error.__cause__ = MemoryError()
    monkeypatch.setattr(type(bag_files.typestore()), "deserialize_cdr", fail(error))
    assert_stops_and_recovers(source, monkeypatch, MemoryError)


@pytest.mark.parametrize("words", ["disk I/O error", "database disk image is malformed"])
def test_a_read_error_under_sqlite_stops_the_run(words, tmp_path, monkeypatch):
    class FailingDatabase:
        execute = fail(sqlite3.OperationalError(words))

    class FailingDisk(io.FileIO):
        readinto = fail(OSError(errno.EIO, "Input/output error"))

    source = opened(write_ros2(tmp_path / "drive", drive()))
    monkeypatch.setattr(source.survey.recording.bags[0]._files[0], "_database", FailingDatabase())
    monkeypatch.setattr(bag_storage, "FileIO", FailingDisk)
    assert_stops_and_recovers(source, monkeypatch, OSError, r"drive\.db3")


def test_a_damaged_length_asks_for_no_more_memory_than_the_file_has(tmp_path):
    (file := tmp_path / "short").write_bytes(b"1234")
    with bag_storage.BoundedReader(file) as stream:
        assert (stream.read(2**62), stream.seek(2**63 + 5)) == (b"1234", 4)


def test_a_read_error_in_a_folder_stops_the_run(tmp_path, monkeypatch):
    source = opened(made.write_kitti(tmp_path))
    monkeypatch.setattr(Path, "read_bytes", fail(OSError(errno.EIO, "Input/output error")))
    with pytest.raises(OSError, match="Input/output error"):
        list(source)


def test_a_run_that_a_read_error_stopped_is_resumed_with_every_scan(tmp_path, monkeypatch):
    write_bag(small_street(8, image_size=(96, 64), lidar=Lidar(16, 360)), bag := tmp_path / "street.mcap")
    config, records = quick_config(**{"splatting.steps": 0, "splatting.final_passes": 0}), bag_files.Bag.records
    source = opened(bag)

    def failing(self, topics, start=0):
        yield from takewhile(lambda record: record.received < self.end - 10**8, records(self, topics, start))
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(bag_files.Bag, "records", failing)
    with pytest.raises(OSError, match="Input/output error"):
        pipeline.run(source, tmp_path / "out", config, models=fake_models())
    monkeypatch.undo()
    known = pipeline.run(opened(bag), tmp_path / "out", config, models=fake_models(), resume=True)
    assert len(known.trajectory.stamps) == 8
