"""The parts of a simulated scene. A scene is a tree of bounding boxes in one array, so scenes join by concatenation."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from panogs_ros.core.geometry import transform

CLASSES = (
    "unlabelled", "road", "sidewalk", "grass", "building", "car", "tree", "bush", "pole", "bench", "person", "board",
)  # fmt: skip
LONGEST_SWEEP = 0.1  # seconds: how far a ray's time may be from the scene's


class Shape(IntEnum):
    """The geometry of a part, which shapes.py defines."""

    BOX = 0
    COLUMN = 1
    GABLE = 2
    CAR = 3
    WALKER = 4
    FOLIAGE = 5


class Material(IntEnum):
    """The surface of a part, which materials.py defines."""

    PLAIN = 0
    ASPHALT = 1
    PAVING = 2
    GRASS = 3
    FACADE = 4
    TILES = 5
    BARK = 6
    LEAVES = 7
    CAR = 8
    CLOTHES = 9
    CHECKERS = 10


PART = np.dtype(
    [
        ("low", float, 3),  # bounds in the world
        ("high", float, 3),
        ("span", int),  # the rows of this subtree: 1 for a part, more for a group
        ("centre", float, 3),
        ("axes", float, (3, 3)),  # part_from_world
        ("half", float, 3),
        ("speed", float),  # along the part's own x
        ("shape", int),
        ("material", int),
        ("colour", float, 3),  # linear RGB
        ("style", float),  # a variant of the shape or material
        ("label", int),
        ("instance", int),
    ]
)


def part(
    name: str,
    centre: ArrayLike,
    size: ArrayLike,
    shape: Shape = Shape.BOX,
    material: Material = Material.PLAIN,
    colour: ArrayLike = (0.5, 0.5, 0.5),
    *,
    rotation: np.ndarray | None = None,
    style: float = 0.0,
    speed: float = 0.0,
    instance: int = 0,
) -> np.ndarray:
    """A scene of one part, of the class `name`."""
    rotation = np.eye(3) if rotation is None else rotation
    middle, half = np.asarray(centre), np.asarray(size) / 2
    reach = np.abs(rotation) @ half + speed * LONGEST_SWEEP
    geometry = middle - reach, middle + reach, 1, middle, rotation.T, half, speed, shape
    return np.array([(*geometry, material, colour, style, CLASSES.index(name), instance)], PART)


def group(scenes: list[np.ndarray]) -> np.ndarray:
    """Nests scenes in boxes, so that a ray skips most of them."""
    if len(scenes) == 1:
        return scenes[0]
    lows, highs = (np.array([scene[0][bound] for scene in scenes]) for bound in ("low", "high"))
    if len(scenes) > 4:
        centres = lows + highs
        order = np.argsort(centres[:, np.ptp(centres, axis=0).argmax()])
        scenes = [group([scenes[index] for index in side]) for side in np.array_split(order, 2)]
    rows = np.concatenate([np.zeros(1, PART), *scenes])
    rows["low"][0], rows["high"][0], rows["span"][0] = lows.min(0), highs.max(0), len(rows)
    return rows


def transformed(scene: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Moves a scene by a pose. The rotation must be by right angles, so that the bounding boxes stay tight."""
    moved, corners = scene.copy(), [transform(pose, scene[bound]) for bound in ("low", "high")]
    moved["low"], moved["high"] = np.minimum(*corners), np.maximum(*corners)
    moved["centre"], moved["axes"] = transform(pose, scene["centre"]), scene["axes"] @ pose[:3, :3].T
    return moved
