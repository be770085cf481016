"""The classes that are scored, and the mapping to them from the ids of the ground truth and of the map."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from pydantic import BaseModel, RootModel

from panogs_ros.config.documents import parse_yaml, read_yaml, suggest, validate
from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError
from panogs_ros.language.vocabulary import Class, Text, Vocabulary, load_vocabulary

_TABLES = files("panogs_ros.evaluation") / "tables"


class Table(BaseModel):
    """What evaluation needs to know of a data set beyond its vocabulary. The keys are class names."""

    aliases: dict[str, list[int]] = {}  # further ids that a class has in label files
    mesh: dict[str, list[int | str]] = {}  # the names or numbers of a class in the data set's meshes
    moving: list[int] = []  # the ids of moving objects
    unknown: list[int] = [0]  # ids that are left out of the movable and moving scores too
    groups: dict[str, list[str]] = {}  # the finer classes in each group


class _Groups(RootModel[dict[Text, list[Text] | Text]]):
    pass


@cache
def table(vocabulary: str) -> Table:
    """Reads the table of a built-in vocabulary. Any other vocabulary gets an empty table."""
    file = _TABLES / f"{vocabulary}.yaml"
    return Table(**parse_yaml(file.read_bytes(), vocabulary)) if vocabulary in _table_names() else Table()


def _table_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _TABLES.iterdir())


def groupings() -> list[str]:
    """The names of the built-in vocabularies whose classes are groups of finer classes."""
    return [name for name in _table_names() if table(name).groups]


def spelling(name: str) -> str:
    """Normalises a class name, so that `Traffic sign`, `traffic-sign` and `trafficsign` are equal."""
    return re.sub(r"[\s-]", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes that are scored. They count from 1 in the order of `names`, and 0 is unlabelled."""

    truth: Vocabulary
    table: Table
    names: tuple[str, ...]
    things: np.ndarray  # [C + 1] bool
    members: Mapping[str, int]  # the scored class of each normalised name

    def lookup(self, vocabulary: Vocabulary | None = None) -> np.ndarray:
        """[65536] the scored class of each id of a map's `vocabulary`, or by default of the ground truth."""
        return self._by_id(vocabulary, lambda entry: self.members.get(spelling(entry.name), 0))

    def movable(self, vocabulary: Vocabulary | None = None) -> np.ndarray:
        """[65536] whether each id of a map's `vocabulary`, or by default of the ground truth, is a movable class."""
        return self._by_id(vocabulary, lambda entry: entry.movable) > 0

    def _by_id(self, vocabulary: Vocabulary | None, value: Callable[[Class], int]) -> np.ndarray:
        values, aliases = np.zeros(1 << 16, np.int64), {} if vocabulary else self.table.aliases
        for entry in (vocabulary or self.truth).classes:
            values[[entry.id, *aliases.get(entry.name, ())]] = value(entry)
        return values


def scored_classes(truth: str, groups: str | None, mapped: Vocabulary | None) -> Classes:
    """Chooses the classes to score: those of the vocabulary `truth`, or the `groups` of them.

    `mapped` is the map's vocabulary. If it is a built-in grouping, that grouping is the default.
    """
    vocabulary = load_vocabulary(truth)
    known = {spelling(c.name): c for c in vocabulary.classes}
    if groups is None and mapped:
        names = {c.name for c in mapped.classes}
        own = (name for name in groupings() if name.startswith(f"{truth}-") and names == set(table(name).groups))
        groups = next(own, None)
    if groups is None:
        gathered, things = {c.name: [c.name] for c in vocabulary.classes}, [c.thing for c in vocabulary.classes]
    elif groups.lower() in groupings():
        gathered = table(groups.lower()).groups
        flags = {c.name: c.thing for c in load_vocabulary(groups).classes}
        things = [flags[name] for name in gathered]
    else:
        gathered = _read_groups(Path(groups).expanduser())
        found = ([known[key].thing for key in map(spelling, names) if key in known] for names in gathered.values())
        things = [2 * sum(flags) > len(flags) for flags in found]
    members = {spelling(name): number for number, names in enumerate(gathered.values(), 1) for name in names}
    if not members.keys() & known.keys():
        raise InputError(f"The groups of {groups} hold no class of {truth}. List classes such as '{min(known)}'.")
    if foreign := [name for names in gathered.values() for name in names if spelling(name) not in known]:
        hint = suggest(foreign[0], [c.name for c in vocabulary.classes], cutoff=0)
        logger.warning(f"{groups} lists {len(foreign)} classes that {truth} lacks, such as '{foreign[0]}'. {hint}")
    # A map may be labelled with the groups themselves.
    own_names = {spelling(name): number for number, name in enumerate(gathered, 1) if spelling(name) not in known}
    return Classes(vocabulary, table(truth.lower()), tuple(gathered), np.array([False, *things]), own_names | members)


def _read_groups(file: Path) -> dict[str, list[str]]:
    if not file.exists():
        raise InputError(f"There is no grouping or file '{file}'. {suggest(str(file), groupings())}")
    listed = validate(_Groups, read_yaml(file), f"{file} (write lines such as 'vehicle: [car, truck]')").root
    groups = {name: members.split(",") if isinstance(members, str) else members for name, members in listed.items()}
    owners: dict[str, str] = {}
    for group, member in ((group, member) for group, members in groups.items() for member in members):
        if owners.setdefault(spelling(member), group) != group:
            raise InputError(f"{file} has '{member}' in both '{owners[spelling(member)]}' and '{group}'. Keep one.")
    return groups
