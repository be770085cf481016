"""What pip and pytest meet on a robot. test/packaging_humble runs the whole install."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
# A hook with an argument that pytest does not offer, as launch_testing's are to pytest 9.
OUTDATED_PLUGIN = "def pytest_pycollect_makemodule(argument_that_is_gone, parent): ..."


@pytest.mark.parametrize(
    ("installed", "kept"), [("2.5.0a0+872d972e41.nv24.08", True), ("2.8.0", True), ("2.4.0a0+07cecf4168.nv24.5", False)]
)
def test_pip_keeps_the_torch_of_jetpack(installed, kept):
    (torch,) = map(Requirement, re.findall(r'"(torch[<>=][^"]*)"', PROJECT.read_text()))
    assert torch.specifier.contains(installed, prereleases=True) == kept


def test_pytest_runs_beside_the_plugins_of_a_sourced_ros(tmp_path):
    (listing := tmp_path / "ros-1.0.dist-info").mkdir()
    (listing / "METADATA").write_text("Name: ros\nVersion: 1.0\n")
    entries = [f"{name} = outdated" for name in ("launch_testing", "launch_ros", "launch_pytest")]
    (listing / "entry_points.txt").write_text("\n".join(["[pytest11]", *entries]))
    (tmp_path / "outdated.py").write_text(OUTDATED_PLUGIN)
    (tmp_path / "test_nothing.py").write_text("def test_nothing(): ...")
    command = [sys.executable, "-m", "pytest", "-c", PROJECT, "--rootdir", tmp_path, "test_nothing.py"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, "1 passed" in run.stdout) == (0, True), run.stdout + run.stderr
