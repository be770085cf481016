"""Finds walls, and parts them from the objects that a mask has joined to them, such as a bathtub and its alcove."""

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import cKDTree

from panogs_ros.core.groups import grouping, unit, variety
from panogs_ros.panoptic.cut import components

# Sizes are in voxels, so that a room's wall need be only a metre tall, and a street's must be taller than a truck.
_CELL = 2  # voxels along the side of a column, seen from above
_TALL = 25  # voxels of upright surface in each column of a wall
_LARGE = 300  # anchors in a wall; half a square metre in a room
_THICK = 4  # voxels; a wall's own anchors lie up to this far behind its plane, from noise and frames
_UPRIGHT = 0.5  # the largest vertical part of an upright surface's normal
_PARALLEL = 0.95  # the least cosine between the normals of two neighbouring columns of one wall
_DEPTH, _BESIDE = 1.0, 0.5  # metres behind a plane, and past its ends, that are searched; as deep as a wardrobe
_BEHIND = 0.25  # of a wall's anchors; as many may be seen behind it, through windows and doors
_FLAT = 0.85  # of an object's anchors; with more in one wall it is that wall, or a door or a picture in it
_SAMPLE = 20_000  # anchors that are enough to tell what lies behind a plane


def find_walls(
    points: np.ndarray, normals: np.ndarray, sensor_origins: np.ndarray, ground: np.ndarray, voxel: float
) -> np.ndarray:
    """Gives each of the [N] anchors the number of its wall, or 0.

    A wall is a tall upright plane behind which the sensor saw next to nothing. The front of a fridge is not one, as
    its sides and the real wall were seen behind it.
    """
    cells = ((points - points.min(0)) / (_CELL * voxel)).astype(np.int64)
    keys, columns = np.unique(cells[:, 0] << 32 | cells[:, 1], return_inverse=True)
    upright = (abs(normals[:, 2]) < _UPRIGHT) & ~ground
    tall = np.flatnonzero(_CELL * variety(columns[upright], cells[upright, 2], len(keys)) >= _TALL)
    places = (np.column_stack([keys >> 32, keys & 0xFFFFFFFF]) + 0.5) * _CELL * voxel + points.min(0)[:2]
    facing = unit(grouping(columns[upright], count=len(keys))[tall] @ normals[upright, :2])
    a, b = cKDTree(places[tall]).query_pairs(1.5 * _CELL * voxel, output_type="ndarray").T
    parallel = (facing[a] * facing[b]).sum(1) > _PARALLEL
    planes = components(a[parallel], b[parallel], len(tall))
    sizes, step = np.bincount(planes, np.bincount(columns)[tall]), len(points) // _SAMPLE + 1
    others, origins = (rows[::step, :2][~ground[::step]] for rows in (points, sensor_origins))
    is_wall = sizes > _LARGE
    for plane in np.flatnonzero(is_wall):
        behind = _behind(places[tall[planes == plane]], unit(facing[planes == plane].sum(0)), others, origins, voxel)
        is_wall[plane] = step * behind < _BEHIND * sizes[plane]
    # Noise puts some of a wall's anchors into the columns beside its own.
    _, nearest = cKDTree(places[tall[is_wall[planes]]]).query(places, distance_upper_bound=1.1 * _CELL * voxel)
    return np.r_[planes[is_wall[planes]] + 1, 0][nearest][columns] * ~ground


def split_off_walls(objects: np.ndarray, walls: np.ndarray, sizes: np.ndarray, contacts: coo_array) -> np.ndarray:
    """Numbers [S] segments by object again, after each large piece of wall has left the object that held it.

    `walls` and `sizes` are each segment's wall and its count of anchors.
    """
    _, pieces = np.unique(objects.astype(np.int64) << 32 | walls, return_inverse=True)
    in_piece, in_object = (np.bincount(groups, sizes)[groups] for groups in (pieces, objects))
    leaving = walls * ((in_piece > _LARGE) & (in_piece < _FLAT * in_object))
    a, b = contacts.row, contacts.col
    together = (objects[a] == objects[b]) & (leaving[a] == leaving[b])
    return components(a[together], b[together], len(objects))


def _behind(plane: np.ndarray, normal: np.ndarray, points: np.ndarray, origins: np.ndarray, voxel: float) -> int:
    """Counts the [N, 2] points that lie behind a plane's columns, and that were seen from in front of it.

    What was seen from behind is in the next room.
    """
    axes, centre = np.array([normal, (normal[1], -normal[0])]), plane.mean(0)
    (ahead, along), span = axes @ (points - centre).T, (plane - centre) @ axes[1]
    beside = (along > span.min() - _BESIDE) & (along < span.max() + _BESIDE)
    return np.count_nonzero(beside & (ahead < -_THICK * voxel) & (ahead > -_DEPTH) & ((origins - centre) @ normal > 0))
