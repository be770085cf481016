"""`panogs eval` on labels. Figures are worked out by hand, or come from the reference scorer."""

import json
import subprocess
import sys

import dataset_folders as made
import numpy as np
import pytest
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud
from shared_data import SHARED, needs_shared
from typer.testing import CliRunner

from panogs_ros.cli import app
from panogs_ros.errors import InputError
from panogs_ros.evaluation.evaluator import evaluate
from panogs_ros.evaluation.labels import Protocol
from panogs_ros.ingest.pose_files import write_tum
from panogs_ros.language.vocabulary import load_vocabulary

CAR, MOVING_CAR, TRUCK, ROAD, LANE, SIDEWALK = 10, 252, 18, 40, 60, 48
POINTS = len(made.KITTI_POINTS)


def runs(*parts):
    """A scan's labels from runs of a count, a class and an instance; the rest is unlabelled."""
    labels = np.concatenate([np.full(count, instance << 16 | label) for count, label, instance in parts])
    return np.pad(labels, (0, POINTS - len(labels)))


def write_labels(folder, scans):
    folder.mkdir(parents=True)
    for number, labels in enumerate(scans):
        labels.astype("<u4").tofile(folder / f"{number:06d}.label")


def write_ply(file, **elements):
    tables = {name: np.rec.fromarrays(list(c.values()), names=list(c)) for name, c in elements.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    PlyData([PlyElement.describe(table, name) for name, table in tables.items()]).write(file)


def write_cloud(folder, points, labels, instances, confidences=1):
    columns = {"label": labels.astype("u2"), "instance": instances.astype("u4")}
    columns["confidence"] = np.full(len(points), confidences, "f4")
    write_ply(folder / "panoptic.ply", vertex=dict(zip("xyz", points.T, strict=True)) | columns)


def write_classes(folder, name):
    (folder / "classes.yaml").write_text(load_vocabulary(name).model_dump_json())


def scored(output, truth, **protocol):
    return evaluate([(output, truth)], Protocol(**protocol), ["labels"])["labels"]


@pytest.fixture
def scans(tmp_path):
    def write(truths, guesses):
        write_labels(made.write_kitti(tmp_path / "truth", len(truths)) / "labels", truths)
        write_labels(tmp_path / "out/labels", guesses)
        return tmp_path / "out", tmp_path / "truth"

    return write


def test_iou_and_panoptic_quality(scans):
    truth = runs((100, CAR, 1), (100, MOVING_CAR, 2), (200, ROAD, 0), (100, LANE, 0), (30, CAR, 3))
    guess = runs((80, CAR, 7), (20, 0, 0), (40, CAR, 8), (60, SIDEWALK, 0), (300, ROAD, 0), (30, 0, 0), (500, CAR, 9))
    pair = scans([truth], [guess])
    scores = scored(*pair, all_points=True)
    car = scores["classes"]["car"]
    assert car["iou"] == pytest.approx(100 * 120 / 230)
    assert (car["sq"], car["rq"]) == pytest.approx((80, 100 / 1.5))  # Segments under 50 points are no error.
    assert car["prq"] == pytest.approx(60)
    assert scores["present"]["pq_dagger"] == pytest.approx((80 / 1.5 + 100) / 2)
    assert scores["all"]["miou"] == pytest.approx(scores["present"]["miou"] * 2 / 19)
    assert scored(*pair, all_points=True, split_stuff=True)["classes"]["road"]["pq"] == pytest.approx(100 / 1.5**2)


def test_average_precision_ranks_instances_by_score(scans):
    truth = runs((100, CAR, 1), (100, CAR, 2), (100, TRUCK, 3), (100, ROAD, 0))
    pair = scans([truth], [runs((100, CAR, 1), (100, 0, 0), (100, CAR, 2), (100, CAR, 3))])
    for wrong, expected in ((0.1, 50), (0.9, 12.5)):  # The guess on the road is excused.
        listed = [{"id": 1, "score": 0.5}, {"id": 2, "score": wrong}, {"id": 3, "score": 1}]
        (pair[0] / "instances.json").write_text(json.dumps(listed))
        assert scored(*pair, all_points=True)["classes"]["car"]["ap"] == pytest.approx(expected)


def test_lstq_halves_association_for_a_changed_id(scans):
    truth = runs((100, CAR, 1), (100, ROAD, 0))
    scores = scored(*scans([truth, truth], [truth, runs((100, CAR, 2), (100, ROAD, 0))]), all_points=True)
    assert scores["present"]["pq"] == 100
    assert (scores["association"], scores["lstq"]) == pytest.approx((50, 100 * 0.5**0.5))


def test_movable_and_moving(scans):
    truth = runs((100, CAR, 1), (100, MOVING_CAR, 2), (300, ROAD, 0))
    pair = scans([truth], [runs((150, TRUCK, 1), (350, ROAD, 0), (100, CAR, 2))])
    assert scored(*pair, all_points=True)["moving_iou"] is None
    write_labels(pair[0] / "motion", [runs((80, 9, 0), (100, 251, 0), (320, 9, 0), (100, 251, 0))])
    scores = scored(*pair, all_points=True)
    figures = scores["movable_iou"], scores["moving_iou"], scores["static_called_moving"]
    assert figures == pytest.approx((75, 100 * 80 / 120, 5))


def test_groups_and_other_vocabularies_go_by_name(scans, tmp_path, caplog):
    pair = scans(
        [runs((100, MOVING_CAR, 1), (100, ROAD, 0), (100, 81, 0))], [runs((100, 1, 1), (100, 2, 0), (100, 3, 0))]
    )
    write_classes(pair[0], "Truck, sidewalk, traffic sign, dog")
    assert scored(*pair, all_points=True)["present"]["miou"] == pytest.approx(100 / 3)
    assert "such as 'dog'" in caplog.text
    groups = tmp_path / "groups.yaml"
    groups.write_bytes(b"\xef\xbb\xbfVehicle: [Car, truck, buss]\r\nGround: road, sidewalk\r\n")
    scores = scored(*pair, all_points=True, groups=str(groups))
    assert {name: (c["pq"], c["thing"]) for name, c in scores["classes"].items()} == {
        "Vehicle": (100, True),
        "Ground": (100, False),
    }
    assert "such as 'buss'" in caplog.text
    groups.write_text("a: [car]\nb: [car]")
    with pytest.raises(InputError, match="in both"):
        scored(*pair, groups=str(groups))
    with pytest.raises(InputError, match="Did you mean 'uscilab3d-11'"):
        scored(*pair, groups="uscilab-11")


def test_scan_points_take_the_confidence_of_the_map(scans):
    truth, guess = runs((200, CAR, 1)), runs((150, CAR, 1), (50, ROAD, 0))
    output, folder = scans([truth], [guess])
    pose = made.world_from_sensor(100)
    write_tum(output / "trajectory.tum", np.array([5]), pose[None])
    confidences = np.where(np.arange(POINTS) < 100, 1.0, 0.35)
    write_cloud(output, made.KITTI_POINTS @ pose[:3, :3].T + pose[:3, 3], guess & 0xFFFF, guess >> 16, confidences)
    bins = scored(output, folder, all_points=True)["confidence"]
    assert [(row["from"], row["points"], row["accuracy"]) for row in bins] == [(0.3, 100, 50), (0.9, 100, 100)]


@pytest.mark.parametrize(("name", "encoding"), [("000000.pcd", Encoding.BINARY), ("17.01/17.01.pcd", Encoding.ASCII)])
def test_uscilab3d_pcd_by_name_or_by_time(tmp_path, name, encoding):
    van, truck, grass = 51, 73, 5
    truth = runs((100, van, 1), (100, truck, 2), (100, grass, 3))
    (file := tmp_path / "truth" / name).parent.mkdir(parents=True)
    columns = [*made.KITTI_POINTS.T, truth & 0xFFFF, (truth >> 16) - 1]
    PointCloud.from_points(columns, (*"xyz", "obj_id", "instance_id"), ["f4"] * 3 + ["i8"] * 2).save(file, encoding)
    output = tmp_path / "out"
    write_labels(output / "labels", [runs((100, van, 4), (100, van, 5), (100, grass, 0)), runs((1, 0, 0))])
    write_tum(output / "trajectory.tum", np.array([17 * 10**9, 18 * 10**9]), np.array([np.eye(4)] * 2))
    assert scored(output, tmp_path / "truth")["present"]["miou"] == pytest.approx(50)
    assert scored(output, tmp_path / "truth", groups="uscilab3d-17")["present"]["pq"] == 100
    runs((100, 1, 4), (100, 1, 5), (100, 2, 0)).astype("<u4").tofile(output / "labels/000000.label")
    write_classes(output, "uscilab3d-6")
    scores = scored(output, tmp_path / "truth")
    assert (len(scores["classes"]), scores["present"]["pq"], scores["movable_iou"]) == (6, 100, 100)
    assert scores["lstq"] is None
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="no whole PCD"):
        scored(output, tmp_path / "truth")


