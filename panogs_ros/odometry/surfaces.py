"""The flat surfaces in one scan, as a few thousand points with normals."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from panogs_ros.odometry.registration import thin

_CELLS = 40  # across the distance that most of a scan lies within: 0.6 m in a street, and 0.08 m in a room
_NEIGHBOURS = 14  # enough to span two rings of a 16-beam LiDAR
_FLAT = 0.1  # the variance across a surface is under this share of the lesser variance along it
_WIDE = 0.05  # the lesser variance along a surface is over this share of the greater; else it is one ring
_GRAZING = 0.03  # radians; a plane through the sensor is one ring that bends around a corner


@dataclass(frozen=True, eq=False)
class Surfaces:
    """A scan thinned to points of about equal area, with their normals, in the sensor's frame."""

    points: np.ndarray  # [N, 3]
    normals: np.ndarray  # [N, 3] unit vectors that face the sensor; zero where the surface is not flat
    cell: float  # metres between points
    tree: cKDTree

    @staticmethod
    def of(returns: np.ndarray) -> "Surfaces":
        """Finds the surfaces of [M, 3] points, all of which are returns."""
        cell = float(np.percentile(np.linalg.norm(returns, axis=1), 90)) / _CELLS
        points = thin(returns, cell)
        tree = cKDTree(points)
        around = points[tree.query(points, range(1, min(_NEIGHBOURS, len(points)) + 1))[1]]
        around -= around.mean(1, keepdims=True)
        variances, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
        facing = -(axes[:, :, 0] * points).sum(1) / np.linalg.norm(points, axis=1)
        flat = (variances[:, 0] < _FLAT * variances[:, 1]) & (variances[:, 1] > _WIDE * variances[:, 2])
        signs = np.sign(facing) * (flat & (abs(facing) > _GRAZING))
        return Surfaces(points, axes[:, :, 0] * signs[:, None], cell, tree)

    @property
    def flat(self) -> np.ndarray:  # [N] bool
        """Says which points have a normal."""
        return np.count_nonzero(self.normals, axis=1) > 0
