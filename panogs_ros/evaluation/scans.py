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
from panogs_ros.evaluation.scene import Scene, two_by_two
from panogs_ros.ingest.cloud_files import read_columns
from panogs_ros.ingest.kitti_calibration import odometry_calibration
from panogs_ros.ingest.pose_files import nanoseconds
from panogs_ros.sources.folder import image_size

MOVING = 251  # and above, in motion files
REACH = 0.3  # metres from a scan's point to the map's point whose confidence it takes
SAME_TIME = 50_000_000


def truth_files(folder: Path) -> dict[str, Path]:
    """By name. USCILab3D keeps each PCD file in a folder of its own."""
    patterns = ("labels/*.label", "*.pcd", "*/*.pcd")
    return {file.stem: file for file in sorted(next(filter(None, (list(folder.glob(p)) for p in patterns)), []))}


def compare_scans(output: Output, files: Mapping[str, Path], classes: Classes, all_points: bool, split: bool) -> Scene:
    """`split` counts each raw id of a stuff class as a segment of its own."""
    scene = Scene(classes, False, output.scores)
    true_class, true_movable = classes.lookup(), classes.movable()
    guessed_class, guessed_movable = classes.lookup(output.vocabulary), classes.movable(output.vocabulary)
    for name, file in _pair(output, files).items():
        points, truth = _read_pcd(file) if file.suffix == ".pcd" else _read_kitti(file)
        keep = slice(None) if all_points or file.suffix == ".pcd" else _in_camera(points, file)
        guess = _read_labels(output.scans[name], len(truth))[keep]
        motion = output.path / "motion" / f"{name}.label"
        moving = (_read_labels(motion, len(truth))[keep] & 0xFFFF) >= MOVING if motion.exists() else None
        points, truth = points[keep], truth[keep]
        sides = _labels(truth, true_class, classes.things, split), _labels(guess, guessed_class, classes.things, split)
        if file.suffix == ".pcd":  # Its instance ids restart in every scan.
            sides[0].tracks[:] = 0
        scene.samples.append(Overlaps.count(*sides))
        known = ~np.isin(truth & 0xFFFF, classes.table.unknown)
        ids = truth[known] & 0xFFFF
        scene.movable[:] += two_by_two(true_movable[ids], guessed_movable[guess[known] & 0xFFFF])
        if moving is not None and classes.table.moving:
            scene.moving[:] += two_by_two(np.isin(ids, classes.table.moving), moving[known])
        if output.has_cloud and name in output.poses:
            some = np.flatnonzero(np.isfinite(points).all(1))[:: len(points) // 20_000 | 1]
            labels, _, confidences = output.nearest(transform(output.poses[name][1], points[some]), REACH)
            scene.add_confidences(sides[0].classes[some], guessed_class[labels], confidences)
    return scene


def _labels(raw: np.ndarray, lookup: np.ndarray, things: np.ndarray, split: bool) -> Labels:
    classes = lookup[raw & 0xFFFF]
    return Labels(classes, raw * (things[classes] | split), raw >> 16)


def _pair(output: Output, files: Mapping[str, Path]) -> dict[str, Path]:
    """The truth of each labelled scan: the file of its name, or the one that is named by its time in seconds."""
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
    """Their instances count from 0, with -1 for none."""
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
