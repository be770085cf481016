"""Counts the points that each true segment shares with each predicted one. The label scores come from these counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Labels:
    """True or predicted labels, with one row for each point or for each group of points with equal labels."""

    classes: np.ndarray  # the scored class; 0 is unlabelled
    segments: np.ndarray  # tells the segments of one class apart; below 2^40
    tracks: np.ndarray  # the instance id that lasts over time; 0 is none

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        return Labels(self.classes[rows], self.segments[rows], self.tracks[rows])

    @cached_property
    def keys(self) -> np.ndarray:
        """A number for each row, which is equal for the rows of one segment."""
        return self.classes.astype(np.int64) << 40 | self.segments


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The point counts of one scan or mesh, with a row for each pair of a true and a predicted label."""

    truth: Labels
    predicted: Labels
    counts: np.ndarray  # [R] points

    @staticmethod
    def count(truth: Labels, predicted: Labels) -> "Overlaps":
        """Counts the pairs, from labels that have one row for each point."""
        first, counts, _ = unique_rows(truth.keys, truth.tracks, predicted.keys, predicted.tracks)
        return Overlaps(truth[first], predicted[first], counts)

    def __getitem__(self, rows: np.ndarray) -> "Overlaps":
        return Overlaps(self.truth[rows], self.predicted[rows], self.counts[rows])

    @cached_property
    def with_truth(self) -> "Overlaps":
        """The rows that have a true class."""
        return self[self.truth.classes > 0]

    def sizes(self, *columns: np.ndarray) -> np.ndarray:
        """[R] for each row, the points of all rows that have the same values in `columns`."""
        groups = unique_rows(*columns)[2]
        return np.bincount(groups, self.counts)[groups]

    def ious(self) -> np.ndarray:
        """[R] the IoU of each row's true and predicted segment. It is 0 where their classes differ."""
        shared = self.sizes(self.truth.keys, self.predicted.keys)
        union = self.sizes(self.truth.keys) + self.sizes(self.predicted.keys) - shared
        return shared / union * (self.truth.classes == self.predicted.classes)


def unique_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the first index and the count of each distinct row, and for each row the number of its distinct row."""
    order = np.lexsort(columns)
    starts = np.arange(len(order)) == 0
    for column in columns:
        starts[1:] |= column[order[1:]] != column[order[:-1]]
    groups = np.empty(len(order), np.int64)
    groups[order] = np.cumsum(starts) - 1
    return order[starts], np.bincount(groups), groups
