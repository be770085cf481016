"""Finds the areas of a map outdoors: connected patches of one class of ground, such as a stretch of road or a lawn."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.query.boxes import Boxes
from panogs_ros.query.places import within
from panogs_ros.query.scene import Candidate, Room
from panogs_ros.scene_graph import tuning
from panogs_ros.scene_graph.place import Place, outline_of

_MIDDLE = tuning.AREA_TILE // 2  # The origin lies in the middle of a tile, so the first street is not cut lengthwise.
_SAMPLES = 20  # cells of a patch that tell whether it is the floor of some rooms
_SEEN = 0.2  # the least share of the cells around a cell in which ground was seen; a LiDAR's rings leave gaps


def find_areas(known: LabelledMap, rooms: Sequence[Room] = ()) -> tuple[Place, ...]:
    """The areas that lie outside the rooms. Each is named by its class, and has no name if it is unlabelled."""
    names = {entry.id: entry.name.lower() for entry in known.vocabulary.classes}
    areas, rims = [], []
    for tile, (labels, heights) in sorted(_ground_tiles(known).items()):
        for label, mask in _patches(labels):
            if not (seen := mask & (labels >= 0)).any():
                continue
            corner, floor = (
                np.array(tile) * tuning.AREA_TILE - _MIDDLE,
                float(np.median(heights[seen]) + known.origin[2]),
            )
            outline = (outline_of(mask, 1) + corner) * tuning.AREA_CELL + known.origin[:2]
            cells = np.argwhere(seen)[:: seen.sum() // _SAMPLES + 1, ::-1] + corner
            if not (rooms and _lies_in(rooms, cells * tuning.AREA_CELL + known.origin[:2], floor)):
                score = float(np.mean(labels[seen] == label)) if label else 0.0
                areas.append(Place(names.get(label, ""), outline, floor, kind="area", score=score))
                rims.append(np.argwhere(mask & ~ndimage.binary_erosion(mask))[:, ::-1] + corner)
    return tuple(replace(area, neighbours=touched) for area, touched in zip(areas, _touching(rims), strict=True))


def _lies_in(rooms: Sequence[Room], places: np.ndarray, floor: float) -> bool:
    """Whether most of some [N, 2] places on the ground are in a room."""
    boxes = Boxes([Candidate(0, np.r_[place, floor + 1], np.ones(3), 0, 1) for place in places])
    return bool(np.max([within(boxes, room) for room in rooms], axis=0).mean() > tuning.LIKELY)


def _ground_tiles(known: LabelledMap) -> dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]:
    """For each tile that has ground, the class and the height of one anchor in each cell. The class is -1 if none."""
    side = tuning.AREA_TILE
    tiles: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = defaultdict(
        lambda: (np.full((side, side), -1, np.int32), np.zeros((side, side), np.float32))
    )
    ground_classes = [0, *(entry.id for entry in known.vocabulary.classes if entry.ground and not entry.thing)]
    for submap in known.contents.submaps:
        labels = known.labelling.predictions(submap).labels
        lying = (submap.objects.tops == 0)[submap.objects.of_segments] & np.isin(labels, ground_classes)
        rows = np.flatnonzero(lying[submap.segments] & ~submap.departed)
        points, labels = submap.points(rows), labels[submap.segments[rows]]
        (tile_x, tile_y), (x, y) = np.divmod(np.floor(points[:, :2] / tuning.AREA_CELL).astype(int).T + _MIDDLE, side)
        keys = tile_x + 1j * tile_y
        for key in np.unique(keys):
            (classes, heights), part = tiles[int(key.real), int(key.imag)], np.flatnonzero(keys == key)
            heights[y[part], x[part]] = points[part, 2]
            classes[y[part], x[part]] = classes[y[part], x[part]].clip(0)
            part = part[labels[part] > 0]  # What a camera saw counts for more than what none saw.
            classes[y[part], x[part]] = labels[part]
    return tiles


def _patches(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The class and the mask of each large patch in one tile."""
    classes = np.unique(labels[labels >= 0])
    shares = np.array([ndimage.uniform_filter((labels == one) * 1.0, tuning.AREA_SMOOTHING) for one in classes])
    commonest = np.where(shares.sum(0) >= _SEEN, classes[shares.argmax(0)], -1)
    for label in classes.tolist():
        pieces, _ = ndimage.label(commonest == label)
        sizes = np.bincount(pieces.ravel()) * tuning.AREA_CELL**2
        yield from ((label, pieces == piece) for piece in np.flatnonzero(sizes >= tuning.LEAST_AREA) if piece)


def _touching(rims: list[np.ndarray]) -> list[tuple[int, ...]]:
    """For each patch, given by the [N, 2] cells of its rim, the others that have a cell beside one of those."""
    if not rims:
        return []
    owners = np.repeat(np.arange(len(rims)), [len(rim) for rim in rims])
    pairs = owners[KDTree(np.concatenate(rims)).query_pairs(1, output_type="ndarray")]
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    return [
        tuple(np.union1d(pairs[pairs[:, 0] == n, 1], pairs[pairs[:, 1] == n, 0]).tolist()) for n in range(len(rims))
    ]
