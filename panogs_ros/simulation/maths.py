"""Vectors as tuples, which numba keeps in registers, and repeatable noise."""

import math

from panogs_ros.core.vectors import dot, inlined

Vector = tuple[float, float, float]


@inlined
def scale(a: Vector, factor: float) -> Vector:
    """The vector times a number."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def along(origin: Vector, direction: Vector, distance: float) -> Vector:
    """The point at `distance` along a ray."""
    return origin[0] + distance * direction[0], origin[1] + distance * direction[1], origin[2] + distance * direction[2]


@inlined
def unit(a: Vector) -> Vector:
    """The vector with a length of 1."""
    return scale(a, 1 / math.sqrt(dot(a, a) + 1e-30))


@inlined
def mix(a: Vector, b: Vector, share: float) -> Vector:
    """Blends linearly from `a`, at a `share` of 0, to `b` at 1."""
    return along(scale(a, 1 - share), b, share)


@inlined
def ramp(value: float, start: float, end: float) -> float:
    """Rises smoothly from 0 at `start` to 1 at `end`."""
    x = min(max((value - start) / (end - start), 0.0), 1.0)
    return x * x * (3 - 2 * x)


@inlined
def chance(i: int, j: int, k: int) -> float:
    """A pseudo-random number in [0, 1) that depends only on the grid cell."""
    bits = (i * 374761393 + j * 668265263 + k * 1440662683) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 13)) * 1274126177) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 16)) * 1103515245) & 0xFFFFFFFF
    return (bits >> 8) / 2**24


@inlined
def noise(u: float, v: float, layer: int) -> float:
    """Smooth noise in [-0.5, 0.5], with features one unit wide."""
    i, j = math.floor(u), math.floor(v)
    a, b = ramp(u - i, 0.0, 1.0), ramp(v - j, 0.0, 1.0)
    near = chance(i, j, layer) * (1 - a) + chance(i + 1, j, layer) * a
    far = chance(i, j + 1, layer) * (1 - a) + chance(i + 1, j + 1, layer) * a
    return near * (1 - b) + far * b - 0.5


@inlined
def grain(u: float, v: float, size: float, blur: float) -> float:
    """Noise of `size` metres and finer. Detail under `blur`, a pixel's footprint, would alias and is left out."""
    total = 0.0
    for layer in range(4):
        if size < blur:
            break
        total += noise(u / size, v / size, layer) * ramp(size, blur, 2 * blur)
        size *= 0.31
    return total
