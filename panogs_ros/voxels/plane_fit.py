"""Fits a plane to points inside a numba kernel, where LAPACK would take longer than all the rest."""

import numpy as np

from panogs_ros.core.vectors import cross, dot, inlined


@inlined
def fit_plane(weight: float, sums: tuple, products: tuple) -> tuple[tuple, float, float]:
    """Returns the normal, the variance along it, and the lesser variance within the plane.

    It takes the points' total weight, their weighted sums (x, y, z) and those of their products (xx, xy, xz, yy, yz,
    zz). The covariance's eigenvalues are found in closed form (Smith, 1961).
    """
    w = 1 / max(weight, 1e-9)
    x, y, z = sums[0] * w, sums[1] * w, sums[2] * w
    xx, xy, xz = products[0] * w - x * x, products[1] * w - x * y, products[2] * w - x * z
    yy, yz, zz = products[3] * w - y * y, products[4] * w - y * z, products[5] * w - z * z
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-12
    determinant = dot((a, xy, xz), cross((xy, b, yz), (xz, yz, c)))
    cosine = np.cos(np.arccos(min(1.0, max(-1.0, determinant / (2 * spread**3)))) / 3)
    wing = np.sqrt(max(3 - 3 * cosine * cosine, 0.0))
    least, middle = mean - spread * (cosine + wing), mean - spread * (cosine - wing)
    first, second, third = (xx - least, xy, xz), (xy, yy - least, yz), (xz, yz, zz - least)
    best, axis = 1e-60, (0.0, 0.0, 1e-30)
    for each in (cross(second, third), cross(third, first), cross(first, second)):
        if dot(each, each) > best:
            best, axis = dot(each, each), each
    scale = 1 / np.sqrt(best)
    return (scale * axis[0], scale * axis[1], scale * axis[2]), least, middle
