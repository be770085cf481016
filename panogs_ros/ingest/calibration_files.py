"""Reads calibration files (our own form, ROS or OpenCV camera YAML, Kalibr and KITTI), and writes our own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from panogs_ros.config.documents import read_yaml, validate
from panogs_ros.config.input import InputSettings
from panogs_ros.config.section import Section, plain
from panogs_ros.core.geometry import invert, nearest_rigid
from panogs_ros.errors import InputError
from panogs_ros.ingest import kitti_calibration as kitti
from panogs_ros.ingest.lens import Lens, make_lens
from panogs_ros.ingest.pose_files import as_poses

LENS_EXAMPLE = """    size: [1280, 720]
    intrinsics: [640.0, 640.0, 639.5, 359.5]  # fx, fy, cx, cy
    distortion: [0, 0, 0, 0, 0]"""
EXTRINSIC_EXAMPLE = """    camera_from_lidar:  # takes LiDAR points to the optical frame: x right, y down, z forward
      [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]"""
# What OpenCV's samples and tutorials call the parts of a ROS camera YAML.
OPENCV_NAMES = dict.fromkeys(["cameramatrix", "k", "mtx"], "camera_matrix")
OPENCV_NAMES |= dict.fromkeys(["distcoeffs", "dist_coeffs", "dist_coeff", "d", "dist"], "distortion_coefficients")


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    """What a calibration file says about one camera. Any part may be missing."""

    name: str  # the image topic or a part of it, such as "cam1"; "" is the only camera
    lens: Lens | None = None
    camera_from_lidar: np.ndarray | None = None  # [4, 4] into the optical frame
    neighbour: tuple[str, np.ndarray] | None = None  # another camera's name, and camera_from_neighbour
    rectified: Lens | None = None  # of the camera's rectified topics


def names_topic(name: str, topic: str) -> bool:
    """Whether a camera's name in a file or a setting refers to this topic. An empty name refers to every topic."""
    return not name.strip("/") or f"/{name.strip('/').lower()}/" in f"/{topic.lower()}/"


def given_calibrations(settings: InputSettings, more: Sequence[CameraCalibration] = ()) -> list[CameraCalibration]:
    """Returns `more`, then the cameras in the files of input.calibration. Later entries override earlier ones."""
    return [*more, *(camera for file in settings.calibration for camera in read_calibration(Path(file).expanduser()))]


def read_calibration(path: Path) -> list[CameraCalibration]:
    """Reads the cameras of a calibration file of any known form, or of a KITTI folder."""
    if path.is_dir() or path.suffix.lower() == ".txt":
        return [_from_kitti(path)]
    document = read_yaml(path)
    keys = {plain(key): key for key in document} if isinstance(document, dict) else {}
    if "camera_matrix" in (names := {OPENCV_NAMES.get(name, name): key for name, key in keys.items()}):
        return [_from_ros(validate(_RosCamera, {n: document[key] for n, key in names.items()}, str(path)), str(path))]
    if "cam0" in keys:
        chain = [key for name, key in keys.items() if name.startswith("cam")]
        cameras = [validate(_KalibrCamera, document[key], f"{path}, {key}") for key in chain]
        topics = [camera.rostopic or key for camera, key in zip(cameras, chain, strict=True)]
        return [_from_kalibr(*entry, str(path)) for entry in zip(cameras, topics, ["", *topics], strict=False)]
    if "cameras" not in keys:
        raise InputError(
            f"{path} is not a ROS camera YAML, a Kalibr camchain or a KITTI .txt. Our own form is:\n"
            f"cameras:\n  - name: /camera/image_raw\n{LENS_EXAMPLE}\n{EXTRINSIC_EXAMPLE}"
        )
    ours = validate(_Ours, document, str(path)).cameras
    if not ours:
        raise InputError(f"{path} describes no camera. List one under `cameras:`.")
    (name, count), *_ = Counter(camera.name.strip("/").lower() for camera in ours).most_common()
    if count > 1:
        raise InputError(f"{path} describes '{name}' twice. Give each camera one entry, named by its topic.")
    return [_from_ours(camera, str(path)) for camera in ours]


def write_calibration(path: Path, calibrations: Sequence[CameraCalibration]) -> None:
    """Writes the cameras as a YAML file in our own form."""
    entries = []
    for calibration in calibrations:
        entry: dict[str, Any] = {"name": calibration.name}
        if lens := calibration.lens:
            entry["size"] = [int(lens.camera.width), int(lens.camera.height)]
            entry["intrinsics"] = [float(x) for x in (lens.camera.fx, lens.camera.fy, lens.camera.cx, lens.camera.cy)]
            entry |= {"model": lens.model, "distortion": [float(x) for x in lens.distortion]}
        if calibration.camera_from_lidar is not None:
            entry["camera_from_lidar"] = calibration.camera_from_lidar.round(9).tolist()
        entries.append(entry)
    text = yaml.safe_dump({"cameras": entries}, sort_keys=False, default_flow_style=None, width=120, allow_unicode=True)
    path.write_text(text, "utf-8")


