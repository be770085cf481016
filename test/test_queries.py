import json

import cv2
import numpy as np
import pytest
from fakes import COLOURS, FakeEncoder

from panogs_ros import InputError, PanopticMap
from panogs_ros.language.vocabulary import vocabulary_of_query
from panogs_ros.language.word_kinds import complete
from panogs_ros.panoptic.classifier import Classifier
from panogs_ros.query.by_text import QueryClassifier


@pytest.fixture(scope="module")
def known(street_output):
    return PanopticMap.load(street_output, FakeEncoder())


def picture(colour, shape=(40, 60)):
    return np.full((*shape, 3), COLOURS[colour], np.uint8)


@pytest.mark.parametrize("text", ["green thing", "red thing", "floor", "wall", "elephant"])
def test_screening_changes_no_verdict(known, text):
    asked, [submap] = complete(vocabulary_of_query(text), known.encoder), known.contents.submaps
    for regions in (submap.regions, submap.in_parts.regions):
        quick, full = (
            QueryClassifier(asked, known.encoder).classify(regions),
            Classifier(asked, known.encoder, brief=True).classify(regions),
        )
        for name in ("labels", "confidences", "things", "owners"):
            np.testing.assert_allclose(getattr(quick, name), getattr(full, name), atol=1e-5, err_msg=name)
        for name, column in vars(full.of_objects(regions)).items():
            np.testing.assert_allclose(getattr(quick.of_objects(regions), name)[:, 0], column[:, 0], atol=1e-5)
        assert full.labels.any() or text not in ("green thing", "floor")


def test_an_example_finds_what_looks_like_it(known):
    cars, found = known.query("car"), known.query_image(picture("red"))
    assert cars and {one.id for one in cars} <= {one.id for one in found}
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    assert not {one.id for one in known.query("tree")} & {one.id for one in found}
    assert not {one.id for one in cars} & {one.id for one in known.query_image(picture("blue"))}
    assert [one.id for one in known.query_image(picture("red", (1, 5000)))] == [one.id for one in found]
    with pytest.raises(InputError, match="uint8 RGB"):
        known.query_image(np.zeros((4, 4)))


def test_an_example_may_be_any_kind_of_image_file(panogs, known, street_output):
    bgr, ids = picture("red")[..., ::-1], [one.id for one in known.query_image(picture("red"))]
    assert ids
    files = {
        "a b.JPG": bgr,
        "deep.png": bgr.astype(np.uint16) * 257,
        "clear.png": cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA),
    }
    for name, pixels in files.items():
        cv2.imwrite(name, pixels)
        assert {one["id"] for one in json.loads(panogs("query", street_output, "--image", name, "--json")[1])} == set(
            ids
        )


def test_a_place_narrows_a_query(panogs, known, street_output):
    first, *others = known.query("tree")
    assert others and known.query("tree", near=(first.center, 0.1)) == [first]
    far = np.subtract(first.center, 100)
    for near in ("{},{},{}", "({}, {}, {})", "{} {} {}"):
        arguments = "query", street_output, "tree", "--json", "--near", near.format(*far)
        assert json.loads(panogs(*arguments)[1]) == []
        assert first.as_json() in json.loads(panogs(*arguments, "--within", "174")[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either a text or --image"),
        ("tree --image text.png", "either a text or --image"),
        ("--image absent.png", "Cannot read absent.png"),
        ("--image text.png", "not an image"),
        ("--image empty.png", "not an image"),
        ("tree --within 3", "Add --near"),
        ("tree --near 1,2", "three numbers"),
        ("tree --near 1,2,nan", "three numbers"),
        ("tree --near 1,2,3 --within -1", "radius above 0"),
    ],
)
def test_a_mistake_in_a_query_is_named(panogs, street_output, tmp_path, arguments, message):
    (tmp_path / "text.png").write_text("text")
    (tmp_path / "empty.png").touch()
    code, printed, errors = panogs("query", street_output, *arguments.split())
    assert (code, printed) == (2, "") and message in errors
