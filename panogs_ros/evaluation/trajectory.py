"""Scores the map's trajectory against the true one."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.config.input import InputSettings
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.geometry import align, transform
from panogs_ros.core.trajectory import Trajectory
from panogs_ros.errors import InputError
from panogs_ros.evaluation.output import NothingToScoreError, Output
from panogs_ros.ingest.pose_files import read_poses
from panogs_ros.sources.datasets import open_dataset
from panogs_ros.sources.folder import FolderSource


def score_trajectory(output: Output, truth: Path) -> dict[str, float | None]:
    """Scores an output's trajectory. `truth` is a pose file, or a data set that has poses."""
    ours, theirs = _pair(output.trajectory, _true_poses(output, truth))
    if len(ours) < 2:
        raise NothingToScoreError(f"The poses of {truth} and {output.path} share neither their times nor their count.")
    # A bare file does not say whether its poses have a LiDAR's axes or, as KITTI's and TUM's do, a camera's.
    candidates = [theirs, theirs @ OPTICAL_FROM_SENSOR] if _is_pose_file(truth) else [theirs]
    return min((trajectory_error(ours, poses) for poses in candidates), key=lambda figures: figures["end"] or 0)


def trajectory_error(ours: np.ndarray, theirs: np.ndarray) -> dict[str, float | None]:
    """The ATE, end error and drift between two [N, 4, 4] trajectories, each in its own world frame."""
    a, b = ours[:, :3, 3], theirs[:, :3, 3]
    errors = np.linalg.norm(transform(align(b, a), a) - b, axis=1)
    miss = np.linalg.solve(np.linalg.solve(theirs[0], theirs[-1]), np.linalg.solve(ours[0], ours[-1]))
    end, angle = float(np.linalg.norm(miss[:3, 3])), Rotation.from_matrix(miss[:3, :3]).magnitude()
    length = float(np.linalg.norm(np.diff(b, axis=0), axis=1).sum())
    return {
        "poses": len(a),
        "length": length,
        "ate": float(np.sqrt(np.mean(errors**2))),
        "end": end,
        "end_degrees": float(np.degrees(angle)),
        "drift": 100 * end / length if length else None,
    }


def _is_pose_file(path: Path) -> bool:
    return path.suffix.lower() in (".txt", ".tum", ".csv")


def _true_poses(output: Output, truth: Path) -> Trajectory | np.ndarray:
    if _is_pose_file(truth):
        return read_poses(truth)
    try:
        source = open_dataset([truth], InputSettings(stride=output.config.input.stride))
    except InputError as error:  # It may hold labels alone.
        raise NothingToScoreError(str(error)) from error
    if not isinstance(source, FolderSource) or (poses := source.trajectory()) is None:
        raise NothingToScoreError(f"{truth} has no true poses. Name a data set that has some, or a TUM or KITTI file.")
    return poses


def _pair(ours: Trajectory, theirs: Trajectory | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs the poses by time if their times overlap, and otherwise in order, as for a bag made from a folder."""
    if isinstance(theirs, Trajectory):
        track = theirs.track()
        found = {row: pose for row, stamp in enumerate(ours.stamps.tolist()) if (pose := track.at(stamp)) is not None}
        if found:
            return ours.poses[list(found)], np.array(list(found.values()))
        theirs = theirs.poses
    known = np.flatnonzero(np.isfinite(theirs).all((1, 2)) & (len(theirs) == len(ours.poses)))
    return ours.poses[known], theirs[known]
