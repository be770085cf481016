"""examples/detector.py, with the real DETR."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scenes import small_street
from shared_data import SHARED, needs_shared

from panogs_ros import Mapper, Models, PanopticMap, load_config, open_source
from panogs_ros.core.geometry import transform

pytestmark = pytest.mark.models
SEQUENCE = SHARED / "data/semantickitti/sequences/07"


@pytest.fixture(scope="module")
def detector():
    return runpy.run_path(str(Path(__file__).parents[1] / "examples/detector.py"))["Detector"]()


def mapped(frames, detector):
    mapper = Mapper(
        load_config(None, {"quality": "fast", "classes": "car, person, zebra", "language.looks": "0"}),
        models=Models(detector, detector),
    )
    for frame in frames:
        mapper.add(frame)
    return mapper.finish()


@needs_shared
def test_a_street_s_cars_get_the_detector_s_class(detector, tmp_path):
    frames = list(open_source(SEQUENCE))[:3]
    mapped(frames, detector).save(tmp_path)
    result, frame = PanopticMap.load(tmp_path, detector), frames[1]
    image, truth = frame.images[0], np.fromfile(SEQUENCE / "labels/000001.label", np.uint32) & 0xFFFF
    in_view = image.camera.project(transform(image.camera_from_sensor, frame.points))[1]
    labels = result.label(transform(frame.world_from_sensor, frame.points), frame.stamp).labels
    assert (labels[in_view & (truth == 10)] == 1).mean() > 0.7
    assert (labels[in_view & np.isin(truth, (40, 50))] > 0).mean() < 0.05  # road and buildings
    assert result.query("car") and not result.query("zebra") and not result.query("fire engine")


def test_the_ground_of_a_generated_street_gets_no_class(detector):
    street = small_street(2)
    truth = street.truth(1)
    labels = mapped(street, detector).label(truth.points).labels
    assert (labels[truth.names == "road"] == 0).mean() > 0.9
