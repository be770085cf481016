"""Computes the label scores of one scene, or of several scenes together. All scores are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError
from panogs_ros.evaluation.association import classification, tubes
from panogs_ros.evaluation.classes import Classes, scored_classes, spelling
from panogs_ros.evaluation.meshes import compare_mesh, read_mesh
from panogs_ros.evaluation.output import NothingToScoreError, Output
from panogs_ros.evaluation.panoptic import accuracy, confusion, iou, quality
from panogs_ros.evaluation.precision import average_precision
from panogs_ros.evaluation.scans import compare_scans, truth_files
from panogs_ros.evaluation.scene import BINS, Scene

MIN_IN_SCAN, MIN_IN_MESH = 50, 100  # points that an instance needs to count in SemanticKITTI's and ScanNet's benchmarks


@dataclass(frozen=True)
class Protocol:
    """The options of `panogs eval` that change how labels are scored."""

    classes: str | None = None  # the vocabulary whose ids the truth holds; by default that of its layout
    groups: str | None = None  # a built-in grouping of the classes, or a file of groups
    all_points: bool = False  # also scores points outside the camera's view
    split_stuff: bool = False  # makes each raw id of a stuff class its own segment, as SemanticKITTI's script does


def compare(output: Output, truth: Path, protocol: Protocol) -> Scene:
    """Compares an output's labels with the labelled mesh or the labelled scans in the folder `truth`."""
    if mesh := read_mesh(truth):
        scene = compare_mesh(output, mesh, _classes(output, mesh.vocabulary, protocol))
    elif files := truth_files(truth):
        layout = "uscilab3d" if next(iter(files.values())).suffix == ".pcd" else "semantickitti"
        classes = _classes(output, layout, protocol)
        scene = compare_scans(output, files, classes, protocol.all_points, protocol.split_stuff)
    else:
        raise NothingToScoreError(f"{truth} holds no true labels: no labels/*.label, PCD files or labelled mesh.")
    if not any(len(sample.with_truth.counts) for sample in scene.samples):
        raise InputError(f"No point of {truth} has one of the scored classes. Name its vocabulary with --classes.")
    return scene


def _classes(output: Output, layout: str, protocol: Protocol) -> Classes:
    classes = scored_classes(protocol.classes or layout, protocol.groups, output.vocabulary)
    known = {*classes.members, *(spelling(c.name) for c in classes.truth.classes)}
    if output.vocabulary and (foreign := [c.name for c in output.vocabulary.classes if spelling(c.name) not in known]):
        logger.warning(
            f"{len(foreign)} classes of {output.path}, such as '{foreign[0]}', are not the truth's and count as "
            f"unlabelled. See `panogs relabel --classes {protocol.classes or layout}`."
        )
    return classes


def score_labels(scenes: Sequence[Scene]) -> dict[str, Any]:
    """Scores the scenes together. `present` has the means over classes in the truth, and `all` over every class."""
    classes, is_mesh = scenes[0].classes, scenes[0].is_mesh
    if any(scene.classes.names != classes.names or scene.is_mesh != is_mesh for scene in scenes):
        raise InputError("The scenes have different classes. Score each data set by itself, or give --groups.")
    things, samples = classes.things, [sample for scene in scenes for sample in scene.samples]
    size, min_points = len(things), 1 if is_mesh else MIN_IN_SCAN
    matrix = confusion(samples, size)
    sq, rq = quality(samples, size, 0.5, min_points)
    scored = [(sample, scene.scores) for scene in scenes for sample in scene.samples]
    ap = average_precision(scored, things, MIN_IN_MESH if is_mesh else MIN_IN_SCAN)
    columns = {"iou": iou(matrix), "acc": accuracy(matrix), "pq": sq * rq, "sq": sq, "rq": rq}
    columns |= {"prq": np.prod(quality(samples, size, 0.25, min_points), 0)}
    columns |= {"ap": ap[:, 1:].mean(1), "ap50": ap[:, 1], "ap25": ap[:, 0]}
    points, figures = matrix.sum(1), {}
    if not is_mesh:
        found = np.array([tube for scene in scenes for tube in tubes(scene.samples, things, min_points)]).reshape(-1, 2)
        columns["association"] = np.array([_mean(found[found[:, 0] == number, 1]) for number in range(size)])
        figures = {"scans": len(samples)} | _over_time(scenes, _mean(found[:, 1]), classification(matrix))
    each = {
        name: {"thing": bool(things[number]), "points": int(points[number])}
        | {key: _percent(column[number]) for key, column in columns.items()}
        for number, name in enumerate(classes.names, 1)
    }
    every = {key: np.where(things, np.nan_to_num(column), column) for key, column in columns.items()}
    return figures | {
        "present": _means(columns, things, points > 0),
        "all": _means(every, things, np.arange(size) > 0),
        "classes": each,
        "confidence": _by_confidence(np.sum([scene.confidence for scene in scenes], 0)),
    }


def _means(columns: dict[str, np.ndarray], things: np.ndarray, where: np.ndarray) -> dict[str, float | None]:
    means = {"miou": columns["iou"], "macc": columns["acc"], "pq": columns["pq"]}
    means["pq_dagger"] = np.where(things, columns["pq"], columns["iou"])
    for key in ("pq", "prq"):
        means[f"{key}_things"] = np.where(things, columns[key], np.nan)
        means[f"{key}_stuff"] = np.where(things, np.nan, columns[key])
    means |= {key: columns[key] for key in ("sq", "rq", "ap", "ap50", "ap25")}
    return {key: _percent(_mean(values[where])) for key, values in means.items()}


def _over_time(scenes: Sequence[Scene], association: float, mean_iou: float) -> dict[str, float | None]:
    figures = {"lstq": np.sqrt(association * mean_iou), "association": association, "classification": mean_iou}
    movable, moving = np.sum(np.array([scene.motion for scene in scenes]), 0)
    for names, matrix in ((("immovable_iou", "movable_iou"), movable), (("static_iou", "moving_iou"), moving)):
        figures |= zip(names, np.where(matrix.sum(0) + matrix.sum(1), iou(matrix), np.nan), strict=True)
    figures["static_called_moving"] = moving[0, 1] / moving[0].sum() if moving[0].any() else np.nan
    return {key: _percent(value) for key, value in figures.items()}


def _by_confidence(sums: np.ndarray) -> list[dict[str, float | None]]:
    return [
        {"from": number / BINS, "to": (number + 1) / BINS, "points": int(points)}
        | {"confidence": _percent(confidence / points), "accuracy": _percent(right / points)}
        for number, (points, right, confidence) in enumerate(sums.T)
        if points
    ]


def _mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN. NaN marks a score that does not apply."""
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def _percent(share: float) -> float | None:
    return 100 * float(share) if np.isfinite(share) else None
