"""Plays a recording by the clock through the installed nodes, and times the labelled scans and the queries.

The benchmark's ros section runs this. It needs Jazzy, for the time at which a message was sent.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from panogs_ros.msg import Result, Status
from panogs_ros.srv import Query
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2

from benchmarks.figures import Figure
from panogs_ros.core.frame import SECOND
from panogs_ros.ingest.messages import stamp_of
from panogs_ros.nodes.running import LATCHED

RATE = 1.04  # takes KITTI's 9.65 Hz to 10


class Stopwatch(Node):
    """Times each scan from the /clock message that the player sends just before it, so its transport counts too."""

    def __init__(self) -> None:
        super().__init__("stopwatch")
        self.sent: dict[int, float] = {}
        self.labelled: dict[int, float] = {}
        self.queries: dict[str, list[float]] = defaultdict(list)
        self.status = Status()
        self.create_subscription(Clock, "/clock", self._on_clock, 100)
        self.create_subscription(PointCloud2, "/panogs/labeled_scan", self._on_scan, 100)
        self.create_subscription(Status, "/panogs/status", lambda status: setattr(self, "status", status), LATCHED)
        self._query = self.create_client(Query, "/panogs/query")

    def _on_scan(self, cloud: PointCloud2) -> None:
        self.labelled[stamp_of(cloud)] = time.time()

    def _on_clock(self, tick: Clock, info: dict) -> None:
        self.sent[tick.clock.sec * SECOND + tick.clock.nanosec] = info["source_timestamp"] / SECOND

        if len(self.sent) % 10 == 0:
            self._ask("a class's name", "car")
        if len(self.sent) % 30 == 15:
            self._ask("new text", f"red car {time.time_ns()}")  # never asked before, so that no cache helps

    def _ask(self, kind: str, text: str) -> None:
        start = time.time()

        def note(call: rclpy.Future) -> None:
            if call.result().result.code == Result.SUCCESS:
                self.queries[kind].append(time.time() - start)

        self._query.call_async(Query.Request(text=text)).add_done_callback(note)


def play(recording: str, device: str, output: str) -> Stopwatch:
    """Starts the two nodes, and watches them until the recording ends."""
    rclpy.init()
    watch, executor = Stopwatch(), SingleThreadedExecutor()
    executor.add_node(watch)
    with ExitStack() as stack:

        def start(program: str, *parameters: str) -> subprocess.Popen:
            script = Path(get_package_prefix("panogs_ros"), "lib", "panogs_ros", program)
            flags = [word for parameter in parameters for word in ("-p", parameter)]
            process = stack.enter_context(subprocess.Popen([script, "--ros-args", *flags], stdout=sys.stderr))
            stack.callback(process.terminate)
            return process

        node = start("mapping_node", "replay:=true", "quality:=fast", f"device:={device}", f"node.output:={output}")
        player = start("player_node", f"bag:={recording}", f"rate:={RATE}")
        while player.poll() is None and node.poll() is None:
            executor.spin_once(timeout_sec=0.2)
    if player.returncode or not watch.sent:
        raise SystemExit("The run failed.")
    return watch


def figures(watch: Stopwatch) -> list[Figure]:
    times, status, played = list(watch.sent.values()), watch.status, len(watch.sent.keys() | watch.labelled.keys())
    delays = [watch.labelled[stamp] - start for stamp, start in watch.sent.items() if stamp in watch.labelled]
    median, high = 1000 * np.percentile(delays, [50, 95])
    return [
        Figure(f"playing {played} scans to the node under fast", (len(times) - 1) / (times[-1] - times[0]), "Hz"),
        Figure("scans used", 100 * status.scans_mapped / played, "%", at_least=99),
        Figure("scans mapped in a hurry", 100 * status.scans_hurried / played, "%"),
        Figure("labeled_scan, median", median, "ms"),
        Figure("labeled_scan, 95th percentile", high, "ms", at_most=100),
        *(Figure(f"query, {kind}, median", 1000 * np.median(took), "ms") for kind, took in watch.queries.items()),
    ]


if __name__ == "__main__":
    print(json.dumps([asdict(figure) for figure in figures(play(*sys.argv[1:]))]))
