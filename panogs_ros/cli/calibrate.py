"""`panogs calibrate`."""

import json
import shlex
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from panogs_ros.cli.options import AsJson, Assignments, ConfigFile, configure
from panogs_ros.errors import InputError

Recordings = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Bags, or a folder of pictures and .pcd files; with --refine, any drive."),
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The overlay goes beside it, as .png.")]
LensChoice = Annotated[
    Literal["auto", "keep", "plumb_bob", "equidistant"],
    typer.Option(help="Keep the given lens, or fit this model. auto: the simplest that explains the corners."),
]


def calibrate(
    inputs: Recordings,
    output: Output = Path("calibration.yaml"),
    squares: Annotated[str, typer.Option(metavar="AxB", help="The board's squares, not its inner corners.")] = "9x10",
    square_mm: Annotated[float, typer.Option(metavar="MM", help="The side of one square.")] = 87,
    lens: LensChoice = "auto",
    refine: Annotated[bool, typer.Option("--refine", help="Improve a rough extrinsic, with no board.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Find each camera's lens and its place against the LiDAR, and write the file that map reads."""
    from rich.console import Console
    from rich.progress import Progress

    from panogs_ros.calibration import board, checkerboard, drive, outcome, sessions
    from panogs_ros.sources import open_source

    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o is '{output}'. Name a YAML file, as in calibration.yaml.")
    overlay, settings = output.with_suffix(".png"), configure(config, assignments)
    for file in (output, overlay):
        if file.exists() or file.is_symlink():
            raise InputError(f"{file} exists. Name a new file with -o.")
    output.parent.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        if refine:
            source = open_source(*inputs, config=settings)
            stats, outcomes = source.stats, drive.refine(source, progress.track(source, description="Refining"))
        else:
            target = board.parse_board(squares, square_mm)
            session = sessions.open_board_recording(inputs, settings.input)
            moments = progress.track(session.moments, session.length, description="Finding the board")
            stats, outcomes = session.stats, checkerboard.calibrate(replace(session, moments=moments), target, lens)
    for reason, count in stats.dropped.items():
        stats.notice(f"Skipped {count}: {reason}")
    outcome.write_outcomes(outcomes, output, overlay)
    if as_json:
        print(json.dumps([{"name": one.calibration.name, **one.figures} for one in outcomes], indent=2))
        return
    for one in outcomes:
        print(one.calibration.name or "camera", textwrap.indent(one.summary, "  "), sep="\n")
    print(f"Check the overlay in {overlay}, then map with --set {shlex.quote(f'input.calibration={output}')}")
