"""The answer to a question, and the options that narrow it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import dist

import numpy as np

from panogs_ros.errors import InputError
from panogs_ros.map.results import Instance
from panogs_ros.query.question import Question

Near = tuple[Sequence[float], float]  # a point of the world, and a radius in metres


class Answer(list[Instance]):
    """The instances that match, best first, with what was understood of the question."""

    def __init__(
        self,
        instances: Iterable[Instance] = (),
        question: Question | None = None,
        unchecked: Sequence[str] = (),
        is_guess: bool = False,
    ) -> None:
        super().__init__(instances)
        self.question = question  # None if an image was asked for
        self.unchecked = list(unchecked)  # the conditions that the map could not test
        self.is_guess = is_guess  # nothing is likely, and the one instance is only the best fit to a description

    @property
    def understood(self) -> str:
        """One line for the user: how the question was read, and what they should know of the answer."""
        line = str(self.question or "things like the image")
        line += f" (could not check: {'; '.join(self.unchecked)})" * bool(self.unchecked)
        return line + " (no likely match, so this is the best guess)" * self.is_guess


@dataclass(frozen=True)
class Options:
    """The options that every kind of query takes. A wrong one raises InputError."""

    parts: bool = False
    near: Near | None = None
    min_score: float | None = None  # None asks for what is likely

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"The least score is a chance from 0 to 1, and not {self.min_score}.")
        if self.near is not None and not _is_place(self.near):
            raise InputError(f"A place is three numbers and a radius above 0, as in ((1, 2, 0), 5), not {self.near}.")

    def nearby(self, instances: Iterable[Instance]) -> list[Instance]:
        """Keeps the instances whose centres lie within the radius."""
        return [one for one in instances if self.near is None or dist(one.center, self.near[0]) <= self.near[1]]

    def kept(self, instances: Iterable[Instance]) -> list[Instance]:
        """Keeps the instances that are nearby, and that have the least score if one is given."""
        return [one for one in self.nearby(instances) if one.score >= (self.min_score or 0)]


def _is_place(near: Near) -> bool:
    try:
        point, radius = near
        return np.shape(point) == (3,) and bool(np.isfinite(point).all() and radius > 0)
    except (TypeError, ValueError):
        return False
