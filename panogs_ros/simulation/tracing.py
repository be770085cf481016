"""Casts rays into a scene, for ranges or for colours."""

import math

import numpy as np

from panogs_ros.core.vectors import dot, inlined, row_of, serial
from panogs_ros.simulation.materials import surface
from panogs_ros.simulation.maths import Vector, along, grain, mix, noise, ramp, scale
from panogs_ros.simulation.shapes import MISS, intersect

HORIZON = 90.0  # metres; haze hides what is further
SUN = (-0.64, 0.48, 0.6)  # the direction towards it
HAZE = (0.66, 0.75, 0.86)  # linear RGB


@inlined
def _turn(axes: np.ndarray, v: Vector) -> Vector:
    return dot(row_of(axes, 0), v), dot(row_of(axes, 1), v), dot(row_of(axes, 2), v)


@inlined
def _without_zeros(ray: Vector) -> Vector:
    """Replaces zeros in a ray by a tiny number, since its components are used as divisors."""
    return ray[0] or 1e-12, ray[1] or 1e-12, ray[2] or 1e-12


@inlined
def _trace(scene: np.ndarray, origin: Vector, ray: Vector, time: float, nearest: float) -> tuple:
    """Gives the row of the first part within `nearest` or -1, its distance, and the point and normal in its frame."""
    ray = _without_zeros(ray)
    inverse = 1 / ray[0], 1 / ray[1], 1 / ray[2]
    found, point, normal, index = -1, ray, ray, 0
    while index < len(scene):
        part, start, end = scene[index], 0.0, nearest
        for axis in range(3):
            low = (part.low[axis] - origin[axis]) * inverse[axis]
            high = (part.high[axis] - origin[axis]) * inverse[axis]
            start, end = max(start, min(low, high)), min(end, max(low, high))
        if start > end:
            index += part.span
            continue
        if part.span == 1:
            x, y, z = _turn(part.axes, along(origin, (part.centre[0], part.centre[1], part.centre[2]), -1.0))
            source, direction = (x - part.speed * time, y, z), _without_zeros(_turn(part.axes, ray))
            distance, facing = intersect(part, source, direction, nearest)
            if distance < MISS:
                found, nearest, point, normal = index, distance, along(source, direction, distance), facing
        index += 1
    return found, nearest, point, normal


@inlined
def _sky(ray: Vector) -> Vector:
    height = max(ray[2], 0.0)
    u, v = ray[0] / (height + 0.2), ray[1] / (height + 0.2)
    clouds = noise(u, v, 9) + 0.35 * grain(u, v, 0.4, 0.01)
    blue = mix(HAZE, (0.16, 0.34, 0.78), ramp(height, -0.05, 0.45))
    return mix(blue, (0.9, 0.9, 0.92), ramp(clouds, 0.0, 0.6) * ramp(height, 0.0, 0.15))


@inlined
def _radiance(scene: np.ndarray, origin: Vector, ray: Vector, spread: float) -> Vector:
    total, weight = (0.0, 0.0, 0.0), 1.0
    for _ in range(2):  # what is seen, then what that mirrors
        index, distance, local, facing = _trace(scene, origin, ray, 0.0, HORIZON)
        if index < 0:
            return along(total, _sky(ray), weight)
        part, point = scene[index], along(origin, ray, distance)
        normal = _turn(part.axes.T, facing)
        cosine = abs(dot(normal, ray))
        albedo, gloss = surface(part, point, local, facing, 1e-6 + distance * spread / math.sqrt(cosine + 0.01))
        origin, sun, sky = along(point, normal, 0.01), max(dot(normal, SUN), 0.0), 0.55 + 0.1 * normal[2]
        if sun > 0 and _trace(scene, origin, SUN, 0.0, 25.0)[0] >= 0:
            sun = 0.0
            if point[2] < 0.01 and _trace(scene, origin, (0.0, 0.0, 1.0), 0.0, 1.0)[0] >= 0:  # under a car
                sky *= 0.3
        lit = albedo[0] * (0.92 * sky + 1.3 * sun), albedo[1] * (sky + 1.2 * sun), albedo[2] * (1.15 * sky + sun)
        mirrored = gloss + 0.6 * (1 - cosine) ** 5 if gloss else 0.0
        haze = ramp(distance, 0.45 * HORIZON, HORIZON)
        total = along(total, mix(scale(lit, 1 - mirrored), HAZE, haze), weight)
        weight *= mirrored * (1 - haze)
        if weight == 0:
            break
        ray = along(ray, normal, 2 * cosine)
    return total


@serial
def shade(scene: np.ndarray, origin: Vector, rays: np.ndarray, spread: float) -> np.ndarray:
    """The linear RGB colours [N, 3] that are seen along unit `rays` [N, 3], each `spread` radians wide."""
    colours = np.empty((len(rays), 3), np.float32)
    for n in range(len(rays)):
        colours[n, 0], colours[n, 1], colours[n, 2] = _radiance(scene, origin, row_of(rays, n), spread)
    return colours


@serial
def sense(scene: np.ndarray, origins: np.ndarray, rays: np.ndarray, times: np.ndarray) -> tuple:
    """Casts LiDAR rays, each at its own time after the scene's. Gives the row hit or -1, the range and reflectivity."""
    rows, ranges, reflectivities = np.empty(len(rays), np.int64), np.empty(len(rays)), np.zeros(len(rays))
    for n in range(len(rays)):
        origin, ray = row_of(origins, n), row_of(rays, n)
        rows[n], ranges[n], local, normal = _trace(scene, origin, ray, times[n], HORIZON)
        if rows[n] >= 0:
            albedo, _ = surface(scene[rows[n]], along(origin, ray, ranges[n]), local, normal, 0.003 * ranges[n] + 1e-6)
            reflectivities[n] = dot(albedo, (0.5, 0.4, 0.1))
    return rows, ranges, reflectivities
