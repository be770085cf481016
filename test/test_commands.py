import json

import pytest
from scenes import small_street

from panogs_ros import simulation
from panogs_ros.map.labelling import Labelling


def test_query_prints_instances_in_the_form_of_the_file(panogs, street_output):
    cars = [one for one in json.loads((street_output / "instances.json").read_text()) if one["label"] == "car"]
    assert json.loads(panogs("query", street_output, "car", "--json")[1]) == cars != []
    assert len(panogs("query", street_output, "car")[1].splitlines()) == len(cars) + 1
    assert json.loads(panogs("query", street_output, "car", "--parts", "--json")[1])
    assert panogs("query", street_output, "an", "elephant") == (
        0,
        "",
        "Understood: elephant\nNothing in the map matches.\n",
    )


def test_the_demo_replaces_only_an_earlier_demo(panogs, monkeypatch, tmp_path):
    monkeypatch.setattr(simulation, "Street", lambda: small_street(2))
    assert [panogs("demo", "--quality", "fast")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "demo/report.json").write_text('{"chosen": {"scans": "/velodyne_points"}}')
    assert "holds another map" in panogs("demo")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("map absent.bag -o out", "absent.bag"),
        ("map street.bag -o out --quality great", "'fast', 'balanced' or 'best'"),
        ("map street.bag -o out --set mapping.novelt=1", "mapping.novelty"),
        ("map street.bag -o out --classes outdor", "Did you mean 'outdoor'"),
        ("map street.bag -o out --init-cloud absent.ply", "Cannot read absent.ply"),
        ("map street.bag -o street.bag", "Cannot write in street.bag"),
        ("query . car", "holds no map"),
    ],
)
def test_a_mistake_gets_one_message_and_no_map(panogs, tmp_path, arguments, message):
    simulation.write_bag(small_street(2), tmp_path / "street.bag")
    code, _, errors = panogs(*arguments.split())
    assert code == 2
    assert message in errors.splitlines()[-1]
    assert not (tmp_path / "out/map").exists()


def test_query_says_when_there_are_only_unlikely_matches(panogs, street_output, monkeypatch):
    monkeypatch.setattr(Labelling, "least_score", lambda *_: 0.99)
    code, output, errors = panogs("query", street_output, "tree")
    assert (code, output) == (0, "") and "No match is likely" in errors
    assert "tree" in panogs("query", street_output, "tree", *errors.rstrip(".\n").split()[-2:])[1]
