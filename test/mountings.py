"""Sensors at odd angles, and rooms made of boxes for them to look at."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import depth_points
from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import angle_between, rigid

DEPTH = Camera("depth", 160, 120, 130.0, 130.0, 79.5, 59.5)
DEPTH_RAYS = depth_points(np.ones((DEPTH.height, DEPTH.width)), DEPTH)
# Each box is its two corners. The first is the room, which is seen from inside.
OFFICE = [
    [(-3, -2.5, 0), (3, 2.5, 2.7)],
    [(1.2, -0.8, 0), (2.0, 0.6, 0.75)],
    [(2.5, 1.2, 0), (3, 2.5, 1.1)],
    [(-1, 1.7, 0), (0.8, 2.5, 0.45)],
    [(-2.4, -1.2, 0), (-1.6, 0, 0.75)],
    [(-0.5, -2.5, 0), (0.6, -1.8, 0.9)],
]


def pose(roll=0, pitch=0, yaw=0, at=(0, 0, 0)):
    """Takes degrees. A positive pitch looks down."""
    return rigid(Rotation.from_euler("xyz", (roll, pitch, yaw), degrees=True).as_matrix(), np.array(at, float))


def hit_distances(boxes, rays, world_from_sensor):
    """Gives how far along each ray the nearest box is."""
    slabs = (np.array(boxes, float) - world_from_sensor[:3, 3])[:, :, None] / (
        rays @ world_from_sensor[:3, :3].T + 1e-12
    )
    enter, leave = slabs.min(1).max(2), slabs.max(1).min(2)
    nearest = np.vstack([leave[:1], np.where((enter > 0) & (enter < leave), enter, np.inf)[1:]]).min(0)
    return nearest + np.random.default_rng(0).normal(0, 0.005, len(rays))


def looking(boxes, world_from_sensor, rays=DEPTH_RAYS, seconds=0.0):
    points = (rays * hit_distances(boxes, rays, world_from_sensor)[:, None]).astype(np.float32)
    sensor = "depth" if rays is DEPTH_RAYS else "lidar"
    return Frame(round(seconds * 1e9), "0", points, (), world_from_sensor, sensor=sensor)


def remounted(frame, old_from_new=None, world=None, camera_roll=0):
    """The frame from a turned sensor, with its poses in another `world`, or with none. The pixels are not turned."""
    turn = np.eye(4) if old_from_new is None else old_from_new

    def placed(item, **changes):
        return replace(
            item, world_from_sensor=None if world is None else world @ item.world_from_sensor @ turn, **changes
        )

    images = [placed(i, camera_from_sensor=pose(yaw=camera_roll) @ i.camera_from_sensor @ turn) for i in frame.images]
    return placed(frame, points=(frame.points @ turn[:3, :3]).astype(np.float32), images=tuple(images))


def tilt(found, true):
    """The degrees between the verticals of two poses of one sensor."""
    return np.degrees(angle_between(found[2, :3], true[2, :3]))
