import numpy as np
import pytest
from scenes import VOXEL, grid_of, observation, sheet

from panogs_ros.config.language import LanguageSettings
from panogs_ros.core.groups import grouping, unit
from panogs_ros.language.distillation import distil
from panogs_ros.language.fusion import fuse

FEATURES = unit(np.random.default_rng(0).normal(size=(4, 16)))


def test_fusion_gives_the_weighted_mean_and_the_variance():
    first, second = observation(np.array([0, 1]), FEATURES), observation(np.array([0, 2]), FEATURES)
    second.weights[:] = 3
    fused = fuse([first, second], 3, components=4)
    mean = (FEATURES[1] + 3 * FEATURES[2]) / 4
    np.testing.assert_allclose(fused.codes @ fused.basis, [FEATURES[0], mean, 0 * mean], atol=2e-3)
    np.testing.assert_allclose(fused.variances, [0, 1 - mean @ mean, 0], atol=2e-3)
    assert fused.confidences[0] > fused.confidences[1] > fused.confidences[2] == 0


def test_an_observation_follows_its_anchors_when_some_leave():
    moved = observation(np.array([0, 1, 2]), FEATURES).renumbered(np.array([1, -1, 0]))
    assert moved.anchors.tolist() == [1, 0]
    assert moved.objects.tolist() == [0, 2]


@pytest.mark.parametrize("settings", [{}, {"share": 0.1}, {"hidden": (32,), "steps": 150, "rate": 0.01}])
@pytest.mark.parametrize("offset", [0, -5000])
def test_the_field_gives_back_each_surface_s_feature(settings, offset):
    floor, wall = sheet((0, 0, 0), (6, 0, 0), (0, 4, 0)), sheet((0, 5, 0.5), (6, 0, 0), (0, 0, 2))
    submap_index = sheet((1, 1, 1), (1, 0, 0), (0, 1, 0))
    points = grid_of(np.r_[floor, wall, submap_index]).anchors.points
    truth = np.select([points[:, 1] > 4.5, points[:, 2] > 0.5], [1, 2])
    fused = fuse([observation(truth, FEATURES)], len(points), components=8)
    field = distil(points + offset, fused, VOXEL, LanguageSettings(**settings))
    pooled = unit(field.pooled(points + offset, grouping(truth)) @ field.basis)
    assert (np.sum(pooled * FEATURES[:3], axis=1) > 0.9).all()
    assert field.nbytes < fused.codes.nbytes
