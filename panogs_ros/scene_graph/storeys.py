"""Finds where the sensor was indoors, and sorts those places into the storeys of buildings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from panogs_ros.language.vocabulary import Vocabulary, load_vocabulary
from panogs_ros.map.map_data import MapData
from panogs_ros.map.submap import Submap
from panogs_ros.scene_graph import tuning

_CEILING_CELL = 0.25  # metres; the area of a ceiling is counted in such cells
_HEIGHT_STEP = 0.05  # metres; the floor is looked for at such steps


@dataclass(frozen=True, eq=False)
class Storey:
    """One storey of one building. Its coordinates are the map's, which count from the map's origin."""

    indoors: np.ndarray  # [N, 3] the places where the sensor was on it
    outdoors: np.ndarray  # [M, 3] the places of the whole path that are not known to be indoors
    sensor_height: float  # the sensor's usual z
    submaps: tuple[Submap, ...]  # of the whole map

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest x and y that can belong to it."""
        return self.indoors[:, :2].min(0) - tuning.SIGHT, self.indoors[:, :2].max(0) + tuning.SIGHT

    def anchors(self) -> Iterator[tuple[Submap, np.ndarray, np.ndarray, np.ndarray]]:
        """For each submap, the anchors seen from this storey: their rows, points and sensor origins."""
        low, high = self.bounds
        for submap in self.submaps:
            if submap.reaches(np.r_[(low + high) / 2, self.sensor_height], float(np.linalg.norm(high - low)) / 2):
                placed = submap.placed_anchors()
                (x, y, _), rise = placed.points.T, placed.sensor_origins[:, 2] - self.sensor_height
                inside = (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])
                rows = np.flatnonzero(inside & (np.abs(rise) < tuning.STOREY_GAP / 2) & ~submap.departed)
                if len(rows):
                    yield submap, rows, placed.points.take(rows, 0), placed.sensor_origins.take(rows, 0)

    def floor(self) -> float | None:
        """The z of the lowest full layer of points below the sensor, or None if there is no point below it."""
        edges = self.sensor_height + np.arange(-tuning.SENSOR_HEIGHT, 0, _HEIGHT_STEP)
        counts = np.zeros(len(edges) - 1)
        for _, _, points, _ in self.anchors():
            counts += np.histogram(points[:, 2], len(counts), (edges[0], edges[-1]))[0]
        if not counts.any():
            return None
        layers = ndimage.gaussian_filter1d(counts, 1, mode="constant")
        peaks = (layers >= tuning.FLOOR_SHARE * layers.max()) & (layers == ndimage.maximum_filter1d(layers, 5))
        return float(edges[peaks.argmax()] + _HEIGHT_STEP / 2)


def find_storeys(contents: MapData) -> Iterator[Storey]:
    """The storeys on which the sensor was, each building's from the lowest up. There is none outdoors."""
    path = contents.trajectory.poses[:, :3, 3] - contents.metadata.origin
    path = path[np.sort(np.unique(np.floor(path / tuning.PATH_STEP), axis=0, return_index=True)[1])]
    inside = np.ones(len(path), bool) if _is_indoor_map(contents) else _under_ceiling(path, contents.submaps)
    if not inside.any():
        return
    tree = KDTree(path[inside, :2])
    count, buildings = connected_components(tree.sparse_distance_matrix(tree, tuning.BUILDING_GAP), directed=False)
    for places in (path[inside][buildings == building] for building in range(count)):
        for height in sorted(_usual_heights(places[:, 2])):
            near = np.abs(places[:, 2] - height) < tuning.STOREY_GAP / 2
            yield Storey(places[near], path[~inside], height, contents.submaps)


def _is_indoor_map(contents: MapData) -> bool:
    """Whether the classes, or else a depth camera, say that all of the map is indoors."""
    names = {entry.name.lower() for entry in contents.vocabulary.classes}
    indoor, outdoor = (names & _ground_words(load_vocabulary(name)) for name in ("indoor", "outdoor"))
    return not outdoor and (bool(indoor) or contents.metadata.sensor == "depth")


def _ground_words(vocabulary: Vocabulary) -> set[str]:
    return {text for entry in vocabulary.classes if entry.ground for text in entry.texts}


def _under_ceiling(path: np.ndarray, submaps: tuple[Submap, ...]) -> np.ndarray:
    """[N] whether each place of the path has a level surface above it."""
    covered, (lowest, highest) = np.zeros(len(path), bool), tuning.CEILING_HEIGHTS
    for submap in submaps:
        near = np.flatnonzero(np.linalg.norm(path - submap.sphere[:3], axis=1) < submap.sphere[3])
        anchors = submap.placed_anchors()
        rise = anchors.points[:, 2] - anchors.sensor_origins[:, 2]
        high = anchors.take((rise > lowest) & (rise < highest) & ~submap.departed)
        tree = KDTree(high.points[:, :2], balanced_tree=False, compact_nodes=False)
        for place in near[~covered[near]]:
            rows = tree.query_ball_point(path[place, :2], tuning.CEILING_RADIUS)
            above, seen_from = high.points[rows] - path[place], high.sensor_origins[rows, 2] - path[place, 2]
            if len(above := above[(above[:, 2] > lowest) & (np.abs(seen_from) < tuning.STOREY_GAP / 2)]):
                layer = np.bincount((above[:, 2] / tuning.LAYER).astype(int)).argmax() + 0.5
                level = np.abs(above[:, 2] - layer * tuning.LAYER) < tuning.LAYER
                cells = np.floor(above[:, :2] / _CEILING_CELL) @ (1, 1j)
                # Leaves have more leaves above and below them, and a ceiling has nothing.
                covered[place] = len(np.setdiff1d(cells[level], cells[~level])) * _CEILING_CELL**2 > tuning.CEILING_AREA
    return covered


def _usual_heights(heights: np.ndarray) -> Iterator[float]:
    """The heights at which most of the path lies, one for each storey."""
    heights = np.sort(heights)
    while len(heights):
        ends = np.searchsorted(heights, heights + tuning.STOREY_GAP / 2)
        start = (ends - np.arange(len(heights))).argmax()
        yield (usual := float(np.median(heights[start : ends[start]])))
        heights = heights[np.abs(heights - usual) > tuning.STOREY_GAP]
