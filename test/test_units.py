"""Ranges that are not in metres."""

from dataclasses import replace

import dataset_folders as made
import numpy as np
import pytest
from mountings import OFFICE, looking, pose
from recordings import POINTS, assert_same_map, changed, cloud, drive, image, opened, read, renamed, seen, write_mcap

from panogs_ros.config import Config, load_config
from panogs_ros.config.input import InputSettings
from panogs_ros.core.frame import Frame
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.ingest.units import UnitCheck
from panogs_ros.inspection import inspect
from panogs_ros.sources import open_source

DEPTH = "/camera/aligned_depth_to_color/image_raw"


@pytest.mark.parametrize(("unit", "scale"), [("millimetres", 0.001), ("centimetres", 0.01)])
def test_clouds_in_other_units_are_named_and_scaled(unit, scale, tmp_path):
    recording = changed(drive(), POINTS, lambda time: cloud(time, seen(time) / scale))
    advice = f"in {unit}, use --set input.range_scale={scale}."
    with pytest.raises(InputError, match=advice):
        read(tmp_path, recording)
    assert advice in inspect([tmp_path / "drive.mcap"], InputSettings()).lacking[0]
    with pytest.raises(InputError, match=advice):
        read(tmp_path, recording, range_scale=1000 * scale / 2)
    assert_same_map(read(tmp_path, recording, range_scale=scale)[0])


@pytest.mark.parametrize(
    ("unit", "scale", "values"),
    [
        ("quarter millimetres", 0.25, np.uint16(8000)),
        ("tenths of a millimetre", 0.1, np.uint16(20_000)),
        ("centimetres, stored as integers", 10, np.uint16(200)),
        ("millimetres, stored as floats", 0.001, np.float32(2000)),
    ],
)
def test_depth_images_in_other_units_are_named_and_scaled(unit, scale, values, tmp_path):
    depths, encoding = np.full((48, 64), values), "32FC1" if values.dtype == np.float32 else "16UC1"
    recording = changed(drive(), POINTS, lambda time: image(time, depths, encoding))
    recording = renamed(recording, {POINTS: DEPTH})
    bag = write_mcap(tmp_path / "depth.mcap", recording)
    with pytest.raises(InputError, match=f"in {unit}, use --set input.range_scale={scale}."):
        opened(bag)
    np.testing.assert_allclose(next(iter(opened(bag, range_scale=scale))).points[:, 0], 2, rtol=1e-6)


def test_a_folder_in_millimetres_is_named_and_scaled(tmp_path):
    for file in made.write_kitti(tmp_path).glob("velodyne/*"):
        (1000 * np.fromfile(file, "f4")).tofile(file)
    with pytest.raises(InputError, match=r"in millimetres, use --set input\.range_scale=0\.001"):
        opened(tmp_path)
    np.testing.assert_allclose(next(iter(opened(tmp_path, range_scale=0.001))).points, made.KITTI_POINTS, atol=1e-5)


def test_a_far_scene_passes_once_the_mapping_range_reaches_it(tmp_path):
    bag = write_mcap(tmp_path / "high.mcap", changed(drive(), POINTS, lambda t: cloud(t, seen(t) - (0, 0, 100))))
    with pytest.raises(InputError, match=r"If they are right, raise mapping\.lidar_range"):
        opened(bag)
    assert len(list(open_source(bag, config=load_config(None, {"mapping.lidar_range": 150})))) == 12


@pytest.mark.parametrize(("wrong", "faults"), [(20, ["units"]), (5, [])])
def test_a_stream_is_warned_of_early_and_judged_as_a_whole(wrong, faults):
    check = UnitCheck(Config(), stats := RunStats())
    for number in range(20):
        check.add(Frame(number, "", seen(0) * (1000 if number < wrong else 1)))
    check.conclude()
    assert "millimetres" in stats.notices[0]
    assert list(stats.faults) == faults


@pytest.mark.parametrize(("height", "pitch"), [(1.4, 0), (1.8, 0), (1.8, 10)])
def test_a_depth_camera_in_a_large_hall_is_in_metres_and_one_in_an_enlarged_room_is_not(height, pitch):
    hall = [[(-20, -12, 0), (25, 12, 8)], [(4, 1, 0), (5, 2, 1)], [(5, -2, 0), (5.4, -1.5, 1.8)]]
    held, (real, enlarged) = pose(0, pitch, 0, (0, 0, height)), (UnitCheck(Config(), RunStats()) for _ in range(2))
    real.add(looking(hall, held))
    enlarged.add(replace(room := looking(OFFICE, held), points=4 * room.points))
    assert real.doubt() == ""
    assert "wrong units" in enlarged.doubt()
