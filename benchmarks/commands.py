"""Times the commands other than `map`, each as a whole process, on a short simulated drive and on the long drive."""

from dataclasses import replace
from pathlib import Path

from benchmarks import inputs
from benchmarks.figures import Figure, Job, mapped, panogs

_HELP = 0.3  # seconds


def measure(job: Job) -> list[Figure]:
    helps = sorted((panogs("panogs --help", "--help") for _ in range(5)), key=lambda figure: figure.value)
    figures = [replace(helps[2], at_most=_HELP)]
    for size, recording in inputs.sizes(job).items():
        figures += _on(job, size, recording)
    return figures


def _on(job: Job, size: str, recording: Path) -> list[Figure]:
    run, _ = mapped(job, f"map --scan-labels, fast, {size}", recording, "fast", "--scan-labels")
    made, new = job.folder / run.name, job.folder / size
    commands = {
        "inspect": (recording,),
        "query": (made, "car"),
        "relabel": (made, "--classes", "car, tree, road", "-o", new / "relabelled"),
        "render, one image": (made, "-o", new / "view.png", "--frames", "0"),
        "export, PCD": (made, "-o", new / "cloud.pcd"),
        "export, Nav2": (made, "-o", new / "nav2.yaml"),
        "export, data set": (made, recording, "-o", new / "data"),
    }
    return [run, *(panogs(f"{name}, {size}", name.partition(",")[0], *words) for name, words in commands.items())]
