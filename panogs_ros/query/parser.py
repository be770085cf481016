"""Turns what a person types or says into a Question, by rules of English grammar."""

import re
from collections.abc import Iterable

from panogs_ros.errors import InputError
from panogs_ros.query import lexicon
from panogs_ros.query.noun_phrases import STARTS, Mention, read_mention, role_at
from panogs_ros.query.question import SPEAKER, Attribute, Phrase, Question
from panogs_ros.query.tokens import Token, Words, is_english, key, listed, spellings, split, tokenise

MAX_CHARACTERS = 1000  # several sentences; it also bounds how deeply phrases can nest
_MAX_DEPTH = 3  # landmarks of landmarks; further ones describe the subject
_WHOLE_ROOM = {"room", "scene", "area", "space", "map"}
_SURFACES = {"wall": "against a wall", "floor": "on the floor", "ground": "on the floor"}
# What a relation means if no landmark follows it, or if the landmark is the whole room.
_ALONE = {
    "left of": "on the left", "right of": "on the right", "between": "in the middle",
    "in the middle of": "in the middle",
    "in a corner of": "in a corner", "nearest to": "nearest", "farthest from": "farthest",
}  # fmt: skip
_SIDES = {"on the left": "left of", "on the right": "right of", "highest": "on"}
_WHERE_CAN_I = re.compile(r"^\W*(?:where|what) (?:can|could|do|should) (?:i|we) (?!find|get|see)", re.IGNORECASE)


def parse(text: str, names: Iterable[str] = (), rooms: Iterable[str] = ()) -> Question:
    """Understands a question. `names` are the map's classes and `rooms` its named areas: each is taken whole.

    Text that is not English, or in which no object is named, becomes one noun as it was typed.
    """
    if not isinstance(text, str):
        raise InputError("A question is one text. To look for a picture, use query_image.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The question has {len(text)} characters. Shorten it to {MAX_CHARACTERS} or fewer.")
    if not text.strip():
        raise InputError('The question is empty. Name a thing, such as "chair" or "the chair next to the desk".')
    words, classes, areas = split(_WHERE_CAN_I.sub("somewhere to ", text)), spellings(names), spellings(rooms)
    as_typed = Question(Phrase((" ".join(text.split()),)))
    if key(words) in areas:
        return Question(None, areas[key(words)])
    if words and key(words) in classes:
        return Question(Phrase((classes[key(words)],)))
    if not is_english(words):
        return as_typed
    known = areas | classes
    question = _Reader([one for one in tokenise(words, known) if one.role != "filler"], classes, areas).read()
    target = question.target
    located = target and any(relation.landmarks for relation in target.relations)
    vague = any((word,) in listed(lexicon.GRAMMAR["anything"]) for word in words) and target != Phrase()
    return question if target is None or target.nouns or located or vague else as_typed


