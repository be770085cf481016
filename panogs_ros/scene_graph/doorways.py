"""Splits the space of a floor plan into rooms, at its doorways.

The distance to the nearest wall has a peak in each open space, and a saddle in each narrow passage. Every cell joins
the peak that it climbs to (a watershed). Neighbouring regions are then merged unless a doorway lies between them.
"""

import numpy as np
from scipy import ndimage

from panogs_ros.core.groups import greatest
from panogs_ros.scene_graph import tuning
from panogs_ros.scene_graph.floor_plan import FloorPlan


def split_at_doorways(plan: FloorPlan) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Gives a grid of region numbers, which is 0 outside the space, and the pairs that a doorway connects."""
    cell = plan.cell
    # The diameter of the widest circle that fits around each cell.
    widths = plan.space * ((2 * ndimage.distance_transform_edt(plan.space) - 1) * cell + 2 * plan.swelling)
    regions = _watershed(widths)
    while True:
        borders, peaks = _borders(regions, widths), greatest(regions.ravel(), widths.ravel())
        areas = np.bincount(regions.ravel()) * cell**2
        doorways, widest = [], {}
        for a, b, saddle, length in borders:  # the widest comes last
            if not _is_doorway(widths, (regions, a, b), saddle, length * cell, peaks[[a, b]], areas[[a, b]], cell):
                widest[a], widest[b] = b, a
            elif widths[saddle] >= tuning.DOOR_WIDTHS[0]:
                doorways.append((a, b))
        if not widest:
            return regions, doorways
        # Each region joins one neighbour at a time. Else a sliver in a doorway would join the rooms on both its sides.
        parents = np.arange(len(peaks))
        for region, neighbour in widest.items():
            if (peaks[region], region) < (peaks[neighbour], neighbour):
                parents[region] = neighbour
        regions = _roots(parents)[regions]


def _is_doorway(
    widths: np.ndarray,
    sides: tuple[np.ndarray, int, int],
    saddle: tuple[int, int],
    length: float,
    peaks: np.ndarray,
    areas: np.ndarray,
    cell: float,
) -> bool:
    """Whether two regions stay apart. Their border is `length` metres long, and is widest at the cell `saddle`."""
    width, (regions, *pair) = widths[saddle], sides
    if width > tuning.DOOR_WIDTHS[1] or length > tuning.OPENINGS or areas.min() < tuning.LEAST_ROOM:
        return False
    if peaks.max() < tuning.ROOM_WIDENING * width:
        return False
    if peaks.max() > tuning.HALL_WIDENING * width and areas.min() > tuning.LEAST_CORRIDOR:
        return True
    # A corridor is narrow too, but it does not widen at once on both sides.
    reach = round((width / 2 + tuning.WALL_DEPTH) / cell)
    around = tuple(slice(max(middle - reach, 0), middle + reach + 1) for middle in saddle)
    return all(widths[around][regions[around] == side].max() > tuning.WIDENING * width for side in pair)


def _watershed(heights: np.ndarray) -> np.ndarray:
    """Numbers each cell by the peak that it climbs to. Cells of height 0 get the number 0."""
    cells = np.arange(heights.size).reshape(heights.shape)
    tilted = heights + cells * (1e-4 / heights.size)  # so that a level ridge has one peak
    best, uphill = tilted, cells
    for shift in ((0, 1), (0, -1), (1, 0), (-1, 0)):  # A diagonal step could pass through a thin wall.
        neighbours = np.roll(tilted, shift, (0, 1))
        uphill, best = np.where(neighbours > best, np.roll(cells, shift, (0, 1)), uphill), np.maximum(neighbours, best)
    peaks = np.where(heights > 0, _roots(uphill.ravel()).reshape(heights.shape), -1)
    return np.unique(peaks.ravel(), return_inverse=True)[1].reshape(heights.shape)


def _roots(parents: np.ndarray) -> np.ndarray:
    """Where each chain of parents ends."""
    while (parents != (grandparents := parents[parents])).any():
        parents = grandparents
    return parents


def _borders(regions: np.ndarray, widths: np.ndarray) -> list[tuple[int, int, tuple[int, int], int]]:
    """For each two regions that touch: their numbers, their border's widest cell, and its length in cells.

    The widest border comes last.
    """
    flat, widest = regions.ravel(), widths.ravel()
    ends = []
    for step in (1, regions.shape[1]):
        first = np.flatnonzero((flat[:-step] != flat[step:]) & (flat[:-step] > 0) & (flat[step:] > 0))
        ends.append(np.c_[first, first + step])
    cells = np.concatenate(ends)
    cells = cells[np.argsort(-widest[cells].min(1), kind="stable")]
    pairs = np.sort(flat[cells], axis=1)
    _, firsts, lengths = np.unique(pairs[:, 0] * flat.size + pairs[:, 1], return_index=True, return_counts=True)
    return [
        (*pairs[first].tolist(), divmod(int(min(cells[first], key=widest.__getitem__)), regions.shape[1]), length)
        for first, length in sorted(zip(firsts, lengths, strict=True), reverse=True)
    ]
