"""Movers in traffic, far away, and in a loaded map."""

import numpy as np
import pytest
from fakes import fake_models
from queue_scene import CAR_AHEAD, TRUCK, Queue
from scenes import quick_config
from yard import Yard, actor, car, numbers_on, sift

from panogs_ros import Mapper
from panogs_ros.core.run_stats import RunStats
from panogs_ros.motion import BODY
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.simulation import Lidar, mount
from panogs_ros.simulation.parts import Shape, part


def commonest(numbers):
    values, counts = np.unique(numbers, return_counts=True)
    return values[counts.argmax()]


@pytest.mark.parametrize(("speed", "truck_speed", "lane"), [(1.1, 3.0, 3.0), (3.2, 3.9, 2.55)])
def test_the_car_ahead_and_a_passing_truck_keep_their_own_tracks(speed, truck_speed, lane):
    """The poses are odometry's. The truck's side keeps its place beside the sensor, but it is not the robot's body."""
    queue = Queue(30, Lidar(columns=720), speed, truck_speed=truck_speed, truck_start=-1, lane=lane)
    frames, truths = zip(*map(queue.sweep, range(len(queue))), strict=True)
    segmented, _ = sift(list(map(Odometry(RunStats()).locate, frames)))
    on_car, on_truck = (numbers_on(instance, segmented[10:], truths[10:]) for instance in (CAR_AHEAD, TRUCK))
    assert 0 < commonest(on_car) != commonest(on_truck) > 0
    assert min(np.mean(on_car == commonest(on_car)), np.mean(on_truck == commonest(on_truck))) > 0.9
    assert np.mean(on_truck == BODY) < 0.01


class Plain(Yard):
    """Flat ground, and one wall far behind the actors."""

    def scene(self, time):
        ground, wall = part("road", (0, 0, -0.5), (200, 200, 1)), part("building", (88.5, 0, 4), (1, 60, 8))
        return np.concatenate([*(one(time) for one in self.actors), ground, wall])


def mapped(simulator, start=None, **settings):
    mapper = Mapper(quick_config(**{"splatting.steps": 0} | settings), models=fake_models(), start=start)
    for frame in simulator:
        mapper.add(frame)
    return mapper.finish()


def test_a_mover_beyond_80_metres_stays_out_of_a_map_that_reaches_so_far():
    van = actor(1, (-1, 3), [(84, -20), (84, 20)], "car", (6, 2, 3), Shape.BOX)
    far = Plain(1.5, van, lidar=Lidar(48, 1500, (-0.1, 0.05)), mounts=[mount(width=32, height=32)])
    result = mapped(far, **{"mapping.lidar_range": 100})
    x, _, z = result.cloud().points.T
    assert np.count_nonzero(x > 87) > 100  # the wall
    assert np.count_nonzero((x > 82) & (x < 86) & (z > 1)) < 15  # of 2,000 returns; its edge in the first scan


def test_a_loaded_maps_movers_do_not_return_when_the_clock_starts_again():
    options = {"lidar": Lidar(columns=540), "mounts": [mount(width=96, height=64)]}
    first = mapped(Yard(1, car(1, (-1, 3), [(8, -8), (8, 16)]), **options))
    old = first.contents.dynamic_objects.tracks
    again = mapped(Yard(1, **options), start=first).contents
    assert len(again.dynamic_objects.tracks) == len(old) > 0
    assert np.isin(again.dynamic_objects.tracks.stamps, again.trajectory.stamps[:10]).all()
    assert not again.dynamic_objects.tracks.at(old.stamps[0], old.centres[:1])[0].any()
