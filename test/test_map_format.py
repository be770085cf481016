"""test/maps has an output folder from each format's release: a simulated street under the fake models.

Its exports say what that release read in the map. Never make them anew.
"""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeEncoder
from plyfile import PlyData
from safetensors.numpy import load_file, save_file

from panogs_ros import InputError, PanopticMap
from panogs_ros.store import pages, reading
from panogs_ros.store.writing import MapWriter

STORED = sorted(Path(__file__).with_name("maps").iterdir())


def load(folder):
    return PanopticMap.load(folder, FakeEncoder())


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def copy(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


@pytest.fixture
def current(tmp_path):
    load(STORED[-1]).save(tmp_path / "current")
    return tmp_path / "current"


def flip(path, byte, bit=0):
    data = bytearray(path.read_bytes())
    data[byte] ^= 1 << bit
    path.write_bytes(data)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_map_of_each_format_opens_whole(stored, tmp_path):
    load(stored).save(tmp_path)
    for name in ("panoptic.ply", "gaussians.ply"):
        then, now = (PlyData.read(folder / name)["vertex"].data for folder in (stored, tmp_path))
        for column in set(then.dtype.names) - {"confidence"}:
            np.testing.assert_allclose(now[column], then[column], atol=1e-5, err_msg=column)
    then, now = (json.loads((folder / "instances.json").read_text()) for folder in (stored, tmp_path))
    assert [one | {"score": 0} for one in now] == [one | {"score": 0} for one in then] != []
    np.testing.assert_array_equal(*(np.loadtxt(folder / "trajectory.tum") for folder in (stored, tmp_path)))
    again = load(tmp_path)
    assert len(again.contents.submaps) > 1 and len(again.contents.dynamic_objects.tracks) > 20
    np.testing.assert_array_equal(again.cloud().labels, load(stored).cloud().labels)


def test_saving_in_place_leaves_only_the_current_format(copy):
    before = load(copy)
    before.save(copy, overwrite=True)
    index = json.loads((copy / "map/index.json").read_text())
    assert STORED[-1].name == f"format{index['format']}"
    assert len(list(copy.glob("map/*"))) == 1 + sum(map(len, index["files"].values()))
    assert load(copy).instances() == before.instances()
    np.testing.assert_array_equal(load(copy).cloud().points, before.cloud().points)  # whose files may be gone


def test_a_file_that_is_missing_or_cut_short_is_refused(copy):
    for path in sorted(copy.glob("map/*")):
        whole = path.read_bytes()
        for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
            path.write_bytes(whole[:length])
            with pytest.raises(InputError, match=f"damaged: {path.name}"):
                load(copy)
        path.unlink()
        with pytest.raises(InputError, match=f"damaged: {path.name}|holds no map"):
            load(copy)
        path.write_bytes(whole)


def test_any_flipped_bit_is_refused(current):
    random = np.random.default_rng(0)
    for path in sorted(current.glob("map/*")):
        for byte in (0, 7, *random.integers(0, 1000, 10), *random.integers(0, path.stat().st_size, 20)):
            flip(path, byte, bit := random.integers(8))
            with pytest.raises(InputError, match=f"damaged: {path.name}|has format"):
                load(current)
            flip(path, byte, bit)


def test_a_large_map_is_checked_as_it_is_used(current, monkeypatch):
    monkeypatch.setattr(reading, "_CHECKED_AT_ONCE", 0)
    found, path = load(current).query("tree"), next(current.glob("map/submap-*"))
    flip(path, path.read_bytes().index(load_file(path)["gaussians.means"].tobytes()))
    known = load(current)
    assert known.query("tree") == found
    with pytest.raises(InputError, match=r"checksum in gaussians\.means"):
        known.save(current.with_name("other"))


@pytest.mark.parametrize(
    ("name", "value"), [("segments", 10**6), ("gaussians.anchors", -1), ("anchors.points", np.nan)]
)
def test_impossible_numbers_in_format_1_are_refused(tmp_path, name, value):
    path = shutil.copytree(STORED[0], tmp_path / "copy") / "map/submap-1.safetensors"
    arrays = load_file(path)
    arrays[name][3] = value
    save_file(arrays, path)
    with pytest.raises(InputError, match="impossible numbers"):
        load(tmp_path / "copy")


def test_a_newer_map_is_refused(current):
    (current / "map/index.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load(current)


def test_a_map_of_many_submaps_needs_no_open_files_and_leaves_memory(current, tmp_path, monkeypatch):
    known, archive = load(current), MapWriter(tmp_path / "many")
    first = known.contents.submaps[-1]
    submaps = tuple(archive.offload(replace(first, evidence=first.evidence * (1 + n))) for n in range(40))
    archive.save(replace(known.contents, submaps=submaps), ())
    del submaps
    monkeypatch.setattr(pages, "_RESIDENT", 0)
    open_before = len(list(Path("/proc/self/fd").iterdir()))
    many = load(tmp_path / "many")
    assert len(many.cloud().points) == 40 * (~first.departed).sum()
    assert len(list(Path("/proc/self/fd").iterdir())) == open_before
    resident = re.findall(r"/many/map/submap.*?Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.DOTALL)
    assert len(resident) == 40 and np.count_nonzero(list(map(int, resident))) <= 2


def test_a_class_s_name_is_answered_without_the_models(current):
    code = "import sys, panogs_ros; print(len(panogs_ros.PanopticMap.load(sys.argv[1]).query('tree')), *sys.modules)"
    found, *modules = subprocess.check_output([sys.executable, "-c", code, current], text=True).split()
    assert int(found) == len(load(current).query("tree")) > 0 and "torch" not in modules
