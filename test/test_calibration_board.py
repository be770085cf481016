"""`panogs calibrate` on simulated checkerboard sessions."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
from pypcd4 import PointCloud
from typer.testing import CliRunner

from panogs_ros.calibration.board import Board, parse_board
from panogs_ros.calibration.checkerboard import calibrate
from panogs_ros.calibration.holds import Holds
from panogs_ros.calibration.intrinsics import FORMS, choose_lens
from panogs_ros.calibration.sessions import BoardFrame, open_board_recording
from panogs_ros.cli import app
from panogs_ros.config.input import InputSettings
from panogs_ros.config.loading import load_config
from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import invert, separation
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, write_calibration
from panogs_ros.ingest.lens import Lens
from panogs_ros.simulation import BoardSession, mount, uscilab3d_mounts, write_bag
from panogs_ros.sources import open_source

MOUNT = uscilab3d_mounts(640)[1]  # It looks backwards, and calibration is not told.
SESSION = BoardSession([replace(MOUNT, rate=10.0, delay=0.0)], 10)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(SESSION, tmp_path_factory.mktemp("session") / "bag", calibrated=False)


@pytest.fixture(scope="module")
def pairs(bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    (folder / "images").mkdir()
    for number, (shot,) in enumerate(open_board_recording([bag], InputSettings()).moments):
        PIL.Image.fromarray(shot.pixels()).save(folder / "images" / f"cam2_{number:03d}.PNG", compress_level=1)
        PointCloud.from_xyz_points(shot.points()).save(folder / f"scan{number}.pcd")
        PointCloud.from_xyz_points(shot.points()[:50]).save(folder / f"scan{number}_part.pcd")
    return folder


def lens_file(folder, lens=MOUNT.lens):
    write_calibration(folder / "lens.yaml", [CameraCalibration("", lens)])
    return InputSettings(calibration=[str(folder / "lens.yaml")])


def assert_near_truth(camera_from_lidar):
    metres, angle = separation(invert(camera_from_lidar), invert(MOUNT.camera_from_lidar))
    assert metres < 0.01
    assert np.degrees(angle) < 0.2


def test_a_bag_with_no_calibration_can_be_mapped_afterwards(bag, tmp_path):
    with pytest.raises(InputError, match="panogs calibrate"):
        open_source(bag)
    file = tmp_path / "new" / "rig.yaml"
    result = CliRunner().invoke(app, ["calibrate", str(bag), "-o", str(file), "--json"], catch_exceptions=False)
    (figures,) = json.loads(result.stdout)
    assert figures["used_poses"] >= 8
    assert figures["corner_residual_px"] < 0.2
    assert figures["plane_residual_m"] == pytest.approx(SESSION.lidar.noise, rel=0.4)
    image = next(iter(open_source(bag, config=load_config(None, {"input.calibration": str(file)})))).images[0]
    assert_near_truth(image.camera_from_sensor)
    assert image.camera.matrix == pytest.approx(MOUNT.lens.pinhole.matrix, rel=0.025)
    assert PIL.Image.open(file.with_suffix(".png")).width == 640


def test_numbered_files_do_too_and_a_pose_that_moved_is_left_out(pairs, tmp_path):
    folder = shutil.copytree(pairs, tmp_path / "pairs")
    PointCloud.from_xyz_points(SESSION.sweep(3)[0].points * 1.05).save(folder / "scan3.pcd")
    (folder / "images" / "cam2_004.PNG").write_bytes(b"cut off")
    session = open_board_recording([folder], lens_file(tmp_path))
    (outcome,) = calibrate(session, Board())
    assert outcome.calibration.lens == MOUNT.lens.fitted("", 640, 360)
    assert outcome.figures["used_poses"] == outcome.figures["pictured_poses"] - 1
    assert session.stats.dropped.total() == 1
    assert_near_truth(outcome.calibration.camera_from_lidar)


@pytest.mark.parametrize(
    ("board", "message"),
    [(Board(square=0.095), "about 8[678] mm wide"), (Board(square=0.2), "--square-mm"), (Board((8, 9)), "Count the")],
)
def test_a_misdescribed_board_is_refused(pairs, tmp_path, board, message):
    with pytest.raises(InputError, match=message):
        calibrate(open_board_recording([pairs], lens_file(tmp_path)), board, "keep")


@pytest.mark.parametrize(("poses", "tilt", "message"), [(6, 0.0, "faces the same way"), (2, 0.6, "seen in 2 poses")])
def test_poses_that_cannot_fix_the_answer_are_refused(tmp_path, poses, tilt, message):
    bag = write_bag(BoardSession(SESSION.mounts, poses, tilt=tilt), tmp_path / "bag", calibrated=False)
    result = CliRunner().invoke(app, ["calibrate", str(bag), "-o", str(tmp_path / "rig.yaml")])
    assert isinstance(result.exception, InputError)
    assert message in str(result.exception)
    assert not list(tmp_path.glob("rig.*"))


@pytest.mark.parametrize("name", ["rig.yaml", "rig.png"])
def test_nothing_is_overwritten(bag, tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = CliRunner().invoke(app, ["calibrate", str(bag), "-o", str(tmp_path / "rig.yaml")])
    assert f"{name} exists" in str(result.exception)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("content", [b"", b"\xff\xfe junk", b"VERSION 0.7\nFIELDS x\nDATA ascii\n1\n"])
def test_a_broken_scan_is_named(tmp_path, content):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "1.png")
    (tmp_path / "1.pcd").write_bytes(content)
    ((shot,),) = open_board_recording([tmp_path], InputSettings()).moments
    with pytest.raises(InputError, match=r"1\.pcd is no whole PCD"):
        shot.points()


def test_a_rig_on_two_clocks_is_calibrated_but_for_the_camera_that_never_saw_the_board(tmp_path):
    seeing = replace(MOUNT, rate=10.0, delay=0.0, lens=Lens(MOUNT.lens.camera))
    session = BoardSession([seeing], 8, seed=1)
    blind = write_bag(session, tmp_path / "scans.bag", mounts=[mount("front", 64, 48)], calibrated=False)
    late = write_bag(session, tmp_path / "camera.bag", scans=False, clock=3600, image_topic="image_rect")
    opened = open_board_recording([blind, late], InputSettings())
    (outcome,) = calibrate(opened, Board())
    assert outcome.calibration.name == "/cam2/image_rect"
    assert not any(outcome.calibration.lens.distortion)
    assert_near_truth(outcome.calibration.camera_from_lidar)
    assert any("left out. /front/image_raw: No picture" in notice for notice in opened.stats.notices)


def test_a_film_yields_each_place_once_from_a_still_picture(pairs):
    first, second = (np.array(PIL.Image.open(pairs / "images" / f"cam2_00{n}.PNG")) for n in (2, 3))
    film = [np.roll(first, 20, 1), first, first, first, np.roll(second, 20, 1), np.roll(second, 9, 1), second, second]
    holds = Holds(Board(), 4, RunStats())
    for number, pixels in enumerate(film + film):
        holds.add(BoardFrame("", str(number % 8), pixels.copy, list))
    assert sorted(hold.frame.name for hold in holds.found) == ["2", "7"]


def test_a_fisheye_is_recognised_and_a_wrong_known_lens_replaced():
    true = Lens(Camera("", 640, 360, 300.0, 300.0, 322.0, 178.0), "equidistant", (-0.04, 0.01, 0, 0))
    rng, corners = np.random.default_rng(0), []
    for across in np.linspace(-1.3, 1.3, 10):
        pose = rng.uniform(-0.5, 0.5, 3), np.array([across, rng.uniform(-0.3, 0.3), 1.4])
        pixels = cv2.fisheye.projectPoints(Board().corners[None], *pose, true.camera.matrix, np.array(true.distortion))
        corners.append(rng.normal(pixels[0].reshape(-1, 2), 0.05))
    lens, _ = choose_lens(corners, (640, 360), Board(), MOUNT.lens, FORMS)
    assert lens.model == "equidistant"
    assert lens.camera.fx == pytest.approx(300, rel=0.01)
    seen = np.concatenate(corners)
    assert np.degrees(np.linalg.norm(lens.rays(seen) - true.rays(seen), axis=1)).max() < 0.5


def test_the_board_as_people_type_it():
    assert {parse_board(text, 87) for text in ("9x10", " 9 X 10", "9\u00d710", "9,10")} == {Board()}
    for squares, millimetres in [("9", 87), ("2x3", 87), ("9x10", 0.087), ("9x10", float("nan"))]:
        with pytest.raises(InputError, match="--square"):
            parse_board(squares, millimetres)
