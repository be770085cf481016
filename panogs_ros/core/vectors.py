"""What the numba kernels share: their compiler options, and 3D vectors as tuples, which stay in registers."""

import numpy as np
from numba import njit

KEEPING_NAN = {"contract", "reassoc", "arcp", "nsz", "afn"}  # all of fastmath that leaves NaN alone

serial = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
parallel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", parallel=True)
# Only kernels may call these. Without wrappers for Python, they compile much faster.
_PRIVATE = {"error_model": "numpy", "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined = njit(fastmath=True, **_PRIVATE)
exact = njit(**_PRIVATE)  # for NaN, and for borders that rounding must not move


@inlined
def row_of(rows: np.ndarray, i: int) -> tuple:
    """Returns row `i` of an [N, 3] array as a tuple. A slice would be slower, because numba counts its references."""
    return rows[i, 0], rows[i, 1], rows[i, 2]


@inlined
def dot(a: tuple, b: tuple) -> float:
    """The dot product of two 3D vectors."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: tuple, b: tuple) -> tuple:
    """The cross product of two 3D vectors."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def minus(a: tuple, b: tuple) -> tuple:
    """The difference of two 3D vectors."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def squared_distance(a: tuple, b: tuple) -> float:
    """The squared distance between two 3D points."""
    return dot(minus(a, b), minus(a, b))


@njit(cache=True, nogil=True, fastmath=KEEPING_NAN)
def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Transforms [N, 3] points like `geometry.transform`, but to float32 and several times as fast."""
    result, (a, b, c, d), (e, f, g, h), (p, q, r, s) = np.empty(points.shape, np.float32), pose[0], pose[1], pose[2]
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        result[i, 0] = a * x + b * y + c * z + d
        result[i, 1] = e * x + f * y + g * z + h
        result[i, 2] = p * x + q * y + r * z + s
    return result
