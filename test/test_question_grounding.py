"""Which objects answer a question, in small scenes of boxes."""

import numpy as np
import pytest

from panogs_ros.query.colours import colour_score, white_point
from panogs_ros.query.grounding import ground
from panogs_ros.query.parser import parse
from panogs_ros.query.scene import Candidate, Room, Scene

CHAIR, DOOR = (0.5, 0.5, 0.9), (0.9, 0.1, 2)
# The name, the centre and the size. The office spans 6 m by 5 m, and the bathroom lies beside it.
FLAT = {
    "desk 1": ((3, 4.6, 0.4), (1.6, 0.8, 0.8)),
    "chair left": ((1.8, 4.3, 0.45), CHAIR),
    "chair right": ((4.3, 4.3, 0.45), CHAIR),
    "chair corner": ((0.35, 0.35, 0.45), CHAIR),
    "chair middle": ((3, 2.4, 0.45), CHAIR),
    "table large": ((5.3, 2, 0.4), (1.2, 2, 0.8)),
    "table small": ((0.5, 2.5, 0.3), (0.6, 0.6, 0.6)),
    "cup desk": ((3, 4.6, 0.85), (0.1, 0.1, 0.1)),
    "cup table": ((0.5, 2.5, 0.65), (0.1, 0.1, 0.1)),
    "bin desk": ((3.3, 4.6, 0.15), (0.3, 0.3, 0.3)),
    "bin bathroom": ((7, 1, 0.15), (0.3, 0.3, 0.3)),
    "door 1": ((2, 0, 1), DOOR),
}
ROOMS = {"office": [(0, 0), (6, 0), (6, 5), (0, 5)], "Bathroom": [(6, 0), (8, 0), (8, 3), (6, 3)]}
PAINT = {"chair right": (170, 30, 30)}


def scene_of(things, chances=None, yaw=0.0, shift=0.0, rooms=ROOMS, **more):
    turn = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    candidates = [
        Candidate(
            name,
            turn @ centre + shift,
            np.array(size),
            yaw,
            (chances or {}).get(name, 0.9),
            lambda attribute, name=name: colour_score(attribute.value, np.array([PAINT.get(name, (90, 90, 90))])),
        )
        for name, (centre, size) in things.items()
    ]
    areas = [Room(name, np.array(outline) @ turn[:2, :2].T + shift, shift) for name, outline in rooms.items()]
    return Scene(lambda noun: [one for one in candidates if one.id.startswith(noun)], rooms=areas, **more)


def answers(text, scene):
    return {one.id: one.probability for one in ground(parse(text), scene).matches}


@pytest.mark.parametrize(("yaw", "shift"), [(0, 0), (2.2, 4e6)])
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("the cup on the desk", "cup desk"),
        ("the cup that is not on the desk", "cup table"),
        ("the bin under the desk", "bin desk"),
        ("the bin in the bathroom", "bin bathroom"),
        ("the table with a cup on it", "table small"),
        ("the largest table", "table large"),
        ("the second largest table", "table small"),
        ("the small table", "table small"),
        ("the red chair", "chair right"),
        ("the chair left of the desk", "chair left"),
        ("a chair. the desk is to its left", "chair right"),
        ("the chair in the corner", "chair corner"),
        ("the chair in the middle of the room", "chair middle"),
        ("the chair between the small table and the large table", "chair middle"),
        ("the chair nearest to the door", "chair corner"),
        ("the chair farthest from the door", "chair right"),
        ("when facing the desk, the table on the left", "table small"),
        ("when facing the door, the table on the left", "table large"),
        ("something to sit on in the corner", "chair corner"),
        ("what is on the desk?", "cup desk"),
    ],
)
def test_the_described_object_comes_first(text, name, yaw, shift):
    (first, best), (_, second) = list(answers(text, scene_of(FLAT, yaw=yaw, shift=shift)).items())[:2]
    assert first == name
    assert best > 0.6
    assert best > second + 0.1


def test_a_bare_noun_keeps_its_probabilities():
    assert answers("tables", scene_of(FLAT, {"table small": 0.3})) == {"table large": 0.9, "table small": 0.3}
    assert answers("the piano next to the desk", scene_of(FLAT)) == {}


def test_all_that_fit_are_likely_and_the_others_are_not():
    found = answers("chairs next to the desk", scene_of(FLAT))
    assert {name for name, chance in found.items() if chance > 0.6} == {"chair left", "chair right"}
    assert found["chair corner"] < 0.2
    assert max(answers("the green chair", scene_of(FLAT)).values()) < 0.2


