"""Which device the 2D models and the Gaussians get, on machines that lack a part of CUDA."""

import os
import shutil
import subprocess
import sys
import types

import pytest
import torch

from panogs_ros import InputError
from panogs_ros.core import device
from panogs_ros.core.device import choose_devices, gsplat_obstacle, rasteriser_device
from panogs_ros.core.run_stats import RunStats

BACKEND = "gsplat.cuda._backend"
# JetPack's torch lacks the compiled part of torch.distributed, by which its Python part decides what to define.
LIKE_JETPACK = """
import importlib, sys, torch
for name in [name for name in sys.modules if name.startswith("torch.distributed")]:
    del sys.modules[name]
del torch._C._c10d_init, torch.distributed
assert not importlib.import_module("torch.distributed").is_available()
sys.modules["gsplat.csrc"] = type(sys)("compiled kernels")
try:
    import gsplat
except ImportError:
    from panogs_ros.core.device import gsplat_obstacle
    print(gsplat_obstacle(), callable(importlib.import_module("gsplat").rasterization))
"""


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "CACHE", tmp_path)
    monkeypatch.setenv("PATH", os.defpath)
    gsplat_obstacle.cache_clear()
    yield
    gsplat_obstacle.cache_clear()


def chosen(name, stats):
    return tuple(each.type for each in choose_devices(name, stats))


def test_no_gpu_is_a_notice_under_auto_and_an_error_under_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    stats = RunStats()
    assert chosen("cpu", stats) == ("cpu", "cpu") and not stats.notices
    assert chosen("auto", stats) == ("cpu", "cpu") and "no GPU" in stats.notices[0]
    with pytest.raises(InputError, match="no GPU"):
        choose_devices("cuda", stats)


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(("backend", "cause"), [(None, "not installed"), (types.SimpleNamespace(_C=None), "no nvcc")])
def test_the_models_get_the_gpu_without_gsplat(gpu, name, backend, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, BACKEND, backend)
    assert chosen(name, stats := RunStats()) == ("cuda", "cpu")
    assert cause in stats.notices[0] and rasteriser_device("cuda").type == "cpu"


def test_a_working_gsplat_gets_the_gpu_and_finds_the_venv_s_ninja(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, BACKEND, types.SimpleNamespace(_C=object()))
    assert chosen("auto", RunStats()) == ("cuda", "cuda") and chosen("cpu", RunStats()) == ("cpu", "cpu")
    assert shutil.which("ninja", path=os.environ["PATH"].removeprefix(os.defpath))


def test_the_compiler_s_whole_error_is_kept_in_a_file(gpu, monkeypatch, tmp_path):
    class Failing:
        def __getattr__(self, name):
            raise RuntimeError("Error building extension\n" + "note\n" * 500 + "fatal: unsupported gcc")

    monkeypatch.setitem(sys.modules, BACKEND, Failing())
    assert chosen("auto", stats := RunStats()) == ("cuda", "cpu")
    log = tmp_path / "gsplat-error.log"
    assert str(log) in stats.notices[0] and "fatal: unsupported gcc" in log.read_text()


def test_gsplat_loads_on_a_torch_without_distributed():
    run = subprocess.run([sys.executable, "-c", LIKE_JETPACK], capture_output=True, text=True, check=False)
    assert run.stdout.split() == ["None", "True"], run.stderr
