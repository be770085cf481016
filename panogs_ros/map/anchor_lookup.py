"""Finds the anchors that points lie at, among many submaps."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from panogs_ros.map.submap import Submap
from panogs_ros.voxels.index import VoxelIndex

_INDEXED = 24  # submaps; more than one scan reaches
_EXTREMES = np.fmin, np.fmax


class AnchorLookup:
    """Looks up points in the voxel grids of the submaps. A grid is built when a point first reaches its submap."""

    def __init__(self, submaps: Sequence[Submap], voxel: float) -> None:
        self._submaps, self._voxel = submaps, voxel
        self._index = lru_cache(_INDEXED)(partial(_index, voxel=voxel))

    def find(self, points: np.ndarray) -> Iterator[tuple[Submap, np.ndarray, np.ndarray]]:
        """Yields a submap, rows of [N, 3] `points`, and their anchors in it. A row's last match is its best."""
        pending = np.arange(len(points))
        for submap in self._around(points):
            low, high = submap.bounds
            rows, local = pending, submap.local(points)
            for axis in range(3):
                values = local[rows, axis]
                rows = rows[(values > low[axis] - self._voxel) & (values < high[axis] + self._voxel)]
            if len(rows):
                anchors, exact = self._index(submap).nearest(local.take(rows, axis=0), submap.anchors.points)
                yield submap, rows[anchors >= 0], anchors[anchors >= 0]
                settled = np.zeros(len(points), bool)
                settled[rows[exact]] = True
                pending = pending[~settled[pending]]

    def _around(self, points: np.ndarray) -> list[Submap]:
        """The submaps that the points' bounding sphere may touch, newest first."""
        low, high = np.array([[ufunc.reduce(column, initial=np.nan) for column in points.T] for ufunc in _EXTREMES])
        with np.errstate(invalid="ignore"):  # Points may be infinite.
            gaps = np.linalg.norm(self._spheres[:, :3] - (low + high) / 2, axis=1) - np.linalg.norm(high - low) / 2
        return [self._submaps[row] for row in np.flatnonzero(~(gaps > self._spheres[:, 3] + 2 * self._voxel))[::-1]]

    @cached_property
    def _spheres(self) -> np.ndarray:
        return np.reshape([submap.sphere for submap in self._submaps], (-1, 4))


def _index(submap: Submap, voxel: float) -> VoxelIndex:
    index = VoxelIndex(voxel)
    index.insert(submap.anchors.points)
    return index
