"""USCILab3D (Lekkala, Bao et al., 2024): a run is five ROS 1 bags, one a camera, with no calibration inside."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import RootModel

from panogs_ros.config.documents import read_json, suggest, validate
from panogs_ros.config.input import InputSettings
from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import from_rotvec, nearest_rigid, separation
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, Matrix, given_calibrations, names_topic
from panogs_ros.ingest.lens import Lens
from panogs_ros.ingest.pose_files import read_rows
from panogs_ros.sources.bag.source import BagSource

SESSIONS, EXTRINSICS = "All_sessions.txt", "extrinsics_T_cam_velo.json"
# Metres and radians from the median extrinsic, beyond which a run's own is not used. The published ones scatter by up
# to 21 cm and 15 degrees.
FAR = 0.3, np.radians(20)

# The authors' figures (CC BY 4.0): fx, fy, cx, cy, k1, k2.
_INTRINSICS = {
    "cam1": (641.5821, 641.0116, 634.7323, 366.3152, -0.0610, 0.0587),
    "cam2": (653.7005, 653.1886, 624.2886, 374.0093, -0.0303, 0.0774),
    "cam3": (647.6335, 647.0084, 641.4748, 374.8375, -0.0404, 0.0596),
    "cam4": (666.9982, 665.5787, 641.2684, 367.7312, -0.0155, 0.1116),
    "cam5": (649.4308, 648.6708, 639.5211, 366.2651, -0.0445, 0.0685),
}
# The median of their camera_from_lidar over 77 runs: a rotation vector and a translation.
_MOUNTS = {
    "cam1": ((1.5740, -0.0442, 0.0446), (-0.0207, -0.1157, 0.0079)),
    "cam2": ((1.3746, 0.9380, -0.9430), (-0.0295, -0.1550, 0.0679)),
    "cam3": ((0.5653, -1.9289, 1.8800), (-0.0169, -0.1771, 0.0086)),
    "cam4": ((0.6667, 1.8366, -1.8189), (-0.0123, -0.1678, 0.1299)),
    "cam5": ((1.3311, -1.0381, 1.0094), (-0.0096, -0.1736, 0.0159)),
}
LENSES = {name: Lens(Camera(name, 1280, 720, *k[:4]), distortion=(*k[4:], 0, 0, 0)) for name, k in _INTRINSICS.items()}
MEDIANS = {name: from_rotvec(r, t) for name, (r, t) in _MOUNTS.items()}


class _Extrinsics(RootModel[dict[str, dict[str, dict[str, Matrix]]]]):
    """camera_from_lidar by date, run and camera."""


def recognises(path: Path) -> bool:
    """Whether a path is the data set's folder, its list of runs, ROOT/DATE or ROOT/DATE/N."""
    return _split(path) is not None


def recognises_bags(paths: Sequence[Path]) -> bool:
    """Whether all paths are bags in the data set's layout, DATE/camN/test_NAME."""
    return all(re.search(r"/\d{4}_\d\d_\d\d/cam[1-5]/test_[^/]+$", path.absolute().as_posix()) for path in paths)


def list_runs(root: Path) -> dict[str, list[Path]]:
    """The five bags of each run, by its name: DATE/N."""
    runs = {}
    for name, *bags in read_rows(root / SESSIONS):
        if len(bags) != len(LENSES) or not re.fullmatch(r"[\w-]+/\w+", name):
            raise InputError(f"The line '{name}' of {root / SESSIONS} must hold DATE/N and the names of five bags.")
        runs[name] = [root / name.split("/")[0] / camera / bag for camera, bag in zip(LENSES, bags, strict=True)]
    return runs


def open_run(path: Path, settings: InputSettings) -> BagSource:
    """Opens the one run that a path names or holds."""
    root, wanted = _split(path) or (path, "")
    runs = list_runs(root)
    named = [name for name in runs if not wanted or f"{name}/".startswith(f"{wanted}/")]
    if not named:
        raise InputError(f"{root / SESSIONS} lists no run '{wanted}'. {suggest(wanted, runs)}")
    present = [name for name in named if any(bag.exists() for bag in runs[name])]
    if not present:
        raise InputError(f"{runs[named[0]][0]} and the run's other bags are missing. Download them to there.")
    if len(present) > 1:
        raise InputError(f"{path} holds {len(present)} runs. Name one, as in {root / present[0]}.")
    source = open_bags([bag for bag in runs[present[0]] if bag.exists()], settings)
    for bag in runs[present[0]]:
        if not bag.exists():
            source.stats.notice(f"{bag} is missing, so {bag.parent.name} is left out.")
    return source


def open_bags(paths: Sequence[Path], settings: InputSettings) -> BagSource:
    """Opens the bags of one run, with the published lenses and extrinsics."""
    bags = sorted(path.absolute() for path in paths)  # The scans are cam1's, where every bag has some.
    root, cameras = bags[0].parents[2], sorted({bag.parent.name for bag in bags})
    runs = list_runs(root) if (root / SESSIONS).exists() else {}
    run = next((name for name, listed in runs.items() if set(bags) <= set(listed)), "")
    mounts, notices = run_extrinsics(root / EXTRINSICS, run)
    source = BagSource(bags, settings, [CameraCalibration(name, LENSES[name], mounts[name]) for name in cameras])
    given = [camera.name for camera in given_calibrations(settings) if camera.camera_from_lidar is not None]
    for name in cameras:
        if name in notices and not any(names_topic(name, topic) for topic in given):
            source.stats.notice(f"{notices[name]}, so the median over runs is used. See `panogs calibrate --refine`.")
    return source


def run_extrinsics(file: Path, run: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Returns each camera's camera_from_lidar for a run, and a reason for each camera that gets the median instead."""
    dates = validate(_Extrinsics, read_json(file), str(file)).root if file.exists() else {}
    runs = {f"{date}/{number}": cameras for date, day in dates.items() for number, cameras in day.items()}
    mounts, notices = {}, {}
    for name, median in MEDIANS.items():
        # One or two runs cannot outvote a bad one.
        if len(others := [cameras[name] for cameras in runs.values() if name in cameras]) >= 3:
            median = nearest_rigid(np.median(others, axis=0))
        own = runs.get(run, {}).get(name)
        metres, angle = separation(np.array(own), median) if own else (0, 0)
        if not own:
            notices[name] = f"{file} has no extrinsic of {name} for this run"
        elif metres > FAR[0] or angle > FAR[1]:
            notices[name] = (
                f"The extrinsic of {name} in {run} is {metres:.2f} m and {np.degrees(angle):.0f} degrees off"
            )
        mounts[name] = median if name in notices else np.array(own)
    return mounts, notices


def _split(path: Path) -> tuple[Path, str] | None:
    """The data set's folder, and the part of a run's name that `path` adds to it."""
    path = path.absolute().parent if path.name == SESSIONS else path.absolute()
    for root in (path, *list(path.parents)[:2]):
        rest = "/".join(path.relative_to(root).parts)
        if re.fullmatch(r"(\d{4}_\d\d_\d\d(/\d+)?)?", rest) and (root / SESSIONS).exists():
            return root, rest
    return None
