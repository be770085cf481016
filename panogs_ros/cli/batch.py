"""`panogs batch`."""

import sys
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from panogs_ros.cli.options import Assignments, Classes, ConfigFile, Device, Quality, configure


class Dates(str, Enum):
    """USCILab3D's splits, which are by date."""

    train = "train"
    test = "test"


def batch(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder of recordings, or All_sessions.txt.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="Gets a folder for each recording.")],
    classes: Classes = None,
    quality: Quality = None,
    device: Device = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    split: Annotated[list[Dates] | None, typer.Option(case_sensitive=False, help="Only USCILab3D's dates.")] = None,
    address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster's head, or auto.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, metavar="N", help="For each recording. The default is 4.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Redo maps of other settings or input.")] = False,
) -> None:
    """Map and label many recordings. Run it again to carry on."""
    from panogs_ros.batch.recordings import find_recordings
    from panogs_ros.batch.runner import SUMMARY, run_batch

    settings = configure(config, assignments, classes=classes, quality=quality, device=device)
    recordings, outcomes = find_recordings(folder, [dates.value for dates in split or []]), []
    print(f"Recordings found: {len(recordings)}", flush=True)
    for outcome in run_batch(recordings, output, settings, address, cpus, overwrite):
        outcomes.append(outcome)
        state = f"{outcome.state}, {outcome.verdict}" if outcome.verdict else outcome.state
        print(f"[{len(outcomes)}/{len(recordings)}] {outcome.name}: {state}", *outcome.notices, sep="\n  ", flush=True)
    states = Counter(outcome.state for outcome in outcomes)
    print(f"{states['done']} done, {states['skipped']} done before, {states['failed']} failed. See {output / SUMMARY}")
    for outcome in outcomes:
        if outcome.error:
            print(f"panogs: {outcome.name}: {outcome.error}", file=sys.stderr)
    for outcome in outcomes:
        if outcome.verdict == "bad":
            print(f"{outcome.name}: {outcome.summary}")
    raise typer.Exit(int(states["failed"] > 0))
