"""Finds the robot in a loaded map."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import invert, transform
from panogs_ros.ingest.messages import CorruptMessageError, matrix_of
from panogs_ros.nodes.frames import RobotFrames
from panogs_ros.odometry.levelling import into_map, level_from_sensor, level_sensor
from panogs_ros.odometry.registration import refine_pose

if TYPE_CHECKING:
    from panogs_ros.panoptic_map import PanopticMap

REACH = 100.0  # metres around a guess within which the map is matched
ASK = "Give the robot's pose in the loaded map on /initialpose, within 1 m and 10 degrees."


class Localizer:
    """Finds the sensor's first pose in a loaded map. `message` tells the user what it still needs."""

    def __init__(self, loaded: "PanopticMap", map_frame: str) -> None:
        self.message = ASK
        self._guess: np.ndarray | None = None  # map_from_base, which the next scan uses up
        self._map, self._frame = loaded, map_frame

    def suggest(self, frame: str, pose: Any) -> None:
        """Takes a guess at the pose of the robot's base, as a geometry_msgs Pose. The next scan refines it."""
        if frame not in ("", self._frame):
            self.message = f"That pose is in the frame '{frame}', not in '{self._frame}'. {ASK}"
            return
        try:
            self._guess = matrix_of(pose)
        except CorruptMessageError:
            self.message = f"That pose has a NaN or a quaternion of zeros. {ASK}"

    def place(self, frame: Frame, robot: RobotFrames) -> np.ndarray | None:
        """Gives map_from_sensor, from the robot's own localisation or else from the guess. None if neither fits."""
        given = frame.world_from_sensor if robot.posed_in_map else robot.map_from_sensor
        if given is not None:
            world_from_poses = self._map.contents.metadata.world_from_poses
            return into_map(replace(frame, world_from_sensor=given), world_from_poses) @ given
        guess, self._guess = self._guess, None
        if guess is None:
            return None
        rough = guess @ robot.base_from_sensor
        # Without a base_link the guess is the sensor's. A pose drawn in RViz is level, however the sensor is mounted.
        if np.array_equal(robot.base_from_sensor, np.eye(4)):
            rough = guess @ level_sensor(frame)
        # A pose drawn in RViz has no height, so it takes the sensor's at the nearest place where it has been.
        visited = np.asarray(self._map.trajectory.poses)[:, :3, 3]
        rough[2, 3] = visited[np.argmin(np.linalg.norm(visited[:, :2] - rough[:2, 3], axis=1)), 2]
        upright = level_from_sensor(rough[2, :3])  # The search compares top views, so the scan must be level.
        cloud = self._map.cloud(near=(rough[:3, 3], REACH)).points
        fit = refine_pose(transform(upright, frame.points), cloud, rough @ invert(upright))
        if not fit.fits:
            self.message = f"Near that pose only {fit.overlap:.0%} of the scan lies on the map. {ASK}"
        return fit.world_from_sensor @ upright if fit.fits else None
