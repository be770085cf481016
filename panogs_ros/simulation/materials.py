"""What each surface looks like: its linear RGB albedo, and how much it mirrors when seen head-on."""

import math

import numpy as np

from panogs_ros.core.vectors import inlined
from panogs_ros.simulation.maths import Vector, chance, grain, mix, noise, ramp, scale
from panogs_ros.simulation.parts import Material
from panogs_ros.simulation.shapes import AXLE, TYRE, cabin_faces

Surface = tuple[Vector, float]
ROAD, PAVEMENT = 5.4, 8.0  # metres that each reaches from the centre line
STOREY = 3.1  # metres
BLACK, WHITE, GLASS = (0.012, 0.012, 0.013), (0.75, 0.75, 0.72), (0.012, 0.018, 0.022)


@inlined
def _line(position: float, period: float, width: float, blur: float) -> float:
    """How much of a pixel is covered by lines that repeat every `period`."""
    gap = abs((position + period / 2) % period - period / 2)
    sharp = min(max((width / 2 - gap) / blur + 0.5, 0.0), min(width / blur, 1.0))
    return sharp + (width / period - sharp) * ramp(blur, period / 4, period / 2)


@inlined
def _asphalt(x: float, y: float, blur: float) -> Vector:
    wear = 1 + 0.2 * grain(x / 4, y, 1.5, blur) + 0.3 * grain(x, y, 0.12, blur) + 0.07 * math.cos(3.7 * y)
    crack = ramp(abs(grain(x, y, 4.0, 0.1)), 0.008, 0.0) * ramp(noise(x / 5, y / 5, 7), 0.1, 0.3)
    painted = (abs(y) < 0.07 and x % 6 < 3) or abs(abs(y) - 3.2) < 0.06
    return scale((0.6, 0.6, 0.57) if painted else (0.115, 0.115, 0.12), wear * (1 - 0.5 * crack))


@inlined
def _paving(x: float, y: float, blur: float) -> Vector:
    across, stain = abs(y) - ROAD - 0.2, 1 + 0.2 * grain(x, y, 0.7, blur)
    if across < 0:  # the kerb
        return scale((0.46, 0.45, 0.43), stain * (1 - 0.6 * _line(x, 1.0, 0.02, blur)))
    joint = max(_line(x, 0.8, 0.025, blur), _line(across, 0.8, 0.025, blur))
    slab = 0.9 + 0.2 * chance(math.floor(x / 0.8), math.floor(across / 0.8), 0)
    return scale((0.39, 0.36, 0.32), stain * slab * (1 - 0.65 * joint))


@inlined
def _grass(x: float, y: float, blur: float) -> Vector:
    colour = mix((0.06, 0.14, 0.02), (0.17, 0.21, 0.045), ramp(grain(x, y, 2.0, blur), -0.7, 0.7))
    return scale(colour, max(1 + 0.75 * grain(x, y, 0.16, blur / 2), 0.2))


@inlined
def _facade(u: float, z: float, width: float, height: float, colour: Vector, style: float, blur: float) -> Surface:
    """The surface of a wall with windows and a door. `u` runs along it from its corner, and `z` up from the ground."""
    bays = max(round(width / 2.7), 1)
    bay, storey = math.floor(u / width * bays), math.floor(z / STOREY)
    a, b = u - (bay + 0.5) * width / bays, z - storey * STOREY
    side, door, luck = abs(a), storey == 0 and bay == bays // 2, chance(bay, storey, int(style * 1e4))
    if door and side < 0.72 and b < 2.6:
        if side > 0.6 or b > 2.5:
            return WHITE, 0.0
        panel = 0.1 < side < 0.48 and 0.15 < b % 1.15 < 1.0
        return (GLASS, 0.2) if panel and b > 1.2 else (scale((0.13, 0.05, 0.025), 0.6 if panel else 1.0), 0.0)
    if not door and z < height - 0.3:
        if side < 0.62 and 0.95 < b < 2.55:
            if side > 0.55 or side < 0.025 or abs(b - 1.75) > 0.73 or abs(b - 2.0) < 0.025:
                return scale(WHITE, 0.35 if b > 2.48 else 1.0), 0.0
            curtain = luck > 0.5 and side > 0.75 - 0.5 * luck
            return scale((0.2, 0.19, 0.16), 1 + 0.3 * math.sin(50 * a)) if curtain else GLASS, 0.16
        if side < 0.74 and (0.85 < b <= 0.95 or 2.55 <= b < 2.75):  # sill and lintel
            return (0.5, 0.47, 0.42), 0.0
        if side < 0.74 and 0.78 < b <= 0.85:  # the sill's shadow
            colour = scale(colour, 0.4)
    stain = 1 + 0.18 * grain(u, z / 3, 1.0, blur)
    if z < 0.6:
        return scale((0.25, 0.24, 0.22), stain), 0.0
    if style < 0.65:  # brick
        row = math.floor(z / 0.1)
        shifted = u + 0.14 * row
        tone = 1 + 0.7 * (chance(math.floor(shifted / 0.28), row, 1) - 0.5) * ramp(blur, 0.2, 0.05)
        mortar = max(_line(z, 0.1, 0.016, blur), _line(shifted, 0.28, 0.016, blur))
        colour = mix(scale(colour, tone), (0.42, 0.39, 0.35), mortar)
    return scale(colour, stain), 0.0


