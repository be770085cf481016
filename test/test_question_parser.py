"""What the parser understands of questions."""

import json
import random

import pytest

from panogs_ros.errors import InputError
from panogs_ros.query.parser import parse
from panogs_ros.query.question import Attribute, Phrase, Question, Relation

UNDERSTOOD = """
Could you please take me to the nearest fire hydrants? => fire hydrant, nearest
I'm looking for my keys => key
the second door on the left => door, on the left, number 2
the last door on your right => door, on the right, the last
second chair from the left => chair, leftmost, number 2
the second largest table => table, largest, number 2
the third desk from the door => desk, nearest to door, number 3
the nearest chair to the door => chair, nearest to door
which door is closest to me => door, nearest to me
the chair farthest from the window => chair, farthest from window
the lamp between the bed and the wardrobe => lamp, between bed and wardrobe
the mug right next to the kettle => mug, near kettle
the mug right of the kettle => mug, right of kettle
the mug on the left-hand side of the kettle => mug, left of kettle
the cup on the table next to the window => cup, on (table, near window)
the cup on the left table => cup, on (table, on the left)
the car that is behind the bus and near a tree => car, behind bus, near tree
the van parked on the right side of the road => parked van, on the right
the table with a laptop on it => table, carrying laptop
the table without a laptop on it => table, not carrying laptop
a person wearing a red jacket => person, with red jacket
the chair that is not next to the desk => chair, not near desk
the chair that isn't red => not red chair
the bed against the wall => bed, against a wall
the plant in the middle of the room => plant, in the middle
the chair in the corner of the kitchen => chair, in a corner; in the kitchen
the bin in the bathroom => bin; in the bathroom
go to the living room => the room or area: living room
When facing the whiteboard, the chair on the left => chair, on the left; when facing whiteboard
Facing the windows, pick the left one => window, on the left; when facing window
If you stand at the door, it is the bed on the right => bed, on the right; seen from door
something to sit on near the window => chair or sofa or bench or stool, to sit on, near window
somewhere to throw this away => trash can, to throw this away
where can I wash my hands? => sink, to wash my hands
This is a brown chair. It is left of the desk. => brown chair, left of desk
there is a sofa. a lamp is to its left => sofa, right of lamp
A sofa. To the right of it is a plant. The sofa is green. => green sofa, left of plant
On the desk there is a mug => mug, on desk
what's under the bed => anything, under bed
chairs and tables => chair or table
the window next to the larger of the two desks => window, near (desk, largest)
the desk with three lamps on it => desk, carrying 3 x lamp
the two chairs => chair
the shelf near the sink & the oven => shelf, near sink, near oven
a table shaped like a square in the northern corner => square table, in a corner
the wheel of the red car => wheel, near red car
what can I sit on? => chair or sofa or bench or stool, to sit on
the person crossing the street => person, near street
the moving car => moving car
the orange one => orange anything
"""


@pytest.mark.parametrize("row", UNDERSTOOD.strip().splitlines())
def test_a_sentence_is_understood(row):
    text, line = row.split(" => ")
    assert str(parse(text)) == line


def test_the_structure_and_its_json():
    question = parse("go to the big dark-blue wooden box under a table in the garage")
    attributes = Attribute("size", "large"), Attribute("colour", "dark blue"), Attribute("material", "wooden")
    assert question == Question(Phrase(("box",), attributes, (Relation("under", (Phrase(("table",)),)),)), "garage")
    written = json.loads(json.dumps(question.to_json()))
    assert written["understood"] == "large dark blue wooden box, under table; in the garage"
    assert written["target"]["relations"][0]["landmarks"][0]["nouns"] == ["table"]


PAIRS = (
    "car cars,bus buses,box boxes,shelf shelves,bench benches,couch couches,knife knives,person people,taxi taxis,"
    "battery batteries,vase vases,house houses,mattress mattresses,shoe shoes,tomato tomatoes,cookie cookies"
)


@pytest.mark.parametrize("pair", PAIRS.split(","))
def test_a_plural_asks_the_same_as_its_singular(pair):
    one, many = pair.split()
    assert parse(many) == parse(f"Find all the {many}!") == parse(f"a {one}") == Question(Phrase((one,)))


NAMES = (
    "fire hydrant,orange,traffic light,light,light switch,chest of drawers,right of way sign,glasses,wine glass,bus,"
    "stairs,stop sign,bus stop,trash can,tv stand,front door,side table,kitchen table,check-in desk,t-shirt,"
    "standing desk,no parking sign,picture of a dog,shower head,set top box"
)


@pytest.mark.parametrize("name", NAMES.split(","))
def test_names_survive(name):
    assert parse(name) == parse(f"go to the {name}") == Question(Phrase((name,)))
    assert parse(f"the {name} near the {name}").target == Phrase((name,), (), (Relation("near", (Phrase((name,)),)),))


@pytest.mark.parametrize("text", ["Straße", "der Stuhl in der Küche", "las sillas a la izquierda", "红色的椅子", "???"])
def test_other_languages_pass_through(text):
    assert parse(text) == Question(Phrase((text,)))


def test_the_maps_own_names_are_taken_whole():
    names = ["Man on Horse", "other-vehicle", "books", "orange", "red light", "garage"]
    assert str(parse("the man on horse behind the red lights", names)) == "Man on Horse, behind red light"
    assert parse("the other vehicles", names).target == Phrase(("other-vehicle",))
    assert parse("a book", names).target == Phrase(("books",))
    assert parse("the garage", names).target == Phrase(("garage",))
    assert parse("an orange chair", names).target == Phrase(("chair",), (Attribute("colour", "orange"),))
    assert str(parse("the pallet in left wing", rooms=["Left Wing"])) == "pallet; in the Left Wing"


@pytest.mark.parametrize(("text", "cause"), [(" ", "empty"), ("chair " * 200, "Shorten")])
def test_unusable_text_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_any_order_of_words_gives_a_question():
    words, rng = UNDERSTOOD.replace("=>", ".").split(), random.Random(0)
    for _ in range(500):
        assert str(parse(" ".join(rng.choices(words, k=rng.randint(1, 15)))))
