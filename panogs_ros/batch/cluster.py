"""Connects to Ray: a private instance on this machine, or a cluster by its address."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from panogs_ros.errors import InputError

CPUS = 4  # for one recording; further CPUs are better used for a second recording


@contextmanager
def private() -> Iterator[None]:
    """Makes the Ray nodes that start within this context listen on loopback only, and contact no other host."""
    # Despite its name, the second variable makes Ray use 127.0.0.1 as its address, on Linux too.
    with patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
        from ray._private import node, ray_constants

        # Even with no dashboard and no usage reports, Ray's API server asks the clouds' metadata services where
        # it runs. No option turns that off, and tasks do not need the server.
        with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False), patch.object(node.Node, "start_api_server"):
            yield


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Connects to the cluster at `address`, or starts a private Ray if that is None."""
    if not find_spec("ray"):
        raise InputError("A batch needs Ray, which is not installed. Run pip install ray.")
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address is None:
        with private():
            import ray

            # Tasks pass only paths, so the object store can be small. By default it takes a third of the memory.
            session = ray.init("local", include_dashboard=False, object_store_memory=100 << 20, **options)
    else:
        import ray

        try:
            _check_reachable(address)
            session = ray.init(address, **options)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(
                f"Cannot join a Ray cluster at '{address}' ({error}). "
                "Run this on one of its nodes, with the HOST:PORT that `ray start --head` printed, or with auto."
            ) from error
    with session:
        yield


def choose_resources(cpus: int | None, device: str) -> tuple[int, int]:
    """Chooses the numbers of CPUs and GPUs for one recording.

    More than any node has is refused, since Ray would wait for it for ever.
    """
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(device != "cpu" and any(node.get("GPU", 0) >= 1 for node in nodes))
    if device == "cuda" and not gpus:
        raise InputError("Ray finds no GPU on any node. Add a node that has one, or use --device cpu.")
    most = int(max(node.get("CPU", 0) for node in nodes if node.get("GPU", 0) >= gpus))
    if most < (cpus or 1):
        raise InputError(f"A recording needs {cpus or 1} CPUs, and no node has over {most}. Lower --cpus, or add one.")
    return cpus or min(CPUS, most), gpus


def _check_reachable(address: str) -> None:
    """Fails quickly if nothing listens at the address. Ray would go on trying for many minutes."""
    if address != "auto":
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("that is no HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
