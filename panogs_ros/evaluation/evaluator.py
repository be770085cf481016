"""The entry point of `panogs eval`: scores pairs of an output folder and its ground truth."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from panogs_ros.errors import InputError
from panogs_ros.evaluation.labels import Protocol, compare, score_labels
from panogs_ros.evaluation.output import NothingToScoreError, Output
from panogs_ros.evaluation.scene import Scene
from panogs_ros.evaluation.text import column_means
from panogs_ros.evaluation.trajectory import score_trajectory
from panogs_ros.evaluation.views import score_views


def evaluate(
    pairs: Sequence[tuple[Path, Path]],
    protocol: Protocol | None = None,
    only: Collection[str] = (),
    pictures: Path | None = None,
) -> dict[str, Any]:
    """Scores the labels, left-out views and trajectory of each (output, truth) pair.

    In the result, `scenes` has the scores of each pair, and `labels` those of all their points together. A kind of
    score that is not possible is listed under a scene's `skipped`, or raises InputError if `only` names it.
    """
    for path in (path for pair in pairs for path in pair if not path.exists()):
        raise InputError(f"{path} does not exist. Check the path.")
    compared: list[Scene] = []

    def labels(output: Output, truth: Path) -> dict[str, Any]:
        compared.append(compare(output, truth, protocol or Protocol()))
        return score_labels(compared[-1:])

    def views(output: Output, truth: Path) -> dict[str, Any]:
        return score_views(output, truth, pictures and pictures / output.path.resolve().name)

    kinds = {"labels": labels, "views": views, "trajectory": score_trajectory}
    wanted = {kind: score for kind, score in kinds.items() if kind in only or not only}
    scenes = [_score(Output(folder), truth, wanted, strict=bool(only)) for folder, truth in pairs]
    if not compared:
        return {"scenes": scenes}
    each = [scene["labels"] for scene in scenes if "labels" in scene]
    together = score_labels(compared) if len(compared) > 1 else each[0]
    mean = column_means([labels["present"] for labels in each], together["present"])
    return {"labels": together | {"mean_of_scenes": mean}, "scenes": scenes}


def _score(output: Output, truth: Path, kinds: Mapping[str, Callable[[Output, Path], Any]], strict: bool) -> dict:
    scores, skipped = {}, {}
    for kind, score in kinds.items():
        try:
            scores[kind] = score(output, truth)
        except NothingToScoreError as error:
            skipped[kind] = str(error)
    if skipped and (strict or not scores):
        raise InputError(" ".join(dict.fromkeys(skipped.values())))
    return {"output": str(output.path), "truth": str(truth), **scores, "skipped": skipped}
