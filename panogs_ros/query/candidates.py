"""Finds the objects that a noun may name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from panogs_ros.language.vocabulary import vocabulary_of_query
from panogs_ros.language.word_kinds import complete
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.map.labelling import Labelling
from panogs_ros.map.results import Instance
from panogs_ros.query.by_text import QueryClassifier


class TextSearch:
    """Searches one map by nouns, and remembers the latest results."""

    def __init__(self, known: LabelledMap) -> None:
        self._known, self._found = known, lru_cache(256)(self._search)

    def find(self, nouns: Sequence[str], parts: bool = False) -> list[list[Instance]]:
        """The candidates for each noun, best first. The noun "" stands for any thing."""
        return [self._found(noun, parts) for noun in nouns]

    def labelling_for(self, noun: str) -> tuple[Labelling, int]:
        """The labelling that finds a noun, and the label that its matches have in it."""
        known = self._known
        if label := next((entry.id for entry in known.vocabulary.classes if entry.name.lower() == noun.lower()), 0):
            return known.labelling, label
        asked = complete(vocabulary_of_query(noun), known.encoder)
        return Labelling(asked, known.encoder, QueryClassifier(asked, known.encoder)), asked.classes[0].id

    def _search(self, noun: str, parts: bool) -> list[Instance]:
        known = self._known
        if not noun:
            return known.instances()
        labelling, label = self.labelling_for(noun)
        entry = next(entry for entry in labelling.vocabulary.classes if entry.id == label)
        found = [] if parts else labelling.instances(known.contents, entry.id)
        # Something flat, such as a manhole cover, is often a part of the ground around it and no object of its own.
        if parts or (not found and entry.ground and entry.thing):
            found = labelling.parts(known.contents, entry.id)
        return found if labelling is known.labelling else [replace(one, class_id=0) for one in found]