def _as_rows(matrix: Any) -> Any:
    """Converts OpenCV's form of a matrix, with one flat list of numbers, to rows. Other forms pass unchanged."""
    if isinstance(matrix, dict) and isinstance(data := matrix.get("data"), list):
        return [data[start : start + 4] for start in range(0, len(data), 4)]
    return matrix


def _rigid(rows: list[list[float]]) -> np.ndarray:
    if len(rows) not in (3, 4) or any(len(row) != 4 for row in rows) or rows[3:] not in ([], [[0, 0, 0, 1]]):
        raise ValueError("write 4 rows of 4 numbers, the last being 0, 0, 0, 1")
    matrix = as_poses(np.array([rows]))[0]
    if np.isnan(matrix).any():
        raise ValueError("its upper left 3x3 is not a rotation; check the signs and give at least three decimals")
    return nearest_rigid(matrix)


Matrix = Annotated[list[list[float]], BeforeValidator(_as_rows), AfterValidator(lambda rows: _rigid(rows).tolist())]


class _OurCamera(Section):
    name: str = ""
    size: tuple[int, int] = (0, 0)
    intrinsics: tuple[float, float, float, float] | None = None
    model: str = "plumb_bob"
    distortion: list[float] = Field(default_factory=list)
    camera_from_lidar: Matrix | None = None
    lidar_from_camera: Matrix | None = None


class _Ours(Section):
    cameras: list[_OurCamera]


class _Foreign(Section):
    """The base of other tools' forms, in which unknown keys are ignored."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)


class _Data(_Foreign):
    data: list[float]


class _RosCamera(_Foreign):
    camera_name: str = ""
    image_width: int = 0
    image_height: int = 0
    fisheye_model: bool = False  # as OpenCV's calibration sample writes it
    camera_matrix: _Data
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Data
    projection_matrix: _Data = _Data(data=[])


class _KalibrCamera(_Foreign):
    rostopic: str = ""
    camera_model: str = "pinhole"
    resolution: tuple[int, int]
    intrinsics: list[float]
    distortion_model: str
    distortion_coeffs: list[float]
    t_cam_lidar: Matrix | None = None
    t_cn_cnm1: Matrix | None = None


def _matrix(fx: float, fy: float, cx: float, cy: float) -> list[float]:
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _from_ours(camera: _OurCamera, origin: str) -> CameraCalibration:
    if camera.camera_from_lidar and camera.lidar_from_camera:
        raise InputError(f"{origin} gives both camera_from_lidar and lidar_from_camera. Keep one.")
    if camera.distortion and not camera.intrinsics:
        raise InputError(f"{origin} gives a distortion without intrinsics. Add `intrinsics: [fx, fy, cx, cy]`.")
    matrix = _matrix(*camera.intrinsics) if camera.intrinsics else None
    lens = make_lens(camera.size, matrix, camera.model, camera.distortion, origin) if matrix else None
    inverse = invert(np.array(camera.lidar_from_camera)) if camera.lidar_from_camera else None
    extrinsic = np.array(camera.camera_from_lidar) if camera.camera_from_lidar else inverse
    return CameraCalibration(camera.name, lens, extrinsic)


def _from_ros(camera: _RosCamera, origin: str) -> CameraCalibration:
    if len(camera.camera_matrix.data) != 9:
        raise InputError(f"{origin}: camera_matrix needs 9 numbers.")
    size, distortion = (camera.image_width, camera.image_height), camera.distortion_coefficients.data
    model = "equidistant" if camera.fisheye_model else camera.distortion_model
    lens = make_lens(size, camera.camera_matrix.data, model, distortion, origin)
    projection, rectified = camera.projection_matrix.data, None
    if len(projection) == 12 and projection[0]:
        rectified = make_lens(size, np.reshape(projection, (3, 4))[:, :3], "", (), origin)
    return CameraCalibration(camera.camera_name, lens, rectified=rectified)


def _from_kalibr(camera: _KalibrCamera, name: str, previous: str, origin: str) -> CameraCalibration:
    if camera.camera_model.lower() != "pinhole" or len(camera.intrinsics) != 4:
        raise InputError(
            f"{origin}: {name} is a '{camera.camera_model}' of {len(camera.intrinsics)} intrinsics, and no pinhole "
            "of 4. Use Kalibr's pinhole-radtan or pinhole-equi."
        )
    matrix = _matrix(*camera.intrinsics)
    lens = make_lens(camera.resolution, matrix, camera.distortion_model, camera.distortion_coeffs, origin)
    neighbour = (previous, np.array(camera.t_cn_cnm1)) if camera.t_cn_cnm1 and previous else None
    return CameraCalibration(name, lens, np.array(camera.t_cam_lidar) if camera.t_cam_lidar else None, neighbour)


def _from_kitti(path: Path) -> CameraCalibration:
    if path.is_dir() and (path / "calib.txt").exists():
        path /= "calib.txt"
    if path.is_dir() or path.name in ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt"):
        projection, rectified_from_lidar = kitti.raw_calibration(path if path.is_dir() else path.parent)
    else:
        projection, rectified_from_lidar = kitti.odometry_calibration(path)
    lens = make_lens((0, 0), projection[:, :3], "", (), str(path))
    return CameraCalibration("", lens, kitti.camera_from_rectified(projection) @ rectified_from_lidar)
