"""A simulated street in which the robot creeps along in a queue of cars, while a truck passes."""

import numpy as np

from panogs_ros.simulation import Street
from panogs_ros.simulation.parts import Shape, part
from panogs_ros.simulation.shapes import CAR_SIZE

CAR_AHEAD, TRUCK = 901, 902  # instances


class Queue(Street):
    """The truck drives `lane` metres to the left, and its middle starts at x = `truck_start`.

    If the queue is `dense`, five vans creep along as well, and hide most of the street.
    """

    def __init__(self, frames, lidar, speed=1.1, *, truck_speed=3.0, truck_start=-4.0, lane=3.0, dense=False):
        super().__init__(frames, mounts=[], lidar=lidar, speed=speed)
        self.truck_speed, self.truck_start, self.lane, self.dense = truck_speed, truck_start, lane, dense

    def pose(self, time):
        poses = np.tile(np.eye(4), (*np.shape(time), 1, 1))
        poses[..., 0, 3], poses[..., 2, 3] = self.speed * np.asarray(time), 1.7
        return poses

    def scene(self, time):
        x, speed = self.speed * time, self.speed
        cars = [
            part("car", (x + ahead, 0, CAR_SIZE[2] / 2), CAR_SIZE, Shape.CAR, speed=speed, instance=instance)
            for ahead, instance in ((6.5, CAR_AHEAD), (13, 903), (-6.5, 904), (-13, 905))
        ]
        places = ((-7, -3), (7, -3), (15, 3), (20, 0), (-20, 0)) if self.dense else ()
        vans = [part("car", (x + ahead, y, 1.7), (6, 2.3, 3), speed=speed) for ahead, y in places]
        middle = self.truck_start + self.truck_speed * time, self.lane, 1.9
        truck = part("car", middle, (10, 2.5, 3.4), speed=self.truck_speed, instance=TRUCK)
        return np.concatenate([*cars, *vans, truck, super().scene(time)])
