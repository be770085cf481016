"""The ground under one scan, quickly: it only has to keep things from joining up through their feet."""

import numpy as np
from numba import njit

from panogs_ros.core.vectors import exact

_SLOPE = 0.2  # the steepest ground, as rise over run
_MAX_RUN = 6  # cells; this bounds the harm of a false pit, or of a steeper hill
_NONE = np.float32(1e9)


@njit(cache=True, nogil=True)
def heights_in_scan(points: np.ndarray, cell: float, reach: float) -> np.ndarray:
    """The height above the ground of [N, 3] points about the sensor, z up. NaN for those out of reach."""
    side = int(2 * reach / cell) + 7
    lowest, cells = np.full(side * side, _NONE), np.full(len(points), -1, np.int32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if 1e-4 < x * x + y * y + z * z < reach * reach:
            cells[i] = (int((x + reach) * (1 / cell)) + 3) * side + int((y + reach) * (1 / cell)) + 3
            lowest[cells[i]] = min(lowest[cells[i]], z)
    ground = _lowest_cones(_without_pits(lowest, side, _SLOPE * cell), side, _SLOPE * cell)
    heights = np.full(len(points), np.nan, np.float32)
    for i in range(len(points)):
        if cells[i] >= 0:
            heights[i] = points[i, 2] - (ground[cells[i]] if ground[cells[i]] < _NONE else lowest[cells[i]])
    return heights


@exact
def _without_pits(lowest: np.ndarray, side: int, rise: float) -> np.ndarray:
    """Reflections put stray points under the ground. A cell counts if a fifth of those around are about as low."""
    kept = lowest.copy()
    for cell in range(len(lowest)):
        if lowest[cell] < _NONE:
            known = level = 0
            for x in range(-3, 4):
                for y in range(-3, 4):
                    other = lowest[cell + x * side + y]
                    known += other < _NONE
                    level += other < lowest[cell] + 1.5 * rise
            if 5 * level < known or level < 2 < known:
                kept[cell] = _NONE
    return kept


@exact
def _lowest_cones(lowest: np.ndarray, side: int, rise: float) -> np.ndarray:
    """A cone stands on every cell. The ground is at the foot of the lowest cone, so it stays level under a car."""
    cones, feet = lowest.copy(), lowest.copy()
    for step in (1, -1):
        for count in range(side + 1, len(lowest) - side - 1):
            cell = count if step > 0 else len(lowest) - 1 - count
            cone, foot = cones[cell], feet[cell]
            for back, run in ((side + 1, 1.414), (side, 1.0), (side - 1, 1.414), (1, 1.0)):
                other = cell - step * back
                if cones[other] + rise * run < min(cone, feet[other] + rise * _MAX_RUN):
                    cone, foot = cones[other] + rise * run, feet[other]
            cones[cell], feet[cell] = cone, foot
    return feet