def write_arrays(folder, points, labels, instances):
    folder.mkdir()
    for name, values in (("coord", points), ("segment20", labels - 1), ("instance", instances)):
        np.save(folder / f"{name}.npy", values)


def write_scannet_mesh(folder, points, labels, instances):
    nyu40 = np.select([labels == 13, labels == 0], [14, 40], labels).astype("u2")
    write_ply(folder / "s_vh_clean_2.labels.ply", vertex=dict(zip("xyz", points.T, strict=True)) | {"label": nyu40})
    segments = 2 * instances + np.arange(len(points)) % 2
    (folder / "s_vh_clean_2.0.010000.segs.json").write_text(json.dumps({"segIndices": segments.tolist()}))
    objects = [{"objectId": number, "segments": [2 * number, 2 * number + 1]} for number in range(5)]
    (folder / "s.aggregation.json").write_text(json.dumps({"segGroups": objects}))


def write_replica_mesh(folder, points, labels, instances):
    vertices = np.rec.fromarrays(points.T, names="x,y,z")
    faces = np.zeros(len(points) // 4, [("vertex_indices", "i4", 4), ("object_id", "u2")])
    faces["vertex_indices"], faces["object_id"] = np.arange(len(points)).reshape(-1, 4), instances[::4]
    (folder / "habitat").mkdir(parents=True)
    elements = [PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]
    PlyData(elements).write(folder / "habitat/mesh_semantic.ply")
    objects = [{"id": n, "class_name": name} for n, name in enumerate(["rug", "chair", "stool", "desk", "undefined"])]
    (folder / "habitat/info_semantic.json").write_text(json.dumps({"objects": objects}))


def write_replica_arrays(folder, points, labels, instances):
    write_ply(folder.with_name(f"{folder.name}_mesh.ply"), vertex=dict(zip("xyz", points.T, strict=True)))
    folder.mkdir()
    np.save(folder / "semantic_labels_mp21.npy", labels - 1)
    np.save(folder / "instance_labels_mp21.npy", instances)


@pytest.mark.parametrize("write", [write_arrays, write_scannet_mesh, write_replica_mesh, write_replica_arrays])
def test_each_form_of_a_labelled_mesh(tmp_path, write):
    points, instances = np.arange(3000.0).reshape(-1, 3), np.arange(1000) // 200
    labels = np.array([2, 5, 5, 13, 0])[instances]  # floor, two chairs, desk
    write(tmp_path / "truth", points, labels, instances)
    write_cloud(tmp_path / "out", points[50:] + 0.05, labels[50:], np.ones(950))
    scores = scored(tmp_path / "out", tmp_path / "truth")
    figures = {name: (c["iou"], c["pq"], c["prq"]) for name, c in scores["classes"].items() if c["points"]}
    assert figures == {"floor": (75, 75, 75), "chair": (100, 0, pytest.approx(50 / 1.5)), "desk": (100, 100, 100)}
    write_cloud(tmp_path / "out", points + 0.5, labels, instances)
    with pytest.raises(InputError, match="with its own poses"):
        scored(tmp_path / "out", tmp_path / "truth")


def test_the_command_scores_what_it_can_and_names_the_rest(scans):
    truth = runs((1500, CAR, 1), (1500, ROAD, 0))
    output, folder = map(str, scans([truth], [truth]))

    def command(*arguments):
        return CliRunner().invoke(app, ["eval", *arguments], catch_exceptions=False).stdout

    text = command(output, folder, output, folder)
    assert "classes present" in text
    assert "Not scored, trajectory" in text
    assert json.loads(command(output, folder, "--json"))["labels"]["present"]["miou"] == 100
    truth[:-1].astype("<u4").tofile(f"{output}/labels/000000.label")
    mistakes = {
        "no truth after it": [output],
        "does not exist": [output, "absent"],
        "holds no true labels": [folder, output + "/labels"],
        r"trajectory\.tum is missing": [output, folder, "--only", "views"],
        "2999 labels for 3000 points": [output, folder],
        "the other way round": [folder, output],
    }
    for cause, arguments in mistakes.items():
        with pytest.raises(InputError, match=cause):
            command(*arguments)


def spoil(labels, instances, cells, choices):
    """Wrong in patches, as a map's labels are."""
    random = np.random.default_rng(0)
    cells = np.unique(cells.astype(int) @ [1, 1000, 10**6], return_inverse=True)[1]
    wrong_class, wrong_id = (random.random((2, len(cells))) < 0.25)[:, cells]
    guesses, ids = random.choice(choices, len(cells))[cells], random.integers(0, 4, len(cells))[cells]
    return np.where(wrong_class, guesses, labels), np.where(wrong_id, ids, instances)


def assert_as_reference(scores, *arguments):
    reference = json.loads(subprocess.check_output([sys.executable, SHARED / "tools/score.py", *arguments]))
    ious = {name: c["iou"] for name, c in scores["classes"].items() if c["points"]}
    assert ious == pytest.approx(reference.pop("iou"), abs=0.051)
    assert {key: scores["present"][key] for key in reference} == pytest.approx(reference, abs=0.0051)
    assert 5 < reference["pq"] < 95


@needs_shared
def test_scans_agree_with_the_reference_scorer(tmp_path):
    sequence, guesses = SHARED / "data/semantickitti/sequences/00", []
    for file in sorted((sequence / "labels").iterdir()):
        truth, points = np.fromfile(file, "<u4"), np.fromfile(sequence / f"velodyne/{file.stem}.bin", "<f4")
        labels, ids = spoil(truth & 0xFFFF, truth >> 16, points.reshape(-1, 4)[:, :3], [0, CAR, TRUCK, ROAD, 70])
        guesses.append(ids << 16 | labels)
    write_labels(tmp_path / "labels", guesses)
    assert_as_reference(scored(tmp_path, sequence), "scans", sequence, tmp_path / "labels")
    assert_as_reference(
        scored(tmp_path, sequence, all_points=True), "scans", sequence, tmp_path / "labels", "--all-points"
    )


@needs_shared
def test_meshes_agree_with_the_reference_scorer(tmp_path):
    points = np.random.default_rng(0).uniform(0, (8, 8, 1), (20_000, 3))
    instances = (points[:, 0] // 1 * 8 + points[:, 1] // 1).astype(int)
    write_arrays(tmp_path / "truth", points, instances % 21, instances)
    write_cloud(tmp_path / "out", points + 0.04, *spoil(instances % 21, instances // 30, points * 2, range(22)))
    assert_as_reference(
        scored(tmp_path / "out", tmp_path / "truth"), "cloud", tmp_path / "truth", tmp_path / "out/panoptic.ply"
    )
