"""The figures of docs/calibration.md.

python benchmarks/calibration.py simulator
python benchmarks/calibration.py acfr DATA/vlp
python benchmarks/calibration.py refine DRIVE
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy.spatial.transform import Rotation

from panogs_ros.calibration.board import Board
from panogs_ros.calibration.checkerboard import calibrate
from panogs_ros.calibration.drive import refine as refine_drive
from panogs_ros.calibration.extrinsics import nudge
from panogs_ros.calibration.outcome import CalibrationResult
from panogs_ros.calibration.sessions import open_board_recording
from panogs_ros.config.input import InputSettings
from panogs_ros.core.geometry import invert, rigid, separation
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, write_calibration
from panogs_ros.ingest.lens import make_lens
from panogs_ros.simulation import BoardSession, Lidar, uscilab3d_mounts, write_bag
from panogs_ros.sources import open_source

app = typer.Typer()
# acfr/cam_lidar_calibration (Apache-2.0): its authors' lens, and the median of their solutions
ACFR_MATRIX = [1176.93, 0, 962.275, 0, 1177.72, 612.725, 0, 0, 1]
ACFR_LENS = make_lens((1920, 1208), ACFR_MATRIX, "fisheye", [-0.0540096, -0.0784275, 0.0959641, -0.0515253], "")
ACFR_TURN = Rotation.from_euler("xyz", [-1.6954, -0.0208, -1.4933]).as_matrix()
ACFR_MOUNT = invert(rigid(ACFR_TURN, np.array([0.0627, 0.0042, -0.1962])))


def report(case: str, result: CalibrationResult, truth: np.ndarray) -> None:
    """Prints how far a calibration is from the true camera_from_lidar."""
    metres, angle = separation(invert(result.calibration.camera_from_lidar), invert(truth))
    print(f"{case}: {np.degrees(angle):.3f} degrees, {100 * metres:.2f} cm off; {time.process_time():.0f} CPU s so far")
    print("    " + result.summary.replace("\n", "\n    "), flush=True)


@app.command()
def simulator(poses: int = 12) -> None:
    """Calibrates each of USCILab3D's cameras from a simulated JPEG bag that holds no calibration."""
    lidars = [Lidar(), Lidar(16, 1800, (-0.262, 0.262), noise=0.015)]
    for seed, mount in enumerate(uscilab3d_mounts()):
        lidar = lidars[seed % 2]
        with tempfile.TemporaryDirectory() as folder:
            session = BoardSession([mount], poses, lidar=lidar, seed=seed)
            bag = write_bag(session, Path(folder, "bag"), jpeg=True, calibrated=False)
            (result,) = calibrate(open_board_recording([bag], InputSettings()), Board())
        report(f"{mount.lens.camera.name}, {lidar.beams} beams", result, mount.camera_from_lidar)


@app.command()
def acfr(folder: Path) -> None:
    """Calibrates from ACFR's real checkerboard pairs, once fitting the lens and once with its authors' lens."""
    board = Board((6, 8), 0.095)
    report("fitted lens", *calibrate(open_board_recording([folder], InputSettings()), board), ACFR_MOUNT)
    with tempfile.TemporaryDirectory() as scratch:
        write_calibration(file := Path(scratch, "lens.yaml"), [CameraCalibration("", ACFR_LENS)])
        session = open_board_recording([folder], InputSettings(calibration=[str(file)]))
    report("their lens", *calibrate(session, board, "keep"), ACFR_MOUNT)


@app.command()
def refine(drive: Path, degrees: float = 2, metres: float = 0.15, trials: int = 6) -> None:
    """Spoils the recording's own extrinsic and refines it: first both ways along each axis, then at random."""
    source, rng = open_source(drive), np.random.default_rng(0)
    axes = np.r_[np.eye(3), -np.eye(3)]
    directions = np.r_[np.stack([axes, np.roll(axes, 1, 0)], 1), rng.normal(size=(trials, 2, 3))][:trials]
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    truth = next(frame.images[0] for frame in source if frame.images)
    for turn, shift in directions:
        rough = nudge(truth.camera_from_sensor, np.r_[np.radians(degrees) * turn, metres * shift])
        frames = (
            replace(frame, images=tuple(replace(image, camera_from_sensor=rough) for image in frame.images[:1]))
            for frame in source
        )
        try:
            (result,) = refine_drive(source, frames)
            report(f"turn {turn.round(1)}, shift {shift.round(1)}", result, truth.camera_from_sensor)
        except InputError as error:
            print(error)


if __name__ == "__main__":
    app()
