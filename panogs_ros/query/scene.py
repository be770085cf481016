"""What grounding needs to know of a map: candidate objects, rooms, and where the robot is and was."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from panogs_ros.map.results import Instance
from panogs_ros.query.question import Attribute


@dataclass(frozen=True, eq=False)
class Candidate:
    """An object in an upright box, with the probability that it is real and is what the noun names."""

    id: Hashable  # the same object has the same id under every noun
    center: np.ndarray  # [3], metres
    size: np.ndarray  # [3], metres
    yaw: float
    probability: float
    # The probability that it has a colour, a material or a shape, or None where that cannot be told.
    has: Callable[[Attribute], float | None] | None = None
    instance: Instance | None = None  # what the map answers with, if this is chosen


@dataclass(frozen=True, eq=False)
class Room:
    """A room or an area. One without a name still tells where the walls, the corners and the floor are."""

    name: str
    outline: np.ndarray  # [N, 2], the corners of a polygon, in order
    floor: float = 0.0  # its height, in metres
    score: float = 1.0  # the chance that its name is right


@dataclass(frozen=True, eq=False)
class Scene:
    """`find` gives the candidates for a noun. For the noun "" it gives all the objects of the map."""

    find: Callable[[str], Sequence[Candidate]]
    pose: np.ndarray | None = None  # [4, 4] world_from_robot, with x ahead and y to the left
    path: np.ndarray | None = None  # [N, 3] positions of the robot, in the order of travel
    rooms: Sequence[Room] = ()
    find_target: Callable[[str], Sequence[Candidate]] | None = None  # in place of `find`, for what is asked for
