import json
from pathlib import Path

import numpy as np
import pytest
from isolation import run_isolated

from panogs_ros.store.folder import DERIVED, RECORD


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A folder, and what was found there after each crash."""
    folder = tmp_path_factory.mktemp("crashes")
    threads = {"OMP_NUM_THREADS": "1", "NUMBA_THREADING_LAYER": "workqueue"}  # OpenMP's do not survive a fork
    return folder, json.loads(run_isolated(Path(__file__).with_name("crashes.py"), folder, **threads))


def assert_is_as_if_unbroken(output, unbroken):
    ours, theirs = (
        np.concatenate([np.fromfile(path, np.uint32) & 0xFFFF for path in sorted(folder.glob("labels/*"))])
        for folder in (output, unbroken)
    )
    overlaps = [((ours == c) & (theirs == c)).sum() / ((ours == c) | (theirs == c)).sum() for c in set(theirs) - {0}]
    assert len(overlaps) > 1 and np.mean(overlaps) > 0.99
    assert (
        {path.name for path in output.iterdir()}
        == {path.name for path in unbroken.iterdir()}
        <= {*DERIVED, "map", ".panogs.lock", ".panogs.files"}
    )
    index = (output / "map/index.json").read_text()
    for path in set(output.glob("map/*")) - {output / "map/index.json"}:
        assert RECORD.fullmatch(path.name) and path.stem.split("-")[1] in index


def test_after_each_of_twenty_kills_the_map_opens_and_can_be_finished(crashed):
    folder, left = crashed[0], crashed[1]["kills"]
    assert len(left) == 20 and max(found["submaps"] for _, found in left if found) > 1
    for output in folder.glob("killed*"):
        assert_is_as_if_unbroken(output, folder / "unbroken")
        scans = [found["scans"] if found else 0 for number, found in left if output.name == f"killed{number}"]
        assert scans == sorted(scans)


def test_a_run_that_fills_the_disk_says_so_and_goes_on_when_there_is_room(crashed):
    folder, left = crashed[0], crashed[1]["full disk"]
    assert all("No space left" in message for message, _ in left)
    assert len({found["scans"] for _, found in left if found}) > 1
    assert_is_as_if_unbroken(folder / "finished", folder / "unbroken")
