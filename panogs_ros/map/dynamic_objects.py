"""The things that moved: where each was when, and what it looked like."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panogs_ros.core.groups import greatest
from panogs_ros.motion import Tracks
from panogs_ros.panoptic.regions import Regions

_CLEARANCE = 0.15  # metres; a track's box stops short of the ground


@dataclass(frozen=True, eq=False)
class DynamicObjects:
    """Row n is track n's, so row 0 is empty."""

    tracks: Tracks
    features: np.ndarray  # [T, D] float16 unit vectors
    evidence: np.ndarray  # [T] float32; 0 for one that no camera saw
    ids: np.ndarray  # [T] int32 instance ids

    def regions(self, centres: np.ndarray) -> Regions:
        """`centres` are the scene's mean features."""
        rows, basis = np.arange(len(self.ids)), np.eye(self.features.shape[1], dtype=np.float32)
        numbers, sizes = np.r_[rows, self.tracks.numbers], np.r_[np.zeros((len(rows), 3)), self.tracks.sizes]
        boxes, tops = np.zeros((len(rows), 7)), greatest(numbers, sizes[:, 2]) + _CLEARANCE
        boxes[:, 3] = greatest(numbers, sizes[:, :2].max(1))  # They touch nothing, so only their lengths count.
        shapes = boxes, tops, greatest(numbers, np.r_[0 * rows, self.tracks.counts]), np.zeros((0, 2), int)
        return Regions(self.features.astype(np.float32), basis, centres, self.evidence, rows, rows, *shapes)

    @cached_property
    def latest(self) -> Tracks:
        return self.tracks.latest()
