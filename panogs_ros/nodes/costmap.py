"""The live costmap: which points around the robot go into it, and in which frame.

The costs themselves are worked out by `rasterise` in export/costmap.py.
"""

from collections import deque

import numpy as np

from panogs_ros.config.node import NodeSettings
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.trajectory import Trajectory
from panogs_ros.export.costmap import Costmap, rasterise
from panogs_ros.nodes.frames import LEAF, RobotFrames
from panogs_ros.panoptic_map import PanopticMap

REACH = 400  # cells from the robot; the work of each update grows with its square
MOVING = 0.3  # metres a second; a faster object is left to Nav2's obstacle layer


class LocalCostmap:
    """Makes costmaps in `node.map_frame`, also when the map itself is published in another frame.

    Unless its window is rolling, Nav2's static layer ignores a grid's frame. It always ignores the rotation of the
    grid's origin. So the points are moved into Nav2's frame before they are put into cells.
    """

    def __init__(self, settings: NodeSettings) -> None:
        self._settings = settings
        # Stamps, each with the sensor's pose in Nav2's frame. They reach back past the scans that wait in the queue.
        self._poses: deque[tuple[int, np.ndarray]] = deque(maxlen=4 * settings.queue_size + 100)

    def follow(self, stamp: int, robot: RobotFrames) -> None:
        """Remembers where the robot's own TF puts the sensor at the time of a scan."""
        pose = robot.root_from_sensor if robot.root == self._settings.map_frame else robot.map_from_sensor
        if pose is not None:
            self._poses.append((stamp, pose))

    def make(self, known: PanopticMap, frame: str) -> Costmap | None:
        """The costmap around the robot. `frame` is the one in which the map is published.

        Returns None if the map is empty here, or cannot be placed in Nav2's frame.
        """
        nav2_from_world = self._nav2_from_world(known.trajectory) if frame == LEAF else np.eye(4)
        if nav2_from_world is None:
            return None
        settings = self._settings
        moving = [one.id for one in known.instances(min_score=0) if np.linalg.norm(one.velocity) > MOVING]
        cloud = known.cloud(near=(known.trajectory.poses[-1][:3, 3], REACH * settings.costmap_resolution))
        if not (still := ~np.isin(cloud.instances, moving)).any():
            return None
        points = transform(nav2_from_world, cloud.points[still])
        return rasterise(points, cloud.labels[still], known.vocabulary, known.contents.metadata.voxel, settings)

    def _nav2_from_world(self, path: Trajectory) -> np.ndarray | None:
        """Lines the two frames up at the newest scan that both have a pose for, so the fit is best near the robot."""
        for stamp, nav2_from_sensor in reversed(self._poses.copy()):  # Another thread adds to it.
            if len(found := np.flatnonzero(path.stamps == stamp)):
                return nav2_from_sensor @ invert(path.poses[found[-1]])
        return None
