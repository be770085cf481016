"""Finds the rooms of a map and names them."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from panogs_ros.core.groups import grouping, unit
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.scene_graph import tuning
from panogs_ros.scene_graph.doorways import split_at_doorways
from panogs_ros.scene_graph.floor_plan import FloorPlan, draw_plan
from panogs_ros.scene_graph.naming import name_rooms
from panogs_ros.scene_graph.place import Place, outline_of
from panogs_ros.scene_graph.storeys import Storey, find_storeys

_LANGUAGE_STEP = 7  # every so many anchors tell what a room looks like; their neighbours share their segments


def find_rooms(known: LabelledMap) -> tuple[Place, ...]:
    """The rooms of a map, storey by storey, and the largest of a storey first. A map made outdoors has none."""
    rooms: list[Place] = []
    features = []
    for storey in find_storeys(known.contents):
        if (plan := draw_plan(storey, known.contents.metadata.voxel)) is None:
            continue
        grid, doorways = _room_grid(plan, storey)
        first = len(rooms) - 1
        for number, window in enumerate(ndimage.find_objects(grid), 1):
            outline = _outline(grid, number, window, plan.cell) * plan.cell + plan.corner + known.origin[:2]
            neighbours = tuple(sorted(first + a + b - number for a, b in doorways if number in (a, b)))
            rooms.append(Place("", outline, float(plan.floor + known.origin[2]), neighbours=neighbours))
        if grid.any():
            features.extend(_mean_features(storey, plan, grid))
    if not rooms:
        return ()
    names = name_rooms(rooms, features, known.instances(), known.encoder)
    return tuple(replace(room, name=name, score=score) for room, (name, score) in zip(rooms, names, strict=True))


def _room_grid(plan: FloorPlan, storey: Storey) -> tuple[np.ndarray, list[list[int]]]:
    """A grid of room numbers from 1, which reaches into the walls, and the pairs of rooms that are connected."""
    regions, doorways = split_at_doorways(plan)
    count = regions.max() + 1
    areas, floors = (np.bincount(regions[m], minlength=count) * plan.cell**2 for m in (plan.space, plan.seen_floor))
    outdoors = storey.outdoors[np.abs(storey.outdoors[:, 2] - storey.sensor_height) < tuning.STOREY_GAP / 2]
    inside, outside = (np.bincount(plan.look_up(regions, at), minlength=count) for at in (storey.indoors, outdoors))
    # A ceiling is not seen everywhere. What was only looked into needs a floor, which a view through a window lacks.
    real = (inside > outside / 3) | ((floors > tuning.LEAST_ROOM) & (not len(outdoors)))
    kept = np.flatnonzero(real & (areas > tuning.LEAST_ROOM))
    numbers = np.zeros(count, np.int32)
    numbers[kept[np.argsort(-areas[kept], kind="stable")]] = np.arange(1, len(kept) + 1)
    distances, nearest = ndimage.distance_transform_edt(regions == 0, return_indices=True)
    reached = plan.space | (plan.walls & (distances * plan.cell <= tuning.WALL_DEPTH + plan.swelling))
    pairs = numbers[np.array(doorways, int).reshape(-1, 2)]
    return numbers[regions[tuple(nearest)]] * reached, pairs[pairs.all(1)].tolist()


def _outline(grid: np.ndarray, number: int, window: tuple[slice, slice], cell: float) -> np.ndarray:
    """[N, 2] the corners of a room, in cells. It is a rectangle if that fits and takes nothing from another room."""
    part, side = np.pad(grid[window], 1), 2 * round(tuning.RAGGED / cell) + 1
    mask = (part == number).astype(np.uint8)
    # Thin spurs are glimpses through doors and windows.
    if (
        opened := cv2.morphologyEx(mask, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
    ).any():
        mask = opened
    corners = cv2.boxPoints(cv2.minAreaRect(outline_of(mask, 0).astype(np.float32))).astype(float)
    rectangle = cv2.fillConvexPoly(np.zeros_like(mask), corners.astype(np.int32), 1)
    covered = part[ndimage.binary_erosion(rectangle, iterations=side // 2)]
    taken = np.count_nonzero((covered > 0) & (covered != number)) * cell**2
    if mask.sum() < tuning.RECTANGULAR * cv2.contourArea(corners.astype(np.float32)) or taken > tuning.LEAST_ROOM / 2:
        corners = outline_of(mask, tuning.RAGGED / cell)
    return corners + np.array([window[1].start, window[0].start]) - 1


def _mean_features(storey: Storey, plan: FloorPlan, grid: np.ndarray) -> list[np.ndarray | None]:
    """For each room, the [D] mean language feature of what the cameras saw in it. None if they saw no room."""
    sums = []
    for submap, rows, points, _ in storey.anchors():
        rows, regions = rows[::_LANGUAGE_STEP], submap.regions
        rooms = grouping(plan.look_up(grid, points[::_LANGUAGE_STEP]), np.sqrt(submap.evidence[rows]), grid.max() + 1)
        if regions.evidence.any():
            sums.append(rooms @ unit(regions.codes)[submap.segments[rows]] @ regions.basis)
    return list(unit(np.sum(sums, axis=0)[1:])) if sums else [None] * grid.max()
