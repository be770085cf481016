"""`panogs calibrate --refine`."""

from dataclasses import replace

import numpy as np
import pytest
from shared_data import SHARED, needs_shared
from typer.testing import CliRunner

from panogs_ros.calibration.contrast import ScanImagePair, agreement, find_contrasts
from panogs_ros.calibration.drive import refine, refine_camera
from panogs_ros.calibration.extrinsics import nudge
from panogs_ros.calibration.search import Search, polish
from panogs_ros.cli import app
from panogs_ros.core.geometry import invert, separation, transform
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, read_calibration, write_calibration
from panogs_ros.simulation import Lidar, Street, write_bag
from panogs_ros.sources import open_source

ERROR = np.r_[np.radians(2) * np.array([1, -1, 1]), 0.15 * np.array([-1, 1, 1])] / np.sqrt(3)
STREET = Street(29, image_size=(320, 192), speed=10)
(MOUNT,) = STREET.mounts


def view_of(camera, pixels, points, intensities):
    ahead = points[:, 0] > 0.8 * np.abs(points[:, 1])
    return ScanImagePair(camera, pixels, points[ahead], intensities[ahead])


def view_at(index):
    frame, truth = STREET.sweep(index)
    points = transform(invert(truth.world_from_sensor), truth.points).astype(np.float32)
    return view_of(MOUNT.lens.camera, STREET.picture(MOUNT, index / 10), points, frame.intensities)


def refined(tmp_path, recording, rough):
    write_calibration(tmp_path / "rough.yaml", [rough])
    options = ["--set", f"input.calibration={tmp_path / 'rough.yaml'}", "-o", str(tmp_path / "better.yaml")]
    CliRunner().invoke(app, ["calibrate", "--refine", str(recording), *options], catch_exceptions=False)
    assert (tmp_path / "better.png").exists()
    return read_calibration(tmp_path / "better.yaml")[0]


def test_a_rough_file_is_replaced_by_a_better_one_with_the_same_lens(tmp_path):
    bag = write_bag(STREET, tmp_path / "bag", calibrated=False, odometry=True)
    better = refined(tmp_path, bag, CameraCalibration("camera", MOUNT.lens, nudge(MOUNT.camera_from_lidar, ERROR)))
    metres, angle = separation(invert(better.camera_from_lidar), invert(MOUNT.camera_from_lidar))
    assert metres < 0.04
    assert np.degrees(angle) < 0.25
    assert better.lens.camera == replace(MOUNT.lens.camera, name="")


@needs_shared
def test_five_real_scans_find_their_pictures():
    frames = list(open_source(SHARED / "data/semantickitti/sequences/07"))[::2]
    truth = frames[0].images[0].camera_from_sensor
    views = [view_of(f.images[0].camera, f.images[0].pixels, f.points, f.intensities) for f in frames]
    metres, angle = separation(invert(polish(views, Search(views, nudge(truth, ERROR)).run())), invert(truth))
    assert metres < 0.1
    assert np.degrees(angle) < 0.5


def test_pictures_that_do_not_go_with_the_scans_are_refused(monkeypatch):
    monkeypatch.setattr("panogs_ros.calibration.drive.FEWEST", 4)
    views = [view_at(index) for index in range(0, 40, 10)]
    mirrored = [replace(view, pixels=view.pixels[::-1, ::-1].copy()) for view in views]
    with pytest.raises(InputError, match="or use a board"):
        refine_camera(CameraCalibration("", None, MOUNT.camera_from_lidar), mirrored)


def test_a_robot_that_stands_still_is_refused():
    parked = Street(8, image_size=(64, 48), lidar=Lidar(16, 360), speed=0, posed=True)
    with pytest.raises(InputError, match=r"too short.*it has 1"):
        refine(parked, parked)


def test_the_slopes_are_those_of_the_score():
    pose = nudge(MOUNT.camera_from_lidar, ERROR / 2)
    contrasts = find_contrasts(view_at(5), np.radians(2), 6000)
    steps = np.diag(np.repeat([1e-3, 8e-3], 3))
    ahead, behind = (np.array([agreement(contrasts, nudge(pose, way * step))[0] for step in steps]) for way in (1, -1))
    expected = (ahead - behind) / 2
    assert steps @ agreement(contrasts, pose)[1:] == pytest.approx(expected, abs=0.25 * np.abs(expected).max())
