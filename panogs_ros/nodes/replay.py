"""The topics between the player and the mapping node."""

from dataclasses import replace

from panogs_ros.core.frame import Frame, Sensor

NAMESPACE = "/player"
POSES = f"{NAMESPACE}/odometry"


def scan_topic(sensor: Sensor) -> str:
    return f"{NAMESPACE}/{sensor}/points"


def restore(frame: Frame, topic: str) -> Frame:
    """The player sends a depth image as a cloud, and only the topic's name tells."""
    return replace(frame, sensor="depth") if topic == scan_topic("depth") else frame
