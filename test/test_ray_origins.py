"""Rays with their own origins: two LiDARs look at the two sides of a partition that stands between them."""

from dataclasses import replace

import numpy as np
import pytest
from fakes import fake_models
from scenes import quick_config

from panogs_ros import Mapper
from panogs_ros.core.frame import Frame, Scan
from panogs_ros.motion.free_space import FreeSpace

SECOND_LIDAR = np.float32([6, 0, 0])


def rays_to_a_wall(x):
    """Dense rays from zero to a wall that is `x` metres ahead."""
    slopes = np.tan(np.radians(np.mgrid[-20:20:0.2, -20:20:0.2].reshape(2, -1).T))
    return np.float32(x * np.c_[np.ones(len(slopes)), slopes])


@pytest.fixture(scope="module")
def frame():
    """The partition's faces are at x = 2 and x = 4. The second LiDAR also sees a wall at x = 11."""
    first, second = rays_to_a_wall(2), np.vstack([rays_to_a_wall(-2), rays_to_a_wall(5)])
    origins = np.vstack([0 * first, 0 * second + SECOND_LIDAR])
    return Frame(0, "", np.vstack([first, second]) + origins, (), np.eye(4), ray_origins=origins)


def is_empty(frame, xs):
    free, places = FreeSpace(Scan(frame, np.eye(4), frame.points, ())), np.float32([(x, 0.01, 0.01) for x in xs])
    assert np.array_equal(free.surrounds(places), free.pierces(places, np.eye(4)))
    return free.surrounds(places).tolist()


def test_space_is_free_only_along_the_rays_from_their_own_origins(frame):
    assert is_empty(frame, (1, 3, 5, 9, 12)) == [True, False, True, True, False]
    far_wall = frame.points[:, 0] > 10
    alone = replace(frame, points=frame.points[far_wall], ray_origins=frame.ray_origins[far_wall])
    assert is_empty(alone, (3, 9)) == [False, True]


def test_anchors_keep_the_origin_of_their_ray_and_face_it(frame):
    mapper = Mapper(quick_config(**{"input.up": "poses"}), models=fake_models())
    mapper.add(frame)
    mapper.flush()
    grid = mapper.builder.atlas.active.grid
    x, normals = grid.anchors.points[:, 0], grid.surface().normals
    for face, origin, facing in ((2, 0, -1), (4, 6, 1), (11, 6, -1)):
        assert (on := abs(x - face) < 0.1).sum() > 50
        assert (grid.anchors.sensor_origins[on] == (origin, 0, 0)).all()
        assert (facing * normals[on, 0] > 0.85).all()  # A corner anchor just faces its origin, 27 degrees off.
