"""Which objects become instances, and how they are scored."""

import numpy as np
import pytest
from fakes import COLOURS, FakeEncoder, feature

from panogs_ros import PanopticMap
from panogs_ros.language.sizes import ordinary_size
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.panoptic.classifier import Classifier
from panogs_ros.panoptic.looks import Looks
from panogs_ros.panoptic.regions import Regions
from panogs_ros.panoptic.scoring import LIKELY

RED, GREEN = feature(COLOURS["red"]), feature(COLOURS["green"])


def judged(name, boxes, codes=None, looks=None):
    """The predictions for red objects that stand at (x, length, width, height), where the class `name` is red."""
    rows, (x, *sizes) = np.arange(len(boxes)), np.array(boxes, float).T
    boxes, codes = np.column_stack([x, 0 * x, sizes[2] / 2, *sizes, 0 * x]), np.array(codes or [RED] * len(rows))
    shapes = boxes, sizes[2], (100 * sizes[0]).astype(int), np.zeros((0, 2), int), looks or Looks.none()
    regions = Regions(codes, np.eye(len(RED)), np.zeros((2, len(RED))), np.full(len(rows), 300.0), rows, rows, *shapes)
    entries = [
        {"name": name, "prompts": ["red"], "thing": True},
        {"name": "other", "prompts": ["green"], "thing": True},
    ]
    vocabulary = Vocabulary.model_validate({"classes": entries, "others": []})
    return Classifier(vocabulary, FakeEncoder()).classify(regions)


def test_the_pieces_of_a_bed_are_one_bed_and_chairs_side_by_side_stay_apart():
    bed = judged("bed", [(0, 1.5, 1.4, 0.7), (1.1, 0.6, 0.5, 0.7), (-0.7, 0.4, 0.3, 1), (6, 2, 1.5, 0.8)])
    assert bed.owners.tolist() == [0, 0, 0, 3] and (bed.ranking.scores[:, 0] > 0.8).all()
    assert judged("chair", [(0, 0.6, 0.6, 0.9), (0.62, 0.6, 0.6, 0.9)]).owners.tolist() == [0, 1]


def test_what_has_the_wrong_size_is_unlikely_even_if_it_looks_more_like_the_class_than_like_any_other():
    barely = [0.515 * RED + 0.485 * GREEN] * 3
    car, wall, speck = judged("car", [(0, 4, 1.7, 1.5), (20, 12, 0.4, 3), (40, 0.8, 0.4, 0.3)], barely).ranking.scores[
        :, 0
    ]
    assert car > 0.7 and wall < LIKELY and speck < LIKELY


def test_an_instance_that_overlaps_a_better_one_of_its_class_loses_score():
    apart, inside = (judged("chair", [(0, 0.6, 0.6, 0.85), (x, 0.5, 0.5, 1.6)]).ranking.scores[:, 0] for x in (5, 0.2))
    assert inside[0] == apart[0] and inside[1] < apart[1] - 0.2


def test_a_second_look_overrules_a_doubtful_first_one_which_stays_as_a_guess():
    doubtful, box = [0.51 * RED + 0.49 * GREEN], [(0, 1, 1, 1)]
    first = judged("kiosk", box, doubtful).ranking
    assert first.labels[0, :2].tolist() == [1, 2] and first.scores[0, 0] > first.scores[0, 1] > 0
    looks = Looks(np.zeros(1, np.int32), GREEN[None], np.ones(1), np.zeros((1, 4)))
    assert judged("kiosk", box, doubtful, looks).labels.tolist() == [2]


def test_a_class_has_its_own_size_or_that_of_its_kind():
    given = ["Office chair", "toilet paper", {"name": "car", "size": [1, 2, 3]}, "xyzzy"]
    chair, paper, car, unknown = map(ordinary_size, Vocabulary.model_validate(given).classes)
    assert (chair, paper, car) == ((0.6, 0.6, 0.85), (0.13, 0.12, 0.12), (1, 2, 3)) and np.isnan(unknown).all()


def test_only_likely_instances_are_listed_unless_a_least_score_is_given(street_output, monkeypatch):
    monkeypatch.setattr("panogs_ros.map.labelling.LIKELY", 0.8)
    known = PanopticMap.load(street_output, FakeEncoder())
    every = known.instances(min_score=0)
    assert known.instances() == [one for one in every if one.score >= 0.8] != every
    assert [one.score for one in known.instances(every[1].score)] == pytest.approx([one.score for one in every[:2]])


def test_an_overgrown_object_does_not_swallow_a_well_sized_one_of_its_class():
    monitors = judged("monitor", [(0, 1.1, 0.6, 1.2), (0.1, 0.6, 0.25, 0.45)])
    assert monitors.owners.tolist() == [0, 1] and monitors.ranking.scores[1, 0] > monitors.ranking.scores[0, 0]
