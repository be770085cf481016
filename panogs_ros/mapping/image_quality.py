"""Judges how much an image is worth as evidence. It is worth nothing if it is black, white, blank or only noise."""

from dataclasses import dataclass

import cv2
import numpy as np

_CELL = 8  # pixels of the sample across a cell of the thumbnail
_SAMPLE = 120_000  # pixels at most; a larger picture is thinned out
_BLACK, _BLOWN = 10, 245  # of 255; a sensor's noise lies under the first, and its clipping above the second
_WELL_LIT = 80  # of 255. The bright parts of a well exposed picture are at least this bright, even in shade.
_USUAL_CLIPPED = 0.3  # share of the scene that is plain black or white; sun and shade alone reach this
_MOST_CLIPPED = 0.85  # the share at which a picture is useless
_DETAIL = 1.0  # of 255; the edges of a scene stand out from their surroundings by more, even at dusk
_NOISE = 0.08  # of the variance. Averaging over cells leaves less only where neighbouring pixels are unrelated.
_FLAT = 0.05  # of the depth; a scene that lies so near to one plane may truly be blank, as a wall is
_LEAST = 0.01  # the worth of the poorest picture that is still used
_SAME = 0.98  # of the pixels that show detail. A frozen picture may have a clock printed on it.


@dataclass(frozen=True)
class Worth:
    """An image's weight as evidence, and the reason if it has none."""

    weight: float  # 1 for a well exposed picture, less for a dim or partly blown one, and 0 for a useless one
    flaw: str = ""  # why it is useless: "black", "white", "blank", "noise" or "frozen"


def appraise(pixels: np.ndarray, depth: np.ndarray) -> Worth:
    """Judges an [H, W, 3] uint8 picture. `depth` is [H, W], and above 0 where the scan has a point.

    Exposure is judged where the scan has points, so a white or black sky does no harm.
    """
    sample = _thinned(pixels).astype(np.float32)
    red, green, blue = cv2.split(sample)
    light = np.maximum(np.maximum(red, green), blue)
    scanned = _thinned(depth) > 0
    scene = scanned if np.count_nonzero(scanned) >= 100 else np.ones_like(scanned)
    cells = cv2.resize(sample, [max(side // _CELL, 1) for side in light.shape[::-1]], interpolation=cv2.INTER_AREA)
    bright = float(np.percentile(cv2.blur(light, (3, 3))[scene], 95))
    blown = float(np.mean(np.minimum(np.minimum(red, green), blue)[scene] >= _BLOWN))
    crushed = float(np.mean(light[scene] < _BLACK * bright / 255))  # In a dim picture all the shadows are that dark.
    if bright <= _BLACK:
        return Worth(0, "black")
    if blown + crushed >= _MOST_CLIPPED:
        return Worth(0, "white" if blown > crushed else "black")
    # Averaging over a cell leaves an eighth of the sensor's noise, which is no detail of the scene.
    grain = 1.5 * float(np.median(abs(np.diff(green[::_CELL], axis=1)))) / _CELL
    detail = float(np.percentile(abs(cells - cv2.blur(cells, (3, 3))), 99))
    only_noise = _variance(cells) < _NOISE * _variance(sample)
    if (only_noise or detail < _DETAIL + 2 * grain) and not _is_flat(depth):
        shade = float(np.median(light))
        flaw = "black" if shade < 3 * _BLACK else "white" if shade > _BLOWN - 2 * _BLACK else "blank"
        return Worth(0, "noise" if flaw == "blank" and grain > _DETAIL else flaw)
    lit = min((bright - _BLACK) / (_WELL_LIT - _BLACK), 1)
    unclipped = min((_MOST_CLIPPED - blown - crushed) / (_MOST_CLIPPED - _USUAL_CLIPPED), 1)
    # The cube lets one good view outweigh several poor ones, and makes it new enough to be shown to the models.
    return Worth(max((lit * unclipped) ** 3, _LEAST))


def is_clipped(colours: np.ndarray) -> np.ndarray:
    """Which of [N, 3] uint8 colours are plain black or plain white."""
    return (colours.max(1) <= _BLACK) | (colours.min(1) >= _BLOWN)


def are_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two pictures are copies of one exposure.

    Areas of one colour do not count, since a simulator draws them the same from every place.
    """
    if first.shape != second.shape:
        return False
    first, second = first[::_CELL, ::_CELL], second[::_CELL, ::_CELL]
    detail = cv2.morphologyEx(first, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    return bool(detail.any() and np.mean((first == second)[detail]) >= _SAME)


def _thinned(image: np.ndarray) -> np.ndarray:
    step = int(np.ceil(np.sqrt(image.shape[0] * image.shape[1] / _SAMPLE)))
    return image[::step, ::step]


def _variance(image: np.ndarray) -> float:
    return float(np.square(cv2.meanStdDev(image)[1]).sum())


def _is_flat(depth: np.ndarray) -> bool:
    """Whether the scan's points lie on one plane. The inverse of a plane's depth is linear in the pixel."""
    rows, columns = np.nonzero(depth)
    rows, columns = (each[:: len(each) // 1000 + 1] for each in (rows, columns))
    if len(rows) < 10:
        return False
    terms = np.c_[rows, columns, np.ones(len(rows))] * depth[rows, columns, None]
    errors = terms @ np.linalg.lstsq(terms, np.ones(len(rows)), rcond=None)[0] - 1
    return bool(np.percentile(abs(errors), 90) < _FLAT)
