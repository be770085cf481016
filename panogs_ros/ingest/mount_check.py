"""Detects an extrinsic that is inverted, or that is a camera_link's and not the optical frame's.

The agreement of scan and image (`edges.py`) is measured for the given extrinsic, and with each usual mistake undone.
"""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panogs_ros.core.depth import OPTICAL_FROM_SENSOR as OPTICAL_FROM_LINK
from panogs_ros.core.frame import Frame, Image, UnreadableImageError
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.picture_files import save_picture
from panogs_ros.ingest.edges import PointPairs, edge_correlations, point_pairs
from panogs_ros.ingest.overlay import draw_overlay, stack_panels

AGREES = 0.15  # a correlation; right extrinsics give 0.2 to 0.6, and mistaken ones about 0
FEWEST_PAIRS = 100  # With fewer in the image, the camera counts as not seeing the scan.
TILTED = np.radians(35)  # between the image's up and the sensor's; a camera with less counts as upright
MARGINS = 0.1, 0.25  # by which a correction must agree better: if it makes the camera more upright, and if not


@dataclass(frozen=True)
class Finding:
    """A mistake in one camera's extrinsic."""

    camera: str
    certain: bool
    message: str  # It names a picture of the mistake, and gives the corrected matrix.


def check_mounts(frames: Sequence[Frame]) -> list[Finding]:
    """Checks each camera's extrinsic on a few frames, which should be far apart."""
    views: dict[str, list[tuple[Frame, Image, PointPairs]]] = {}
    for frame in frames:
        pairs = point_pairs(frame)
        for image in frame.images:
            with suppress(UnreadableImageError):
                if image.pixels.size:
                    views.setdefault(image.camera.name, []).append((frame, image, pairs))
    return [finding for seen in views.values() if (finding := _judge(seen))]


def _judge(views: list[tuple[Frame, Image, PointPairs]]) -> Finding | None:
    """Judges one camera. If it is upright and sees the scan, it is doubted only on strong evidence."""
    frame, image = views[0][:2]
    given, name = image.camera_from_sensor, image.camera.name
    frame_from_sensor = OPTICAL_FROM_LINK if frame.sensor == "depth" else np.eye(4)
    inverse = invert(given @ invert(frame_from_sensor)) @ frame_from_sensor
    mistakes = {
        "inverted": inverse,
        "that of a camera_link frame (x forward), not of the optical frame (z forward)": OPTICAL_FROM_LINK @ given,
        "inverted, and that of a camera_link frame": OPTICAL_FROM_LINK @ inverse,
        "turned into the optical frame twice": invert(OPTICAL_FROM_LINK) @ given,
    }
    extrinsics = np.stack([given, *mistakes.values()])
    measured = [edge_correlations(pairs, image, extrinsics, ranked=True) for _, image, pairs in views]
    correlations, counts = np.stack(measured, 1)
    seen = zip(["", *mistakes], correlations.T, counts.T >= FEWEST_PAIRS, strict=True)
    scores = {mistake: values[enough].mean() for mistake, values, enough in seen if enough.any()}
    if (own := scores.pop("", None)) is None and _tilt(given) < TILTED:  # It looks where a narrow LiDAR does not.
        return None
    for mistake in sorted(scores, key=scores.__getitem__, reverse=True):
        margin = MARGINS[0] if _tilt(mistakes[mistake]) < _tilt(given) - np.radians(10) else MARGINS[1]
        if scores[mistake] > max(AGREES, (own or 0) + margin):
            return Finding(name, True, _explain(frame, image, f"is {mistake}", mistakes[mistake]))
    upright = [mistake for mistake in (*scores, *mistakes) if _tilt(mistakes[mistake]) < TILTED]
    if upright and _tilt(given) > 2 * TILTED and (own or 0) < AGREES / 2:
        return Finding(name, False, _explain(frame, image, f"may be {upright[0]}", mistakes[upright[0]]))
    return None


def _tilt(camera_from_sensor: np.ndarray) -> float:
    """The angle between the image's up and the sensor's."""
    return float(np.arccos(np.clip(-camera_from_sensor[1, 2], -1, 1)))


def _explain(frame: Frame, image: Image, verdict: str, corrected: np.ndarray) -> str:
    extrinsics = {"as given": image.camera_from_sensor, "corrected": corrected}
    panels = [draw_overlay(image.pixels, image.camera, transform(each, frame.points)) for each in extrinsics.values()]
    with tempfile.NamedTemporaryFile(prefix="panogs-overlay-", suffix=".png", delete=False) as file:
        save_picture(Path(file.name), stack_panels(panels, list(extrinsics)))
    matrix = corrected @ invert(OPTICAL_FROM_LINK) if frame.sensor == "depth" else corrected
    return (
        f"The extrinsic of {image.camera.name} {verdict}: see the overlay in {file.name}. If the first picture is "
        "right after all, use --set input.check_calibration=false. If the second is, correct your TF, or write this "
        f"file and give it with --set input.calibration=FILE:\ncameras:\n  - name: {image.camera.name}\n"
        f"    camera_from_lidar: {(matrix.round(5) + 0).tolist()}"
    )
