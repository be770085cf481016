"""A drive round four streets, which comes back to where it began."""

from functools import cached_property
from typing import Any

import numpy as np

from panogs_ros.core.geometry import from_rotvec, rigid
from panogs_ros.simulation.layout import BLOCK, KERB, block, walker
from panogs_ros.simulation.materials import PAVEMENT, ROAD
from panogs_ros.simulation.parts import Material, group, part, transformed
from panogs_ros.simulation.street import Street
from panogs_ros.simulation.tracing import HORIZON

_CORNER = 20.0  # metres at either end of a side, which are not built on
_BEND = 11.5  # metres, the radius of the turns


class Circuit(Street):
    """A drive to the left round a square with `blocks` of the street on each side. With three, a lap is 500 m."""

    def __init__(self, frames: int, *, blocks: int = 3, **options: Any) -> None:
        super().__init__(frames, **options)
        self._blocks, self._half = blocks, blocks * BLOCK / 2 + _CORNER
        self.lap = 8 * (self._half - _BEND) + 2 * np.pi * _BEND

    def pose(self, time: float | np.ndarray) -> np.ndarray:
        """The street's weaving path, bent round the square. It starts in the middle of a side."""
        weave, straight = super().pose(time), self._half - _BEND
        side, along = np.divmod(weave[..., 0, 3], self.lap / 4)
        bend = np.clip((along - straight) / _BEND, 0, np.pi / 2)
        beyond = np.maximum(along - straight - _BEND * np.pi / 2, 0)
        weave[..., 0, 3] = 0
        line = _turns(bend)
        line[..., 0, 3] = np.minimum(along, straight) + _BEND * np.sin(bend)
        line[..., 1, 3] = _BEND * (1 - np.cos(bend)) + beyond - self._half
        return _turns(side * np.pi / 2) @ line @ weave

    def scene(self, time: float) -> np.ndarray:
        walkers = [
            transformed(walker(self.seed, index, time), pose) for index, pose in enumerate(self._world_from_blocks)
        ]
        return np.concatenate([self._standing, group(walkers)])

    @cached_property
    def _world_from_blocks(self) -> list[np.ndarray]:
        """The pose of each block. The street lays its blocks in one row, and each side takes a stretch of it."""
        starts = -(np.arange(4) + 0.5) * self._blocks * BLOCK
        sides = [_turns(side * np.pi / 2) @ rigid(None, np.array([x, -self._half, 0])) for side, x in enumerate(starts)]
        return [pose for pose in sides for _ in range(self._blocks)]

    @cached_property
    def _standing(self) -> np.ndarray:
        ground = [transformed(self._ground(), _turns(side * np.pi / 2)) for side in range(4)]
        blocks = [transformed(block(self.seed, index), pose) for index, pose in enumerate(self._world_from_blocks)]
        return np.concatenate([*ground, group(blocks)])

    def _ground(self) -> np.ndarray:
        """A quarter of the ground, which four turns make whole. Each strip lies between two distances from the road."""
        rings = [
            ("grass", Material.GRASS, -self._half, -PAVEMENT),
            ("sidewalk", Material.PAVING, -PAVEMENT, -ROAD),
            ("road", Material.ASPHALT, -ROAD, ROAD),
            ("sidewalk", Material.PAVING, ROAD, PAVEMENT),
            ("grass", Material.GRASS, PAVEMENT, HORIZON),
        ]
        parts = []
        for name, material, inner, outer in rings:
            width, length, top = outer - inner, 2 * self._half + inner + outer, 0 if name == "road" else KERB
            centre = width / 2, -length / 2, top - 0.5
            parts.append(part(name, centre, (length, width, 1), material=material, style=-self._half))
        return group(parts)


def _turns(yaws: float | np.ndarray) -> np.ndarray:
    return from_rotvec(np.multiply.outer(yaws, (0, 0, 1)))