class _Reader:
    """Reads tokens from left to right, and keeps track of which object the words are about."""

    def __init__(self, tokens: list[Token], classes: dict[Words, str], areas: dict[Words, str]) -> None:
        self.tokens, self.classes, self.areas = tokens, classes, areas
        self.target = self.subject = Mention()
        self.room: str | None = None
        self.view: dict[str, Mention] = {}
        self.chain: list[Mention] = []  # the landmarks just read, of which each describes the one before
        self.fronted: str | None = None  # the relation in "on top of it is ...", until its subject comes
        self.group: list[str] = []  # the nouns of the last plural, which "the left one" refers to
        self.negated = False
        self.last = "stop"  # the role of what was read before

    def read(self) -> Question:
        """Reads all the tokens."""
        while self.tokens:
            role = role_at(self.tokens)
            if role == "place" and role_at(self.tokens, 1) not in ("word", "anything", *lexicon.ATTRIBUTES):
                self._place(self.tokens.pop(0).value)
            elif role in STARTS:
                self._mention(self._next_mention())
            else:
                self._link(self.tokens.pop(0))
            self.last = role if role != "not" else self.last
        facing, standing = (self.view[r].phrase() if r in self.view else None for r in ("viewer facing", "viewer at"))
        if self.target.vague and not self.target.nouns:
            self.target.nouns = self.group
        target = self.target.phrase()
        if (room := self._room_of(self.target)) and not target.relations and key(split(room)) not in self.classes:
            return Question(None, room)
        return Question(target, self.room, facing, standing)

    def _next_mention(self) -> Mention:
        mention = read_mention(self.tokens, self.areas | self.classes)
        if tuple(mention.nouns) in listed(lexicon.REGIONS) and tuple(mention.nouns) not in self.classes:
            if [token.text for token in self.tokens[:1]] == ["of"] and role_at(self.tokens, 1) in STARTS:
                self.tokens.pop(0)  # "the edge of the table" is as good as the table
                return self._next_mention()
            return Mention(["space"])
        if mention.relations and not mention.nouns and [token.text for token in self.tokens[:2]] == ["of", "the"]:
            self.tokens.pop(0)  # "the larger of the desks"
            mention.absorb(self._next_mention())
        if mention.plural and not self.target.vague:
            self.group = mention.nouns
        return mention

    def _room_of(self, mention: Mention) -> str | None:
        words = key(split(mention.nouns[0])) if len(mention.nouns) == 1 else ()
        return self.areas.get(words) or (mention.nouns[0] if words in listed(lexicon.ROOMS) else None)

    def _link(self, token: Token) -> None:
        """Handles a token that is no part of a noun phrase."""
        if token.role == "stop":
            self.subject, self.chain, self.fronted, self.negated = self.target, [], None, False
        elif token.role in ("and", "comma") or (token.role == "be" and self.last != "which"):
            if role_at(self.tokens) != "which":
                self.chain = []
        elif token.role == "not":
            self.negated = True
        elif token.role in ("viewer facing", "viewer at"):
            if token.text == "face the" or role_at(self.tokens) in STARTS:
                seen = self._next_mention()
                if not _WHOLE_ROOM & set(seen.nouns):
                    self.view[token.role] = seen if seen.nouns else Mention(list(self.target.nouns))
                elif "enter" in token.text:
                    self.view[token.role] = Mention(["door"])
        elif token.role == "back reference":
            self._refer_back(token.value)
        elif token.role == "without" or token.value == "with":
            self._with(token.role == "without")
        elif token.role in ("relation", "facing"):
            self._relation(token.value)
        elif token.role == "of" and role_at(self.tokens) in STARTS and self.last in STARTS:
            self._late_landmark(token.text)

    def _late_landmark(self, word: str) -> None:
        """Finishes "the nearest chair to the door", "the second desk from the wall" or "the lid of the box"."""
        for alone, kind in (("nearest", "nearest to"), ("farthest", "farthest from")):
            if word in ("to", "from") and (alone, [], False) in self.subject.relations:
                self.subject.relations.remove((alone, [], False))
                self._relation(kind)
                return
        if word == "from" and self.subject.ordinal:
            self._relation("nearest to")
        elif word != "than" and self.subject.nouns and self.tokens[0].text == "the" and self._names_a_thing(1):
            self._relation("near")

    def _names_a_thing(self, start: int) -> bool:
        """Whether the tokens from `start` on are a name, perhaps after words such as "big" and "red"."""
        roles = (token.role for token in self.tokens[start:] if token.role not in lexicon.ATTRIBUTES)
        return next(roles, "stop") == "word"

    def _mention(self, mention: Mention) -> None:
        """Handles a noun phrase that no relation introduces."""
        negated, self.negated = self.negated, False
        if mention.nouns == [SPEAKER] or _WHOLE_ROOM & set(mention.nouns):
            return
        if negated:  # "not the red one" says something, and "not a chair" does not help
            self.subject.attributes += [Attribute(one.kind, one.value, True) for one in mention.attributes]
            self.subject.relations += [(kind, [], True) for kind, _, _ in mention.relations]
            self.negated = role_at(self.tokens) in ("relation", "place") and not mention.attributes
        elif self.fronted and mention.nouns:
            self.target.relations.append((lexicon.INVERSES.get(self.fronted, "near"), [mention], False))
            self.subject, self.fronted = mention, None
        elif self.last == "be" and not mention.pronoun:
            (self.chain[-1] if self.chain else self.subject).absorb(mention)
        elif mention.is_like(self.target) and not (self.last == "there" and self.target.nouns):
            self.target.absorb(mention)
            self.subject, self.chain = self.target, []
        elif not self.target.nouns:
            self.target.absorb(mention)
        else:
            earlier = (one for _, landmarks, _ in self.target.relations for one in landmarks if one.nouns)
            self.subject, self.chain = next((one for one in earlier if mention.is_like(one)), mention), []
            if self.subject is mention and self.last == "and" and role_at(self.tokens) == "stop":
                self._also(mention)

    def _also(self, mention: Mention) -> None:
        """Handles the last noun of "near the bed and the lamp", or of "chairs and tables"."""
        if self.target.relations:
            self.target.relations.append(("near", [mention], self.target.relations[-1][2]))
        elif all(token.role == "stop" for token in self.tokens):
            self.target.nouns += mention.nouns

    def _place(self, kind: str) -> None:
        if self.subject is not self.target and kind in _SIDES and not self._is_landmark(self.subject):
            self._refer_back(_SIDES[kind])  # "there is a lamp on the left"
        else:
            self._add(self.chain[-1] if self.chain and self.last in ("which", "be") else self.subject, kind, [])

    def _is_landmark(self, mention: Mention) -> bool:
        return any(one is mention for _, landmarks, _ in self.target.relations for one in landmarks)

    def _add(self, owner: Mention, kind: str, landmarks: list[Mention]) -> None:
        owner.relations.append((kind, landmarks, self.negated))
        self.negated = False

    def _refer_back(self, kind: str) -> None:
        """Handles a relation whose landmark is the target, as in "a lamp is on it"."""
        if self.subject is self.target:
            self.fronted = kind
        else:
            self._add(self.target, lexicon.INVERSES.get(kind, "near"), [self.subject])
            self.subject = Mention()

    def _relation(self, kind: str) -> None:
        """Reads the landmarks of a relation, and gives it to the object that it describes."""
        landmark = self._next_mention() if role_at(self.tokens) in STARTS else None
        # A superlative picks among the subject's kind. Another relation describes the noun just before it.
        nested = 0 < len(self.chain) < _MAX_DEPTH and (kind not in _ALONE or self.last in ("which", "be"))
        owner = self.chain[-1] if nested else self.subject
        if landmark is None:
            if kind in _ALONE:
                self._add(owner, _ALONE[kind], [])
            elif self.subject is not self.target:  # "there is a lamp above"
                self._refer_back(kind)
        elif landmark.pronoun or (self.subject is not self.target and landmark.nouns and landmark.is_like(self.target)):
            if self.target.nouns:
                self._refer_back(kind)
        elif not self._locate(owner, kind, landmark):
            landmarks = [landmark]
            if kind == "between" and role_at(self.tokens) == "and" and role_at(self.tokens, 1) in STARTS:
                self.tokens.pop(0)
                landmarks.append(self._next_mention())
            self._add(owner, "near" if kind == "in a corner of" else kind, landmarks)
            self.chain = [*(self.chain if nested else []), landmarks[-1]] if landmark.nouns != [SPEAKER] else []

    def _locate(self, owner: Mention, kind: str, landmark: Mention) -> bool:
        """Handles a landmark that is a place, such as a room or its floor. Returns False if it is an object."""
        noun, room = " ".join(landmark.nouns), self._room_of(landmark)
        inside = kind in ("in the middle of", "in a corner of") or (kind in ("in", "on") and not self.negated)
        beside_way = kind in ("left of", "right of") and (noun,) in listed(lexicon.WAYS)
        if (inside and room) or beside_way or noun in _WHOLE_ROOM:
            self.room = room if inside and room else self.room
            if kind in _ALONE:
                self._add(owner, _ALONE[kind], [])
        elif noun in _SURFACES and kind in ("on", "near", "in front of", "nearest to"):
            self.chain = []
            if not landmark.ordinal:  # "the second floor" is a storey
                self._add(owner, _SURFACES[noun], [])
        elif not (noun or landmark.vague or landmark.other):  # "in the upper corner"
            owner.relations += landmark.relations
        else:
            return False
        return True

    def _with(self, negated: bool) -> None:
        """Reads "with a lamp on it", "has no cushions" and the like."""
        if role_at(self.tokens) == "not":
            negated = bool(self.tokens.pop(0))
        if role_at(self.tokens) not in STARTS:
            return
        owner, kind = self.chain[-1] if 0 < len(self.chain) < _MAX_DEPTH else self.subject, "with"
        things = [self._next_mention()]
        while role_at(self.tokens) == "and" and role_at(self.tokens, 1) in ("article", "word"):
            self.tokens.pop(0)
            things.append(self._next_mention())
        role, after = role_at(self.tokens), self.tokens[1:3]
        refers = bool(after) and after[0].text in ("it", "them", "top")
        if role == "back reference" or (role == "relation" and (refers or role_at(after) not in STARTS)):
            kind = lexicon.INVERSES.get(self.tokens.pop(0).value, "near")
            del self.tokens[:refers]
        elif role == "place" and not self.target.nouns:  # "with the door on your left" is about the speaker
            self.tokens.pop(0)
            return
        negated, self.negated = negated or self.negated, False
        owner.relations += [(kind, [thing], negated) for thing in things if thing.nouns]
