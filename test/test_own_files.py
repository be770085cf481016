"""panogs removes or replaces only what it wrote, and labels only the recording that it mapped."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import PIL.Image
import pytest
from fakes import FakeEncoder, fake_models
from scenes import Replayed, quick_config, small_street

from panogs_ros import InputError, PanopticMap, pipeline
from panogs_ros.batch.job import Job
from panogs_ros.batch.recordings import find_recordings
from panogs_ros.batch.runner import run_batch
from panogs_ros.evaluation.evaluator import evaluate
from panogs_ros.export.exporter import export
from panogs_ros.simulation import write_bag
from panogs_ros.store.lock import locked
from panogs_ros.store.own_files import FILE_LIST

USERS = (
    "notes.txt", "labels/x.json", "labels/checked/000000.label", "motion/imu.csv", "movable/README",
    "map/head.safetensors", "map/head-0123456789abcdef.safetensors", "map/photo-7.safetensors", ".partial_results/a",
)  # fmt: skip


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my {name}")


def assert_kept(folder, *names):
    assert [(folder / name).read_text() for name in names] == [f"my {name}" for name in names]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def load(folder):
    return PanopticMap.load(folder, FakeEncoder())


@pytest.fixture(scope="module")
def frames():
    return list(small_street())


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(small_street(), tmp_path_factory.mktemp("bag") / "street.bag", odometry=True)


@pytest.fixture
def run(frames):
    def run(folder, **options):
        return pipeline.run(Replayed(frames[:2]), folder, quick_config(), models=fake_models(), **options)

    return run


@pytest.fixture
def out(street_output, tmp_path):
    return shutil.copytree(street_output, tmp_path / "out")


@pytest.fixture(params=["this release", "an earlier release"])
def any_out(out, request):
    if request.param == "an earlier release":
        (out / FILE_LIST).unlink()
    return out


@pytest.mark.parametrize("scan_labels", [False, True])
def test_overwriting_removes_the_old_map_s_files_and_no_others(any_out, run, scan_labels):
    put(any_out, *USERS)
    (any_out / "labels/link").symlink_to(any_out / "notes.txt")
    run(any_out, overwrite=True, scan_labels=scan_labels)
    assert_kept(any_out, *USERS)
    assert (any_out / "labels/link").is_symlink() and len(np.loadtxt(any_out / "trajectory.tum")) == 2
    for kind in ("labels", "motion", "movable"):
        assert len(list(any_out.glob(f"{kind}/*.label"))) == 2 * scan_labels


def test_relabel_save_and_resume_keep_the_user_s_files(any_out, bag, run):
    put(any_out, *USERS)
    pipeline.relabel(load(any_out), any_out, "tree, road", None, [bag])
    assert set(np.fromfile(any_out / "labels/000003.label", np.uint32) & 0xFFFF) == {0, 1, 2}
    load(any_out).save(any_out, overwrite=True)
    pipeline.relabel(load(any_out), any_out, "car,", None, [])  # What is left in labels/ is no scan label.
    run(any_out, overwrite=True)
    put(any_out, "trajectory.tum")
    (any_out / "gaussians.ply").unlink()
    run(any_out, resume=True, scan_labels=True)
    assert (any_out / "gaussians.ply").exists() and (any_out / "labels/000001.label").exists()
    assert_kept(any_out, *USERS, "trajectory.tum")


def test_a_map_of_format_1_is_replaced_whole(tmp_path, run):
    old = shutil.copytree(Path(__file__).parent / "maps/format1", tmp_path / "old")
    put(old, *USERS)
    run(old, overwrite=True)
    assert_kept(old, *USERS)
    assert not list(old.glob("map/*-[012].safetensors")) and not (old / "map/movers.safetensors").exists()


@pytest.mark.parametrize(
    "name", ["labels/000000.label", "report.json", "trajectory.tum", "map/index.json", "map/next.json", "map", "motion"]
)
@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"overwrite": True, "resume": True}])
def test_a_file_in_the_way_is_named_before_any_work(tmp_path, run, monkeypatch, name, options):
    monkeypatch.setattr(pipeline, "Mapper", Mock(side_effect=AssertionError))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format": "mine"}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{tmp_path / name} is in the way"):
        run(tmp_path, **options)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["labels/000003.label", "panoptic.ply", "report.html"])
def test_a_file_that_the_user_has_corrected_is_the_user_s(out, run, monkeypatch, name):
    monkeypatch.setattr(pipeline, "Mapper", Mock(side_effect=AssertionError))
    (out / name).write_bytes((out / name).read_bytes()[:-1] + b"!")
    before = contents(out)
    with pytest.raises(InputError, match=f"{out / name} is in the way"):
        run(out, overwrite=True, scan_labels=True)
    assert contents(out) == before


def test_an_edited_class_list_can_be_given_back_and_stays_as_it_is(out):
    load(out).save(out, overwrite=True)
    (out / "classes.yaml").write_text(text := "# mine\n" + (out / "classes.yaml").read_text().replace("bush", "shrub"))
    with pytest.raises(InputError, match=r"classes\.yaml is in the way"):
        pipeline.relabel(load(out), out, "car,", None, [])
    pipeline.relabel(load(out), out, str(out / "classes.yaml"), None, [])
    assert (out / "classes.yaml").read_text() == text and "shrub" in (out / "report.json").read_text()


def test_links_are_neither_followed_nor_replaced(any_out, tmp_path, run):
    (any_out / "labels").rename(tmp_path / "truth")
    (any_out / "labels").symlink_to(tmp_path / "truth")
    before = contents(tmp_path / "truth")
    with pytest.raises(InputError, match="labels is in the way"):
        run(any_out, overwrite=True, scan_labels=True)
    run(any_out, overwrite=True)
    assert (any_out / "labels").is_symlink() and contents(tmp_path / "truth") == before
    (any_out / "report.html").unlink()
    (any_out / "report.html").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"report\.html is in the way"):
        load(any_out).save(any_out, overwrite=True)


@pytest.mark.parametrize("layout", ["semantickitti", "uscilab3d"])
@pytest.mark.parametrize("earlier_release", [False, True])
def test_exporting_again_keeps_the_user_s_files(street_output, frames, tmp_path, layout, earlier_release):
    known, users = load(street_output), ("predictions/000000.label", "labels/x.json")
    folder, _ = export(known, street_output, frames[:3], tmp_path, layout)
    if earlier_release:
        (tmp_path / FILE_LIST).unlink()
    put(folder, *users)
    export(known, street_output, frames[:2], tmp_path, layout, overwrite=True)
    assert_kept(folder, *users)
    assert len([*folder.glob("velodyne/*"), *folder.glob("*/*.pcd")]) == 2
    theirs = shutil.copytree(folder, folder.with_name("08"))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{theirs}/.* is in the way"):
        export(known, street_output, frames[:2], tmp_path, layout, "08", overwrite=True)
    assert contents(tmp_path) == before


def test_a_nav2_export_replaces_only_a_nav2_map(street_output, panogs, tmp_path):
    put(tmp_path, "robot.yaml", "photo.pgm")
    for output, taken in (("robot.pgm", "robot.yaml"), ("robot.yaml", "robot.yaml"), ("photo.yaml", "photo.pgm")):
        code, _, errors = panogs("export", street_output, "-o", output, "--overwrite")
        assert code == 2 and taken in errors
    assert_kept(tmp_path, "robot.yaml", "photo.pgm")
    assert [panogs("export", street_output, "-o", "street.yaml", "--overwrite")[0] for _ in range(2)] == [0, 0]


def test_an_overlay_replaces_only_an_unchanged_overlay(bag, panogs, tmp_path):
    assert [panogs("inspect", bag, "--overlay", "a.png")[0] for _ in range(2)] == [0, 0]
    PIL.Image.open(tmp_path / "a.png").rotate(180).save(tmp_path / "b.png")
    put(tmp_path, "c.png")
    (tmp_path / "d.png").symlink_to("a.png")
    before = contents(tmp_path)
    for name in ("b.png", "c.png", "d.png"):
        code, _, errors = panogs("inspect", bag, "--overlay", name)
        assert code == 2 and f"{name} is in the way" in errors
    assert contents(tmp_path) == before


def test_a_batch_keeps_files_that_have_its_names(bag, tmp_path):
    [recording] = find_recordings(bag.parent)
    (tmp_path / "batch.json").write_text(json.dumps([{"name": "mine"}]))
    with pytest.raises(InputError, match=r"batch\.json is in the way"):
        next(run_batch([recording], tmp_path, quick_config(), overwrite=True))
    job = Job(recording, tmp_path, quick_config())
    put(job.folder, "job.json")
    with locked(tmp_path), pytest.raises(InputError, match=r"job\.json is in the way"):
        job.run(None, 1)
    assert_kept(job.folder, "job.json")


@pytest.mark.parametrize("stretch", [slice(None), slice(4, 9)])
def test_another_street_with_the_same_stamps_is_not_exported(street_output, frames, tmp_path, stretch):
    other = list(small_street(seed=1))[stretch]
    assert [frame.stamp for frame in other] == [frame.stamp for frame in frames[stretch]]
    with pytest.raises(InputError, match="not made from this input"):
        export(load(street_output), street_output, other, tmp_path, "semantickitti")
    assert not list(tmp_path.glob("[!.]*"))
    assert export(load(street_output), street_output, frames[stretch], tmp_path, "semantickitti")[1] == len(other)


def test_eval_scores_no_other_street_s_views_and_replaces_only_its_own_pictures(bag, panogs, tmp_path):
    assert panogs("map", bag, "-o", "out", "--quality", "fast", "--set", "mapping.hold_out=6")[0] == 0
    other = write_bag(small_street(seed=1), tmp_path / "other.bag", odometry=True)
    with pytest.raises(InputError, match="not made from this input"):
        evaluate([(tmp_path / "out", other)], only=["views"])
    command = "eval", "out", bag, "--only", "views", "--pictures", "drawn"
    assert [panogs(*command)[0] for _ in range(2)] == [0, 0]
    put(tmp_path, "drawn/out/000005_0.png")
    assert "000005_0.png is in the way" in panogs(*command)[2]
    assert_kept(tmp_path, "drawn/out/000005_0.png")
