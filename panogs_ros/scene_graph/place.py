"""A room or an area as the scene graph holds it, and its outline."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from panogs_ros.query.scene import Room


@dataclass(frozen=True, eq=False)
class Place(Room):
    """A room indoors or an area outdoors, in the world. Its name is empty if its kind is not known."""

    kind: Literal["room", "area"] = "room"
    score: float = 0.0  # how sure its name is, from 0 to 1
    neighbours: tuple[int, ...] = ()  # the places that it leads to, by their positions in the same list


def outline_of(mask: np.ndarray, tolerance: float) -> np.ndarray:
    """[N, 2] the x and y, in cells, of a polygon that is within `tolerance` cells of a mask's largest piece."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    contour = max(contours, key=cv2.contourArea)
    corners = cv2.approxPolyDP(contour, tolerance, True)[:, 0]
    return (corners if len(corners) > 3 else cv2.boxPoints(cv2.minAreaRect(contour))).astype(float) + 0.5
