"""Which classes are scored, and how the truth's ids and the map's become those."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np
from pydantic import BaseModel, RootModel

from panogs_ros.config.documents import parse_yaml, read_yaml, suggest, validate
from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError
from panogs_ros.language.vocabulary import Text, Vocabulary, load_vocabulary

_TABLES = files("panogs_ros.evaluation") / "tables"


class Table(BaseModel):
    """What the truth of a built-in vocabulary needs beyond it. The keys are its classes' names."""

    aliases: dict[str, list[int]] = {}  # further ids in label files
    mesh: dict[str, list[int | str]] = {}  # what the data set's own meshes call it
    moving: list[int] = []
    unknown: list[int] = [0]  # ids of which it is not even known whether they move
    groups: dict[str, list[str]] = {}  # the finer classes that each one gathers


class _Groups(RootModel[dict[Text, list[Text] | Text]]):
    pass


@cache
def table(vocabulary: str) -> Table:
    file = _TABLES / f"{vocabulary}.yaml"
    return Table(**parse_yaml(file.read_bytes(), vocabulary)) if vocabulary in _table_names() else Table()


def _table_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _TABLES.iterdir())


def groupings() -> list[str]:
    return [name for name in _table_names() if table(name).groups]


def spelling(name: str) -> str:
    """`Traffic sign`, `traffic-sign` and `trafficsign` are one name."""
    return re.sub(r"[\s-]", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Classes:
    """The scored classes count from 1, in the order of `names`; 0 is unlabelled."""

    truth: Vocabulary
    table: Table
    names: tuple[str, ...]
    things: np.ndarray  # [C + 1] bool
    members: Mapping[str, int]  # the class of each spelling

    @cached_property
    def true_names(self) -> dict[int, str]:
        aliases = {alias: name for name, aliases in self.table.aliases.items() for alias in aliases}
        return {c.id: c.name for c in self.truth.classes} | aliases

    def lookup(self, vocabulary: Vocabulary | None = None) -> np.ndarray:
        """[65536] the scored class of each id of a map's vocabulary, or else of the truth's."""
        names = {c.id: c.name for c in vocabulary.classes} if vocabulary else self.true_names
        return _by_id({number: self.members.get(spelling(name), 0) for number, name in names.items()})

    def movable(self, vocabulary: Vocabulary | None = None) -> np.ndarray:
        """[65536] bool, likewise."""
        flags = {c.name: c.movable for c in (vocabulary or self.truth).classes}
        names = {c.id: c.name for c in vocabulary.classes} if vocabulary else self.true_names
        return _by_id({number: flags[name] for number, name in names.items()}) > 0


def scored_classes(truth: str, groups: str | None, mapped: Vocabulary | None) -> Classes:
    """The classes of the vocabulary `truth`, or groups of them. A map of a built-in grouping is scored by that."""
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
    if strange := [name for names in gathered.values() for name in names if spelling(name) not in known]:
        hint = suggest(strange[0], [c.name for c in vocabulary.classes], cutoff=0)
        logger.warning(f"{groups} lists {len(strange)} classes that {truth} lacks, such as '{strange[0]}'. {hint}")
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


def _by_id(values: Mapping[int, int]) -> np.ndarray:
    lookup = np.zeros(1 << 16, np.int64)
    lookup[list(values)] = list(values.values())
    return lookup
