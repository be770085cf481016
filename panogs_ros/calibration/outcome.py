"""The result of calibrating a camera, and how it is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from panogs_ros.core.picture_files import save_picture
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, write_calibration
from panogs_ros.ingest.overlay import stack_panels

Evidence = TypeVar("Evidence")


@dataclass(frozen=True, eq=False)
class CalibrationResult:
    """One camera's new calibration, with the figures and pictures by which to judge it."""

    calibration: CameraCalibration
    figures: dict[str, float]  # each name ends in its unit
    summary: str  # the figures in words
    overlays: dict[str, np.ndarray]  # RGB pictures by caption


def for_each_camera(
    solve: Callable[[str, Evidence], CalibrationResult], cameras: Mapping[str, Evidence], stats: RunStats
) -> list[CalibrationResult]:
    """Calls `solve` for each camera. One that fails is left out with a notice; if all fail, it raises InputError."""
    outcomes, faults = [], []
    for name, evidence in cameras.items():
        try:
            outcomes.append(solve(name, evidence))
        except InputError as error:
            faults.append(f"{name}: {error}" if name else str(error))
    if not outcomes:
        raise InputError("\n".join(faults))
    for fault in faults:
        stats.notice(f"A camera is left out. {fault}")
    return outcomes


def write_outcomes(outcomes: Sequence[CalibrationResult], file: Path, overlay: Path) -> None:
    """Writes the calibration file, and one picture with all overlays."""
    panels = {f"{one.calibration.name} {text}": picture for one in outcomes for text, picture in one.overlays.items()}
    save_picture(overlay, stack_panels(list(panels.values()), list(panels)))
    write_calibration(file, [outcome.calibration for outcome in outcomes])