def test_what_the_map_lacks_is_reported_and_the_rest_still_counts():
    result = ground(parse("the red leather chair next to the piano in the kitchen"), scene_of(FLAT))
    assert result.matches[0].id == "chair right"
    assert result.unchecked == ["in the kitchen", "leather", "near piano"]


def test_an_unlikely_landmark_counts_for_less():
    things = FLAT | {"desk false": ((0.5, 2.5, 0.3), (0.8, 0.8, 0.6))}
    found = answers("the cup on the desk", scene_of(things, {"desk false": 0.15}))
    assert found["cup desk"] > 0.8 > 0.4 > found["cup table"]


def test_an_unlikely_object_does_not_win_a_superlative():
    things = FLAT | {"table false": ((3, 1, 0.4), (3, 2, 0.8))}
    assert next(iter(answers("the largest table", scene_of(things, {"table false": 0.2})))) == "table large"


def test_a_room_alone_gives_its_region():
    result = ground(parse("go to the bathroom"), scene_of(FLAT))
    assert ([room.name for room in result.rooms], result.matches) == (["Bathroom"], [])


CORRIDOR = {f"door {side}{x}": ((x, y, 1), DOOR) for side, y in (("north", 1), ("south", -1)) for x in (2, 5, 8, 11)}


@pytest.mark.parametrize(
    ("text", "x", "heading", "name"),
    [
        ("the second door on the left", 0, 1, "door north5"),
        ("the second door on the left", 3, 1, "door north8"),
        ("the second door on the left", 12, -1, "door south8"),
        ("the last door on the right", 0, 1, "door south11"),
        ("the nearest door on my right", 4, 1, "door south5"),
    ],
)
def test_doors_are_counted_from_the_robot(text, x, heading, name):
    pose = np.diag([heading, heading, 1.0, 1])
    pose[0, 3] = x
    assert next(iter(answers(text, scene_of(CORRIDOR, rooms={}, pose=pose)))) == name


def test_without_a_pose_doors_are_counted_along_the_path():
    things = {"door a": ((2, 1, 1), DOOR), "door b": ((4, 4, 1), DOOR), "door c": ((6, 2, 1), DOOR)}
    path = np.array([(0, 0, 0), (0, 0, 0), (5, 0, 0), (5, 6, 0)], float)
    assert next(iter(answers("the second door on the left", scene_of(things, rooms={}, path=path)))) == "door b"


def test_the_robot_is_a_landmark():
    things = {"car ahead": ((5, 0, 0.7), (4, 2, 1.5)), "car back": ((-5, 0, 0.7), (4, 2, 1.5))}
    scene = scene_of(things, rooms={}, pose=np.eye(4))
    assert next(iter(answers("the car in front of me", scene))) == "car ahead"
    assert next(iter(answers("the car behind me", scene))) == "car back"


COLOURS = {
    "red": (190, 35, 35), "orange": (245, 135, 25), "yellow": (240, 220, 50), "green": (50, 140, 60),
    "blue": (40, 80, 190), "purple": (125, 45, 155), "pink": (245, 150, 190), "brown": (120, 78, 45),
    "black": (25, 25, 28), "grey": (128, 128, 128), "white": (240, 240, 238),
}  # fmt: skip


@pytest.mark.parametrize("tint", [(1, 1, 1), (1.08, 1, 0.88), (0.92, 1, 1.08)])
@pytest.mark.parametrize("name", COLOURS)
def test_a_colour_keeps_its_name_in_shade_and_under_a_tint(name, tint):
    shade = np.linspace(0.7, 1, 50)[:, None]
    colours = np.clip(shade * COLOURS[name] * tint, 0, 255).astype(np.uint8)
    scores = {other: colour_score(other, colours) for other in COLOURS}
    assert max(scores, key=scores.get) == name
    assert scores[name] > 0.8


def test_a_strong_cast_is_undone_by_the_scenes_white():
    wall = np.full((100, 3), (230, 195, 150), np.uint8)
    assert colour_score("white", wall) < 0.1
    assert colour_score("white", wall, white_point(wall)) > 0.9


def test_a_car_is_red_despite_its_windows_but_not_for_its_lamps():
    def car(red):
        return np.array([COLOURS["red"]] * red + [COLOURS["black"]] * (100 - red), np.uint8)

    assert colour_score("red", car(45)) > 0.8
    assert colour_score("red", car(5)) < 0.05
    assert colour_score("wooden", car(5)) is None
