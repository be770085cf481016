"""Reads the stamps, frames and poses of ROS messages. Those of rclpy and of rosbags both work."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.frame import SECOND
from panogs_ros.core.geometry import rigid


class CorruptMessageError(Exception):
    """One message cannot be used. It is skipped, and counted under the text of this error."""


def stamp_of(message: Any) -> int:
    """Returns a message's header stamp in nanoseconds."""
    return message.header.stamp.sec * SECOND + message.header.stamp.nanosec


def message_time(message: Any, received: int) -> int:
    """Returns the stamp, or the time of arrival if the driver left it at zero. Simulated time may truly be zero."""
    return stamp_of(message) or (received if received > SECOND else 0)


def frame_name(text: str) -> str:
    """Normalises the name of a TF frame. tf2 treats `/velodyne` and `velodyne` as one."""
    return text.strip().lstrip("/")


def frame_of(message: Any) -> str:
    """Returns the TF frame of a message's header."""
    return frame_name(message.header.frame_id)


def matrix_of(pose: Any) -> np.ndarray:
    """A geometry_msgs Pose or Transform as a [4, 4] matrix."""
    t, q = (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
    values = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w], float)
    if not np.isfinite(values).all() or np.linalg.norm(values[3:]) < 1e-6:
        raise CorruptMessageError("not a pose")
    return rigid(Rotation.from_quat(values[3:]).as_matrix(), values[:3])
