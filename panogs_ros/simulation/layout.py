"""The street: an endless row of seeded blocks along x, with the road's surface at z = 0."""

from functools import lru_cache
from itertools import cycle

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.simulation.materials import PAVEMENT, ROAD, STOREY
from panogs_ros.simulation.parts import Material, Shape, group, part
from panogs_ros.simulation.shapes import CAR_SIZE, WALKER_SIZE
from panogs_ros.simulation.tracing import HORIZON

BLOCK, KERB, WALKING_SPEED = 30.0, 0.14, 1.3  # a block's length and the kerb's height in metres; m/s
IDS_PER_BLOCK = 64
PAINTS = [(0.5, 0.015, 0.015), (0.02, 0.08, 0.36), (0.62, 0.62, 0.62), (0.02, 0.02, 0.025), (0.22, 0.24, 0.26)]
BRICKS = [(0.33, 0.09, 0.05), (0.24, 0.1, 0.065), (0.42, 0.2, 0.1)]
PLASTERS = [(0.68, 0.6, 0.42), (0.66, 0.65, 0.6), (0.6, 0.45, 0.33)]
IRON, WOOD = (0.045, 0.05, 0.05), (0.3, 0.14, 0.055)
ABOUT_TURN = np.diag([-1.0, -1.0, 1.0])


