"""Gathers language for each thing that moves."""

from collections.abc import Callable

import numpy as np

from panogs_ros.core.groups import grouping, unit
from panogs_ros.language.observation import Observation
from panogs_ros.map.dynamic_objects import DynamicObjects
from panogs_ros.motion import Tracks
from panogs_ros.panoptic.association import InstanceIds

_ENOUGH = 30  # points in view, for a mover to be worth a look
_WAITING = 8  # views; more than the models work on at once


class TrackFeatures:
    def __init__(self, instance_ids: InstanceIds, start: DynamicObjects | None) -> None:
        self._instance_ids = instance_ids
        self._evidence = start.evidence.copy() if start else np.zeros(1, np.float32)
        self._sums = start.features * self._evidence[:, None] if start else np.zeros((1, 0), np.float32)
        self._ids = start.ids if start else np.zeros(1, np.int32)
        self._coming: list[Callable[[], Observation | None]] = []

    def enrol(self, numbers: np.ndarray) -> None:
        """Gives new tracks their ids. Call it for each scan, so that no id depends on when a snapshot is taken."""
        if (more := numbers.max(initial=0) + 1 - len(self._ids)) > 0:
            self._sums, self._evidence = np.pad(self._sums, ((0, more), (0, 0))), np.pad(self._evidence, (0, more))
            self._ids = np.r_[self._ids, self._instance_ids.new(more)]

    def novelty(self, numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each point in a view, the share of its mover's evidence that the view would bring."""
        gains = np.bincount(numbers, weights, len(self._ids)) * (np.bincount(numbers, None, len(self._ids)) >= _ENOUGH)
        return (gains / np.maximum(gains + self._evidence, 1e-9))[numbers]

    def expect(self, numbers: np.ndarray, weights: np.ndarray, result: Callable[[], Observation | None]) -> None:
        """A view that the 2D models are still at. Its anchors are these track numbers."""
        self._evidence += np.bincount(numbers, weights, len(self._ids))
        self._coming.append(result)
        if len(self._coming) > _WAITING:
            self._record(self._coming.pop(0)())

    def dynamic_objects(self, tracks: Tracks) -> DynamicObjects:
        self.enrol(tracks.numbers)
        while self._coming:
            self._record(self._coming.pop(0)())
        return DynamicObjects(tracks, unit(self._sums).astype(np.float16), self._evidence.copy(), self._ids)

    def _record(self, seen: Observation | None) -> None:
        if seen is None:
            return
        if not self._sums.shape[1]:
            self._sums = np.zeros((len(self._ids), seen.features.shape[1]), np.float32)
        numbers, rows = np.unique(seen.anchors, return_inverse=True)
        self._sums[numbers] += grouping(rows, seen.weights) @ seen.features[seen.regions].mean(1, dtype=np.float32)
