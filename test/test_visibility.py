import numpy as np
from scenes import VOXEL, grid_of, sheet

from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.view import View
from panogs_ros.voxels.visibility import gap, sparse_depth, visible_anchors

CAMERA = Camera("camera", 160, 120, 100, 100, 79.5, 59.5)
WALL, BOARD = sheet((10, -6, -4), (0, 12, 0), (0, 0, 8)), sheet((5, -1, -1), (0, 2, 0), (0, 0, 2))


def seen(mapped, scanned):
    grid = grid_of(mapped, eye=(0, 0, 0))
    depth = sparse_depth(scanned, CAMERA, OPTICAL_FROM_SENSOR)
    view, surface = View(0, CAMERA, OPTICAL_FROM_SENSOR, np.zeros((120, 160, 3), np.uint8), depth), grid.surface()
    visible = np.zeros(len(grid), bool)
    visible[visible_anchors(view, grid.anchors.points, surface.normals, surface.spacings).anchors] = True
    return grid.anchors.points, visible


def test_anchors_are_voxel_means_with_normals_towards_the_sensor():
    grid = grid_of(BOARD, eye=(0, 0, 0))
    assert len(grid) == round(2 / VOXEL) ** 2
    assert grid.anchors.hits.sum() == len(BOARD)
    np.testing.assert_allclose(np.median(grid.surface().normals, axis=0), [-1, 0, 0], atol=1e-3)


def test_what_the_lidar_sees_behind_a_board_is_hidden_from_the_camera():
    points, visible = seen(np.r_[WALL, BOARD], np.r_[WALL, BOARD])
    aside, far = abs(points[:, 1:]).max(1), points[:, 0] > 7
    assert visible[~far].all()
    assert not visible[far & (aside < 1.8)].any()
    assert visible[far & (aside > 2.6)].mean() > 0.99


def test_a_board_that_has_left_hides_nothing():
    points, visible = seen(np.r_[WALL, BOARD], WALL)
    assert not visible[points[:, 0] < 7].any()
    assert visible[points[:, 0] > 7].mean() > 0.99


def test_the_gap_between_rings_is_found_whichever_way_they_run():
    hit = np.zeros((480, 640), bool)
    hit[5::20, ::3] = True
    assert gap(hit) == (23, 3) and gap(hit.T.copy()) == (3, 23)
