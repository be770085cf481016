"""Runs the installed programs as `ros2 run` does."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import ClassVar

import yaml
from ament_index_python import get_package_prefix

PATIENCE = 300  # seconds; numba may have to compile first
TESTS = Path(__file__).parents[1]
FAKE_NODE = TESTS / "ros" / "node_with_fakes.py"


class Process:
    watched: ClassVar[set] = set()  # those whose end no test has waited for

    def __init__(self, program, folder, *arguments, **parameters):
        with NamedTemporaryFile("w", suffix=".yaml", dir=folder, delete=False) as file:
            yaml.safe_dump({"/**": {"ros__parameters": {"use_sim_time": False} | parameters}}, file)
        self.folder = folder
        self._log = Path(file.name).with_suffix(".log")
        script = Path(get_package_prefix("panogs_ros")) / "lib" / "panogs_ros" / program
        command = [sys.executable, script, *arguments, "--ros-args", "--params-file", file.name]
        environment = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{TESTS}"}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        self.watched.add(self)

    @classmethod
    def check_all(cls):
        for process in cls.watched:
            assert not process._process.poll(), process.log

    @property
    def log(self):
        return self._log.read_text()

    def wait(self):
        self.watched.discard(self)
        return self._process.wait(PATIENCE)

    def interrupt(self):
        """Ctrl-C, twice, as from a terminal and from the launch system. Returns the exit status."""
        self.send(signal.SIGINT)
        self.send(signal.SIGINT)
        return self.wait()

    def send(self, number):
        self._process.send_signal(number)

    def end(self):
        self._process.terminate()
        try:
            self.wait()
        finally:
            self._process.kill()
            print(self.log)  # pytest shows it if the test has failed
