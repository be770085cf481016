"""Adds the drift of odometry to true poses."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import from_rotvec, invert

_SCALE = 0.005  # the share by which each step is too long
_BIAS = np.array([0, 2e-5, 1e-4])  # radians a metre, about x, y and z
_NOISE = np.array([1e-4, 1e-4, 3e-4])  # radians over one metre
_SLIP = 0.005  # metres over one metre


def drifting(frames: Iterable[Frame], strength: float = 1.0, seed: int = 0) -> Iterator[Frame]:
    """Yields the frames with drifting poses. At a `strength` of 1, a loop ends off by about 1% of its length."""
    random, last, odometry_from_world = np.random.default_rng(seed), None, np.eye(4)
    for frame in frames:
        pose = frame.world_from_sensor
        assert pose is not None
        step = np.zeros(3) if last is None else (invert(last) @ pose)[:3, 3]
        metres, last = np.linalg.norm(step), pose
        turn = _BIAS * metres + random.normal(0, _NOISE) * np.sqrt(metres)
        shift = _SCALE * step + random.normal(0, _SLIP, 3) * np.sqrt(metres)
        error = from_rotvec(strength * turn, strength * shift)
        odometry_from_world = odometry_from_world @ pose @ error @ invert(pose)
        images = tuple(replace(i, world_from_sensor=odometry_from_world @ i.world_from_sensor) for i in frame.images)
        yield replace(frame, world_from_sensor=odometry_from_world @ pose, images=images)
