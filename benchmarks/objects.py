"""Checks that a score is the chance that an instance is right, and fits the weights of panoptic/scoring.py.

    python -m benchmarks.objects out00 sequences/00 out05 2011_09_26_drive_0005_sync room boxes.json

Each map is followed by its truth: a SemanticKITTI sequence, a raw KITTI drive with tracklet_labels.xml, or a list in
the form of instances.json. A map is asked for each true label, and for things that are absent. An answer is right if it
is the best one to overlap a true box of its noun by an IoU of 0.25.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.spatial import cKDTree
from scipy.special import expit

from panogs_ros import PanopticMap
from panogs_ros.core.geometry import transform, yaw_of
from panogs_ros.panoptic.boxes import fit_boxes
from panogs_ros.panoptic.scoring import LIKELY, WEIGHTS, Scorer
from panogs_ros.query.by_text import TextSearch

ABSENT = "horse, boat, tractor, tent, guitar, aquarium, piano, treadmill, cow, wheelbarrow, hammock, drum".split(", ")  # noqa: SIM905
KITTI_THINGS = {"car": 10, "bicycle": 11, "motorcycle": 15, "truck": 18, "person": 30}
MATCH, BINS = 0.25, 5
ANNOTATED = 20.0  # metres from a drive's path. Farther off, many cars have no tracklet.
RIDGE = 0.05

Boxes = dict[str, list[np.ndarray]]  # by noun: centre, size and yaw
Truth = tuple[Boxes, Callable[[np.ndarray], bool]]  # and whether the truth covers a box's place


def box_iou(a: np.ndarray, b: np.ndarray) -> float:
    """The 3D IoU of two upright boxes."""
    outlines = (cv2.boxPoints((tuple(box[:2] - a[:2]), tuple(box[3:5]), np.degrees(box[6]))) for box in (a, b))
    rise = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
    shared = cv2.intersectConvexConvex(*outlines)[0] * max(rise, 0)
    return float(shared / (a[3:6].prod() + b[3:6].prod() - shared))


def read_sequence(folder: Path, poses: np.ndarray) -> Truth:
    """The standing things of a SemanticKITTI sequence. It does not cover movers, or points without a label."""
    scans = sorted((folder / "velodyne").glob("*.bin"))
    points = np.concatenate(
        [transform(pose, np.fromfile(scan, "4f4")[:, :3]) for scan, pose in zip(scans, poses, strict=True)]
    )
    labels = np.concatenate([np.fromfile(folder / "labels" / f"{scan.stem}.label", np.uint32) for scan in scans])
    boxes, classes, tree = {}, labels & 0xFFFF, cKDTree(points[::8])
    for noun, number in KITTI_THINGS.items():
        groups = np.unique(labels[classes == number], return_inverse=True)[1]
        boxes[noun] = list(fit_boxes(points[classes == number].astype(np.float32), groups, 0.0)) if len(groups) else []

    def covers(box: np.ndarray) -> bool:
        near = classes[::8][tree.query_ball_point(box[:3], max(box[3:6].max() / 2, 0.5))]
        return bool(len(near) and np.mean((near > 1) & (near < 250)) > 0.6)

    return boxes, covers


def read_drive(folder: Path, poses: np.ndarray) -> Truth:
    """Where each car and van of a raw KITTI drive was last annotated."""
    cars, path = [], cKDTree(poses[:, :3, 3])
    for item in ElementTree.parse(folder / "tracklet_labels.xml").findall("tracklets/item"):
        if item.findtext("objectType") in ("Car", "Van"):
            size, places = [float(item.findtext(side)) for side in "lwh"], item.findall("poses/item")
            *foot, yaw = (float(places[-1].findtext(name)) for name in ("tx", "ty", "tz", "rz"))
            pose = poses[int(item.findtext("first_frame")) + len(places) - 1]
            cars.append(np.r_[transform(pose, np.add(foot, (0, 0, size[2] / 2))), size, yaw + yaw_of(pose)])
    return {"car": cars}, lambda box: bool(path.query(box[:3])[0] < ANNOTATED)


def read_truth(path: Path, poses: np.ndarray) -> Truth:
    if path.is_dir():
        return (read_sequence if (path / "labels").is_dir() else read_drive)(path, poses)
    boxes = defaultdict(list)
    for entry in json.loads(path.read_text()):
        boxes[entry["label"]].append(np.r_[entry["center"], entry["size"], entry["yaw"]])
    return boxes, lambda _: True


def answers(folder: Path, truth: Path) -> tuple[np.ndarray, np.ndarray]:
    """The [N, 6] cues of all the candidates in a map, and whether each is right."""
    known = PanopticMap.load(folder)
    (boxes, covers), by_score, work_out = read_truth(truth, known.trajectory.poses), {}, Scorer.cues

    def noting(*arguments: object) -> np.ndarray:
        cues = work_out(*arguments)
        by_score.update(zip(expit(cues @ WEIGHTS).astype(np.float32).tolist(), cues, strict=True))
        return cues

    nouns, rows = [*boxes, *ABSENT], []
    with patch.object(Scorer, "cues", noting):
        found = TextSearch(known.relabel(known.vocabulary)).find(nouns)
    for noun, hits in zip(nouns, found, strict=True):
        left = list(boxes.get(noun, ()))
        for hit in hits:
            overlaps = [box_iou(hit.box, box) for box in left]
            if right := max(overlaps, default=0) >= MATCH:
                left.pop(int(np.argmax(overlaps)))
            if hit.score in by_score and (right or covers(hit.box)):  # A part has no such score.
                rows.append([*by_score[hit.score], right])
    return np.array(rows)[:, :-1], np.array(rows)[:, -1]


def fit(cues: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The weights of a logistic regression."""

    def loss(weights: np.ndarray) -> float:
        return (np.logaddexp(0, cues @ weights) - right * (cues @ weights)).sum() + RIDGE * weights[1:] @ weights[1:]

    return minimize(loss, np.zeros(cues.shape[1])).x


def show(title: str, scores: np.ndarray, right: np.ndarray) -> None:
    """Prints the mean gap between score and share right, in bins of equal width and in bins of equal count."""
    print(title)
    by_width, likely = np.minimum(scores * BINS, BINS - 1).astype(int), np.flatnonzero(scores >= LIKELY)
    for name, bins in (
        ("all candidates, equal widths", [np.flatnonzero(by_width == number) for number in np.unique(by_width)]),
        ("likely ones, equal counts", np.array_split(likely[np.argsort(scores[likely])], min(BINS, len(likely)))),
    ):
        gap = np.mean([abs(scores[rows].mean() - right[rows].mean()) for rows in bins])
        cells = ", ".join(f"{scores[rows].mean():.2f} -> {right[rows].mean():.2f} of {len(rows)}" for rows in bins)
        print(f"  {name}: mean gap {gap:.3f} ({cells})")


def main(*paths: str) -> None:
    if not paths or len(paths) % 2:
        sys.exit(__doc__)
    cues, right = zip(*map(answers, map(Path, paths[::2]), map(Path, paths[1::2])), strict=True)
    recordings = np.repeat(np.arange(len(cues)), [len(some) for some in cues])
    cues, right = np.concatenate(cues), np.concatenate(right)
    show("As shipped", expit(cues @ WEIGHTS), right)
    if recordings.any():
        weights = np.array([fit(cues[recordings != one], right[recordings != one]) for one in np.unique(recordings)])
        show("Each recording by weights fitted to the others", expit((cues * weights[recordings]).sum(1)), right)
    print("Weights fitted to all:", fit(cues, right).round(2).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
