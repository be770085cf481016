"""ScanNet scenes as files: exported by its SensReader, or flat as NNNNN.jpg, .png and .txt."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from panogs_ros.config.input import InputSettings
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.errors import InputError
from panogs_ros.ingest.pose_files import as_poses, numbers, read_rows
from panogs_ros.sources.folder import Poses, first_file, ideal_lens, image_size, numbered
from panogs_ros.sources.rgbd import RgbdSource, read_camera_poses


def recognises(path: Path) -> bool:
    """Whether a folder is an exported ScanNet scene."""
    exported = (path / "color").is_dir() and (path / "depth").is_dir()
    return exported or bool(numbered(path, ".jpg").keys() & numbered(path, ".png").keys())


class ScanNet(RgbdSource):
    """A ScanNet scene that was exported to files."""

    def __init__(self, path: Path, settings: InputSettings) -> None:
        exported = (path / "color").is_dir()
        color, depth, pose = (path / name if exported else path for name in ("color", "depth", "pose"))
        self.colors = numbered(color, ".jpg", ".png") if exported else numbered(color, ".jpg")
        self.depths = numbered(depth, ".png")
        color_size, depth_size = image_size(self.colors.values(), color), image_size(self.depths.values(), depth)
        super().__init__("ScanNet", path, settings, self.depths)
        color_file = first_file(path, "intrinsic/intrinsic_color.txt", "intrinsic_color.txt", "intrinsic.txt")
        depth_file = first_file(path, "intrinsic/intrinsic_depth.txt", "intrinsic_depth.txt", "depth_intrinsic.txt")
        if color_file is None:
            raise InputError(f"{path} has no intrinsic/intrinsic_color.txt. Export the scene with --export_intrinsics.")
        lenses = [ideal_lens("color", color_size, _matrix(color_file), color_file)]
        lenses += [ideal_lens("depth", depth_size, _matrix(depth_file), depth_file)] if depth_file else []
        for camera in (lens.camera for lens in lenses):
            if abs(camera.cx / camera.width - 0.5) > 0.2:
                raise InputError(
                    f"The {camera.name} images of {path} are {camera.width} wide, but their intrinsics have the centre "
                    f"at {camera.cx:.0f}. Scale the intrinsics as the images were, or export them at full size."
                )
        self.use_cameras(*lenses)
        self.use_poses(pose if numbered(pose, ".txt") else None, self._read_poses)

    def _read_poses(self, path: Path) -> Poses:
        if not path.is_dir():
            return read_camera_poses(path)
        files, poses = numbered(path, ".txt"), {}
        for number in self.numbers:
            with suppress(KeyError, InputError):  # That frame alone is skipped, and counted.
                poses[number] = as_poses(_matrix(files[number])[None])[0] @ OPTICAL_FROM_SENSOR
        return poses


def _matrix(file: Path) -> np.ndarray:
    if (matrix := numbers(read_rows(file), file)).shape != (4, 4):
        raise InputError(f"{file} must hold a 4x4 matrix. Export the scene again.")
    return matrix
