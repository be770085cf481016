"""Online open-vocabulary panoptic Gaussian mapping from a camera and a LiDAR."""

import os
from importlib import import_module
from pathlib import Path
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# colcon generates panogs_ros.msg and panogs_ros.srv in another folder.
__path__ = extend_path(__path__, __name__)

# torch, numba and numpy each keep a pool of threads; one that spins while it waits takes the cores from the others.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# By itself numba keeps kernels in the install where it can write there, so a robot that mounts that read-only would
# compile them again. It also misses a change in a kernel that another file's kernel calls, hence the version.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "panogs"
os.environ.setdefault("NUMBA_CACHE_DIR", str(CACHE / f"kernels-{__version__}"))

if TYPE_CHECKING:
    from panogs_ros.config import Config, load_config
    from panogs_ros.errors import InputError
    from panogs_ros.mapper import Mapper
    from panogs_ros.panoptic_map import PanopticMap
    from panogs_ros.sources import open_source

__all__ = ["Config", "InputError", "Mapper", "PanopticMap", "load_config", "open_source"]

_HOMES = {
    "Config": "config",
    "InputError": "errors",
    "Mapper": "mapper",
    "PanopticMap": "panoptic_map",
    "load_config": "config",
    "open_source": "sources",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that commands which need no torch start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
