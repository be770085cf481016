"""USCILab3D's five bags, their clocks and extrinsics, and its vocabularies."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from shared_data import SHARED, needs_shared

from panogs_ros.config.input import InputSettings
from panogs_ros.core.geometry import separation
from panogs_ros.errors import InputError
from panogs_ros.evaluation.classes import groupings, spelling, table
from panogs_ros.ingest.clock_offset import find_clock_offset, sensor_motion
from panogs_ros.language.vocabulary import load_vocabulary
from panogs_ros.simulation import Lidar, Street, uscilab3d_mounts, write_uscilab3d
from panogs_ros.simulation.uscilab3d import CLOCKS
from panogs_ros.sources import find_source, open_source
from panogs_ros.sources.uscilab3d import MEDIANS, list_runs, run_extrinsics

SCANS = 24
PUBLISHED = SHARED / "data/uscilab3d"


@pytest.fixture(scope="module")
def street():
    return Street(SCANS, mounts=uscilab3d_mounts(160), lidar=Lidar(columns=540))


@pytest.fixture(scope="module")
def run(street, tmp_path_factory):
    return write_uscilab3d(street, tmp_path_factory.mktemp("usc"), scans_in_every_bag=True)


def test_five_clocks_are_found_and_each_scan_comes_once(run):
    source = open_source(run)
    offsets = [offset / 1e9 for _, offset in sorted(source.prepare().offsets.items())]
    assert np.abs(np.subtract(offsets, CLOCKS)).max() < 0.02
    frames = list(source)
    assert len(frames) == len(source) == SCANS
    assert len({image.camera.name for image in frames[10].images}) == 5
    assert max(abs(image.stamp - frames[10].stamp) for image in frames[10].images) <= 50_000_000


def test_a_run_is_found_by_any_of_its_names(run):
    root = run.parents[1]
    for paths in ([root], [root / "All_sessions.txt"], [run.parent], list_runs(root)["2023_07_05/0"][::-1]):
        assert len(find_source(paths, InputSettings()).topics.cameras) == 5
    with pytest.raises(InputError, match="Did you mean '2023_07_05/0'"):
        open_source(run.with_name("1"))


def test_a_missing_bag_or_extrinsic_is_said(run, tmp_path):
    root = shutil.copytree(run.parents[1], tmp_path / "usc", ignore=shutil.ignore_patterns("cam3", "*.json", "*.pcd"))
    source = find_source([root], InputSettings())
    assert len(source.topics.cameras) == 4
    assert any("cam3 is left out" in notice for notice in source.stats.notices)
    assert sum("the median over runs is used" in notice for notice in source.stats.notices) == 4


def test_a_clock_that_motion_cannot_fix_is_refused(street):
    frames = [street.frame(index) for index in range(8)]
    images = [image for frame in frames for image in frame.images if image.camera.name == "cam5"]
    frozen = [replace(image, decode=lambda: images[0].pixels) for image in images]
    track = sensor_motion(frames)
    with pytest.raises(InputError, match=r"show no motion.*input\.clock_offsets"):
        find_clock_offset(track, frozen)
    with pytest.raises(InputError, match="no two readable images"):
        find_clock_offset(track, images[:1])
    backwards = [replace(image, decode=other.decode) for image, other in zip(images, images[::-1], strict=True)]
    with pytest.raises(InputError, match="never move as the scans do"):
        find_clock_offset(track, backwards)


@pytest.mark.parametrize("name", groupings())
def test_each_grouping_matches_its_vocabulary(name):
    groups, labels = table(name).groups, [c.name for c in load_vocabulary("uscilab3d").classes]
    assert [c.name for c in load_vocabulary(name).classes] == list(groups)
    assert len(groups) == int(name.partition("-")[2])
    members = [member for members in groups.values() for member in members]
    assert len(members) == len(set(members) & set(labels))


@needs_shared
def test_the_vocabularies_are_the_published_ones():
    labels = yaml.safe_load((PUBLISHED / "semantic.yaml").read_text())["labels"]
    assert {0: "unlabeled"} | {c.id: c.name for c in load_vocabulary("uscilab3d").classes} == labels
    published = json.loads((PUBLISHED / "label_groups.json").read_text())
    for name, members in table("uscilab3d-11").groups.items():
        assert set(map(spelling, members)) == set(map(spelling, published[name.replace(" ", "_")])) & set(
            map(spelling, labels.values())
        )


@needs_shared
def test_published_extrinsics_far_from_the_median_are_replaced():
    assert len(list_runs(PUBLISHED)) == 136
    mounts, notices = run_extrinsics(PUBLISHED / "extrinsics_T_cam_velo.json", "2023_06_28/0")
    assert "degrees off" in notices["cam1"]
    assert max(separation(mounts["cam1"], MEDIANS["cam1"])) < 0.001
