"""Ranks a map's objects by how well they fit a question.

Each condition gives every candidate a fit from 0 to 1. A poor fit never rules a candidate out, because the landmark
that the speaker means may be missing from the map, and the one that was found may be false.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import expit

from panogs_ros.query import places, relations
from panogs_ros.query.boxes import Boxes, in_plane, project
from panogs_ros.query.evidence import (
    CHANCE,
    MISJUDGED,
    UNMAPPED,
    Evidence,
    best_real,
    chance_of_count,
    chance_of_rank,
    first_real,
)
from panogs_ros.query.lexicon import ROOM_SYNONYMS
from panogs_ros.query.question import SPEAKER, Attribute, Phrase, Question, Relation
from panogs_ros.query.relations import TOLERANCE
from panogs_ros.query.scene import Candidate, Room, Scene
from panogs_ros.query.tokens import listed

_SIZE_TOLERANCE = 0.08  # of the logarithm of a length
# The measure that each word is about, and -1 if it asks for much of it.
_SIZES = {
    "largest": ("bulk", -1), "smallest": ("bulk", 1), "tallest": ("height", -1), "shortest": ("extent", 1),
    "longest": ("length", -1), "narrowest": ("length", 1), "large": ("bulk", -1), "small": ("bulk", 1),
    "tall": ("height", -1), "short": ("extent", 1), "long": ("length", -1), "narrow": ("length", 1),
}  # fmt: skip
_SIDES = {"on the left": 1, "leftmost": 1, "on the right": -1, "rightmost": -1}
_ORDERS = {*_SIZES, "leftmost", "rightmost", "highest", "lowest", "nearest", "farthest", "nearest to", "farthest from"}
_IN_ROOM = ("in a corner", "against a wall", "on the floor")


@dataclass(frozen=True)
class Grounding:
    """The answer to a question."""

    matches: list[Candidate]  # best first; each probability is now that of fitting the whole question
    rooms: list[Room]  # those that the question names
    unchecked: list[str]  # the parts of the question that the map could not check, for showing to the user


def ground(question: Question, scene: Scene) -> Grounding:
    """Ranks the candidates for a question's target. For a bare noun their probabilities stay as they are."""
    grounder = _Grounder(scene, question)
    rooms = grounder.rooms_called(question.room) if question.room else []
    if question.room and not rooms:
        grounder.unchecked.append(f"in the {question.room}")
    matches = grounder.resolve(question.target, rooms, scene.find_target) if question.target else []
    return Grounding(matches, rooms, list(dict.fromkeys(grounder.unchecked)))


def _probabilities(candidates: list[Candidate]) -> np.ndarray:
    return np.array([one.probability for one in candidates], float)


def _size_order(word: str, boxes: Boxes) -> np.ndarray:
    measure, sign = _SIZES[word]
    # "Short" is about the height of upright things, and about the length of things that lie.
    upright = np.median(boxes.size[:, 2] / boxes.length) > 0.7
    lengths = {"bulk": boxes.size.prod(1) ** (1 / 3), "height": boxes.size[:, 2], "length": boxes.length}
    return sign * np.log((lengths | {"extent": lengths["height" if upright else "length"]})[measure])


