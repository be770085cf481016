"""Flattens labelled points into a costmap. Geometry says what stands in the way, and the class what it costs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from panogs_ros.config.node import NodeSettings
from panogs_ros.language.vocabulary import Class, Vocabulary
from panogs_ros.voxels.ground import STEEPEST, heights_above_ground

UNKNOWN, LETHAL = -1, 100
STEP = 0.2  # metres; points this near to the floor give their class's cost, and higher ones are obstacles
GROUND_CELL = 0.5  # metres. Smaller cells would follow the ground more closely, but more of them would be empty.
GROUND_SPAN = 1.25  # metres: to the middle of a car. A longer one would block more of a road along a bank.
GAP = 0.4  # metres; unknown cells this near to a known one lie between the beams, and take its cost
GAP_VOXELS = 2.7  # voxels; the gap is no wider than this, or the walls of a room would swell
CONTEXT = 8.0  # metres; points farther from a cell have no bearing on its cost
TILE = 50  # cells; the borders move by this much at a time, since Nav2 resizes all its layers when they do


@dataclass(frozen=True, eq=False)
class Costmap:
    """A level grid of costs, from 0 for free to LETHAL, or UNKNOWN."""

    costs: np.ndarray  # [rows along y, columns along x] int8
    origin: np.ndarray  # [3] the outer corner of cell [0, 0], at the floor's usual height
    resolution: float

    def centres(self) -> np.ndarray:
        """Returns the [rows, columns, 2] x and y of the cells' centres."""
        rows, columns = np.indices(self.costs.shape)
        return self.origin[:2] + (np.stack([columns, rows], axis=-1) + 0.5) * self.resolution

    def window(self, left: int, right: int, bottom: int, top: int) -> np.ndarray:
        """Returns the costs between these cells, which count from the world's zero and may lie outside."""
        x, y = np.rint(self.origin[:2] / self.resolution).astype(int)
        framed = np.pad(self.costs, 1, constant_values=UNKNOWN)
        rows, columns = np.arange(bottom, top) - y + 1, np.arange(left, right) - x + 1
        return framed.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def class_cost(entry: Class) -> int:
    """Returns a class's own cost if it has one. Otherwise ground is free, and all else is lethal."""
    return entry.cost if entry.cost is not None else 0 if entry.ground else LETHAL


def rasterise(
    points: np.ndarray, labels: np.ndarray, vocabulary: Vocabulary, voxel: float, settings: NodeSettings
) -> Costmap:
    """Makes a costmap from at least one of [N, 3] points that lie a `voxel` apart, and their [N] class ids."""
    cell, gap = settings.costmap_resolution, min(GAP, GAP_VOXELS * voxel)
    lying, standing = np.zeros(1 << 16, np.int8), np.full(1 << 16, LETHAL, np.int8)
    for entry in vocabulary.classes:
        lying[entry.id] = class_cost(entry)
        # An obstacle that is mistaken for road is still an obstacle.
        standing[entry.id] = LETHAL if entry.ground else class_cost(entry)

    heights = _heights(points)
    low, upright = np.abs(heights) <= STEP, (heights > STEP) & (heights < settings.robot_height)
    x, y = (np.floor(points[:, axis] / cell).astype(np.int64) for axis in (0, 1))
    spread = int(gap / cell)
    corner = (np.array([x.min(), y.min()]) - spread) // TILE * TILE
    columns, rows = ((np.array([x.max(), y.max()]) + spread) // TILE + 1) * TILE - corner
    cells = (y - corner[1]) * columns + x - corner[0]

    # The low points of a cell share their costs, so that one wrong label on the floor blocks nothing.
    counts = np.bincount(cells[low], minlength=rows * columns)
    sums = np.bincount(cells[low], lying[labels[low]], rows * columns)
    costs = np.where(counts > 0, np.rint(sums / np.maximum(counts, 1)), UNKNOWN).astype(np.int8)
    np.maximum.at(costs, cells[upright], standing[labels[upright]])
    grid = costs.reshape(rows, columns)
    distances, nearest = ndimage.distance_transform_edt(grid == UNKNOWN, return_indices=True)
    grid = np.where(distances * cell <= gap, grid[tuple(nearest)], np.int8(UNKNOWN))
    return Costmap(grid, np.append(corner * cell, np.median(points[:, 2] - heights)), cell)


def _heights(points: np.ndarray) -> np.ndarray:  # [N] metres above the ground
    # Whole cells of the world's grid keep neighbouring costmaps alike, and survive float32 at UTM coordinates.
    cells = np.floor(points[:, :2] / GROUND_CELL)
    snapped = np.column_stack([(cells - cells.min(0) + 0.5) * GROUND_CELL, points[:, 2]]).astype(np.float32, order="C")
    return heights_above_ground(snapped, np.ones(len(points), bool), GROUND_CELL, GROUND_SPAN, STEEPEST)
