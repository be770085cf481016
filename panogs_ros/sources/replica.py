"""Replica as NICE-SLAM renders it: results/frameNNNNNN.jpg, results/depthNNNNNN.png and traj.txt."""

from pathlib import Path

from pydantic import BaseModel, PositiveFloat, PositiveInt

from panogs_ros.config.documents import read_yaml, validate
from panogs_ros.config.input import InputSettings
from panogs_ros.core.camera import Camera
from panogs_ros.ingest.lens import Lens
from panogs_ros.sources.folder import first_file, image_size, numbered
from panogs_ros.sources.rgbd import RgbdSource, read_camera_poses


class _Optics(BaseModel):
    """The camera in cam_params.json. The defaults are those of the published renderings."""

    w: PositiveInt = 1200
    h: PositiveInt = 680
    fx: PositiveFloat = 600.0
    fy: PositiveFloat = 600.0
    cx: float = 599.5
    cy: float = 339.5
    scale: PositiveFloat = 6553.5


class _Parameters(BaseModel):
    camera: _Optics


def recognises(path: Path) -> bool:
    """Whether a folder is a Replica scene."""
    return any(path.glob("results/depth*.png"))


class Replica(RgbdSource):
    """A Replica scene."""

    def __init__(self, path: Path, settings: InputSettings) -> None:
        self.colors = numbered(path / "results", ".jpg", ".png", prefix="frame")
        self.depths = numbered(path / "results", ".png", prefix="depth")
        super().__init__("Replica", path, settings, self.depths)
        file = first_file(path, "cam_params.json", "../cam_params.json")
        optics = validate(_Parameters, read_yaml(file), str(file)).camera if file else _Optics()
        lens = Lens(Camera("color", optics.w, optics.h, optics.fx, optics.fy, optics.cx, optics.cy))
        self.units = optics.scale
        self.use_cameras(lens.fitted("color", *image_size(self.colors.values(), path / "results")))
        self.use_poses(first_file(path, "traj.txt"), read_camera_poses)
