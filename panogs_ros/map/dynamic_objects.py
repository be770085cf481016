"""The things that moved: where each was when, and what it looked like."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panogs_ros.core.groups import greatest
from panogs_ros.motion import Tracks
from panogs_ros.panoptic.looks import Looks
from panogs_ros.panoptic.regions import Regions

_CLEARANCE = 0.15  # metres; a track's box stops short of the ground


@dataclass(frozen=True, eq=False)
class DynamicObjects:
    """The tracks and the language features of a map's movers. Row n is track n's, so row 0 is empty."""

    tracks: Tracks
    features: np.ndarray  # [T, D] float16 unit vectors
    evidence: np.ndarray  # [T] float32; 0 for one that no camera saw
    ids: np.ndarray  # [T] int32 instance ids
    looks: Looks | None = None  # None in a map of format 1 or 2

    def regions(self, centres: np.ndarray) -> Regions:
        """The movers as a classifier needs them, each at its largest. `centres` are the scene's mean features."""
        rows, basis = np.arange(len(self.ids)), np.eye(self.features.shape[1], dtype=np.float32)
        numbers, sizes = np.r_[rows, self.tracks.numbers], np.r_[np.zeros((len(rows), 3)), self.tracks.sizes]
        boxes, tops = np.zeros((len(rows), 7)), greatest(numbers, sizes[:, 2]) + _CLEARANCE
        boxes[:, 3:6] = np.c_[greatest(numbers, sizes[:, :2].max(1)), greatest(numbers, sizes[:, :2].min(1)), tops]
        shapes = boxes, tops, greatest(numbers, np.r_[0 * rows, self.tracks.counts]), np.zeros((0, 2), int)
        features = self.features.astype(np.float32), basis, centres
        return Regions(*features, self.evidence, rows, rows, *shapes, self.looks, separate=True)

    @cached_property
    def latest(self) -> Tracks:
        """Each mover's last sighting."""
        return self.tracks.latest()
