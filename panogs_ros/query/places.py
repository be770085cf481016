"""Where boxes are in their rooms, and from where the speaker sees them."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.special import expit

from panogs_ros.query.boxes import Boxes, direction, in_plane, project
from panogs_ros.query.relations import TOLERANCE
from panogs_ros.query.scene import Room, Scene

_AT_WALL = 0.4  # metres from a wall at which "against" is half true
STOREY = 2.5  # metres above its floor up to which an object is in a room
_PATH_POINTS = 500  # a longer path is thinned to this, which keeps a question quick
_FAR = 1000.0  # metres that the robot's line of travel reaches ahead


def within(boxes: Boxes, room: Room) -> np.ndarray:
    """[N] degrees to which the boxes are in a room. A door, which lies on its outline, is."""
    origin = room.outline[0]  # OpenCV works in float32, which is too coarse for a map far from its origin
    outline = (room.outline - origin).astype(np.float32)
    depths = np.array([cv2.pointPolygonTest(outline, (p.real, p.imag), True) for p in boxes.xy - in_plane(origin)])
    return expit(depths / (TOLERANCE / 2) + 3) * ((boxes.top > room.floor) & (boxes.bottom < room.floor + STOREY))


def in_room(kind: str, boxes: Boxes, rooms: Sequence[Room]) -> np.ndarray:
    """[N] degrees to which the boxes are "in a corner", "against a wall", "on the floor" or "in the middle"."""
    return np.max([within(boxes, room) * _placed(kind, boxes, room) for room in rooms], axis=0)


def _placed(kind: str, boxes: Boxes, room: Room) -> np.ndarray:
    outline = in_plane(room.outline)
    if kind == "on the floor":
        return expit((room.floor + 2 * TOLERANCE - boxes.bottom) / (TOLERANCE / 2))
    if kind == "in a corner":
        return 1 / (1 + (boxes.outside(outline).min(0) / (2 * _AT_WALL)) ** 4)
    if kind == "in the middle":
        return np.exp(-((2 * np.abs(boxes.xy - outline.mean()) / np.abs(outline - outline.mean()).mean()) ** 2))
    distances = np.abs(project(boxes.footprint.ravel(), np.r_[outline, outline[0]])[1])
    return 1 / (1 + (distances.reshape(boxes.footprint.shape).min(1) / _AT_WALL) ** 2)


class Viewpoint:
    """From where the speaker looks. What the question says comes first, then the robot's pose, the room, the path."""

    def __init__(self, scene: Scene, standing_at: complex | None = None, facing: complex | None = None) -> None:
        self._rooms, self._facing = scene.rooms, facing
        self._path = np.zeros(0, complex)
        if scene.path is not None:
            self._path = in_plane(scene.path[:: len(scene.path) // _PATH_POINTS + 1])
        self.position = standing_at
        self.route: np.ndarray | None = None  # the polyline along which things are counted
        if standing_at is None and scene.pose is not None:
            self.position = complex(*scene.pose[:2, 3])
            if facing is None:
                self.route = self.position + np.array([0, _FAR]) * direction(in_plane(scene.pose[:2, 0]))
        self.has_heading = self.route is not None
        if self.position is None and facing is None and len(np.unique(self._path)) > 1:
            self.route = self._path[np.r_[True, np.diff(self._path) != 0]]

    def eyes(self, points: np.ndarray) -> np.ndarray:
        """The [N] places from which [N] points are seen."""
        if self.position is not None:
            return np.full(len(points), self.position)
        stands = np.array([in_plane(room.outline).mean() for room in self._rooms]) if self._rooms else self._path
        return stands[np.abs(points[:, None] - stands).argmin(1)] if len(stands) else np.zeros(len(points), complex)

    def sight(self, points: np.ndarray) -> np.ndarray:
        """The [N] directions in which the speaker looks when speaking of [N] points."""
        seen = points if self._facing is None else np.full(len(points), self._facing)
        return direction(seen - self.eyes(seen))
