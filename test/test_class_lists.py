"""Files of class names, as people and other tools write them."""

import json

import pytest
import yaml
from fakes import FakeEncoder

from panogs_ros import InputError, PanopticMap
from panogs_ros.language.vocabulary import load_vocabulary

NAMES = ["person", "traffic light", "café table"]
NUMBERED = list(enumerate(NAMES))
FILES = {
    "coco.names": "person\ntraffic light\ncafé table\n",
    "no_suffix": "person\n\n  traffic  light \ncafé table",
    "notes.txt": "# my classes, in order\nperson,\ntraffic light,\ncafé table\n",
    "bullets.txt": "- person\n- traffic light\n- café table\n",
    "one line, with commas.TXT": "person, traffic light, café table\n",
    "coral.txt": "0  person\n1  traffic light\n2  café table\n",
    "printed.txt": "1: person\n2: traffic light\n3: café table\n",
    "labelme.txt": "__ignore__\n_background_\nperson\ntraffic light\ncafé table\n",
    "column.csv": "Class\nperson\ntraffic light\ncafé table\n",
    "ids.csv": '0,person\n1,"traffic light"\n2,café table\n',
    "ids_last.csv": "person,0\ntraffic light,1\ncafé table,2\n",
    "camvid.csv": "person,1,2,3\ntraffic light,4,5,6\ncafé table,7,8,9\n",
    "excel.csv": "Our classes;;\n\nNotes;ID;Class name\nwalks, runs;1;person\n;2;traffic light\n;3;café table\n;;\n",
    "pandas.csv": ",name\n0,person\n1,traffic light\n2,café table\n",
    "numbers.tsv": "class\tlabel\n0\tunlabeled\n1\tperson\n2\ttraffic light\n3\tcafé table\n",
    "data.yaml": "train: images/train\nnc: 3\nnames: [person, traffic\xa0light, café table]\n",
    "ultralytics.yaml": "path: coco\nnames:\n  0: person\n  1: traffic light\n  2: café table\n",
    "list.json": json.dumps(NAMES, indent="\t"),
    "by_id.json": json.dumps(dict(NUMBERED)),
    "by_name.json": json.dumps({name: number for number, name in NUMBERED}),
    "config.json": json.dumps({"model_type": "detr", "id2label": dict(NUMBERED)}),
    "coco.json": json.dumps(
        {"categories": [{"id": n + 1, "name": name, "supercategory": "x"} for n, name in NUMBERED]}
    ),
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_classes_in_it(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    assert load_vocabulary(str(tmp_path / name)) == load_vocabulary(", ".join(NAMES))


def test_a_table_keeps_its_ids_and_says_what_a_class_is(tmp_path):
    (tmp_path / "c.csv").write_text("id,name,Colour,ground,cost\n40,lane,#0000ff,yes,20\n7,traffic_light,,,\n")
    lane, light = load_vocabulary(tmp_path / "c.csv").classes
    assert (lane.id, lane.color, lane.ground, lane.cost) == (40, (0, 0, 255), True, 20)
    assert (light.id, light.texts, light.height) == (7, ("traffic light",), (2, 8))


def test_a_placeholder_keeps_its_place_and_is_no_class(tmp_path):
    (tmp_path / "labelmap.txt").write_text("???\nperson\nN/A\nN/A\ncar\n")
    assert [(c.id, c.name) for c in load_vocabulary(tmp_path / "labelmap.txt").classes] == [(1, "person"), (4, "car")]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("coco.nmes", "Cannot read coco.nmes.*Did you mean 'coco.names'"),
        ("coco", "Did you mean 'coco.names'"),
        ("lists/coco", "Cannot read lists/coco"),
        ("absent.csv", "Cannot read absent.csv"),
        ("coco.names, car", "either one file or a list"),
        ("empty.txt", "holds no list of classes"),
        ("two.csv", "which cell of the row 'car, vehicle'"),
        ("latin.txt", "Save it as UTF-8"),
        ("model.pt", "not a text file"),
        ("darknet.yaml", "`names` is not a list"),
        ("broken.json", "not valid JSON"),
        ("large.txt", "over 4 MB"),
    ],
)
def test_a_mistake_is_a_message_and_never_a_class(tmp_path, monkeypatch, choice, message):
    monkeypatch.chdir(tmp_path)
    files = {"coco.names": b"car\n", "empty.txt": b"\n", "two.csv": b"car,vehicle\ndog,animal\n", "broken.json": b"["}
    files |= {"latin.txt": b"caf\xe9\n", "model.pt": b"PK\3\4\0\0", "darknet.yaml": b"names: coco.names"}
    for name, data in (files | {"large.txt": b"x" * 5_000_000 * (choice == "large.txt")}).items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_vocabulary(choice)


def test_a_name_that_looks_like_a_path_is_a_class_in_a_list():
    assert [entry.name for entry in load_vocabulary("tv/monitor,").classes] == ["tv/monitor"]
    assert [entry.name for entry in load_vocabulary("St. Bernard").classes] == ["St. Bernard"]


def test_the_command_and_the_api_relabel_from_a_file(panogs, street_output, tmp_path):
    (tmp_path / "street.names").write_text("car\nroad\n")
    assert panogs("relabel", street_output, "--classes", "street.names", "-o", "new")[0] == 0
    assert [entry["name"] for entry in yaml.safe_load((tmp_path / "new/classes.yaml").read_text())["classes"]] == [
        "car",
        "road",
    ]
    assert {
        one.label for one in PanopticMap.load(street_output, FakeEncoder()).relabel("street.names").instances()
    } == {"car"}
    code, _, errors = panogs("relabel", street_output, "--classes", "stret.names", "-o", "other")
    assert code == 2 and "Did you mean 'street.names'" in errors and not (tmp_path / "other").exists()
