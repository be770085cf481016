"""Times `panogs map` on RGB-D frames with poses, as a whole process."""

from benchmarks import inputs
from benchmarks.figures import Figure, Job, mapped

_TARGET = 1.3  # seconds a frame


def measure(job: Job) -> list[Figure]:
    stride = f"input.stride={inputs.ROOM_STRIDE if job.room else 1}"
    run, counts = mapped(job, "map, balanced", inputs.room(job), "balanced", "--set", stride)
    frames = counts["scans mapped"]
    return [run, Figure(f"map, balanced, each of {frames} frames", run.value / frames, "s", at_most=_TARGET)]
