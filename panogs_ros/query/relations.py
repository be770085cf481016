"""How well boxes stand in a spatial relation to landmarks, from 0 to 1."""

import numpy as np
from scipy.special import expit

from panogs_ros.query.boxes import Boxes, direction

TOLERANCE = 0.15  # metres by which the side of a mapped box is commonly wrong
_NEIGHBOURS = 10  # landmarks on each side that "between" tries in pairs


def _reach(a: Boxes, b: Boxes) -> np.ndarray:
    """[N, M] gaps in metres at which "near" is half true. It grows with the objects: cars are near at metres."""
    return 2 * TOLERANCE + 0.4 * np.sqrt(a.size.max(1)[:, None] * b.size.max(1))


def _near(a: Boxes, b: Boxes, stretch: float = 1.0) -> np.ndarray:
    return 1 / (1 + (a.gaps(b) / (stretch * _reach(a, b))) ** 2)


def _stacked(a: Boxes, b: Boxes) -> np.ndarray:
    return np.maximum(a.covered(b, 2 * TOLERANCE), b.covered(a, 2 * TOLERANCE).T)


def _on(a: Boxes, b: Boxes) -> np.ndarray:
    # A seat or a shelf lies below the top of its box, so anything between the box's bottom and top can be on it.
    lifted = expit((a.bottom[:, None] - b.bottom - TOLERANCE) / (TOLERANCE / 3))
    touching = np.exp(-((np.maximum(a.bottom[:, None] - b.top, 0) / (2 * TOLERANCE)) ** 2))
    on_flat = b.size[:, 2] < TOLERANCE  # such as a rug or a road
    return a.covered(b, TOLERANCE) * touching * np.where(on_flat, a.top[:, None] > b.bottom, lifted)


def _above(a: Boxes, b: Boxes) -> np.ndarray:
    higher = np.maximum(
        a.z[:, None] - b.z, np.minimum(a.top[:, None] - b.top, a.bottom[:, None] - b.bottom + TOLERANCE)
    )
    return _stacked(a, b) * expit((higher - TOLERANCE / 3) / (TOLERANCE / 3))


def _inside(a: Boxes, b: Boxes) -> np.ndarray:
    beyond = np.maximum(np.maximum(a.bottom[:, None] - b.top, b.bottom - a.top[:, None]), 0)
    return a.covered(b, TOLERANCE) * np.exp(-((beyond / TOLERANCE) ** 2))


def _central(a: Boxes, b: Boxes) -> np.ndarray:
    return np.exp(-((np.abs(a.xy[:, None] - b.xy) / (b.length / 3 + TOLERANCE)) ** 2))


_WITHOUT_VIEW = {
    "near": _near,
    "with": lambda a, b: _near(a, b, 0.5),
    "facing": lambda a, b: _near(a, b, 3),  # a box has no front, so this only says that they are not far apart
    "opposite": lambda a, b: _near(a, b, 5) * (1 - _near(a, b, 0.5)),
    "far from": lambda a, b: 1 - _near(a, b, 2),
    "on": _on,
    "carrying": lambda a, b: _on(b, a).T,
    "above": _above,
    "under": lambda a, b: _above(b, a).T,
    "in": _inside,
    "containing": lambda a, b: _inside(b, a).T,
    "in the middle of": _central,
}
_BEARINGS = {"left of": 1j, "right of": -1j, "behind": 1, "in front of": -1}  # when the line of sight is 1


def holds(kind: str, boxes: Boxes, landmarks: Boxes, sight: np.ndarray) -> np.ndarray:
    """[N, M] degrees to which each box is `kind` each landmark. `sight` is the [M] directions they are seen in."""
    if kind in _WITHOUT_VIEW:
        return _WITHOUT_VIEW[kind](boxes, landmarks)
    cosine = (direction(boxes.xy[:, None] - landmarks.xy) / (sight * _BEARINGS[kind])).real
    aligned = expit((cosine - 0.3) / 0.15)  # half true at about 70 degrees off
    if kind in ("behind", "in front of"):
        # People also mean the landmark's own front or back, which a box does not tell.
        aligned = np.maximum(aligned, 0.4 * _near(boxes, landmarks))
    return aligned * _near(boxes, landmarks, 2.5)


def between(boxes: Boxes, *sides: tuple[Boxes, np.ndarray]) -> np.ndarray:
    """[N] degrees to which each box lies between a landmark of one side and one of the other.

    Each of the two sides is its landmarks, and the [N, M] probabilities that they are real.
    """
    weights, bearings = [], []
    for landmarks, real in sides:
        weight = real * np.sqrt(_near(boxes, landmarks, 3))
        best = np.argsort(-weight, axis=1)[:, :_NEIGHBOURS]
        weights.append(np.take_along_axis(weight, best, 1))
        bearings.append(direction(landmarks.xy[best] - boxes.xy[:, None]))
    cosine = (bearings[0][:, :, None] / bearings[1][:, None]).real
    return (expit((-cosine - 0.3) / 0.15) * weights[0][:, :, None] * weights[1][:, None]).max((1, 2))
