"""A ray-cast street with exact ground truth, for the demo and the tests."""

from panogs_ros.simulation.bag import write_bag
from panogs_ros.simulation.board import BoardSession
from panogs_ros.simulation.circuit import Circuit
from panogs_ros.simulation.corridor import Corridor
from panogs_ros.simulation.drift import drifting
from panogs_ros.simulation.parts import CLASSES
from panogs_ros.simulation.sensors import Lidar, Mount, mount
from panogs_ros.simulation.street import Street
from panogs_ros.simulation.uscilab3d import uscilab3d_mounts, write_uscilab3d

__all__ = [
    "CLASSES",
    "BoardSession",
    "Circuit",
    "Corridor",
    "Lidar",
    "Mount",
    "Street",
    "drifting",
    "mount",
    "uscilab3d_mounts",
    "write_bag",
    "write_uscilab3d",
]
