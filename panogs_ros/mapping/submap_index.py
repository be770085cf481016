"""A spatial index of the finished submaps. Each is attached to a node of the pose graph, and moves with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from panogs_ros.map.submap import Submap
from panogs_ros.voxels.index import VoxelIndex

_MIN_OVERLAP = 0.01  # share of a submap's anchors; neighbours that a loop has moved a little share fewer


@dataclass(eq=False)
class SubmapEntry:
    """A finished submap and its place in the pose graph."""

    submap: Submap
    node: int  # of the pose graph
    passed: bool = False  # the sensor came by again, and could not tell how far it had drifted


class SubmapIndex:
    """Finds submaps by their bounding spheres, so that only the arrays of those near the sensor are read."""

    def __init__(self) -> None:
        self._entries: list[SubmapEntry] = []  # oldest first
        self._spheres = np.zeros((0, 4))

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[SubmapEntry]:
        return iter(self._entries)

    def add(self, submap: Submap, node: int, passed: bool = False) -> None:
        """Adds a submap that is attached to this node of the pose graph."""
        self._entries.append(SubmapEntry(submap, node, passed))
        self._spheres = np.vstack([self._spheres, submap.sphere])

    def remove(self, entry: SubmapEntry) -> None:
        """Takes a submap out of the index."""
        row = self._entries.index(entry)
        del self._entries[row]
        self._spheres = np.delete(self._spheres, row, axis=0)

    def move(self, moves: Mapping[int, np.ndarray]) -> None:
        """Moves the submaps with their nodes. `moves` has a [4, 4] transform for each node that has moved."""
        for row, entry in enumerate(self._entries):
            if entry.node in moves:
                entry.submap = entry.submap.moved(moves[entry.node] @ entry.submap.pose)
                self._spheres[row] = entry.submap.sphere

    def near(self, centre: np.ndarray, radius: float) -> list[SubmapEntry]:
        """Returns the submaps that have anchors within the radius."""
        rows = np.flatnonzero(np.linalg.norm(self._spheres[:, :3] - centre, axis=1) < self._spheres[:, 3] + radius)
        return [entry for entry in map(self._entries.__getitem__, rows) if _is_near(entry.submap, centre, radius)]

    def overlapping(self, entry: SubmapEntry, voxel: float) -> list[SubmapEntry]:
        """Returns the other submaps that share voxels with this one."""
        index, points = VoxelIndex(voxel), entry.submap.points()
        index.insert(points)
        others = [other for other in self.near(entry.submap.sphere[:3], entry.submap.sphere[3]) if other is not entry]
        return [
            one
            for one in others
            if index.nearest(one.submap.points(one.submap.sample), points)[1].mean() > _MIN_OVERLAP
        ]


def _is_near(submap: Submap, centre: np.ndarray, radius: float) -> bool:
    return (
        submap.reaches(centre, radius) and np.linalg.norm(submap.points(submap.sample) - centre, axis=1).min() < radius
    )
