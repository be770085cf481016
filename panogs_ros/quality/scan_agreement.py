"""Measures whether two scans agree with their poses, and finds the motion that the scans themselves show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import small_gicp
from scipy.spatial import cKDTree

from panogs_ros.geometry import invert, transform
from panogs_ros.sensing.registration import usable

_POINTS, _PROBES = 10_000, 400  # of a scan: for its surfaces, and to lay on the other scan's surfaces
_CELLS = 25  # in the median range of a scan, so a cell is about 0.4 m in a street and 7 cm in a room
_ON_SURFACE, _NEARBY = 0.25, 2.0  # cells: from a surface's plane, and from its nearest point


def sample(points: np.ndarray) -> np.ndarray:
    """A random but repeatable choice among the returns of [N, 3] points."""
    some = points[np.random.default_rng(0).integers(len(points), size=min(len(points), 2 * _POINTS))]
    return some[usable(some)][:_POINTS].astype(float)


def cell_size(points: np.ndarray) -> float:
    """The size of detail at which a scan is judged, in its own unit."""
    return float(np.median(np.linalg.norm(points[:500], axis=1))) / _CELLS


@dataclass(frozen=True, eq=False)
class Registration:
    first_from_second: np.ndarray  # [4, 4]
    fits: np.ndarray  # [P] which probes then lie on a surface

    @property
    def fit(self) -> float:
        return float(self.fits.mean())

    @property
    def way(self) -> float:
        return float(np.linalg.norm(self.first_from_second[:3, 3]))

    def beats(self, other: "Registration") -> bool:
        """Whether it fits clearly better. Along a tunnel or in an open field, no motion beats another."""
        gained, lost = np.sum(self.fits & ~other.fits), np.sum(~self.fits & other.fits)
        return bool(gained - lost > 3.5 * np.sqrt(gained + lost) and self.fit > 0.3)  # a sign test


class ScanPair:
    """The surfaces of one scan, and probes from a later one. Each takes the [N, 3] points that `sample` gives."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        self.cell = cell_size(first)
        self._surfaces, self._icp_tree = small_gicp.preprocess_points(first, self.cell)
        self._normals, self._tree = self._surfaces.normals()[:, :3], cKDTree(self._surfaces.points()[:, :3])
        self._probes = _probes(small_gicp.preprocess_points(second[: _POINTS // 2], self.cell)[0])
        self._source = small_gicp.PointCloud(self._probes)

    def at(self, first_from_second: np.ndarray) -> Registration:
        """How well the scans fit if the sensor moved so."""
        placed = transform(first_from_second, self._probes)
        distances, nearest = self._tree.query(placed, distance_upper_bound=_NEARBY * self.cell)
        nearest = np.minimum(nearest, self._tree.n - 1)
        heights = np.abs(((placed - self._tree.data[nearest]) * self._normals[nearest]).sum(1))
        return Registration(first_from_second, np.isfinite(distances) & (heights < _ON_SURFACE * self.cell))

    def register(self, guesses: Iterable[np.ndarray]) -> Registration:
        """The best fit that point-to-plane ICP reaches from any of the guesses."""
        return max((self.at(self._icp(guess)) for guess in guesses), key=lambda found: found.fit)

    def gap(self, one: np.ndarray, other: np.ndarray) -> float:
        """The median distance between the probes' places under two motions."""
        return float(np.median(np.linalg.norm(transform(invert(one) @ other, self._probes) - self._probes, axis=1)))

    def _icp(self, pose: np.ndarray) -> np.ndarray:
        for cells in (4, 1):
            pose = small_gicp.align(
                self._surfaces,
                self._source,
                self._icp_tree,
                pose,
                registration_type="PLANE_ICP",
                max_correspondence_distance=cells * self.cell,
                max_iterations=8,
                translation_epsilon=self.cell / 50,
            ).T_target_source
        return pose


def _probes(cloud: small_gicp.PointCloud) -> np.ndarray:
    """Points that face each of three ways, in equal numbers. Ground and long walls alone would fit at any speed."""
    order = np.random.default_rng(0).permutation(cloud.size())
    points, normals = cloud.points()[order, :3], cloud.normals()[order, :3]
    near = np.linalg.norm(points, axis=1) < 2 * _CELLS * cell_size(points)  # Far returns are too sparse.
    points, normals = points[near], normals[near]
    facing = np.abs(normals @ np.linalg.eigh(normals.T @ normals)[1]).argmax(1)
    return np.concatenate([points[facing == way][: _PROBES // 3] for way in range(3)])
