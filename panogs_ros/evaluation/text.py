"""Tables of scores: their plain text for the terminal, and the means of their columns."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

MEANS = {
    "miou": "mIoU", "macc": "mAcc", "pq": "PQ", "pq_dagger": "PQ-dagger", "prq_things": "PRQ things",
    "prq_stuff": "PRQ stuff", "ap": "AP", "ap50": "AP50", "ap25": "AP25",
}  # fmt: skip
CLASSES = {
    "points": "points", "iou": "IoU", "acc": "Acc", "pq": "PQ", "sq": "SQ", "rq": "RQ", "prq": "PRQ", "ap": "AP",
    "association": "association",
}  # fmt: skip
OVER_TIME = {
    "scans": "scans", "lstq": "LSTQ", "association": "association", "classification": "classification",
    "movable_iou": "movable IoU", "moving_iou": "moving IoU", "static_called_moving": "static called moving",
}  # fmt: skip
CONFIDENCE = {"points": "points", "confidence": "mean confidence", "accuracy": "accuracy"}
VIEWS = {
    "views": "views", "psnr": "PSNR dB", "ssim": "SSIM", "reach": "% of pixels", "psnr_whole": "whole PSNR",
    "ssim_whole": "whole SSIM", "depth_mean": "depth mean m", "depth_median": "median m", "depth_drawn": "% drawn",
}  # fmt: skip
TRAJECTORY = {
    "poses": "poses", "length": "length m", "ate": "ATE m", "end": "end m", "end_degrees": "end degrees",
    "drift": "drift %",
}  # fmt: skip


def as_text(result: Mapping[str, Any]) -> str:
    """Formats the result of `evaluate` for the terminal."""
    scenes, tables = result["scenes"], []

    def each(kind: str) -> dict[str, Any]:
        return {scene["output"]: scene[kind] for scene in scenes if kind in scene}

    if labels := result.get("labels"):
        several = each("labels") if len(each("labels")) > 1 else {}
        means = {name: scores["present"] for name, scores in several.items()}
        means |= {"mean of the scenes": labels["mean_of_scenes"]} if several else {}
        means |= {"classes present": labels["present"], "all classes": labels["all"]}
        tables += [
            table("Class", CLASSES, {name: row for name, row in labels["classes"].items() if row["points"]}),
            table("Confidence", CONFIDENCE, {f"{row['from']} to {row['to']}": row for row in labels["confidence"]}),
            table("Labels, in %", MEANS, means),
            table("Over time, in %", OVER_TIME, several | {"all scans": labels}),
        ]
    tables += [table("Left-out views", VIEWS, each("views"), 3), table("Trajectory", TRAJECTORY, each("trajectory"), 3)]
    skipped = (f"Not scored, {kind}: {reason}" for scene in scenes for kind, reason in scene["skipped"].items())
    return "\n\n".join(filter(None, [*tables, "\n".join(skipped)]))


def table(title: str, columns: Mapping[str, str], rows: Mapping[str, Mapping[str, Any]], digits: int = 2) -> str:
    """Formats a table with those `columns` that some row has. It is empty if there are none."""
    keys = [key for key in columns if any(key in row for row in rows.values())]
    cells = [[title, *(columns[key] for key in keys)]]
    cells += [[name, *(_cell(row.get(key), digits) for key in keys)] for name, row in rows.items()]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells)
    return "\n".join(lines) if keys else ""


def column_means(rows: Sequence[Mapping[str, Any]], keys: Iterable[str]) -> dict[str, float | None]:
    """The mean of each key over the rows that have a value for it, or None if no row has."""
    columns = {key: [row[key] for row in rows if row.get(key) is not None] for key in keys}
    return {key: fmean(values) if values else None for key, values in columns.items()}


def _cell(value: float | None, digits: int) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.{digits}f}"
