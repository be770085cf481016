"""Intersects a ray with a part, in the part's own frame. Curved shapes are signed distance functions."""

import math

import numpy as np

from panogs_ros.core.vectors import dot, inlined
from panogs_ros.simulation.maths import Vector, along, chance, noise, scale, unit
from panogs_ros.simulation.parts import Shape

MISS = 1e9  # the distance of a ray that hits nothing
CAR_SIZE = (4.5, 1.9, 1.5)  # metres
WALKER_SIZE = (1.0, 0.7, 1.8)  # metres
AXLE, TYRE = 1.36, 0.33  # metres: from a car's centre to each axle, and a wheel's radius


@inlined
def _length(a: float, b: float) -> float:
    return math.sqrt(a * a + b * b)


@inlined
def _rounded(a: float, b: float, radius: float) -> float:
    """The intersection of two solids, with its edge rounded."""
    overlap = max(radius - abs(a - b), 0.0)
    return max(a, b) + overlap * overlap / (4 * radius)


@inlined
def cabin_faces(x: float, y: float, z: float, style: float) -> tuple[float, float, float, float]:
    """Distances to a car's windscreen, rear window, side and roof. Low styles are saloons, high ones hatchbacks."""
    bow = 0.16 * y * y
    front = 0.53 * (x + bow - 1.22) + 0.85 * (z - 0.92)
    rear = 0.8 * (bow - x - 2.15) + 0.6 * (z - 0.92) if style > 0.5 else 0.55 * (bow - x - 1.7) + 0.83 * (z - 0.95)
    return front, rear, 0.94 * (y - 0.84) + 0.33 * (z - 0.92), z - 1.48 + 0.035 * (x + 0.35) ** 2 + 0.07 * y * y


@inlined
def _car(x: float, y: float, z: float, style: float) -> float:
    top = z - 0.97 + 0.085 * max(x - 0.8, 0.0) ** 2 + 0.05 * y * y
    bulge = 0.3 * (z - 0.55) ** 2
    body = _rounded(_rounded(abs(x) - 2.24 + 0.16 * y * y + bulge, y - 0.89 + bulge, 0.4), top, 0.16)
    front, rear, side, roof = cabin_faces(x, y, z, style)
    cabin = max(_rounded(_rounded(max(front, rear), roof, 0.12), side, 0.1), 0.85 - z)
    hub = _length(abs(x) - AXLE, z - TYRE)
    body = max(_rounded(body, 0.19 - z, 0.08), min(TYRE + 0.06 - hub, y - 0.55))
    wheel = _rounded(hub - TYRE, abs(y - 0.76) - 0.12, 0.06)
    mirror = _length(_length(1.4 * (x - 0.78), 0.8 * (y - 0.86)), z - 1.0) - 0.07
    return min(-_rounded(-body, -cabin, 0.04), wheel, mirror)


@inlined
def _limb(p: Vector, start: Vector, end: Vector, radius: float) -> float:
    offset, axis = along(p, start, -1.0), along(end, start, -1.0)
    gap = along(offset, axis, -min(max(dot(offset, axis) / dot(axis, axis), 0.0), 1.0))
    return math.sqrt(dot(gap, gap)) - radius


@inlined
def _walker(x: float, y: float, z: float, stride: float) -> float:
    p, swing = (x, abs(y), z), stride if y > 0 else -stride
    knee, foot = (0.2 * swing + 0.04, 0.1, 0.5), (0.33 * swing - 0.02, 0.1, 0.06)
    elbow, hand = (-0.12 * swing - 0.02, 0.25, 1.13), (0.07 - 0.24 * swing, 0.25, 0.86)
    leg = min(_limb(p, (0.0, 0.09, 0.9), knee, 0.083), _limb(p, knee, foot, 0.06))
    shoe = _limb(p, foot, along(foot, (1.0, 0.0, -0.1), 0.13), 0.045)
    arm = min(_limb(p, (0.0, 0.19, 1.41), elbow, 0.052), _limb(p, elbow, hand, 0.04))
    torso = _limb(p, (0.0, 0.05, 0.98), (0.0, 0.08, 1.37), 0.12)
    head = min(_limb(p, (0.02, 0.0, 1.63), (0.01, 0.0, 1.69), 0.092), _limb(p, (0.0, 0.0, 1.4), (0.0, 0.0, 1.6), 0.05))
    return min(leg, shoe, arm, torso, head)


