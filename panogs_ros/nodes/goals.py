"""Chooses a navigation goal beside an object, on a costmap."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from panogs_ros.core.geometry import invert, rigid
from panogs_ros.export.costmap import LETHAL, UNKNOWN, Costmap

REACH = 2.0  # metres beyond the robot's radius; a farther place is not beside the object
COST_WEIGHT = 0.03  # metres from the object that are worth one unit of cost
DETOUR_WEIGHT = 0.05  # metres from the object that are worth one metre of travel; this picks the near side


def goal_beside(
    costmap: Costmap, map_from_box: np.ndarray, size: np.ndarray, robot: np.ndarray, radius: float
) -> np.ndarray | None:
    """The [4, 4] pose near a box, and facing it, where a round robot fits. None if the robot can reach no such place.

    `robot` is its present x and y, and `radius` its own, in metres.
    """
    centres, box_from_map = costmap.centres(), invert(map_from_box)
    local = centres @ box_from_map[:2, :2].T + box_from_map[:2, 3]
    gaps = np.linalg.norm(np.maximum(np.abs(local) - size[:2] / 2, 0), axis=-1)
    # Distances run between the centres of cells, and an obstacle may fill its cell.
    clear = (ndimage.distance_transform_edt(costmap.costs != LETHAL) - 0.5) * costmap.resolution > radius
    travel = np.linalg.norm(centres - robot, axis=-1)
    # The robot hides the ground beneath it, so unknown cells may be crossed, though not stopped on.
    regions, _ = ndimage.label(clear)
    reachable = clear & (regions == regions.flat[np.argmin(np.where(clear, travel, np.inf))])
    allowed = reachable & (costmap.costs != UNKNOWN) & (gaps > radius) & (gaps < radius + REACH)
    if not allowed.any():
        return None
    badness = np.where(allowed, gaps + COST_WEIGHT * costmap.costs + DETOUR_WEIGHT * travel, np.inf)
    place = centres.reshape(-1, 2)[np.argmin(badness)]
    x, y = map_from_box[:2, 3] - place
    return rigid(Rotation.from_euler("z", np.arctan2(y, x)).as_matrix(), np.append(place, costmap.origin[2]))
