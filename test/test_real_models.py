"""The commands as users run them, with the real SigLIP 2 and SAM 2.1."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from scenes import small_street
from shared_data import SHARED, needs_shared

from panogs_ros import Config, Mapper, open_source
from panogs_ros.core.geometry import invert, transform
from panogs_ros.models.checkpoint import locate
from panogs_ros.models.sam import SamMasker

pytestmark = pytest.mark.models
SEQUENCE = SHARED / "data/semantickitti/sequences/07"


def python(*arguments):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def panogs(*arguments):
    return python("-c", "from panogs_ros.cli import main; main()", *arguments)


@pytest.fixture(scope="module")
def kitti(tmp_path_factory):
    """A bag with no poses, mapped with no flag but -o."""
    folder = tmp_path_factory.mktemp("kitti")
    python(SHARED / "tools/kitti_to_bag.py", SEQUENCE, folder / "drive.bag")
    panogs("map", folder / "drive.bag", "-o", folder / "out")
    return folder


@needs_shared
def test_a_bag_s_trajectory_ends_where_the_data_set_s_does(kitti):
    first, *_, last = (frame.world_from_sensor for frame in open_source(SEQUENCE))
    assert np.linalg.norm(np.loadtxt(kitti / "out/trajectory.tum")[-1, 1:4] - (invert(first) @ last)[:3, 3]) < 0.5


@needs_shared
def test_a_query_lists_separate_cars_at_their_places(kitti):
    frame, truth = next(iter(open_source(SEQUENCE))), np.fromfile(SEQUENCE / "labels/000000.label", np.uint32)
    image = frame.images[0]
    in_view = image.camera.project(transform(image.camera_from_sensor, frame.points))[1]
    cars, counts = np.unique(truth[in_view & (truth & 0xFFFF == 10)], return_counts=True)
    places = np.array([frame.points[truth == car].mean(0) for car in cars[counts > 100]])
    # The farthest is a van of 2.5 m height, which is an unlikely car. So only a least score of 0 lists it.
    nearer = places[np.argsort(places[:, 0])[:-1]]
    for options, expected in (("--min-score", "0"), places), ((), nearer):
        found = np.array(
            [one["center"] for one in json.loads(panogs("query", kitti / "out", "car", "--json", *options))]
        )
        distances = np.linalg.norm(expected[:, None] - found, axis=2)
        assert len(set(distances.argmin(1))) == len(expected) >= 3
        assert distances.min(1).max() < 1.5


@needs_shared
def test_relabelled_scans_beat_the_baseline(kitti):
    panogs("relabel", kitti / "out", kitti / "drive.bag", "--classes", "semantickitti", "-o", kitti / "scored")
    scores = json.loads(python(SHARED / "tools/score.py", "scans", SEQUENCE, kitti / "scored/labels"))
    assert scores["miou"] > 35
    assert scores["pq"] > 28


def test_a_generated_street_is_labelled_and_holds_no_elephant():
    street, mapper = small_street(3, image_size=(640, 384), lidar=None), Mapper()
    for frame in street:
        mapper.add(frame)
    known, truth = mapper.finish(), street.truth(1)
    labels = known.label(truth.points).labels
    ids = {entry.name: entry.id for entry in known.vocabulary.classes}
    for name in ("road", "car", "tree", "building"):
        assert (labels[(truth.names == name) & (labels > 0)] == ids[name]).mean() > 0.7, name
    assert known.query("automobile")
    assert known.query("elephant") == []


def test_the_default_8_bit_sam_gives_the_masks_of_transformers():
    name, size = Config().panoptic.masker, 512
    pixels = next(iter(small_street(1, image_size=(size, size)))).images[0].pixels
    twin, points = (
        transformers.Sam2Model.from_pretrained(locate(name).folder),
        np.mgrid[1:8:2, 1:8:2].T.reshape(-1, 2) / 8,
    )
    twin.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    twin.prompt_encoder.image_embedding_size = twin.backbone_feature_sizes[-1]
    image = (torch.from_numpy(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.inference_mode():
        expected = twin(image.permute(2, 0, 1)[None], input_points=torch.tensor(1024 * points[None, :, None]).float())
    logits, quality = SamMasker(name).open(pixels, size)(points)
    sure = expected.iou_scores[0] > 0.5  # The mapper drops the other masks.
    ours, theirs = logits[sure] > 0, expected.pred_masks[0][sure] > 0
    overlaps = (ours & theirs).sum((1, 2)) / (ours | theirs).sum((1, 2))
    assert len(overlaps) >= 16 and overlaps.mean() > 0.95
    assert (quality - expected.iou_scores[0]).abs().mean() < 0.03
