"""`panogs eval`."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from panogs_ros.cli.options import AsJson
from panogs_ros.errors import InputError

Pairs = Annotated[
    list[Path],
    typer.Argument(
        metavar="DIR TRUTH...",
        help="Pairs of an output folder and its truth: a data set's folder, the mapped bag, or a file of poses.",
    ),
]


class Kind(str, Enum):
    """What can be scored."""

    labels = "labels"
    views = "views"
    trajectory = "trajectory"


def evaluate(
    paths: Pairs,
    only: Annotated[list[Kind] | None, typer.Option(case_sensitive=False, help="By default, all that can be.")] = None,
    all_points: Annotated[bool, typer.Option("--all-points", help="Not only the points in the camera's view.")] = False,
    groups: Annotated[
        str | None, typer.Option(metavar="G", help="Score groups: uscilab3d-6, -11, -17, or a YAML file.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="C", help="The vocabulary of the truth's ids, if not its data set's.")
    ] = None,
    split_stuff: Annotated[
        bool, typer.Option("--split-stuff", help="Make a segment of each raw id, as SemanticKITTI's script does.")
    ] = False,
    pictures: Annotated[Path | None, typer.Option(metavar="DIR", help="Save each left-out view as drawn.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score maps against ground truth: labels, left-out views and the trajectory."""
    from panogs_ros.evaluation import evaluator
    from panogs_ros.evaluation.labels import Protocol
    from panogs_ros.evaluation.text import as_text

    if len(paths) % 2:
        raise InputError(f"{paths[-1]} has no truth after it. Give pairs, as in: panogs eval out sequences/08")
    pairs = list(zip(paths[::2], paths[1::2], strict=True))
    protocol = Protocol(classes, groups, all_points, split_stuff)
    result = evaluator.evaluate(pairs, protocol, [kind.value for kind in only or ()], pictures)
    print(json.dumps(result, indent=2) if as_json else as_text(result))
