"""Submaps under one vocabulary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from panogs_ros.core.groups import greatest
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.language.word_kinds import complete
from panogs_ros.map.dynamic_objects import DynamicObjects
from panogs_ros.map.map_data import MapData
from panogs_ros.map.results import Instance
from panogs_ros.map.submap import Submap
from panogs_ros.models.protocols import ImageTextEncoder
from panogs_ros.panoptic.boxes import enclosing
from panogs_ros.panoptic.classifier import Classifier, Predictions
from panogs_ros.panoptic.regions import Regions

UNLABELLED = (128, 128, 128)
_SPECK = 6  # anchors; fewer have a class, but make no instance
_STILL_HERE = 2 * 10**9  # nanoseconds; a mover that was last seen longer ago has gone


class RegionClassifier(Protocol):
    def classify(self, regions: Regions) -> Predictions: ...


class Labelling:
    """Snapshots of a growing map share one, so that a finished submap is classified once.

    A stored map comes with its verdicts, and then no text has to be encoded. A query brings its own `judge`.
    """

    def __init__(
        self, vocabulary: Vocabulary, encoder: ImageTextEncoder, judge: RegionClassifier | None = None
    ) -> None:
        self.vocabulary, self.encoder = complete(vocabulary, encoder), encoder
        self.palette = np.full((1 << 16, 3), UNLABELLED, np.uint8)
        self.palette[[entry.id for entry in vocabulary.classes]] = [entry.color for entry in vocabulary.classes]
        self._judge = judge
        self._predictions: WeakKeyDictionary[Regions | DynamicObjects, Predictions] = WeakKeyDictionary()
        self._names = {entry.id: entry.name for entry in vocabulary.classes}

    @cached_property
    def classifier(self) -> RegionClassifier:
        return self._judge or Classifier(self.vocabulary, self.encoder)

    def predictions(self, submap: Submap) -> Predictions:
        if submap.regions not in self._predictions:
            self._predictions[submap.regions] = self.classifier.classify(submap.regions)
        return self._predictions[submap.regions]

    def all_predictions(self, contents: MapData) -> list[Predictions]:
        """Those of the submaps, and then that of the cast."""
        return [*map(self.predictions, contents.submaps), self._of_dynamic_objects(contents)]

    def recall(self, contents: MapData, predictions: Sequence[Predictions]) -> None:
        """Takes what `all_predictions` gave."""
        judged: list[Regions | DynamicObjects] = [
            *(submap.regions for submap in contents.submaps),
            contents.dynamic_objects,
        ]
        self._predictions.update(zip(judged, predictions, strict=True))

    def objects_of(self, submap: Submap) -> np.ndarray:
        """[S] the lasting id of each segment's object, be it a thing or not."""
        return submap.objects.ids[self.predictions(submap).owners]

    def of_anchors(self, submap: Submap, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their classes, instances and confidences."""
        predictions, segments = self.predictions(submap), submap.segments[anchors]
        counted = predictions.things & ~np.isin(submap.objects.points, range(1, _SPECK))[predictions.owners]
        instances = (submap.objects.ids[predictions.owners] * counted).astype(np.uint32)
        return predictions.labels[segments], instances[segments], predictions.confidences[segments]

    def of_movers(self, contents: MapData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Likewise, by track number."""
        predictions = self._of_dynamic_objects(contents)
        return (
            predictions.labels,
            (contents.dynamic_objects.ids * predictions.things).astype(np.uint32),
            predictions.confidences,
        )

    def instances(self, contents: MapData, label: int | None = None) -> list[Instance]:
        """The things, best first; or else the objects that mostly have one label, be it a thing's or not."""
        pieces = defaultdict(list)
        for submap in contents.submaps:
            for piece in self._pieces(submap, np.array(contents.metadata.origin), label):
                pieces[piece.id].append(piece)
        found = [*map(_joined, pieces.values()), *self._movers(contents, label)]
        return sorted(found, key=lambda one: (-one.score, one.id))

    def parts(self, contents: MapData, label: int) -> list[Instance]:
        """The parts that mostly have one label, best first. Each has the id of its object."""
        origin = np.array(contents.metadata.origin)
        found = (part for submap in contents.submaps for part in self._pieces(submap.in_parts, origin, label))
        return sorted(found, key=lambda one: (-one.score, one.id))

    def _of_dynamic_objects(self, contents: MapData) -> Predictions:
        if (dynamic_objects := contents.dynamic_objects) not in self._predictions:
            scenes = (submap.regions for submap in contents.submaps)
            centres = [scene.centres @ scene.basis for scene in scenes if scene.centres.any()]
            self._predictions[dynamic_objects] = self.classifier.classify(
                dynamic_objects.regions(np.mean(centres or [0], axis=0))
            )
        return self._predictions[dynamic_objects]

    def _movers(self, contents: MapData, label: int | None) -> Iterator[Instance]:
        (labels, instances, scores), last = self.of_movers(contents), contents.dynamic_objects.latest
        chosen = instances > 0 if label is None else labels == label
        ages = contents.trajectory.stamps[-1] - last.stamps
        for row in np.flatnonzero(chosen[last.numbers] & (ages >= 0) & (ages < _STILL_HERE)):
            number, box = last.numbers[row], np.r_[last.centres[row], last.sizes[row], last.yaws[row]]
            name = int(contents.dynamic_objects.ids[number]), self._names[labels[number]], int(labels[number])
            seen = int(last.counts[row]), tuple(last.velocities[row].tolist()), int(last.stamps[row])
            yield Instance(*name, float(scores[number]), *_shape(box), *seen)

    def _pieces(self, submap: Submap, origin: np.ndarray, label: int | None) -> Iterator[Instance]:
        predictions, objects, evidence = self.predictions(submap), submap.objects, submap.regions.evidence
        chosen = predictions.things if label is None else predictions.labels == label
        if not chosen.any():
            return
        labels = np.zeros(len(objects.ids), int)
        labels[objects.of_segments[chosen]] = predictions.labels[chosen]
        owners, boxes = greatest(objects.of_segments, predictions.owners), submap.boxes + np.r_[origin, 0, 0, 0, 0]
        shares = chosen, ~chosen, chosen * predictions.confidences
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
