"""How well a colour's name describes an object, from the colours of its points.

Colours are compared in CIELAB by hue and saturation, which shade does not change, and only loosely by lightness.
"""

import cv2
import numpy as np
from scipy.special import expit

_MAX_POINTS = 2000  # more do not change the shares
_TINT = 0.2  # the saturation that a lamp or a wrong white balance can give to a grey surface
_ANY = (-100, 200)
# Ranges of hue in degrees, of saturation (chroma over lightness + 16), and of lightness from 0 to 100.
_COLOURS = {
    "black": (None, (-1, 0.35), (-100, 27)),
    "grey": (None, (-1, _TINT), (25, 72)),
    "white": (None, (-1, _TINT), (62, 200)),
    "beige": ((55, 105), (0.12, 0.4), (48, 200)),
    "brown": ((40, 90), (_TINT, 0.9), (12, 54)),
    "red": ((5, 46), (0.45, 9), (10, 62)),
    "orange": ((48, 80), (0.6, 9), (45, 200)),
    "yellow": ((82, 110), (0.4, 9), (50, 200)),
    "green": ((108, 185), (_TINT, 9), _ANY),
    "turquoise": ((175, 230), (_TINT, 9), _ANY),
    "blue": ((215, 310), (_TINT, 9), _ANY),
    "purple": ((308, 345), (_TINT, 9), (-100, 65)),
    "pink": ((328, 390), (_TINT, 9), (50, 200)),
}
_SHADES = {"dark": (-100, 42), "light": (52, 200)}


def white_point(colours: np.ndarray) -> np.ndarray:
    """[3] gains that undo a colour cast, from [N, 3] uint8 RGB colours of a whole scene.

    It takes the brightest fifth of the scene to be white or grey. The gains are limited, in case that is untrue.
    """
    if not len(colours):
        return np.ones(3)
    brightness = colours.min(1)
    bright = np.median(colours[brightness >= np.quantile(brightness, 0.8)], axis=0) + 1
    return np.clip(bright.mean() / bright, 0.8, 1.25)


def colour_score(name: str, colours: np.ndarray, gains: np.ndarray | None = None) -> float | None:
    """How well a name such as "red" or "dark blue" fits [N, 3] uint8 RGB colours, from 0 to 1.

    `gains` come from `white_point`. The result is None for an unknown name, or if there are no points.
    """
    words = name.split()
    if not len(colours) or not words or not all(word in _COLOURS or word in _SHADES for word in words):
        return None
    rgb = colours[:: len(colours) // _MAX_POINTS + 1] / 255 * (1 if gains is None else gains)
    lightness, a, b = cv2.cvtColor(np.clip(rgb, 0, 1).astype(np.float32)[None], cv2.COLOR_RGB2Lab)[0].T
    hue, saturation = np.degrees(np.arctan2(b, a)), np.hypot(a, b) / (lightness + 16)
    fits = np.ones(len(rgb))
    for word in words:
        if word in _SHADES:
            fits *= _inside(lightness, _SHADES[word], 6)
            continue
        hues, saturations, lightnesses = _COLOURS[word]
        if hues:
            middle = sum(hues) / 2
            fits *= _inside((hue - middle + 180) % 360 - 180 + middle, hues, 4)
        fits *= _inside(saturation, saturations, 0.04) * _inside(lightness, lightnesses, 5)
    # A red car also has windows and wheels, so about a third of the points is enough.
    share = float(fits.mean())
    return share**3 / (share**3 + 0.25**3)


def _inside(values: np.ndarray, limits: tuple[float, float], softness: float) -> np.ndarray:
    return expit((values - limits[0]) / softness) * expit((limits[1] - values) / softness)
