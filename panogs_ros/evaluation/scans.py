"""Compares scan labels with SemanticKITTI's .label files or USCILab3D's PCD files."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from panogs_ros.core.geometry import transform
from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError
from panogs_ros.evaluation.classes import Classes
from panogs_ros.evaluation.output import NothingToScoreError, Output
from panogs_ros.evaluation.overlaps import Labels, Overlaps
from panogs_ros.evaluation.scene import BINS, Scene, confidence_bins, two_by_two
from panogs_ros.ingest.cloud_files import read_columns
from panogs_ros.ingest.kitti_calibration import odometry_calibration
from panogs_ros.ingest.pose_files import nanoseconds
from panogs_ros.sources.folder import image_size

MOVING = 251  # in motion files, this value and those above it mean moving
REACH = 0.3  # metres from a scan's point to the map's point whose confidence it takes
SAME_TIME = 50_000_000  # nanoseconds, half a 10 Hz scan: a file named within this of a scan is its truth
_CONFIDENCE_SAMPLE = 20_000  # about this many points of a scan are looked up in the map, to save time


def truth_files(folder: Path) -> dict[str, Path]:
    """Finds the ground-truth file of each scan, by name. USCILab3D keeps each PCD file in a folder of its own."""
    patterns = ("labels/*.label", "*.pcd", "*/*.pcd")
    return {file.stem: file for file in sorted(next(filter(None, (list(folder.glob(p)) for p in patterns)), []))}


def compare_scans(output: Output, files: Mapping[str, Path], classes: Classes, all_points: bool, split: bool) -> Scene:
    """Compares each labelled scan with its ground-truth file.

    With `split`, each raw id of a stuff class is a segment of its own.
    """
    samples, confidence, matrices = [], np.zeros((3, BINS)), np.zeros((2, 2, 2), np.int64)
    true_class, true_movable = classes.lookup(), classes.movable()
    map_class, map_movable = classes.lookup(output.vocabulary), classes.movable(output.vocabulary)
    for name, file in _pair(output, files).items():
        points, truth = _read_pcd(file) if file.suffix == ".pcd" else _read_kitti(file)
        keep = slice(None) if all_points or file.suffix == ".pcd" else _in_camera(points, file)
        predicted = _read_labels(output.scans[name], len(truth))[keep]
        motion = output.path / "motion" / f"{name}.label"
        moving = (_read_labels(motion, len(truth))[keep] & 0xFFFF) >= MOVING if motion.exists() else None
        points, truth = points[keep], truth[keep]
        true = _labels(truth, true_class, classes.things, split, tracked=file.suffix != ".pcd")
        samples.append(Overlaps.count(true, _labels(predicted, map_class, classes.things, split)))
        known = ~np.isin(truth & 0xFFFF, classes.table.unknown)
        ids = truth[known] & 0xFFFF
        matrices[0] += two_by_two(true_movable[ids], map_movable[predicted[known] & 0xFFFF])
        if moving is not None and classes.table.moving:
            matrices[1] += two_by_two(np.isin(ids, classes.table.moving), moving[known])
        if output.has_cloud and name in output.poses:
            some = np.flatnonzero(np.isfinite(points).all(1))[:: len(points) // _CONFIDENCE_SAMPLE | 1]
            labels, _, confidences = output.nearest(transform(output.poses[name][1], points[some]), REACH)
            confidence += confidence_bins(true.classes[some], map_class[labels], confidences)
    return Scene(classes, False, output.scores, samples, confidence, matrices)


def _labels(raw: np.ndarray, lookup: np.ndarray, things: np.ndarray, split: bool, tracked: bool = True) -> Labels:
    """Splits raw labels. Those of PCD files are not `tracked`, since their instance ids restart in every scan."""
    classes = lookup[raw & 0xFFFF]
    return Labels(classes, raw * (things[classes] | split), (raw >> 16) * tracked)


def _pair(output: Output, files: Mapping[str, Path]) -> dict[str, Path]:
    """Finds the truth of each labelled scan: the file with its name, or the one named by its time in seconds."""
    if not output.scans:
        raise NothingToScoreError(f"{output.path} has no scan labels. Map it with --scan-labels.")
    pairs = {name: file for name, file in files.items() if name in output.scans}
    if not pairs and output.poses:
        names, stamps = list(output.poses), output.trajectory.stamps
        for name in filter(re.compile(r"\d{1,10}\.\d+").fullmatch, files):
            if (apart := np.abs(stamps - nanoseconds(name))).min() < SAME_TIME:
                pairs[names[apart.argmin()]] = files[name]
    folder = next(iter(files.values())).parent
    if not pairs:
        raise InputError(f"No scan of {output.path} has the name or the time of a file in {folder}. Check the pair.")
    if len(pairs) < len(files):
        logger.warning(f"{output.path} labels {len(pairs)} of the {len(files)} scans in {folder}; those are scored.")
    return pairs


def _read_labels(file: Path, count: int) -> np.ndarray:
    if (size := file.stat().st_size) != 4 * count:
        raise InputError(f"{file} has {size // 4} labels for {count} points. Pair each output with its own recording.")
    return np.fromfile(file, "<u4").astype(np.int64)


def _read_kitti(file: Path) -> tuple[np.ndarray, np.ndarray]:
    if not (scan := file.parents[1] / "velodyne" / f"{file.stem}.bin").exists():
        raise InputError(f"{scan} is missing. Unpack KITTI's scans there, or give DIR and TRUTH the other way round.")
    points = np.fromfile(scan, np.dtype(("<f4", 4)))[:, :3]
    return points, _read_labels(file, len(points))


def _read_pcd(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Reads USCILab3D's labels in SemanticKITTI's form. Its instances count from 0, with -1 for none."""
    columns = read_columns(file, *"xyz", "obj_id", "instance_id")
    points, (ids, instances) = np.column_stack(columns[:3]), np.array(columns[3:], np.int64)
    if ((ids < 0) | (ids > 0xFFFF) | (instances < -1) | (instances > 0xFFFF)).any():
        raise InputError(f"{file} has an obj_id or an instance_id that does not fit in 16 bits. Restore it.")
    return points, (instances + 1) << 16 | ids


def _in_camera(points: np.ndarray, file: Path) -> np.ndarray:
    sequence = file.parents[1]
    if not (picture := sequence / "image_2" / f"{file.stem}.png").exists():
        raise InputError(f"{picture} is missing, so the camera's view is unknown. Add --all-points.")
    projection, rectified_from_lidar = odometry_calibration(sequence / "calib.txt")
    u, v, w = transform(projection @ rectified_from_lidar, points).T
    width, height = image_size([picture], picture.parent)
    return (w > 0) & (u >= 0) & (v >= 0) & (u < width * w) & (v < height * w)
