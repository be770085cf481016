"""Times `panogs map` on a drive, as a whole process, against KISS-ICP alone on the same scans."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

from benchmarks import inputs
from benchmarks.figures import Figure, Job, isolated, mapped

TIMES_KISS_ICP = {"fast": 3, "balanced": 12}


def measure(job: Job) -> list[Figure]:
    recording = inputs.drive(job)
    (baseline, duration), peak = isolated(_kiss_icp, recording)
    figures = [replace(baseline, peak=peak)]
    for quality, times in TIMES_KISS_ICP.items():
        run, counts = mapped(job, f"map, {quality}", recording, quality)
        figures += [
            replace(run, at_most=duration if quality == "fast" else None),
            Figure(f"map, {quality}, over KISS-ICP", run.value / baseline.value, "times", at_most=times),
            Figure(f"map, {quality}, images seen by the models", counts["images seen by the models"], ""),
        ]
    return figures


def _kiss_icp(recording: Path) -> tuple[Figure, float]:
    """Times KISS-ICP with its defaults, without the reading of the scans. Also gives the recording's duration."""
    from kiss_icp.config import load_config
    from kiss_icp.kiss_icp import KissICP

    from panogs_ros import open_source

    odometry, stamps, spent = KissICP(load_config(None)), [], np.zeros(2)
    for frame in open_source(recording):
        returned = np.isfinite(frame.points).all(1)
        points = frame.points[returned].astype(float)
        times = np.zeros(0) if frame.point_times is None else frame.point_times[returned].astype(float)
        start = perf_counter(), process_time()
        odometry.register_frame(points, times)
        spent += np.subtract((perf_counter(), process_time()), start)
        stamps.append(frame.stamp)
    duration = (stamps[-1] - stamps[0]) / 1e9 * len(stamps) / (len(stamps) - 1)
    return Figure(f"KISS-ICP alone, {len(stamps)} scans", spent[0], "s", cpu=spent[1]), duration
