"""Maps one recording with the real models, and scores the map against the truth."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.verdicts.cases import Case
from benchmarks.verdicts.scenes import Scene
from panogs_ros import Config, Mapper, PanopticMap, load_config
from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import invert
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.evaluation.panoptic import iou
from panogs_ros.export.scan_labels import label_scans
from panogs_ros.models.loading import Models
from panogs_ros.quality.verdict import judge
from panogs_ros.viewer.report import judge_map


def settings(classes: str | None = None) -> Config:
    """The settings of each run. Neither labels nor verdict depend on the Gaussians, so those are not fitted."""
    return load_config(None, {"quality": "fast", "classes": classes, "splatting.steps": 0, "splatting.final_passes": 0})


def run(scene: Scene, case: Case, models: Models) -> dict[str, Any]:
    """Maps one case, and gives its verdict, its mIoU and its path error."""
    frames, stats, start = case.change(scene.frames), RunStats(), time.process_time()
    stats.counts.update({"scans read": len(frames), "images read": sum(len(frame.images) for frame in frames)})
    mapper = Mapper(settings(scene.classes), stats, models)
    try:
        for frame in frames:
            mapper.add(frame)
        map_ = mapper.finish()
    except InputError as error:
        result = {"verdict": "refused", "causes": judge(stats.as_dict()).causes, "summary": str(error)}
        result |= {"miou": 0.0, "path error": 1.0}
    else:
        result = judge_map(map_, stats).as_dict()
        result |= {"miou": _miou(map_, frames, scene), "path error": _path_error(map_, frames, scene)}
    return result | {"expected": case.causes, "cpu seconds": round(time.process_time() - start, 1)}


def _miou(map_: PanopticMap, frames: list[Frame], scene: Scene) -> float:
    """The mIoU in percent, over the classes that the camera saw. The points of a dropped scan count as unlabelled."""

    def scored(frame: Frame) -> Frame:
        seen, times = scene.truth[frame.name][0], frame.point_times
        times = None if times is None else times[seen]
        return replace(frame, points=frame.points[seen], point_times=times, intensities=None, images=())

    frames = list(map(scored, frames))
    labels = {each.scan.frame.name: each.labels for each in label_scans(map_, frames)}
    size = max(entry.id for entry in map_.vocabulary.classes) + 1
    matrix = np.zeros((size, size), np.int64)
    for frame in frames:
        truth = scene.truth[frame.name][1]
        kept = (truth > 0) & np.isfinite(frame.points).all(1)
        np.add.at(matrix, (truth[kept], labels.get(frame.name, 0 * truth)[kept]), 1)
    return round(100 * float(iou(matrix)[matrix.sum(1) > 0].mean()), 1)


def _path_error(map_: PanopticMap, frames: list[Frame], scene: Scene) -> float:
    """The largest error of position as seen from the first scan, as a share of the true path (at least 1 m)."""
    names, poses = {f.stamp: f.name for f in frames}, {f.name: f.world_from_sensor for f in scene.frames}
    true = np.stack([poses[names[stamp]] for stamp in map_.trajectory.stamps.tolist()])
    true, found = ((invert(path[0]) @ path)[:, :3, 3] for path in (true, map_.trajectory.poses))
    length = np.linalg.norm(np.diff(true, axis=0), axis=1).sum()
    return round(float(np.linalg.norm(found - true, axis=1).max() / max(length, 1)), 3)
