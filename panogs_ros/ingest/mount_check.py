"""Notices an extrinsic that is inverted, or that is a camera_link's rather than the optical frame's.

Under the right extrinsic, neighbouring points that differ in range or intensity fall on pixels that differ in colour.
That agreement is measured for the given extrinsic and for each usual mistake undone.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR as OPTICAL_FROM_LINK
from panogs_ros.core.frame import Frame, Image, UnreadableImageError
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.picture_files import save_picture
from panogs_ros.ingest.overlay import draw_overlay, stack_panels

POINTS = 12_000
SPACING = np.radians(3)  # between the points of a pair: wide enough for a rough calibration to agree too
AGREES = 0.15  # a rank correlation; right extrinsics give 0.2 to 0.6, and mistaken ones about 0
TILTED = np.radians(35)


@dataclass(frozen=True)
class Finding:
    camera: str
    certain: bool
    message: str  # names the picture


@dataclass(frozen=True, eq=False)
class ContrastPairs:
    ends: np.ndarray  # [2, P, 3]
    contrast: np.ndarray  # [P]


def check_mounts(frames: Sequence[Frame]) -> list[Finding]:
    """Takes a few frames, best far apart. An upright camera that sees the scan is only doubted on strong evidence."""
    views: dict[str, list[tuple[Frame, Image, ContrastPairs, np.ndarray]]] = {}
    for frame in frames:
        pairs = contrast_pairs(frame)
        for image in frame.images:
            try:
                views.setdefault(image.camera.name, []).append((frame, image, pairs, log_tones(image)))
            except UnreadableImageError:
                continue
    return [finding for seen in views.values() if seen and (finding := _judge(seen))]


def _judge(views: list[tuple[Frame, Image, ContrastPairs, np.ndarray]]) -> Finding | None:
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

    def agreement(extrinsic: np.ndarray) -> float | None:
        found = [_agreement(pairs, tones, image.camera, extrinsic) for _, image, pairs, tones in views]
        return float(np.mean(seen)) if (seen := [value for value in found if value is not None]) else None

    own = agreement(given)
    if own is None and _tilt(given) < TILTED:  # It looks where a narrow LiDAR does not.
        return None
    scores = {mistake: score for mistake, mended in mistakes.items() if (score := agreement(mended)) is not None}
    for mistake in sorted(scores, key=scores.__getitem__, reverse=True):
        margin = 0.1 if _tilt(mistakes[mistake]) < _tilt(given) - np.radians(10) else 0.25
        if scores[mistake] > max(AGREES, (own or 0) + margin):
            return Finding(name, True, _explain(frame, image, f"is {mistake}", mistakes[mistake]))
    upright = [mistake for mistake in (*scores, *mistakes) if _tilt(mistakes[mistake]) < TILTED]
    if upright and _tilt(given) > 2 * TILTED and (own or 0) < AGREES / 2:
        return Finding(name, False, _explain(frame, image, f"may be {upright[0]}", mistakes[upright[0]]))
    return None


def _tilt(camera_from_sensor: np.ndarray) -> float:
    """The angle between the image's up and the sensor's."""
    return float(np.arccos(np.clip(-camera_from_sensor[1, 2], -1, 1)))


def _ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(values))


def contrast_pairs(frame: Frame) -> ContrastPairs:
    """Points that the sensor saw side by side."""
    ranges = np.linalg.norm(frame.points, axis=1)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(ranges > 0.3))[:POINTS]
    rays = frame.points[chosen] / ranges[chosen, None]
    turned = rays @ Rotation.from_rotvec([0, 0, SPACING]).as_matrix().T
    distances, beside = KDTree(rays).query(turned, distance_upper_bound=SPACING / 2)
    first, second = chosen[distances < np.inf], chosen[beside[distances < np.inf]]
    contrast = _ranks(np.abs(np.log(ranges[first] / ranges[second])))
    if frame.intensities is not None:
        contrast += _ranks(np.abs(frame.intensities[first] - frame.intensities[second]))
    return ContrastPairs(frame.points[np.stack([first, second])], contrast)


def log_tones(image: Image) -> np.ndarray:
    """Small and logarithmic, so that neither fine texture nor shade counts for much."""
    scale = min(1, 150 / image.camera.fx)
    small = cv2.resize(image.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.log(small.astype(np.float32) + 20)


def _agreement(pairs: ContrastPairs, tones: np.ndarray, camera: Camera, camera_from_sensor: np.ndarray) -> float | None:
    """None if the camera sees next to nothing of the scan."""
    camera = camera.resized(*tones.shape[1::-1])
    (first, inside), (second, also) = (camera.project(transform(camera_from_sensor, end)) for end in pairs.ends)
    if (seen := inside & also).sum() < 100:
        return None
    u, v = (np.stack([first[seen], second[seen]]) + 0.5).astype(int).transpose(2, 0, 1)
    change, contrast = _ranks(np.abs(np.diff(tones[v, u], axis=0))[0].sum(1)), pairs.contrast[seen]
    return float(np.corrcoef(change, contrast)[0, 1]) if change.std() > 1e-6 and contrast.std() > 1e-6 else 0.0


def _explain(frame: Frame, image: Image, verdict: str, mended: np.ndarray) -> str:
    extrinsics = {"as given": image.camera_from_sensor, "mended": mended}
    panels = [draw_overlay(image.pixels, image.camera, transform(each, frame.points)) for each in extrinsics.values()]
    with tempfile.NamedTemporaryFile(prefix="panogs-overlay-", suffix=".png", delete=False) as file:
        save_picture(Path(file.name), stack_panels(panels, list(extrinsics)))
    matrix = mended @ invert(OPTICAL_FROM_LINK) if frame.sensor == "depth" else mended
    return (
        f"The extrinsic of {image.camera.name} {verdict}: see the overlay in {file.name}. If the first picture is "
        "right after all, use --set input.check_calibration=false. If the second is, mend your TF, or write this "
        f"file and give it with --set input.calibration=FILE:\ncameras:\n  - name: {image.camera.name}\n"
        f"    camera_from_lidar: {(matrix.round(5) + 0).tolist()}"
    )