@inlined
def _distance(shape: int, half: Vector, style: float, p: Vector) -> float:
    x, y, z = p
    if shape == Shape.CAR:
        return _car(x, abs(y), z + half[2], style)
    if shape == Shape.WALKER:
        return _walker(x, y, z + half[2], style)
    if shape == Shape.GABLE:
        slope = (2 * half[2] * abs(y) + half[1] * (z - half[2])) / _length(2 * half[2], half[1])
        return max(slope, abs(x) - half[0], -z - half[2])
    return max(_length(x, y) - half[0] * (0.85 - 0.15 * z / half[2]), abs(z) - half[2])  # a tapering column


@inlined
def _march(shape: int, half: Vector, style: float, origin: Vector, ray: Vector, t: float, end: float) -> tuple:
    for _ in range(64):
        p = along(origin, ray, t)
        gap = _distance(shape, half, style, p)
        if gap < 1e-3:
            x = _distance(shape, half, style, (p[0] + 1e-3, p[1], p[2]))
            y = _distance(shape, half, style, (p[0], p[1] + 1e-3, p[2]))
            z = _distance(shape, half, style, (p[0], p[1], p[2] + 1e-3))
            return t, unit((x - gap, y - gap, z - gap))
        t += 0.9 * gap
        if t > end:
            break
    return MISS, ray


@inlined
def _leaves(half: Vector, style: float, origin: Vector, ray: Vector, t: float, end: float) -> tuple:
    """Intersects a ray with foliage: a lumpy ellipsoid of cells, each of which may hold one tilted leaf."""
    size, seed = 0.05 + 0.045 * half[2], int(style * 1e4)
    while t < end:
        p = scale(along(origin, ray, t + 1e-6), 1 / size)
        i, j, k = math.floor(p[0]), math.floor(p[1]), math.floor(p[2])
        centre = scale((i + 0.5, j + 0.5, k + 0.5), size)
        x, y, z = centre[0] / half[0], centre[1] / half[1], centre[2] / half[2]
        radius = math.sqrt(x * x + y * y + z * z)
        if radius < 1 and chance(i, j, k + seed) < 4 * (
            0.88 - radius + 0.5 * noise(3 * x + 2 * z, 3 * y - 2 * z, seed)
        ):
            tilt = chance(j, k, i) - 0.5, chance(k, i, j) - 0.5, chance(i, k, j) - 0.3
            normal = unit(along(tilt, (x, y, z), 0.4))
            facing = dot(normal, ray)
            hit = dot(normal, along(centre, origin, -1.0)) / (facing + 1e-12)
            offset = along(along(origin, ray, hit), centre, -1.0)
            if t < hit < end and dot(offset, offset) < 0.25 * size * size:
                return hit, scale(normal, -math.copysign(1.0, facing))
        t += 1e-6 + size * min(
            ((ray[0] > 0) + i - p[0]) / ray[0], ((ray[1] > 0) + j - p[1]) / ray[1], ((ray[2] > 0) + k - p[2]) / ray[2]
        )
    return MISS, ray


@inlined
def intersect(part: np.void, origin: Vector, ray: Vector, limit: float) -> tuple:
    """The distance to the part along a ray with no zero component, or MISS, and the normal there."""
    half = part["half"][0], part["half"][1], part["half"][2]
    start, end, face = 0.0, limit, -1
    for axis in range(3):
        middle, reach = -origin[axis] / ray[axis], half[axis] / abs(ray[axis])
        if middle - reach > start:
            start, face = middle - reach, axis
        end = min(end, middle + reach)
    if start > end:
        return MISS, ray
    if part["shape"] == Shape.BOX:
        return start, scale((1.0 * (face == 0), 1.0 * (face == 1), 1.0 * (face == 2)), -math.copysign(1.0, ray[face]))
    if part["shape"] == Shape.FOLIAGE:
        return _leaves(half, part["style"], origin, ray, start, end)
    return _march(part["shape"], half, part["style"], origin, ray, start, end)
