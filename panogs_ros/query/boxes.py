"""Distances and overlaps between upright boxes. A point in the plane is the complex number x + iy."""

from collections.abc import Sequence

import cv2
import numpy as np

from panogs_ros.query.scene import Candidate

_GRID = (np.linspace(-0.5, 0.5, 5)[:, None] + 1j * np.linspace(-0.5, 0.5, 5)).ravel()  # points on a unit square


def in_plane(points: np.ndarray) -> np.ndarray:
    """[..., 2] or [..., 3] points as [...] complex numbers."""
    return points[..., 0] + 1j * points[..., 1]


def direction(offsets: np.ndarray) -> np.ndarray:
    """Complex numbers scaled to length 1. Zero becomes 1."""
    return np.exp(1j * np.angle(offsets))


class Boxes:
    """The boxes of N candidates, as arrays."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        centers = np.array([one.center for one in candidates], float).reshape(-1, 3)
        self.size = np.maximum(np.array([one.size for one in candidates], float).reshape(-1, 3), 0.01)  # [N, 3]
        self.xy, self.z = in_plane(centers), centers[:, 2]
        self.axis = np.exp(1j * np.array([one.yaw for one in candidates], float))
        self.bottom, self.top = self.z - self.size[:, 2] / 2, self.z + self.size[:, 2] / 2
        self.length = self.size[:, :2].max(1)
        local = _GRID.real * self.size[:, :1] + 1j * _GRID.imag * self.size[:, 1:2]
        self.footprint = self.xy[:, None] + self.axis[:, None] * local  # [N, 25]

    def outside(self, points: np.ndarray) -> np.ndarray:
        """[..., N] distances in the plane from [...] points to the boxes. Inside a box it is zero."""
        local = (points[..., None] - self.xy) * self.axis.conj()
        along, across = np.abs(local.real) - self.size[:, 0] / 2, np.abs(local.imag) - self.size[:, 1] / 2
        return np.hypot(np.maximum(along, 0), np.maximum(across, 0))

    def gaps(self, others: "Boxes") -> np.ndarray:
        """[N, M] distances between the surfaces of these boxes and the others."""
        flat = np.maximum(self._separation(others), others._separation(self).T)
        rise = np.maximum(self.bottom[:, None] - others.top, others.bottom - self.top[:, None])
        return np.hypot(flat, np.maximum(rise, 0))

    def _separation(self, others: "Boxes") -> np.ndarray:
        """[N, M] distances in the plane to the others' bounds along each box's own axes. None exceeds the true gap."""
        offset = (others.xy - self.xy[:, None]) * self.axis.conj()[:, None]
        turn = others.axis * self.axis.conj()[:, None]
        cos, sin, (length, width) = np.abs(turn.real), np.abs(turn.imag), others.size.T[:2]
        along = np.abs(offset.real) - (self.size[:, :1] + cos * length + sin * width) / 2
        across = np.abs(offset.imag) - (self.size[:, 1:2] + sin * length + cos * width) / 2
        return np.hypot(np.maximum(along, 0), np.maximum(across, 0))

    def covered(self, others: "Boxes", tolerance: float) -> np.ndarray:
        """[N, M] shares of each footprint that lie on another's, give or take `tolerance` metres."""
        return np.exp(-((others.outside(self.footprint) / tolerance) ** 2)).mean(1)


def project(points: np.ndarray, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [N] points, how far along a polyline each lies, and how far from it: positive on its left."""
    steps = np.diff(line)
    local = (points[:, None] - line[:-1]) * direction(steps).conj()  # [N, S]
    along = np.clip(local.real, 0, np.abs(steps))
    distances = np.abs(local - along)
    nearest = np.arange(len(points)), distances.argmin(1)
    starts = np.cumsum(np.abs(steps)) - np.abs(steps)
    return (starts + along)[nearest], np.copysign(distances, local.imag)[nearest]


def least_rectangle(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The [2] centre, the [2] length and width, and the yaw of the smallest rectangle around [N, 2] points."""
    centre, sides, degrees = cv2.minAreaRect((outline - outline[0]).astype(np.float32))
    yaw = np.radians(degrees) + np.pi / 2 * (sides[0] < sides[1])
    return outline[0] + centre, np.sort(sides)[::-1], float((yaw + np.pi / 2) % np.pi - np.pi / 2)
