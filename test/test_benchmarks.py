"""The benchmarks reach into the mapper's stages, so their helpers run here on a small map. Nothing is timed."""

import numpy as np
import pytest
from fakes import fake_models
from scenes import quick_config, small_street

from benchmarks import accuracy, kernels, store
from panogs_ros import Mapper, PanopticMap, load_config
from panogs_ros.core.geometry import invert


@pytest.fixture(scope="module")
def mapped():
    mapper = Mapper(quick_config(), models=fake_models())
    for frame in small_street(4):
        mapper.add(frame)
    return mapper, mapper.finish(), invert(frame.images[0].camera_from_sensor)


def test_each_ablation_names_real_settings():
    for changes in accuracy.ABLATIONS.values():
        assert (load_config(None, changes) == load_config()) == (not changes)


@pytest.mark.parametrize("field", [True, False])
def test_an_ablation_that_changes_nothing_gives_the_same_labels(mapped, field):
    mapper, map_, _ = mapped
    again = accuracy.ablated(mapper, map_, quick_config(), field)
    labels = map_.cloud().labels
    assert np.mean((again.cloud().labels == labels)[labels > 0]) > 0.95


def test_the_kernels_get_the_maps_gaussians_and_anchors(mapped):
    mapper, _, sensor_from_camera = mapped
    active = mapper.builder.atlas.active
    assert len(kernels.in_view(active, invert(sensor_from_camera))) > 100
    assert f" {len(active.grid)} Gaussians" in kernels._segmenting(active, quick_config()).name


def test_a_tiled_map_has_each_instance_twice(mapped, tmp_path, monkeypatch):
    _, map_, _ = mapped
    map_.save(tmp_path / "seed")
    load = PanopticMap.load
    monkeypatch.setattr(PanopticMap, "load", lambda folder: load(folder, map_.encoder))
    store._tile(tmp_path / "seed", tmp_path / "large", 2)
    ids = {instance.id for instance in PanopticMap.load(tmp_path / "large").instances(min_score=0)}
    assert len(ids) == 2 * len(map_.instances(min_score=0)) > 0
