"""The floor plan of one storey: a grid that says where there are walls, and where there is space between them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from panogs_ros.scene_graph import tuning
from panogs_ros.scene_graph.storeys import Storey

_MARGIN = 4  # empty cells around what was seen


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """Its grids have rows along y and columns along x."""

    corner: np.ndarray  # [2] the outer corner of cell [0, 0], in the map
    cell: float  # metres
    floor: float  # the floor's z
    swelling: float  # metres by which the walls are drawn too thick on each side
    walls: np.ndarray  # bool
    space: np.ndarray  # bool: no wall, and seen or seen through. Furniture lower than a wall counts as space
    seen_floor: np.ndarray  # bool

    def look_up(self, grid: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values of a grid at [N, 3] points. Points beyond the plan get the values of its empty margin."""
        x, y = np.floor((points[:, :2] - self.corner) / self.cell).astype(int).T
        return grid[y.clip(0, grid.shape[0] - 1), x.clip(0, grid.shape[1] - 1)]


def draw_plan(storey: Storey, voxel: float) -> FloorPlan | None:
    """Flattens a storey, one submap at a time. Returns None if no floor was seen."""
    if (floor := storey.floor()) is None:
        return None
    low, high = storey.bounds
    cell = max(tuning.PLAN_CELL, voxel / 2, float((high - low).max()) / tuning.PLAN_CELLS)
    corner, (columns, rows) = low - _MARGIN * cell, ((high - low) / cell).astype(int) + 2 * _MARGIN + 1
    bands = np.zeros((round(tuning.HEADROOM / tuning.BAND), rows, columns), bool)
    seen = np.zeros((rows, columns), np.uint8)
    for _, _, points, origins in storey.anchors():
        heights = points[:, 2] - np.float32(floor)
        kept = np.flatnonzero((heights > -tuning.LAYER) & (heights < tuning.HEADROOM))
        cells = ((points[kept, :2] - corner) / cell).astype(np.int32)
        bands[(heights[kept] / tuning.BAND).astype(int).clip(0, len(bands) - 1), cells[:, 1], cells[:, 0]] = True
        lower = np.flatnonzero(heights[kept] < tuning.SIGHT_HEIGHT)
        lower = lower[:: len(lower) // tuning.SIGHT_LINES + 1]
        starts = ((origins[kept[lower], :2] - corner) / cell).astype(np.int32)
        cv2.polylines(seen, list(np.stack([starts, cells[lower]], 1)), False, 1)
    seen |= bands.any(0)
    x, y, width, height = cv2.boundingRect(seen)
    x, y = max(x - _MARGIN, 0), max(y - _MARGIN, 0)
    window = np.s_[..., y : y + height + 2 * _MARGIN, x : x + width + 2 * _MARGIN]
    reach = int(voxel > cell)  # An anchor stands for its whole voxel. Else the walls would have holes.
    bands = ndimage.maximum_filter(bands[window], (1, 2 * reach + 1, 2 * reach + 1))
    walls = _walls(bands) if reach else ndimage.binary_closing(_walls(bands), np.ones((3, 3)))
    space = ndimage.binary_closing(seen[window] | bands.any(0), np.ones((3, 3))) & ~walls
    space |= _islands(~space & ~walls, 2 * tuning.PILLAR / cell)  # the shadows of furniture
    space |= (pillars := _islands(~space, tuning.PILLAR / cell + 2 * reach))
    return FloorPlan(corner + np.array([x, y]) * cell, cell, floor, reach * cell, walls & ~pillars, space, bands[0])


def _walls(bands: np.ndarray) -> np.ndarray:
    """The cells that are filled over much of their height, and higher up than furniture."""
    # A sensor that looks down sees no wall up to its full height, so the highest tenth of what it saw is enough.
    filled = np.cumsum(bands[1:].sum((1, 2)))
    high = min(round(tuning.WALL_HEIGHT / tuning.BAND), 1 + int(np.searchsorted(filled, 0.9 * filled[-1])))
    # The points of one wall scatter over neighbouring cells.
    around = ndimage.maximum_filter(bands[1:], (1, 3, 3)).sum(0)
    return bands[high:].any(0) & (around >= tuning.WALL_BANDS)


def _islands(mask: np.ndarray, width: float) -> np.ndarray:
    """The connected pieces of a mask that are at most `width` cells long and wide, and do not touch its border."""
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    small = np.maximum(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) <= width
    return mask & small[pieces] & (pieces != pieces[0, 0])
