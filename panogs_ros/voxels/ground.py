"""The height of each anchor above the ground."""

import numpy as np
from numba import njit
from scipy import ndimage

from panogs_ros.voxels.neighbours import Surface

_SLOPE = 0.25  # the steepest ground, as rise over run
_KERB = 0.2  # metres
_PIT_CELLS = 7  # a hollow that is narrower than this may be a reflection
_NEARBY = 4.0  # metres; over this distance, the steepest ground rises to above the height of a desk
_MAX_CELLS = 2000  # along a side


def find_ground(points: np.ndarray, surface: Surface, voxel: float) -> tuple[np.ndarray, np.ndarray]:
    """Gives each anchor's height above the ground, and says which lie on it."""
    heights, step = heights_above_ground(points, surface, 4 * voxel), min(2 * voxel, _KERB)
    return heights, heights < np.where(surface.normals[:, 2] > 0.8, 1.5 * step, step)


def heights_above_ground(points: np.ndarray, surface: Surface, cell: float) -> np.ndarray:
    """The ground is the highest surface under all level anchors that is nowhere steeper than `_SLOPE`."""
    corner = points[:, :2].min(0)
    cell = max(cell, float(np.ptp(points[:, :2], axis=0).max()) / _MAX_CELLS)
    x, y = ((points[:, :2] - corner) / cell).astype(np.int32).T
    level = (surface.normals[:, 2] > 0.8) | ~surface.shaped
    lowest = np.full((x.max() + 1, y.max() + 1), np.inf, np.float32)
    np.minimum.at(lowest.ravel(), (x * lowest.shape[1] + y)[level], points[level, 2])
    if np.isinf(lowest).all():
        return points[:, 2] - points[:, 2].min()
    lowest[_reflections(lowest, cell)] = np.inf
    under = _limit_slope(lowest, _SLOPE * cell)
    # Under a car or a table the cone rises; the nearest true ground is the better guess there.
    touching = lowest - under < 0.1 * cell
    nearest = tuple(ndimage.distance_transform_edt(~touching, return_distances=False, return_indices=True))
    return points[:, 2] - under[nearest][x, y]


def _reflections(lowest: np.ndarray, cell: float) -> np.ndarray:
    """The cells whose lowest point is a stray one under the ground. Each would dig a wide crater.

    They are narrow pits. A patch of floor between desks is one too, but it is no lower than the open floor nearby.
    """
    filled = lowest[
        tuple(ndimage.distance_transform_edt(np.isinf(lowest), return_distances=False, return_indices=True))
    ]
    closed = ndimage.grey_closing(filled, _PIT_CELLS)
    pits = lowest < closed - cell
    if not pits.any():
        return pits
    return pits & (lowest < ndimage.minimum_filter(closed, 2 * round(_NEARBY / cell) + 1) - cell)


@njit(cache=True, nogil=True)
def _limit_slope(lowest: np.ndarray, rise: float) -> np.ndarray:
    """Two chamfer passes."""
    heights = np.minimum(lowest, np.float32(1e9))
    for grid in (heights[:, :], heights[::-1, ::-1]):
        for x in range(grid.shape[0]):
            for y in range(grid.shape[1]):
                for dx, dy in ((-1, -1), (-1, 0), (-1, 1), (0, -1)):
                    if x + dx >= 0 and 0 <= y + dy < grid.shape[1]:
                        grid[x, y] = min(grid[x, y], grid[x + dx, y + dy] + rise * np.hypot(dx, dy))
    return heights
