"""Answers a question about a map: reads it, finds candidates for its nouns, and ranks them by the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from panogs_ros.map.instance_points import anchor_colours
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.map.results import Instance
from panogs_ros.query.answer import Answer, Options
from panogs_ros.query.boxes import least_rectangle
from panogs_ros.query.by_text import TextSearch
from panogs_ros.query.colours import colour_score, white_point
from panogs_ros.query.grounding import ground
from panogs_ros.query.parser import parse
from panogs_ros.query.places import STOREY
from panogs_ros.query.question import Attribute, Phrase, Question, Relation
from panogs_ros.query.scene import Candidate, Room, Scene

_FITTING = 0.5  # the share of its noun's score that a match must keep under the rest of the question
# The least scores of a guess: as its noun, which few things that are absent reach, and as the whole description.
_GUESS_NOUN, _GUESS = 0.2, 0.1
_CONTRADICTED = 0.05  # a chance below which an object plainly lacks an attribute, as a white car is not red
_IN_SHADE = 0.2  # the least that the Gaussians count for a colour that the second look sees, as they miss it in shade
_RELIABLE = "colour", "motion"  # the attributes that can rule a match out; a material or a shape is often misjudged
_WALKING = 0.3  # metres a second, a slow walk; what is slower stands
_SAMPLED_SUBMAPS = 3  # from which the colour of the light is estimated


class Answerer:
    """Answers questions about one map. `rooms` is called only for a question that needs them.

    `room_names` are the names that its rooms may have.
    """

    def __init__(self, known: LabelledMap, rooms: Callable[[], Sequence[Room]], room_names: Sequence[str]) -> None:
        self._room_names = room_names
        self._known, self._rooms, self._search = known, rooms, TextSearch(known)

    def parse(self, text: str) -> Question:
        """Reads a question. The name of one of the map's classes is taken whole, whatever its words."""
        return parse(text, [entry.name for entry in self._known.vocabulary.classes], self._room_names)

    def answer(self, text: str, options: Options, pose: np.ndarray | None = None) -> Answer:
        """`pose` is world_from_robot, from which left, right and nearest are judged."""
        question = self.parse(text)
        rooms = self._rooms() if question.target is None or question.room or question.target.relations else ()
        question = _outdoors(question) if question.room and not rooms else question
        find = partial(self._candidates, options=Options())
        scene = Scene(find, pose, self._known.trajectory.poses[:, :3, 3], rooms, partial(find, options=options))
        grounding = ground(question, scene)
        if question.target is None:
            found = options.kept(map(_as_instance, grounding.rooms))
            return Answer(sorted(found, key=lambda one: -one.score), question)
        chosen, is_guess = self._choose(grounding.matches, question, options)
        instances = (replace(one.instance, score=one.probability) for one in chosen if one.instance)
        return Answer(instances, question, grounding.unchecked, is_guess)

    def _choose(self, matches: list[Candidate], question: Question, options: Options) -> tuple[list[Candidate], bool]:
        """The matches that make the answer, and whether that is a guess.

        Someone who describes an object has seen it. So if nothing is likely, the best fit is still worth giving.
        """
        if options.min_score is not None:
            return [one for one in matches if one.probability >= options.min_score], False
        attributes = [one for one in question.target.attributes if one.kind in _RELIABLE] if question.target else []
        matches = [one for one in matches if all(_may_have(one, attribute) for attribute in attributes)]
        # The scores of parts, and those in maps of formats 1 and 2, are not chances. There `least` is 0.
        least = 0 if options.parts else self._known.labelling.least_score(self._known.contents)
        likely = [one for one in matches if one.probability >= max(_FITTING * _noun_score(one), least)]
        if likely or question.is_name:
            return likely, False
        guess = [one for one in matches if _noun_score(one) >= _GUESS_NOUN and one.probability >= _GUESS][:1]
        return guess, bool(guess)

    def _candidates(self, noun: str, options: Options) -> list[Candidate]:
        found = options.nearby(self._search.find([noun], options.parts)[0])
        chances = cache(partial(self._chances, found))

        def has(row: int, attribute: Attribute) -> float | None:
            chance = chances(attribute.kind, attribute.value)[row]
            return None if np.isnan(chance) else float(chance)

        return [
            Candidate(
                (one.id, one.center) if options.parts else one.id,  # The parts of an object share its id.
                *(np.array(one.center), np.array(one.size), one.yaw, one.score, partial(has, row), one),
            )
            for row, one in enumerate(found)
        ]

    def _chances(self, instances: list[Instance], kind: str, value: str) -> np.ndarray:
        """[N] chances that the instances have an attribute. NaN where that cannot be told."""
        if kind == "motion":
            moving = np.linalg.norm([one.velocity for one in instances], axis=1) > _WALKING
            return (moving == (value == "moving")).astype(float)
        looks = self._search.chances(instances, kind, value)
        if kind != "colour":
            return looks
        # The Gaussians and the second look err in different ways, so they must agree, unless only one can tell.
        colours = [rgba[rgba[:, 3] > 0, :3] for rgba in map(self._known.instance_points.colours, instances)]
        points, dark = (
            np.array([colour_score(name, rgb, self._white_point) for rgb in colours], float)
            for name in (value, "black")
        )
        # Dark points show no hue, so they cannot overrule the second look, whose crop is brightened.
        floor = np.minimum(looks, _IN_SHADE) * np.where(looks > 0.5, 1, dark)
        points = np.where(floor > points, floor, points)
        return np.sqrt(np.fmin(looks, points) * np.fmax(looks, points))

    @cached_property
    def _white_point(self) -> np.ndarray:
        submaps = self._known.contents.submaps
        some = submaps[:: len(submaps) // _SAMPLED_SUBMAPS + 1]
        colours = np.concatenate([anchor_colours(submap)[submap.sample] for submap in some])
        return white_point(colours[colours[:, 3] > 0, :3])


def _noun_score(match: Candidate) -> float:
    return match.instance.score if match.instance else 0.0


def _may_have(match: Candidate, attribute: Attribute) -> bool:
    """False if it plainly lacks the attribute. Also if that is unknown, or it would be the answer for every colour."""
    chance = match.has(attribute) if match.has else None
    return chance is not None and abs(attribute.negated - chance) >= _CONTRADICTED


def _as_instance(room: Room) -> Instance:
    """A room in the least box around its outline."""
    (x, y), (length, width), yaw = least_rectangle(room.outline)
    box = (float(x), float(y), room.floor + STOREY / 2), (float(length), float(width), STOREY), yaw
    return Instance(0, room.name, 0, room.score, *box, 0, (0, 0, 0), 0)


def _outdoors(question: Question) -> Question:
    """Where there are no rooms, a place such as "car park" is looked for like anything else."""
    place, target = Phrase((question.room or "",)), question.target
    target = replace(target, relations=(*target.relations, Relation("in", (place,)))) if target else place
    return replace(question, target=target, room=None)
