"""Submaps under one vocabulary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from panogs_ros.groups import greatest
from panogs_ros.language.encoder import Encoder
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.language.word_kinds import complete
from panogs_ros.panoptic.boxes import enclosing
from panogs_ros.panoptic.classifier import Classifier, Verdicts
from panogs_ros.panoptic.regions import Regions
from panogs_ros.store.cast import Cast
from panogs_ros.store.contents import Contents
from panogs_ros.store.results import Instance
from panogs_ros.store.submap import Submap

UNLABELLED = (128, 128, 128)
_SPECK = 6  # anchors; fewer have a class, but make no instance
_STILL_HERE = 2 * 10**9  # nanoseconds; a mover that was last seen longer ago has gone


class Judge(Protocol):
    def classify(self, regions: Regions) -> Verdicts: ...


class Labelling:
    """Snapshots of a growing map share one, so that a finished submap is classified once.

    A stored map comes with its verdicts, and then no text has to be encoded. A query brings its own `judge`.
    """

    def __init__(self, vocabulary: Vocabulary, encoder: Encoder, judge: Judge | None = None) -> None:
        self.vocabulary, self.encoder = complete(vocabulary, encoder), encoder
        self.palette = np.full((1 << 16, 3), UNLABELLED, np.uint8)
        self.palette[[entry.id for entry in vocabulary.classes]] = [entry.color for entry in vocabulary.classes]
        self._judge = judge
        self._verdicts: WeakKeyDictionary[Regions | Cast, Verdicts] = WeakKeyDictionary()
        self._names = {entry.id: entry.name for entry in vocabulary.classes}

    @cached_property
    def classifier(self) -> Judge:
        return self._judge or Classifier(self.vocabulary, self.encoder)

    def verdicts(self, submap: Submap) -> Verdicts:
        if submap.regions not in self._verdicts:
            self._verdicts[submap.regions] = self.classifier.classify(submap.regions)
        return self._verdicts[submap.regions]

    def all_verdicts(self, contents: Contents) -> list[Verdicts]:
        """Those of the submaps, and then that of the cast."""
        return [*map(self.verdicts, contents.submaps), self._of_cast(contents)]

    def recall(self, contents: Contents, verdicts: Sequence[Verdicts]) -> None:
        """Takes what `all_verdicts` gave."""
        judged: list[Regions | Cast] = [*(submap.regions for submap in contents.submaps), contents.cast]
        self._verdicts.update(zip(judged, verdicts, strict=True))

    def objects_of(self, submap: Submap) -> np.ndarray:
        """[S] the lasting id of each segment's object, be it a thing or not."""
        return submap.objects.ids[self.verdicts(submap).owners]

    def of_anchors(self, submap: Submap, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their classes, instances and confidences."""
        verdicts, segments = self.verdicts(submap), submap.segments[anchors]
        counted = verdicts.things & ~np.isin(submap.objects.points, range(1, _SPECK))[verdicts.owners]
        instances = (submap.objects.ids[verdicts.owners] * counted).astype(np.uint32)
        return verdicts.labels[segments], instances[segments], verdicts.confidences[segments]

    def of_movers(self, contents: Contents) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Likewise, by track number."""
        verdicts = self._of_cast(contents)
        return verdicts.labels, (contents.cast.ids * verdicts.things).astype(np.uint32), verdicts.confidences

    def instances(self, contents: Contents, label: int | None = None) -> list[Instance]:
        """The things, best first; or else the objects that mostly have one label, be it a thing's or not."""
        pieces = defaultdict(list)
        for submap in contents.submaps:
            for piece in self._pieces(submap, np.array(contents.facts.origin), label):
                pieces[piece.id].append(piece)
        found = [*map(_joined, pieces.values()), *self._movers(contents, label)]
        return sorted(found, key=lambda one: (-one.score, one.id))

    def parts(self, contents: Contents, label: int) -> list[Instance]:
        """The parts that mostly have one label, best first. Each has the id of its object."""
        origin = np.array(contents.facts.origin)
        found = (part for submap in contents.submaps for part in self._pieces(submap.in_parts, origin, label))
        return sorted(found, key=lambda one: (-one.score, one.id))

    def _of_cast(self, contents: Contents) -> Verdicts:
        if (cast := contents.cast) not in self._verdicts:
            scenes = (submap.regions for submap in contents.submaps)
            centres = [scene.centres @ scene.basis for scene in scenes if scene.centres.any()]
            self._verdicts[cast] = self.classifier.classify(cast.regions(np.mean(centres or [0], axis=0)))
        return self._verdicts[cast]

    def _movers(self, contents: Contents, label: int | None) -> Iterator[Instance]:
        (labels, instances, scores), last = self.of_movers(contents), contents.cast.latest
        chosen = instances > 0 if label is None else labels == label
        ages = contents.trajectory.stamps[-1] - last.stamps
        for row in np.flatnonzero(chosen[last.numbers] & (ages >= 0) & (ages < _STILL_HERE)):
            number, box = last.numbers[row], np.r_[last.centres[row], last.sizes[row], last.yaws[row]]
            name = int(contents.cast.ids[number]), self._names[labels[number]], int(labels[number])
            seen = int(last.counts[row]), tuple(last.velocities[row].tolist()), int(last.stamps[row])
            yield Instance(*name, float(scores[number]), *_shape(box), *seen)

    def _pieces(self, submap: Submap, origin: np.ndarray, label: int | None) -> Iterator[Instance]:
        verdicts, objects, evidence = self.verdicts(submap), submap.objects, submap.regions.evidence
        chosen = verdicts.things if label is None else verdicts.labels == label
        if not chosen.any():
            return
        labels = np.zeros(len(objects.ids), int)
        labels[objects.of_segments[chosen]] = verdicts.labels[chosen]
        owners, boxes = greatest(objects.of_segments, verdicts.owners), submap.boxes + np.r_[origin, 0, 0, 0, 0]
        shares = chosen, ~chosen, chosen * verdicts.confidences
        pro, contra, sure = (np.bincount(objects.of_segments, evidence * share) for share in shares)
        for row in np.flatnonzero((pro > contra) & (objects.points > 0) & (objects.points[owners] >= _SPECK)):
            box, score = boxes[row], sure[row] / pro[row]
            identity = int(objects.ids[owners[row]]), self._names[labels[row]], int(labels[row]), float(score)
            yield Instance(*identity, *_shape(box), int(objects.points[row]), (0, 0, 0), int(objects.stamps[row]))


def _shape(box: np.ndarray) -> tuple[tuple[float, float, float], tuple[float, float, float], float]:
    x, y, z, length, width, height, yaw = box.tolist()
    return (x, y, z), (length, width, height), yaw


def _joined(pieces: list[Instance]) -> Instance:
    """One instance from its pieces in several submaps."""
    if len(pieces) == 1:
        return pieces[0]
    center, size, yaw = _shape(enclosing(np.array([[*piece.center, *piece.size, piece.yaw] for piece in pieces])))
    points, last_seen = sum(piece.points for piece in pieces), max(piece.last_seen for piece in pieces)
    largest = max(pieces, key=lambda piece: piece.points)
    return replace(largest, center=center, size=size, yaw=yaw, points=points, last_seen=last_seen)
