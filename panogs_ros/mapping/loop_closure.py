"""Closes a loop where the active map overlaps submaps from an earlier pass."""

import numpy as np

from panogs_ros.core.geometry import rigid, transform
from panogs_ros.mapping.submap_index import SubmapIndex
from panogs_ros.odometry.loop_matching import CELLS, match
from panogs_ros.odometry.pose_graph import PoseGraph
from panogs_ros.voxels.anchors import AnchorGrid, Anchors

DRIFT_FREE = 2.5  # ranges travelled, over which odometry's drift is too small to matter
_DRIFT = 0.1  # share of the way travelled: the largest drift that is searched for
_WINDOW = 0.5  # ranges: the largest drift that is searched for, however long the way
_WELL_SEEN = 0.5  # ranges; from farther, too little of a thing is seen to match it
_BESIDE = 5  # nodes on either side of the submap's node; the loop is tied to the one nearest to the sensor
_TOLERANCE = 1.5  # voxels; poses that agree this well are left as they are


def close_loop(graph: PoseGraph, submap_index: SubmapIndex, active: AnchorGrid, reach: float) -> bool:
    """Tries to match the active map with the nearest earlier pass. Returns whether any pose moved."""
    newest, here = len(graph) - 1, graph.placed(-1)[:3, 3]
    distances = graph.distances(newest)
    candidates = [entry for entry in submap_index.near(here, reach) if distances[entry.node] > DRIFT_FREE * reach]
    if not candidates:
        return False
    gaps = np.linalg.norm(graph.positions() - here, axis=1)
    nearest = min((entry.node for entry in candidates), key=gaps.__getitem__)
    same_pass = graph.distances(nearest) <= DRIFT_FREE * reach
    submaps = [entry.submap for entry in candidates if same_pass[entry.node]]
    here_from_map = rigid(translation=-here)
    old = np.concatenate([_well_seen(submap.anchors, here_from_map @ submap.pose, reach) for submap in submaps])
    new = _well_seen(active.anchors, here_from_map @ graph.correction, reach)
    window = min(_DRIFT * distances[nearest], _WINDOW * reach)
    if not (found := match(new, old, max(2 * active.voxel, 0.8 * reach / CELLS), window)):
        return False
    beside = range(max(nearest - _BESIDE, 0), min(nearest + _BESIDE + 1, newest))
    node = min(beside, key=gaps.__getitem__)
    if found.drift < _TOLERANCE * active.voxel:
        graph.tie(node, newest, graph.placed(newest))
        return False
    graph.tie(node, newest, rigid(translation=here) @ found.old_from_new @ here_from_map @ graph.placed(newest))
    submap_index.move(graph.solve())
    return True


def _well_seen(anchors: Anchors, pose: np.ndarray, reach: float) -> np.ndarray:
    """Returns the anchors that the sensor saw from nearby, moved by `pose`."""
    return transform(
        pose, anchors.points[np.linalg.norm(anchors.points - anchors.sensor_origins, axis=1) < _WELL_SEEN * reach]
    )
