"""`panogs query` and `panogs relabel`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from panogs_ros.cli.mapping import summarise
from panogs_ros.cli.options import AsJson, Classes, MapFolder, point
from panogs_ros.errors import InputError

_POSSIBLE = 0.1  # the score from which an unlikely match is worth a mention
_WITHIN = 10.0  # metres


def query(
    folder: MapFolder,
    text: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", help="A name, or a whole sentence.")] = None,
    image: Annotated[Path | None, typer.Option(metavar="FILE", help="A picture of it, in place of a text.")] = None,
    near: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Only what is centred near this point.")] = None,
    within: Annotated[float | None, typer.Option(metavar="M", help=f"How near. The default is {_WITHIN:g} m.")] = None,
    as_json: AsJson = False,
    parts: Annotated[bool, typer.Option("--parts", help="Look for parts of objects, and small things.")] = False,
    min_score: Annotated[
        float | None, typer.Option(metavar="0..1", help="The least score. The default gives what is likely.")
    ] = None,
) -> None:
    """List the objects that match a name, a sentence or an image, best first."""
    if bool(text) == bool(image):
        raise InputError("Give either a text or --image FILE, as in: panogs query DIR bench")
    if within is not None and near is None:
        raise InputError("--within needs a point to count from. Add --near X,Y,Z.")
    place = None if near is None else (point(near, "--near"), _WITHIN if within is None else within)

    from panogs_ros import PanopticMap

    known = PanopticMap.load(folder)
    ask = partial(known.query_image, image) if image else partial(known.query, " ".join(text or []))
    found = ask(parts, place, min_score)
    print(f"Understood: {found.understood}", file=sys.stderr)
    if as_json:
        print(json.dumps([one.as_json() for one in found], indent=1))
    elif not found and min_score is None and (unlikely := ask(parts, place, _POSSIBLE)):
        best = f"The best of {len(unlikely)} unlikely ones scores {unlikely[0].score:.2f}"
        print(f"No match is likely. {best}. To list them, add --min-score {_POSSIBLE}.", file=sys.stderr)
    elif not found:
        print("Nothing in the map matches.", file=sys.stderr)
    else:
        print(f"{'id':>6} {'score':>6} {'centre (m)':>29} {'size (m)':>20} {'points':>8}  label")
        for one in found:
            centre, size = " ".join(f"{x:9.2f}" for x in one.center), " ".join(f"{x:6.2f}" for x in one.size)
            print(f"{one.id:6} {one.score:6.2f} {centre} {size} {one.points:8}  {one.label}")


def relabel(
    folder: MapFolder,
    classes: Classes,
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT]...", help="The recording, to write scan labels too.")
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="DIR", help="A new folder.")] = None,
) -> None:
    """Give a map another vocabulary, without mapping again."""
    from panogs_ros import PanopticMap, pipeline

    summarise(pipeline.relabel(PanopticMap.load(folder), folder, classes or "", output, inputs or []), output or folder)