def _car(x: float, side: int, paint: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rotation = Rotation.from_euler("z", np.pi * (side > 0) + rng.normal(0, 0.02)).as_matrix()
    centre = x, side * (ROAD - 1.1), CAR_SIZE[2] / 2
    return part("car", centre, CAR_SIZE, Shape.CAR, Material.CAR, paint, rotation=rotation, style=rng.random())


def _foliage(name: str, centre: tuple, size: tuple, rng: np.random.Generator) -> np.ndarray:
    green = rng.uniform((0.07, 0.16, 0.02), (0.14, 0.24, 0.04))
    return part(name, centre, size, Shape.FOLIAGE, Material.LEAVES, green, style=rng.random())


def _tree(x: float, side: int, rng: np.random.Generator) -> np.ndarray:
    y, width, fork = side * (PAVEMENT + rng.uniform(1.4, 2.2)), rng.uniform(4.6, 6.2), rng.uniform(2.0, 2.6)
    bark = Shape.COLUMN, Material.BARK, (0.14, 0.095, 0.06)
    parts = [part("tree", (x, y, fork / 2 + 0.5), (0.5, 0.5, fork + 1), *bark)]
    for heading in rng.uniform(0, 2) + np.array([0, 2.1, 4.2]):
        lean = Rotation.from_euler("yz", (0.6, heading)).as_matrix()
        parts.append(part("tree", lean[:, 2] + (x, y, fork - 0.2), (0.22, 0.22, 2), *bark, rotation=lean))
    return group([*parts, _foliage("tree", (x, y, fork + 0.45 * width), (width, width, width), rng)])


def _building(x: float, width: float, side: int, rng: np.random.Generator) -> np.ndarray:
    y, height, style = side * rng.uniform(18, 19.5), STOREY * rng.integers(2, 5) + 0.3, rng.random()
    wall = rng.choice(BRICKS if style < 0.65 else PLASTERS)
    parts = [
        part("building", (x, y, height / 2), (width, 9, height), Shape.BOX, Material.FACADE, wall, style=style),
        part("building", (x, y, height + 0.12), (width + 0.6, 9.6, 0.3), colour=(0.6, 0.58, 0.54)),
    ]
    if height < 10:
        roof = Shape.GABLE, Material.TILES, (0.13, 0.075, 0.06)
        parts.append(part("building", (x, y, height + 1.8), (width + 0.5, 9.6, 3.1), *roof))
    return group(parts)


def _lamp(x: float, side: int) -> np.ndarray:
    y = side * (ROAD + 0.5)
    return group(
        [
            part("pole", (x, y, 3), (0.2, 0.2, 6), Shape.COLUMN, colour=(0.2, 0.21, 0.22)),
            part("pole", (x, y, 0.5), (0.3, 0.3, 1), Shape.COLUMN, colour=IRON),
            part("pole", (x, y - 0.6 * side, 5.95), (0.07, 1.3, 0.07), colour=(0.2, 0.21, 0.22)),
            part("pole", (x, y - 1.4 * side, 5.92), (0.28, 0.7, 0.14), colour=(0.55, 0.55, 0.55)),
        ]
    )


def _bench(x: float, side: int) -> np.ndarray:
    y = side * (PAVEMENT - 0.4)
    boxes: list[tuple] = [((0, depth, 0.45), (1.8, 0.12, 0.04), WOOD) for depth in (-0.16, 0, 0.16)]
    boxes += [((0, 0.26, height), (1.8, 0.04, 0.11), WOOD) for height in (0.59, 0.74, 0.89)]
    for end in (-0.82, 0.82):
        boxes += [((end, -0.22, 0.32), (0.06, 0.06, 0.64), IRON), ((end, 0.3, 0.47), (0.06, 0.06, 0.94), IRON)]
        boxes += [((end, 0.03, height), (0.06, 0.56, 0.05), IRON) for height in (0.41, 0.65)]
    return group([part("bench", (x + a, y + side * b, KERB + c), size, colour=rgb) for (a, b, c), size, rgb in boxes])


def _first_id(index: int) -> int:
    """The first instance id of a block. Ids must fit the 16 bits of a label file, so they repeat after 30 km."""
    return 1 + (index + 8) % 1000 * IDS_PER_BLOCK


@lru_cache(maxsize=32)
def block(seed: int, index: int) -> np.ndarray:
    """The static parts of one block: parked cars, trees, lamps, benches, buildings and bushes."""
    rng, start = np.random.default_rng([seed, index % 2**32]), index * BLOCK
    things, stuff, paints = [], [], cycle(rng.permutation(PAINTS))
    for side in (-1, 1):
        cars = start + np.array([4, 11.5, 19, 26]) + rng.uniform(-0.7, 0.7, 4)
        things += [_car(x, side, next(paints), rng) for x in rng.permutation(cars)[: rng.integers(2, 4)]]
        things += [_tree(start + x + rng.uniform(-2.5, 2.5), side, rng) for x in (7 + 2 * side, 22 + 2 * side)]
        things += [_lamp(start + 15 + 7.5 * side, side), _bench(start + rng.uniform(13, 17), side)]
        split = rng.uniform(12, 18)
        for x, plot in ((split / 2, split), ((split + BLOCK) / 2, BLOCK - split)):
            stuff.append(_building(start + x, plot - rng.uniform(1, 4), side, rng))
            stuff.append(_foliage("bush", (start + x + rng.choice([-3.5, 4]), side * 12.6, 0.6), (3, 1.8, 1.8), rng))
    for number, thing in enumerate(things, _first_id(index) + 1):
        thing["instance"] = number
    return group(things + stuff)


def walker(seed: int, index: int, time: float) -> np.ndarray:
    """The pedestrian of one block, who walks up and down its pavement."""
    rng, beat = np.random.default_rng([seed, index % 2**32, 1]), BLOCK - 4
    walked = (rng.uniform(8, 14) + beat + WALKING_SPEED * time) % (2 * beat) - beat
    centre = index * BLOCK + 2 + beat - abs(walked), (-1) ** (index + 1) * (ROAD + 1.25), KERB + WALKER_SIZE[2] / 2
    look = WALKER_SIZE, Shape.WALKER, Material.CLOTHES, rng.choice(PAINTS[:3])
    heading, stride = ABOUT_TURN if walked > 0 else None, np.sin(4.5 * walked)
    return part("person", centre, *look, rotation=heading, style=stride, speed=WALKING_SPEED, instance=_first_id(index))


def street_scene(seed: int, x: float, time: float) -> np.ndarray:
    """All that can be seen from `x` metres along the street. Near things come first, which makes tracing faster."""
    far, paved = 2 * HORIZON, PAVEMENT - ROAD
    rows = [part("road", (x, 0, -0.5), (far, 2 * ROAD, 1), material=Material.ASPHALT)]
    for side in (-1, 1):
        y = side * (ROAD + paved / 2)
        rows.append(part("sidewalk", (x, y, 0), (far, paved, 2 * KERB), material=Material.PAVING))
        rows.append(part("grass", (x, side * (PAVEMENT + HORIZON), 0), (far, far, 2 * KERB), material=Material.GRASS))
    here, reach = int(x // BLOCK), int(HORIZON // BLOCK)
    for step in sorted(range(-reach, reach + 1), key=abs):
        rows.append(group([block(seed, here + step), walker(seed, here + step, time)]))
    return np.concatenate(rows)
