"""What was understood of a question, as data, as JSON and as one line of text."""

from dataclasses import asdict, dataclass
from typing import Any

SPEAKER = "me"  # the noun that stands for the person who asks, or the robot


@dataclass(frozen=True)
class Attribute:
    """A property of one object. `kind` is colour, material, size, shape or motion."""

    kind: str
    value: str
    negated: bool = False


@dataclass(frozen=True)
class Relation:
    """How an object stands to landmarks ("near"), to its room ("in a corner") or to others like it ("largest")."""

    kind: str
    landmarks: tuple["Phrase", ...] = ()
    negated: bool = False

    def __str__(self) -> str:
        landmarks = " and ".join(f"({one})" if one.relations else str(one) for one in self.landmarks)
        return f"{'not ' * self.negated}{self.kind} {landmarks}".strip()


@dataclass(frozen=True)
class Phrase:
    """The description of an object. Any one of `nouns` will do, and with none, any object will."""

    nouns: tuple[str, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    relations: tuple[Relation, ...] = ()
    ordinal: int | None = None  # 1 is the first, and -1 the last
    purpose: str | None = None  # such as "sit on"; `nouns` then lists things that serve it
    count: int | None = None  # of a landmark, as in "the desk with two monitors"

    def __str__(self) -> str:
        words = [f"{self.count} x"] * bool(self.count)
        words += [f"{'not ' * one.negated}{one.value}" for one in self.attributes]
        parts = [" ".join([*words, " or ".join(self.nouns) or "anything"]), *map(str, self.relations)]
        if self.purpose:
            parts.insert(1, f"to {self.purpose}")
        if self.ordinal:
            parts.append("the last" if self.ordinal < 0 else f"number {self.ordinal}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Question:
    """A whole question. `target` is None if it asks for the room itself."""

    target: Phrase | None
    room: str | None = None
    facing: Phrase | None = None  # what the speaker looks at, which decides left and right
    standing_at: Phrase | None = None

    @property
    def is_name(self) -> bool:
        """Whether it only names a kind of thing, as "go to the chairs" does."""
        return self.target is not None and self == Question(Phrase(self.target.nouns, purpose=self.target.purpose))

    def __str__(self) -> str:
        if self.target is None:
            return f"the room or area: {self.room}"
        context = {"in the": self.room, "when facing": self.facing, "seen from": self.standing_at}
        return "; ".join([str(self.target), *(f"{words} {value}" for words, value in context.items() if value)])

    def to_json(self) -> dict[str, Any]:
        """The question in a form that `json.dumps` takes, with its line of text under "understood"."""
        return {"understood": str(self), **asdict(self)}
