"""Rigid transforms: float64 [4, 4] matrices named `target_from_source`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


def rigid(rotation: np.ndarray | None = None, translation: np.ndarray | None = None) -> np.ndarray:
    """Builds a transform from a [3, 3] rotation and a [3] translation, or a stack of them from stacks."""
    matrix = np.eye(4)
    if rotation is not None:
        matrix = matrix if np.ndim(rotation) == 2 else np.tile(matrix, (*rotation.shape[:-2], 1, 1))
        matrix[..., :3, :3] = rotation
    if translation is not None:
        matrix[..., :3, 3] = translation
    return matrix


def from_rotvec(rotvec: ArrayLike, translation: ArrayLike = (0, 0, 0)) -> np.ndarray:
    """Builds a transform from a rotation vector in radians and a translation, or a stack of them from stacks."""
    return rigid(Rotation.from_rotvec(rotvec).as_matrix(), np.asarray(translation))


def nearest_rigid(matrix: np.ndarray) -> np.ndarray:
    """Returns the rigid transform nearest to each [..., 4, 4] matrix whose rotation is rounded or averaged."""
    left, _, right = np.linalg.svd(matrix[..., :3, :3])
    return rigid(left @ right, matrix[..., :3, 3])


def invert(target_from_source: np.ndarray) -> np.ndarray:
    """Returns source_from_target, the inverse of a rigid transform."""
    rotation = target_from_source[:3, :3].T
    return rigid(rotation, -rotation @ target_from_source[:3, 3])


def transform(target_from_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Moves [N, 3] points, in float64 so that UTM-sized coordinates keep their precision."""
    return points @ target_from_source[:3, :3].T + target_from_source[:3, 3]


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    """Returns the squared lengths of [N, 3] vectors, five times as fast as numpy's sum along so short an axis."""
    with np.errstate(over="ignore"):  # Some drivers mark a missing return with a huge number.
        x, y, z = np.square(vectors).T
        return x + y + z


def interpolate(start: np.ndarray, end: np.ndarray, fraction: float) -> np.ndarray:
    """Returns the pose at `fraction` of the way from `start` to `end`. Outside [0, 1] it extrapolates."""
    turn = Rotation.from_matrix(start[:3, :3].T @ end[:3, :3]).as_rotvec()
    rotation = start[:3, :3] @ Rotation.from_rotvec(fraction * turn).as_matrix()
    return rigid(rotation, start[:3, 3] + fraction * (end[:3, 3] - start[:3, 3]))


def separation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The distance in metres and the angle in radians between two poses."""
    cosine = (np.trace(first[:3, :3].T @ second[:3, :3]) - 1) / 2
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3])), float(np.arccos(np.clip(cosine, -1, 1)))


def yaw_of(poses: np.ndarray) -> np.ndarray:
    """Returns the yaw of [..., 4, 4] transforms: their rotation about z, in radians."""
    return np.arctan2(poses[..., 1, 0], poses[..., 0, 0])


def kabsch(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits the [B, 3, 3] rotations and [B, 1, 3] translations that take [B, N, 3] sources nearest to their targets."""
    source_mean, target_mean = source.mean(1, keepdims=True), target.mean(1, keepdims=True)
    u, _, vt = np.linalg.svd((target - target_mean).transpose(0, 2, 1) @ (source - source_mean))
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    return u @ vt, target_mean - source_mean @ (u @ vt).transpose(0, 2, 1)


def align(targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The rigid transform that takes [N, 3] sources nearest to their targets."""
    rotations, shifts = kabsch(sources[None], targets[None])
    return rigid(rotations[0], shifts[0, 0])


def angle_between(first: np.ndarray, second: np.ndarray) -> float:
    """The angle in radians between two unit vectors."""
    return float(np.arccos(np.clip(first @ second, -1, 1)))
