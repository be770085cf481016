"""The TUM RGB-D benchmark (Sturm et al., 2012): rgb.txt, depth.txt and groundtruth.txt, each on its own times."""

import re
from pathlib import Path

import numpy as np

from panogs_ros.config.input import InputSettings
from panogs_ros.core.camera import Camera
from panogs_ros.errors import InputError
from panogs_ros.ingest.lens import Lens
from panogs_ros.ingest.pose_files import nanoseconds, read_rows
from panogs_ros.sources.folder import first_file, image_size
from panogs_ros.sources.rgbd import RgbdSource, read_camera_poses

MAX_APART = 50_000_000  # nanoseconds between a depth image and its colour image, at most
DEFAULT = 525.0, 525.0, 319.5, 239.5
FREIBURG = {  # fx, fy, cx, cy and the distortion
    "1": (517.3, 516.5, 318.6, 255.3, 0.2624, -0.9531, -0.0054, 0.0026, 1.1633),
    "2": (520.9, 521.0, 325.1, 249.7, 0.2312, -0.7849, -0.0033, -0.0001, 0.9172),
    "3": (535.4, 539.2, 320.1, 247.6),
}


def recognises(path: Path) -> bool:
    """Whether a folder is a TUM RGB-D sequence."""
    return (path / "rgb.txt").exists() or (path / "depth.txt").exists()


class Tum(RgbdSource):
    """A TUM RGB-D sequence. The folder's name says which of the three Kinects recorded it."""

    units = 5000

    def __init__(self, path: Path, settings: InputSettings) -> None:
        (depth_stamps, depths), (color_stamps, colors) = _listing(path / "depth.txt"), _listing(path / "rgb.txt")
        nearest = np.rint(np.interp(depth_stamps, color_stamps, np.arange(len(colors)))).astype(int)
        paired = np.flatnonzero(np.abs(color_stamps[nearest] - depth_stamps) <= MAX_APART)
        self.depths, self.colors = dict(enumerate(depths)), {int(n): colors[nearest[n]] for n in paired}
        self._stamps = np.column_stack([depth_stamps, color_stamps[nearest]]).tolist()
        super().__init__("TUM RGB-D", path, settings, self.depths)
        kinect = re.search(r"(?:freiburg|fr)([123])", path.resolve().name.lower())
        if not kinect and not settings.calibration:
            self.stats.notice(f"{path} is not named after a Freiburg camera, so the Kinect's defaults are used.")
        fx, fy, cx, cy, *distortion = FREIBURG[kinect[1]] if kinect else DEFAULT
        camera = Camera("rgb", 640, 480, fx, fy, cx, cy).resized(*image_size(colors, path / "rgb"))
        self.use_cameras(Lens(camera, distortion=tuple(distortion)))
        self.use_poses(first_file(path, "groundtruth.txt"), read_camera_poses)

    def stamps(self, number: int) -> tuple[int, int]:
        return tuple(self._stamps[number])


def _listing(file: Path) -> tuple[np.ndarray, list[Path]]:
    """Reads rgb.txt or depth.txt, and returns its stamps and files in order of time."""
    try:
        rows = sorted((nanoseconds(time), file.parent / name) for time, name in read_rows(file))
        stamps, files = zip(*rows, strict=True)
        return np.array(stamps, np.int64), list(files)
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{file} must list a time in seconds and a file on each line. Restore it.") from error
