"""Plays the drive in real time through the ROS node, in the tests' own network namespace."""

import json
import subprocess
from pathlib import Path

from benchmarks import inputs
from benchmarks.figures import Figure, Job, SkippedError, prepare

CHECKOUT = Path(__file__).parents[1]


def measure(job: Job) -> list[Figure]:
    if not (CHECKOUT / ".venv-ros/colcon/install").is_dir():
        raise SkippedError("run `make ros` first")
    prepare(job, "fast")
    command = "test/ros_env/run", "python", "-m", "benchmarks.ros_latency", inputs.drive(job), job.device, job.folder
    return [Figure(**figure) for figure in json.loads(subprocess.check_output(command, cwd=CHECKOUT))]
