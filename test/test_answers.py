"""Sentences asked of whole maps: a generated flat, the small street, and stored maps of earlier formats."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeEncoder, fake_models
from flat import PAINT, ROOMS, map_flat
from scenes import quick_config
from views import UTM, far_away
from yard import Yard, car

from panogs_ros import Mapper, PanopticMap
from panogs_ros.core.geometry import rigid
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.motion.tracks import axes
from panogs_ros.query import answering
from panogs_ros.simulation.sensors import mount


@pytest.fixture(scope="module")
def flat():
    return map_flat(labelled=True)


@pytest.fixture(scope="module")
def street(street_output):
    return PanopticMap.load(street_output, FakeEncoder())


def is_at(instance, x, y):
    return np.hypot(instance.center[0] - x, instance.center[1] - y) < 0.4


def in_box(instance, points):
    return (abs((points - instance.center) @ axes(instance.yaw)) <= np.array(instance.size) / 2 + 0.1).all(1)


@pytest.mark.parametrize("text", ["trees", "A Tree", "all the trees.", "go to the tree", "Where are the trees?"])
def test_plurals_articles_and_commands_change_nothing(street, text):
    answer = street.query(text)
    assert answer == street.query("tree") != [] and answer.understood == "tree"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("the trash can in the bathroom", (2, 7)),
        ("trash cans in the restroom", (2, 7)),
        ("go to the trash can in the kitchen", (3.1, 0.5)),
        ("the trash can next to the toilet", (2, 7)),
        ("the trash can farthest from the bed", (3.1, 0.5)),
        ("what is on the table?", (4.8, 0.9)),
        ("something to sit on", (7.5, 0.55)),
        ("the red thing", (5.5, 6.55)),
    ],
)
def test_a_sentence_finds_its_object_alone(flat, text, place):
    [hit] = flat.query(text)
    assert is_at(hit, *place)


def test_a_room_is_an_instance_with_the_points_in_it(flat):
    [kitchen], (left, front, right, back) = flat.query("take me to the kitchen"), ROOMS["kitchen"]
    assert kitchen.label == "kitchen" and is_at(kitchen, (left + right) / 2, (front + back) / 2)
    np.testing.assert_allclose(np.ptp(flat.cloud_of(kitchen).points[:, :2], axis=0), 3.5, atol=0.35)
    assert flat.query("garage") == []


def test_the_robots_pose_decides_what_is_nearest(flat):
    for x, y in ((2, 7), (3.1, 0.5)):
        assert is_at(flat.query("the nearest trash can", pose=rigid(translation=[1, y, 0]))[0], x, y)


def test_near_narrows_the_target_before_it_is_compared_and_leaves_the_landmarks(flat):
    [hit] = flat.query("the trash can nearest to the toilet", near=((3, 0.5, 0), 1))
    assert is_at(hit, 3.1, 0.5) and hit.score > 0.5


@pytest.mark.parametrize("text", ["piano", "the piano next to the sofa", "the largest piano", "go to the blue bed"])
def test_what_is_absent_gives_nothing(flat, text):
    assert flat.query(text) == []


def test_a_landmark_that_is_absent_is_reported(flat):
    answer = flat.query("the sofa next to the piano")
    assert is_at(answer[0], 7.5, 0.55) and "could not check: near piano" in answer.understood


def test_a_description_gets_a_marked_guess_where_a_name_gets_nothing(flat, monkeypatch):
    class Doubtful(answering.TextSearch):
        def find(self, nouns, parts=False):
            found = zip(nouns, super().find(nouns, parts), strict=True)
            return [[replace(one, score=0.3) if noun == "trash can" else one for one in some] for noun, some in found]

    monkeypatch.setattr(answering, "TextSearch", Doubtful)
    doubtful, text = PanopticMap(flat.contents, flat.encoder, flat.labelling), "the trash can next to the toilet"
    [guess] = answer = doubtful.query(text)
    assert is_at(guess, 2, 7) and guess.score <= 0.3 and answer.is_guess and "best guess" in answer.understood
    assert doubtful.query("the trash can") == doubtful.query(text, min_score=0.5) == []
    assert len(doubtful.query("trash can", min_score=0.1)) == 2


def test_a_hit_has_its_points_and_their_colours(flat):
    for hit in (*flat.query("bed"), *flat.query("sofa", parts=True), *flat.instances()):
        cloud = flat.cloud_of(hit)
        assert len(cloud.points) == hit.points and set(cloud.instances) == {hit.id}
        assert in_box(hit, cloud.points).mean() > 0.9
        colour = np.median(flat.colours_of(hit), axis=0)
        assert min(PAINT, key=lambda name: np.linalg.norm(colour - PAINT[name])) == hit.label


def test_a_cloud_keeps_its_precision_far_from_the_origin(street):
    near, far = (known.cloud_of(known.query("tree")[0]).points for known in (street, far_away(street)))
    np.testing.assert_allclose(far - UTM, near, atol=1e-4)


def test_a_mover_is_told_from_what_is_parked_and_has_points_where_it_was_last_seen():
    driving, parked = car(1, [0, 2], [(8, 1), (16, 1)]), car(2, [0, 2], [(9, -4), (9.001, -4)])
    mapper = Mapper(quick_config(), models=fake_models())
    mapper.relabel(Vocabulary.model_validate([{"name": "van", "prompts": "grey", "thing": True, "ground": False}]))
    for frame in Yard(1.5, driving, parked, mounts=[mount("camera", 192, 128)]):
        mapper.add(frame)
    known = mapper.finish()
    [mover] = known.query("the moving van")
    assert mover.velocity[0] == pytest.approx(4, abs=1) and mover.center[0] > 11
    assert known.query("parked vans") == [one for one in known.query("van") if one.id != mover.id] != []
    points = known.cloud_of(mover).points
    assert len(points) == len(known.colours_of(mover)) > 30 and in_box(mover, points).mean() > 0.8


@pytest.mark.parametrize("version", ["format1", "format2"])
def test_an_earlier_format_answers_a_sentence_with_colours(version):
    known = PanopticMap.load(Path(__file__).with_name("maps") / version, FakeEncoder())
    name = known.instances()[0].label
    assert known.query(f"the {name}s") == known.query(name) != []
    assert known.query(f"the largest {name}") and not known.query(f"the purple {name}")
    assert len(known.cloud_of(known.instances()[0]).points) == known.instances()[0].points


def test_the_command_shows_what_it_understood_and_keeps_json_a_list(panogs, street, street_output):
    code, printed, errors = panogs("query", street_output, "the", "largest", "trees", "--json")
    assert (code, errors) == (0, "Understood: tree, largest\n")
    assert json.loads(printed) == [one.as_json() for one in street.query("the largest tree")] != []
    counts = [len(json.loads(panogs("query", street_output, "tree", "--json", "--min-score", n)[1])) for n in (0, 1)]
    assert counts == [len(street.query("tree", min_score=0)), 0]
