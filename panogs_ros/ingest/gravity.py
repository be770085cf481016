"""Finds which way is up from the messages of an IMU."""

from collections import deque
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.frame import SECOND, Up
from panogs_ros.ingest.messages import frame_of

_GRAVITIES = (9.81, 1.0)  # Most drivers give m/s^2, and Livox's gives multiples of g.
_KEPT = 2000  # messages; they span the few seconds for which a scan may wait
_WINDOW = SECOND // 4  # on either side of a scan; vibration averages out over this time
_MOST_USED = 50  # messages in that window; more only take longer
_AT_REST = 0.01  # as a share of g: how far the mean acceleration may be from g at rest
_SHAKING, _TURNING = 0.02, 0.03  # as a share of g, and in rad/s: the most that an IMU at rest shows
_AGREES = np.cos(np.radians(30))  # Hard braking tilts the acceleration this far from gravity.


class Gravity:
    """Keeps the latest messages of one sensor_msgs/Imu topic, and estimates the up direction from them."""

    def __init__(self) -> None:
        self.frame = ""  # the IMU's TF frame
        self._messages: deque[tuple[int, Any]] = deque(maxlen=_KEPT)

    def add(self, message: Any, stamp: int) -> None:
        """Takes an Imu message."""
        self.frame = frame_of(message)
        self._messages.append((stamp, message))

    def up(self, stamp: int) -> Up | None:
        """Returns the up direction in the IMU's frame, or None if the messages around that time do not show it."""
        near = [(abs(time - stamp), message) for time, message in self._messages if abs(time - stamp) <= _WINDOW]
        if not near:
            return None
        used = [message for _, message in near[:: len(near) // _MOST_USED + 1]]
        forces = np.array([_vector(message.linear_acceleration) for message in used])
        strength = float(np.linalg.norm(forces.mean(0)))
        gravity = min(_GRAVITIES, key=lambda each: abs(strength / each - 1))
        if not abs(strength / gravity - 1) < 0.3:  # The driver has taken gravity out, or gives NaN.
            return None
        measured = forces.mean(0) / strength
        # An orientation may count from a world with z up or with z down. The accelerometer says which.
        vertical = _vertical(min(near, key=lambda pair: pair[0])[1])
        if vertical is not None and abs(vertical @ measured) > _AGREES:
            return Up(vertical * np.sign(vertical @ measured))
        spin = np.linalg.norm(np.mean([_vector(message.angular_velocity) for message in used], axis=0))
        steady = abs(strength / gravity - 1) < _AT_REST and forces.std(0).max() < _SHAKING * gravity
        return Up(measured, "gravity" if steady and spin < _TURNING else "rough")


def _vector(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _vertical(message: Any) -> np.ndarray | None:
    """Returns the world's z axis in the IMU's frame, or None if the driver gives no orientation."""
    quaternion = np.array([*_vector(message.orientation), message.orientation.w])
    if message.orientation_covariance[0] < 0 or not quaternion[:3].any() or not np.isfinite(quaternion).all():
        return None
    return Rotation.from_quat(quaternion).as_matrix()[2]
