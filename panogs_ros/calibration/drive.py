"""`panogs calibrate --refine`: improves each camera's rough camera_from_lidar from an ordinary drive."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from panogs_ros.calibration.contrast import ScanImagePair
from panogs_ros.calibration.outcome import CalibrationResult, for_each_camera
from panogs_ros.calibration.search import ADVICE, Search, polish
from panogs_ros.calibration.sessions import NO_LIDAR
from panogs_ros.core.frame import Frame, Image, Scan, UnreadableImageError
from panogs_ros.core.geometry import interpolate, invert, separation, transform
from panogs_ros.core.pixels import shrink
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration
from panogs_ros.ingest.overlay import draw_overlay
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.odometry.registration import usable
from panogs_ros.sources import Source
from panogs_ros.sources.bag.source import BagSource
from panogs_ros.sources.folder import FolderSource

SPACING = 0.8  # metres between a camera's views
VIEWS, FEWEST = 60, 20  # The halves of a shorter drive see the same things, and can share a false peak.
SHARPEST = 1000  # pixels of focal length to which images are shrunk; more is finer than a LiDAR
WORST_GAP = 0.2, np.radians(1)  # metres and radians by which the answers of the drive's two halves may differ


def refine(source: Source, frames: Iterable[Frame]) -> list[CalibrationResult]:
    """Collects views from a drive, and refines the extrinsic of each camera.

    `frames` are those of `source`, perhaps behind a progress bar. They are read until each camera has its views.
    """
    cameras: dict[str, list[ScanImagePair]] = {}
    rough: dict[str, np.ndarray] = {}
    places: dict[str, np.ndarray] = {}
    # The first scan has no speed yet, and so is not deskewed.
    for scan in islice(filter(None, map(Odometry(source.stats).locate, frames)), 1, None):
        if scan.frame.sensor == "depth":
            raise InputError(NO_LIDAR)
        for image, pose in zip(scan.frame.images, scan.world_from_cameras, strict=True):
            name = image.camera.name
            views = cameras.setdefault(name, [])
            if np.abs(rough.setdefault(name, image.camera_from_sensor) - image.camera_from_sensor).max() > 1e-3:
                raise InputError(f"{name} moves against the LiDAR in TF, so it has no one extrinsic to refine.")
            if len(views) == VIEWS or (views and separation(places[name], pose)[0] < SPACING):
                continue
            try:
                views.append(_view(scan, image, pose))
                places[name] = pose
            except UnreadableImageError as error:
                source.stats.drop(f"image: {error}")
        if {len(views) for views in cameras.values()} == {VIEWS}:
            break
    if not cameras:
        raise InputError("No scan has a picture beside it. See what `panogs inspect` says of the recording.")

    def solve(name: str, views: list[ScanImagePair]) -> CalibrationResult:
        return refine_camera(replace(_given(source, name), camera_from_lidar=rough[name]), views)

    return for_each_camera(solve, cameras, source.stats)


def _given(source: Source, name: str) -> CameraCalibration:
    """Returns a camera's calibration with its lens, unless CameraInfo gives that. So the new file replaces the old."""
    if isinstance(source, BagSource):
        return CameraCalibration(name, source.survey.probe.rig.given[name].lens and source.survey.lenses[name])
    return CameraCalibration(name, source.lens if isinstance(source, FolderSource) else None)


def _view(scan: Scan, image: Image, world_from_camera: np.ndarray) -> ScanImagePair:
    pixels, camera = shrink(image.decode(), image.camera, SHARPEST / image.camera.fx)
    points = transform(invert(world_from_camera) @ scan.world_from_sensor, scan.points)
    wider = replace(camera, fx=0.8 * camera.fx, fy=0.8 * camera.fy)
    kept = usable(scan.points) & wider.project(points)[1]
    intensities = np.zeros(len(points)) if scan.frame.intensities is None else np.nan_to_num(scan.frame.intensities)
    points = transform(invert(image.camera_from_sensor), points[kept])
    return ScanImagePair(camera, pixels, points.astype(np.float32), intensities[kept].astype(np.float32))


def refine_camera(given: CameraCalibration, views: Sequence[ScanImagePair]) -> CalibrationResult:
    """Refines one camera's extrinsic.

    The two halves of the drive are solved separately and must agree, since a false peak seldom wins in both.
    """
    rough = np.asarray(given.camera_from_lidar)
    if len(views) < FEWEST:
        raise InputError(
            f"The drive is too short: {FEWEST} pictures {SPACING} m apart are needed, and it has {len(views)}. "
            "Give one of 30 m or more."
        )
    halves = [Search(half, rough) for half in (views[: len(views) // 2], views[len(views) // 2 :])]
    peaks = [half.run() for half in halves]
    first, second = (half.best(peaks) for half in halves)
    metres, angle = separation(first, second)
    if metres > WORST_GAP[0] or angle > WORST_GAP[1]:
        raise InputError(
            f"The drive's two halves give answers {np.degrees(angle):.1f} degrees and {100 * metres:.0f} cm apart. "
            + ADVICE
        )
    pose = polish(views, interpolate(first, second, 0.5))
    moved, turned = separation(invert(pose), invert(rough))
    figures = {
        "views": len(views),
        "change_rad": turned,
        "change_m": moved,
        "uncertainty_rad": angle / 2,
        "uncertainty_m": metres / 2,
    }
    summary = (
        f"change: {np.degrees(turned):.2f} degrees, {100 * moved:.1f} cm, from {len(views)} views\n"
        f"uncertainty: {np.degrees(angle / 2):.2f} degrees, {50 * metres:.1f} cm"
    )
    view, poses = views[len(views) // 2], {"as given": rough, "refined": pose}
    overlays = {text: draw_overlay(view.pixels, view.camera, transform(at, view.points)) for text, at in poses.items()}
    return CalibrationResult(replace(given, camera_from_lidar=pose), figures, summary, overlays)