class _Grounder:
    """Grounds the phrases of one question, and collects what it could not check."""

    def __init__(self, scene: Scene, question: Question) -> None:
        self.scene, self.find = scene, cache(scene.find)
        self.unchecked: list[str] = []
        self.view = places.Viewpoint(scene)
        self.view = places.Viewpoint(scene, self._position(question.standing_at), self._position(question.facing))

    def rooms_called(self, name: str) -> list[Room]:
        """The rooms of that name. Spaces and case do not matter, and "restroom" finds a bathroom."""
        return [room for room in self.scene.rooms if name and _plain(room.name) == _plain(name)]

    def resolve(
        self, phrase: Phrase, rooms: Sequence[Room] = (), find: Callable[[str], Sequence[Candidate]] | None = None
    ) -> list[Candidate]:
        """The candidates for a phrase, best first. An object that several nouns find counts under its likeliest."""
        found = (one for noun in phrase.nouns or [""] for one in (find or self.find)(noun))
        best: dict[Hashable, Candidate] = {}
        for one in sorted(found, key=lambda one: -one.probability):
            best.setdefault(one.id, one)
        candidates = list(best.values())
        if not candidates:
            return []
        boxes, evidence = Boxes(candidates), Evidence(_probabilities(candidates))
        if rooms:
            evidence.add(np.max([places.within(boxes, room) for room in rooms], axis=0), MISJUDGED / 5)
        for attribute in phrase.attributes:
            if (fit := self._attribute(attribute, candidates, boxes)) is not None:
                evidence.add(fit, MISJUDGED, attribute.negated)
        orders = [one for one in phrase.relations if one.kind in _ORDERS]
        along_route = phrase.ordinal is not None and not orders
        # Conditions that compare the candidates with each other come last, when it is known which ones contend.
        for relation in sorted(phrase.relations, key=lambda one: (one in orders, not one.landmarks)):
            if relation in orders:
                rank = phrase.ordinal if relation == orders[0] else None
                fit = self._ranked(relation, rank or 1, candidates, boxes, evidence.contenders())
            elif relation.landmarks:
                fit = self._related(relation, candidates, boxes)
            else:
                fit = self._placed(relation.kind, boxes, evidence.contenders(), along_route)
            if fit is None:
                self.unchecked.append(str(relation))
            else:
                evidence.add(fit, UNMAPPED * CHANCE if relation.landmarks else MISJUDGED, relation.negated)
        if along_route and phrase.ordinal:
            self._count_along_route(phrase.ordinal, boxes, evidence)
        ranked = [replace(c, probability=float(p)) for c, p in zip(candidates, evidence.probabilities(), strict=True)]
        return sorted(ranked, key=lambda one: -one.probability)

    def _landmarks(self, phrase: Phrase) -> list[Candidate]:
        """Like `resolve`, but a landmark may also be the robot or a room."""
        if phrase.nouns == (SPEAKER,):
            pose = self.scene.pose
            return [] if pose is None else [Candidate(SPEAKER, pose[:3, 3], np.ones(3), 0, 1)]
        rooms = [room for noun in phrase.nouns for room in self.rooms_called(noun)]
        return [_as_box(room) for room in rooms] or self.resolve(phrase)

    def _position(self, phrase: Phrase | None) -> complex | None:
        found = self._landmarks(phrase) if phrase else []
        if phrase and not found:
            self.unchecked.append(f"the viewpoint at {phrase}")
        return complex(*found[0].center[:2]) if found else None

    def _attribute(self, attribute: Attribute, candidates: list[Candidate], boxes: Boxes) -> np.ndarray | None:
        if attribute.kind == "size":
            values = _size_order(attribute.value, boxes)
            usual = np.average(values, weights=_probabilities(candidates) + 1e-9)
            return expit((usual - values) / _SIZE_TOLERANCE)
        scores = [one.has(attribute) if one.has else None for one in candidates]
        if all(score is None for score in scores):
            self.unchecked.append(attribute.value)
            return None
        return np.array([CHANCE if score is None else score for score in scores])

    def _related(self, relation: Relation, candidates: list[Candidate], boxes: Boxes) -> np.ndarray | None:
        """[N] probabilities that some real landmark stands in the relation, or None if there is no landmark."""
        groups = [self._landmarks(phrase) for phrase in relation.landmarks]
        if relation.kind == "between" and all(groups):
            return relations.between(boxes, *((Boxes(one), _real(candidates, one)) for one in (groups[0], groups[-1])))
        landmarks = [one for group in groups for one in group]
        if not landmarks:
            return None
        others, kind = Boxes(landmarks), "near" if relation.kind == "between" else relation.kind
        real, sight = _real(candidates, landmarks), self.view.sight(others.xy)
        if landmarks[0].id == SPEAKER and self.scene.pose is not None:
            # The robot's own front is known, and it is the side that faces away from a viewer behind it.
            sight = np.exp(1j * np.angle(in_plane(self.scene.pose[None, :2, 0])))
            kind = {"behind": "in front of", "in front of": "behind"}.get(kind, kind)
        fits = relations.holds(kind, boxes, others, sight)
        if kind == "far from":  # this must hold for all of them
            return (1 - real * (1 - fits)).min(1)
        if count := relation.landmarks[0].count:  # A wrong count still fits in part, since the map misses things.
            return (1 - UNMAPPED) * chance_of_count(fits * real, count) + UNMAPPED * best_real(fits, real)
        return best_real(fits, real)

    def _placed(self, kind: str, boxes: Boxes, contenders: np.ndarray, along_route: bool) -> np.ndarray | None:
        """[N] fits to a relation that has no landmark, or None if the scene does not tell."""
        route, rooms = self.view.route, self.scene.rooms
        if kind in _IN_ROOM:
            return places.in_room(kind, boxes, rooms) if rooms else None
        if kind == "in the middle":  # of the room, or of the others
            offsets = np.abs(boxes.xy - np.average(boxes.xy, weights=contenders + 1e-9))
            among = chance_of_rank(offsets, TOLERANCE, contenders, 1)
            return np.maximum(among, places.in_room(kind, boxes, rooms)) if rooms else among
        if route is not None and (self.view.has_heading or along_route):
            along, across = project(boxes.xy, route)
            if kind == "ahead":
                return expit((along - np.abs(across)) / TOLERANCE)
            passed = self.view.has_heading & (along <= 0)
            return np.where(passed, CHANCE, 1) * expit(_SIDES[kind] * across / TOLERANCE)
        if kind == "ahead":
            return None
        leftward = _SIDES[kind] * self._leftward(boxes, contenders)
        side = expit((leftward - np.average(leftward, weights=contenders + 1e-9)) / TOLERANCE)
        return side if along_route else (side + chance_of_rank(-leftward, TOLERANCE, contenders, 1)) / 2

    def _leftward(self, boxes: Boxes, contenders: np.ndarray) -> np.ndarray:
        """[N] metres to the left, for a speaker who looks at the group."""
        middle = np.array([np.average(boxes.xy, weights=contenders + 1e-9)])
        return ((boxes.xy - middle) / self.view.sight(middle)).imag

    def _ranked(
        self, relation: Relation, rank: int, candidates: list[Candidate], boxes: Boxes, contenders: np.ndarray
    ) -> np.ndarray | None:
        """[N] probabilities of having that rank in the order of a superlative, or None if the scene does not tell."""
        kind, tolerance, known = relation.kind, TOLERANCE, 1.0
        if kind in _SIZES:
            values, tolerance = _size_order(kind, boxes), _SIZE_TOLERANCE / 2
        elif kind in _SIDES:
            values = -_SIDES[kind] * self._leftward(boxes, contenders)
        elif kind in ("highest", "lowest"):
            values, tolerance = boxes.z * (1 if kind == "lowest" else -1), TOLERANCE / 2
        else:
            if relation.landmarks:
                landmarks = self._landmarks(relation.landmarks[0])
                if not landmarks:
                    return None
                others, real = Boxes(landmarks), _real(candidates, landmarks)
                # Centres settle the order of boxes that all touch the landmark.
                distances = (boxes.gaps(others) + np.abs(boxes.xy[:, None] - others.xy)) / 2
                weights = first_real(distances, real) + 1e-9
                values, known = np.average(distances, axis=1, weights=weights), min(weights.sum(1).max(), 1)
            elif self.view.position is not None:
                values = np.abs(boxes.xy - self.view.position)
            elif self.scene.path is not None and len(self.scene.path):
                values = np.abs(boxes.xy - in_plane(self.scene.path[-1]))
            else:
                return None
            values = -values if kind.startswith("farthest") else values
        return known * chance_of_rank(values * np.sign(rank), tolerance, contenders, abs(rank))

    def _count_along_route(self, ordinal: int, boxes: Boxes, evidence: Evidence) -> None:
        """Counts ahead of the robot, or away from where the speaker stands, or along the path from its start."""
        if self.view.route is not None:
            along = project(boxes.xy, self.view.route)[0]
            if self.view.has_heading:
                evidence.add((along > 0).astype(float), MISJUDGED / 5)
        elif self.view.position is not None:
            along = np.abs(boxes.xy - self.view.position)
        else:
            self.unchecked.append("the order of travel")
            return
        evidence.add(
            chance_of_rank(along * np.sign(ordinal), TOLERANCE, evidence.contenders(), abs(ordinal)), MISJUDGED
        )


def _plain(name: str) -> str:
    words = tuple(name.lower().split())
    usual = next((usual for usual, others in ROOM_SYNONYMS.items() if words in listed(others)), name)
    return "".join(filter(str.isalnum, usual.lower()))


def _as_box(room: Room) -> Candidate:
    low, high = room.outline.min(0), room.outline.max(0)
    return Candidate(room, np.r_[(low + high) / 2, room.floor + 1], np.r_[high - low, 2], 0, 1)


def _real(candidates: list[Candidate], landmarks: list[Candidate]) -> np.ndarray:
    """[N, M] probabilities that each landmark is real. An object is no landmark for itself."""
    return np.array([[one.id != other.id for other in landmarks] for one in candidates]) * _probabilities(landmarks)
