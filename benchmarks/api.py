"""Times the Python API under `fast`, on a short simulated drive and on the long drive."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.figures import Figure, Job, isolated, milliseconds, prepare
from panogs_ros import Mapper, PanopticMap, load_config, open_source
from panogs_ros.core.geometry import invert, transform


def measure(job: Job) -> list[Figure]:
    prepare(job, "fast")
    figures = []
    for size, recording in inputs.sizes(job).items():
        (first, *rest), peak = isolated(_use, job, recording, job.folder / size)
        figures += [replace(one, name=f"{one.name}, {size}") for one in (replace(first, peak=peak), *rest)]
    return figures


def _use(job: Job, recording: Path, output: Path) -> list[Figure]:
    config, times = load_config(None, {"quality": "fast", "device": job.device}), {}
    source, mapper, adds = open_source(recording, config=config), Mapper(config), []
    image = next(image for frame in source for image in frame.images)
    for frame in source:
        adds.append(milliseconds(mapper.add, frame))
    times["Mapper.add, 95th percentile"] = np.percentile(adds, 95)
    times["Mapper.snapshot"], times["Mapper.finish"] = milliseconds(mapper.snapshot), milliseconds(mapper.finish)
    times["save"] = milliseconds(mapper.snapshot().save, output)
    times["load"] = milliseconds(PanopticMap.load, output)
    map_ = PanopticMap.load(output)
    pose = map_.trajectory.poses[-1]
    times["query"] = milliseconds(map_.query, "car", repeats=3)
    times["relabel"] = milliseconds(lambda: map_.relabel("car, tree, road").instances(), repeats=3)
    times["label, one scan"] = milliseconds(map_.label, transform(pose, frame.points), repeats=3)
    times["render"] = milliseconds(map_.render, image.camera, pose @ invert(image.camera_from_sensor), repeats=3)
    mean = Figure("Mapper.add, mean", np.mean(adds), "ms", stages=mapper.stats.seconds)
    return [mean, *(Figure(name, took, "ms") for name, took in times.items())]
