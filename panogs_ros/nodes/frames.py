"""Works out the transforms that the node broadcasts.

It follows REP 105: it adds only what the robot's TF tree lacks, and never gives a frame a second parent.
"""

from dataclasses import dataclass

import numpy as np

from panogs_ros.core.frame import SECOND, Scan
from panogs_ros.core.geometry import invert
from panogs_ros.ingest.transform_tree import TransformTree

ODOM, BASE, LEAF = "odom", "base_link", "panogs_map"
POSTDATE = SECOND // 2  # added to a correction's stamp, as in AMCL, so that no lookup at the present time waits


@dataclass(frozen=True, eq=False)
class RobotFrames:
    """What the robot's own TF says at the time of one scan."""

    sensor: str
    root: str  # the top of the sensor's tree
    frame_from_sensor: np.ndarray  # [4, 4] a depth camera's TF frame is optical; else the identity
    root_from_sensor: np.ndarray | None
    base_from_sensor: np.ndarray  # [4, 4] the identity without a base_link
    map_from_sensor: np.ndarray | None  # by the robot's own localisation
    has_map: bool  # the map frame is in the sensor's tree
    has_odom: bool
    posed_in_map: bool  # the scans come with poses in the map frame


def robot_frames(
    tree: TransformTree, sensor: str, frame_from_sensor: np.ndarray, world: str | None, map_frame: str, stamp: int
) -> RobotFrames:
    """Looks up the robot's frames at the stamp of a scan. `world` is the frame of the given poses, if any."""

    def from_sensor(target: str) -> np.ndarray | None:
        found = tree.lookup(target, sensor, stamp)
        return None if found is None else found @ frame_from_sensor

    root, base_from_sensor = tree.ancestry(sensor)[-1], from_sensor(BASE)
    return RobotFrames(
        sensor,
        root,
        frame_from_sensor,
        from_sensor(root),
        np.eye(4) if base_from_sensor is None else base_from_sensor,
        from_sensor(map_frame) if tree.moves(map_frame, sensor) else None,
        has_map=tree.connects(map_frame, sensor),
        has_odom=root == world or ODOM in tree.frames or map_frame == ODOM,
        posed_in_map=world == map_frame,
    )


@dataclass(frozen=True, eq=False)
class Link:
    """One transform to broadcast on TF."""

    parent: str
    child: str
    parent_from_child: np.ndarray
    stamp: int


class MapFrame:
    """The frame in which one map is published, and its links to the robot's TF tree."""

    def __init__(self, name: str) -> None:
        self.name = self._wanted = name  # `name` is the frame in which the map is now published
        self._start: np.ndarray | None = None  # map_from_odom before any loop closed

    def links(self, scan: Scan, robot: RobotFrames) -> list[Link]:
        """The transforms to broadcast for this scan."""
        stamp = scan.frame.stamp
        # We share the robot's map frame only if we use its poses unchanged. Otherwise ours is a child of its root.
        given = scan.frame.world_from_sensor
        shared = robot.posed_in_map and given is not None and np.allclose(scan.world_from_sensor, given, 0, 1e-3)
        self.name = LEAF if robot.has_map and not shared else self._wanted
        if robot.root_from_sensor is None or (robot.has_map and shared):
            return []
        map_from_root = scan.world_from_sensor @ invert(robot.root_from_sensor)
        if robot.has_map:
            return [Link(robot.root, LEAF, invert(map_from_root), stamp + POSTDATE)]
        if robot.has_odom:
            return [Link(self.name, robot.root, map_from_root, stamp + POSTDATE)]
        if self._start is None:
            map_from_odom = map_from_root if given is None else scan.world_from_sensor @ invert(given)
            self._start = invert(scan.world_from_odometry) @ map_from_odom
        map_from_odom = scan.world_from_odometry @ self._start  # A closed loop moves this link, so odom never jumps.
        return [
            Link(self.name, ODOM, map_from_odom, stamp + POSTDATE),
            Link(ODOM, robot.root, invert(map_from_odom) @ map_from_root, stamp),
        ]
