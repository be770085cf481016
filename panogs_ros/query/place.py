"""Narrows a query by place."""

from collections.abc import Sequence
from math import dist, isfinite

from panogs_ros.errors import InputError
from panogs_ros.map.results import Instance

Near = tuple[Sequence[float], float]  # a point of the world, and a radius in metres


def within(found: list[Instance], near: Near | None) -> list[Instance]:
    """Those whose centres are."""
    if near is None:
        return found
    point, radius = near
    if len(point) != 3 or not all(map(isfinite, point)) or not radius > 0:
        raise InputError(f"A place is three numbers and a radius above 0, and not {tuple(point)} and {radius}.")
    return [one for one in found if dist(one.center, point) <= radius]