@inlined
def _wheel(a: float, b: float) -> Surface:
    radius = math.sqrt(a * a + b * b)
    metal = radius < 0.06 or 0.2 < radius < 0.225 or (radius < 0.21 and math.cos(5 * math.atan2(b, a)) > 0.1)
    return (0.5, 0.5, 0.52) if metal else scale(BLACK, 1.6 if 0.225 < radius < TYRE else 0.4), 0.0


@inlined
def _car(x: float, y: float, z: float, paint: Vector, style: float) -> Surface:
    if (abs(x) - AXLE) ** 2 + (z - TYRE) ** 2 < (TYRE + 0.07) ** 2:
        return _wheel(abs(x) - AXLE, z - TYRE)
    front, rear, side, roof = cabin_faces(x, y, z, style)
    end = max(front, rear)
    if z > 0.99 and roof < -0.06 and abs(end - side) > 0.06 and max(end, side) < 0.01:
        return (BLACK, 0.0) if side > end and abs(x + 0.3) < 0.05 else (GLASS, 0.1)
    if z < 0.29:
        return scale(BLACK, 1.5), 0.0
    if abs(x) > 1.85:
        if 0.44 < y < 0.84 and x > 0 and 0.62 < z < 0.75:
            return (0.85, 0.88, 0.9) if (y % 0.19 - 0.12) ** 2 + (z - 0.685) ** 2 < 0.003 else (0.2, 0.22, 0.25), 0.2
        if y > 0.42 and x < 0 and 0.7 < z < 0.86:
            return (0.7, 0.5, 0.4) if abs(z - 0.76) < 0.015 else (0.5, 0.006, 0.006), 0.06
        plate = z - (0.45 if x > 0 else 0.64)
        if y < 0.26 and abs(plate) < 0.06:
            letter = y < 0.22 and abs(plate) < 0.035 and chance(int(y * 55), int(z * 40), 2) < 0.5
            return BLACK if letter else WHITE, 0.0
        if (y < 0.62 and 0.32 < z < 0.43) or (x > 0 and y < 0.38 and 0.57 < z < 0.72):  # intake and grille
            return scale(BLACK, 9.0 if z % 0.05 < 0.012 else 1.0), 0.0
    if y > 0.7 and z < 0.99:
        seam = min(abs(x + 0.3), abs(x - 0.88), abs(x + 1.25), abs(z - 0.34)) < 0.009
        handle = abs(z - 0.83) < 0.018 and min(abs(x + 0.1), abs(x + 1.05)) < 0.09
        if seam or handle:
            return scale(paint, 0.15), 0.0
    return paint, 0.05


@inlined
def _clothes(x: float, y: float, z: float, coat: Vector) -> Vector:
    if z > 1.72 or (z > 1.6 and x < 0.02) or z < 0.1 or (x > 0.07 and abs(z - 1.675) < 0.01 and 0.02 < y < 0.05):
        return 0.03, 0.018, 0.01  # hair, shoes and eyes
    if z > 1.5 or (z < 0.93 and y > 0.2):
        return 0.55, 0.32, 0.22
    return scale(coat if z > 0.93 else (0.03, 0.055, 0.13), 1 + 0.5 * noise(15 * (x + y), 9 * z, 0))


@inlined
def surface(part: np.void, world: Vector, local: Vector, normal: Vector, blur: float) -> Surface:
    """The albedo and gloss of a part at one point.

    `local` and `normal` are in the part's frame. `blur` is the width of a pixel there, in metres.
    """
    material, style, half = part["material"], part["style"], part["half"]
    colour = part["colour"][0], part["colour"][1], part["colour"][2]
    x, y, z = local[0], local[1], local[2] + half[2]
    # The ground's patterns follow the road, whose middle is at `style` on the part's y axis.
    axes = part["axes"]
    ahead, aside = axes[0, 0] * world[0] + axes[0, 1] * world[1], axes[1, 0] * world[0] + axes[1, 1] * world[1] - style
    if material == Material.ASPHALT:
        colour = _asphalt(ahead, aside, blur)
    elif material == Material.PAVING:
        colour = _paving(ahead, aside, blur)
    elif material == Material.GRASS:
        colour = _grass(world[0], world[1], blur)
    elif material == Material.FACADE:
        axis = 0 if abs(normal[1]) > 0.5 else 1
        return _facade(local[axis] + half[axis], z, 2 * half[axis], 2 * half[2], colour, style, blur)
    elif material == Material.CAR:
        return _car(x, abs(y), z, colour, style)
    elif material == Material.CLOTHES:
        colour = _clothes(x, abs(y), z, colour)
    elif material == Material.TILES:
        colour = scale(colour, 1 + 0.4 * grain(x + y, z, 0.5, blur) - 0.6 * _line(z, 0.22, 0.05, blur))
    elif material == Material.BARK:
        colour = scale(colour, max(1 + grain(x + 0.7 * y, z / 7, 0.06, blur / 2), 0.2))
    elif material == Material.LEAVES:  # darker towards the middle, which little of the sky reaches
        depth = math.sqrt((x / half[0]) ** 2 + (y / half[1]) ** 2 + (local[2] / half[2]) ** 2)
        colour = scale((colour[0] * (1 + 0.4 * normal[0]), colour[1], colour[2]), 0.25 + ramp(depth, 0.4, 0.95))
    elif material == Material.CHECKERS:  # squares of side `style`, inside a white border half as wide
        u, v = (x + half[0]) / style - 0.5, (y + half[1]) / style - 0.5
        inside = abs(x) < half[0] - style / 2 and abs(y) < half[1] - style / 2
        colour = scale(BLACK, 2.0) if inside and (math.floor(u) + math.floor(v)) % 2 == 0 else WHITE
    return colour, 0.0
