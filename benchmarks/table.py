"""Formats the figures as Markdown, with the machine that gave them."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from benchmarks.figures import Figure, Job

_LEAST_SHARE = 0.02  # of its longest stage, for a stage to be listed


def hardware(device: str) -> str:
    """Describes the machine in one line."""
    import torch

    name = next(iter(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())), platform.machine())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    parts = [f"{len(os.sched_getaffinity(0))} cores of {name} with {torch.backends.cpu.get_cpu_capability()}"]
    parts += [f"{memory:.0f} GB", torch.cuda.get_device_name() if device == "cuda" else "no GPU"]
    parts += [f"Python {platform.python_version()}", *(f"{each} {version(each)}" for each in ("torch", "numba"))]
    return ", ".join(parts)


def markdown(results: dict[str, list[Figure]], machine: str, job: Job) -> str:
    figures = [(section, figure) for section, found in results.items() for figure in found]
    lines = ["| section | figure | measured | target | | CPU time | peak memory |", "|---" * 7 + "|"]
    lines += [f"| {section} | {' | '.join(_cells(figure))} |" for section, figure in figures]
    inputs = (path.name if path else f"simulated from seed {job.seed}" for path in (job.drive, job.room))
    lines += ["", f"On {machine}. Drive: {next(inputs)}. Room: {next(inputs)}."]
    lines += ["The inputs were small, so the targets do not apply."] * job.small
    if staged := [f"- {section}, {figure.name}: {_stages(figure)}" for section, figure in figures if figure.stages]:
        lines += ["", "Seconds by stage. Stages run side by side, so they may add up to more than the whole.", *staged]
    return "\n".join(lines)


def _cells(figure: Figure) -> list[str]:
    bounds = (("at most", figure.at_most), ("at least", figure.at_least))
    return [
        figure.name,
        _amount(figure.value, figure.unit),
        ", ".join(f"{words} {_amount(bound, figure.unit)}" for words, bound in bounds if bound is not None),
        {True: "met", False: "missed", None: ""}[figure.met],
        _amount(figure.cpu, "s"),
        _amount(figure.peak, "GB"),
    ]


def _amount(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:{'.0f' if abs(value) >= 100 else '.3g'}} {unit}".strip()


def _stages(figure: Figure) -> str:
    longest = sorted(figure.stages.items(), key=lambda stage: -stage[1])
    return ", ".join(f"{name} {seconds:.1f}" for name, seconds in longest if seconds >= _LEAST_SHARE * longest[0][1])
