"""Measures whether two scans agree with their poses, and finds the motion that the scans themselves show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import small_gicp
from scipy.spatial import cKDTree

from panogs_ros.core.geometry import invert, rigid, transform
from panogs_ros.odometry.registration import usable

_POINTS, _PROBES = 10_000, 600  # points of a scan for its surfaces, and probes: points laid on the other's surfaces
_CELLS = 25  # in the median range of a scan, so a cell is about 0.4 m in a street and 7 cm in a room
_ON_SURFACE, _NEARBY = 0.25, 2.0  # cells: from a surface's plane, and from its nearest point
_GRAZING = 0.15  # the least sine of the angle between a ray and its surface; flatter normals are unreliable


def sample(points: np.ndarray) -> np.ndarray:
    """Returns a random but repeatable sample of the valid ones among [N, 3] points."""
    some = points[np.random.default_rng(0).integers(max(len(points), 1), size=min(len(points), 2 * _POINTS))]
    return some[usable(some)][:_POINTS].astype(float)


def cell_size(points: np.ndarray) -> float:
    """The size of detail at which a scan is judged, in its own unit."""
    return float(np.median(np.linalg.norm(points[:500], axis=1))) / _CELLS


@dataclass(frozen=True, eq=False)
class Registration:
    """A motion between two scans, and how well they fit under it."""

    first_from_second: np.ndarray  # [4, 4]
    fits: np.ndarray  # [P] which probes then lie on a surface

    @property
    def fit(self) -> float:
        """The share of the probes that lie on a surface."""
        return float(self.fits.mean())

    @property
    def distance(self) -> float:
        """The distance that the sensor travelled."""
        return float(np.linalg.norm(self.first_from_second[:3, 3]))


class ScanPair:
    """Two scans prepared for registration: the surfaces of the first, and probe points of the second.

    Both are given as the [N, 3] points that `sample` returns.
    """

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        self.cell = cell_size(first)
        self._surfaces, self._icp_tree = small_gicp.preprocess_points(first, self.cell)
        self._normals, self._tree = self._surfaces.normals()[:, :3], cKDTree(self._surfaces.points()[:, :3])
        self._probes, self._facing = _probes(small_gicp.preprocess_points(second[: _POINTS // 2], self.cell)[0])
        self._source = small_gicp.PointCloud(self._probes)

    @property
    def is_measurable(self) -> bool:
        """Whether the scans show enough surfaces. Those of a LiDAR with one ring do not."""
        return min(len(self._probes), self._tree.n) >= _PROBES // 10

    def at(self, first_from_second: np.ndarray) -> Registration:
        """Measures how well the scans fit under a motion."""
        placed = transform(first_from_second, self._probes)
        distances, nearest = self._tree.query(placed, distance_upper_bound=_NEARBY * self.cell)
        nearest = np.minimum(nearest, self._tree.n - 1)
        heights = np.abs(((placed - self._tree.data[nearest]) * self._normals[nearest]).sum(1))
        return Registration(first_from_second, np.isfinite(distances) & (heights < _ON_SURFACE * self.cell))

    def register(self, guesses: Iterable[np.ndarray]) -> Registration:
        """The best fit that point-to-plane ICP reaches from any of the guesses."""
        return max((self.at(self._icp(guess)) for guess in guesses), key=lambda found: found.fit)

    def gain(self, one: Registration, other: Registration) -> float:
        """The share of the probes by which `one` fits better."""
        gained, lost = self._changes(one, other)
        return (gained - lost) / len(self._probes)

    def beats(self, one: Registration, other: Registration) -> bool:
        """Whether `one` fits clearly better, by a sign test. Along a tunnel or in an open field, none does."""
        gained, lost = self._changes(one, other)
        return gained - lost > 3.5 * (gained + lost) ** 0.5 and one.fit > 0.3

    def is_held(self, found: Registration, direction: np.ndarray) -> bool:
        """Whether the fit gets worse if the motion is changed either way along a unit vector."""
        shifted = (rigid(translation=side * self.cell * direction) @ found.first_from_second for side in (-1, 1))
        held, freed = np.array([self._changes(found, self.at(motion)) for motion in shifted]).T
        return bool((held > 1.7 * freed).all() and (held - freed).sum() > 2.5 * (held + freed).sum() ** 0.5)

    def holds_way(self, first_from_second: np.ndarray) -> bool:
        """Whether the scans confirm the length of a motion. Along a tunnel they cannot."""
        return self.is_held(self.at(first_from_second), self.heading(first_from_second))

    def heading(self, first_from_second: np.ndarray) -> np.ndarray:
        """The unit vector along a motion, or straight ahead if it is very short."""
        way = np.linalg.norm(first_from_second[:3, 3])
        return first_from_second[:3, 3] / way if way > self.cell else np.array([1.0, 0, 0])

    def gap(self, one: np.ndarray, other: np.ndarray) -> float:
        """The median distance between the probes' places under two motions."""
        return float(np.median(np.linalg.norm(self._shifts(one, other), axis=1)))

    def _shifts(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return transform(invert(one) @ other, self._probes) - self._probes

    def _changes(self, one: Registration, other: Registration) -> tuple[int, int]:
        """How many probes fit under the first motion alone, and under the second alone.

        A probe that slides along its surface does not count. A sparse LiDAR draws the same rings wherever it is, and
        they would fit best if it stood still.
        """
        shifts = self._shifts(one.first_from_second, other.first_from_second)
        across = np.abs((shifts * self._facing).sum(1)) > 0.5 * np.linalg.norm(shifts, axis=1)
        return int(np.sum(across & one.fits & ~other.fits)), int(np.sum(across & other.fits & ~one.fits))

    def _icp(self, pose: np.ndarray) -> np.ndarray:
        for cells in (4, 1):
            moved = small_gicp.align(
                self._surfaces,
                self._source,
                self._icp_tree,
                pose,
                registration_type="PLANE_ICP",
                max_correspondence_distance=cells * self.cell,
                max_iterations=8,
                translation_epsilon=self.cell / 50,
            ).T_target_source
            pose = moved if np.isfinite(moved).all() else pose
        return pose


def _probes(cloud: small_gicp.PointCloud) -> tuple[np.ndarray, np.ndarray]:
    """Chooses probe points and their normals, equally many for three directions, as ground alone fits at any speed."""
    order = np.random.default_rng(0).permutation(cloud.size())
    points, normals = cloud.points()[order, :3], cloud.normals()[order, :3]
    ranges = np.linalg.norm(points, axis=1)
    # Far returns are too sparse. One ring of a LiDAR has no true normal: it is a line, or lies in its beam's plane.
    kept = (ranges < 2 * np.median(ranges)) & (np.abs((points * normals).sum(1)) > _GRAZING * ranges)
    kept = np.flatnonzero(kept)[: 3 * _PROBES]
    patches = points[cKDTree(points).query(points[kept], range(1, min(8, len(points)) + 1))[1]]
    patches -= patches.mean(1, keepdims=True)
    spreads = np.linalg.eigvalsh(patches.transpose(0, 2, 1) @ patches)
    kept = kept[spreads[:, 1] > 0.1 * spreads[:, 2]]
    points, normals = points[kept], normals[kept]
    facing = np.abs(normals @ np.linalg.eigh(normals.T @ normals)[1]).argmax(1)
    chosen = np.concatenate([np.flatnonzero(facing == way)[: _PROBES // 3] for way in range(3)])
    return points[chosen], normals[chosen]
