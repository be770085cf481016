"""Runs a node as a process: starting ROS, logging, signals and exit codes."""

import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

import rclpy
from ament_index_python import get_package_share_directory
from rclpy.logging import get_logger
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions

from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError
from panogs_ros.nodes.worker import log_failure

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
INTERRUPTED = Event()  # A library may swallow the KeyboardInterrupt, and no second one comes.
TERMINATED = Event()  # SIGTERM has come, so SIGKILL may soon follow.


def reword(text: str) -> str:
    """Rewrites advice that names the command-line flag --set, which a node lacks."""
    return re.sub(r"--set ([\w.]+)=", r"the setting \1: ", text)


class _RosHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = reword(self.format(record))
        # rclpy ties a severity to each line of code.
        if record.levelno >= logging.ERROR:
            get_logger(logger.name).error(text)
        elif record.levelno >= logging.WARNING:
            get_logger(logger.name).warning(text)
        else:
            get_logger(logger.name).info(text)


@contextmanager
def ros_process() -> Iterator[None]:
    """Starts ROS for the length of the block. Bad input ends the process with one message and the exit code 2.

    ROS stays up after Ctrl-C or SIGTERM, so that a node can finish its work.
    """
    _widen_shared_memory()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _interrupt)
    logger.addHandler(_RosHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except KeyboardInterrupt:
        pass
    except (InputError, OSError) as error:
        log_failure(error)
        sys.exit(2)
    finally:
        rclpy.try_shutdown()


def _widen_shared_memory() -> None:
    """Gives Fast DDS more shared memory. By default a cloud overwrites earlier messages, which then come late."""
    tuned = any(name.startswith(("FASTRTPS_", "FASTDDS_")) for name in os.environ)
    if not tuned and os.environ.get("ROS_LOCALHOST_ONLY") != "1":  # The profile would open other interfaces.
        profile = f"{get_package_share_directory('panogs_ros')}/config/large_messages.xml"
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = profile


def _interrupt(number: int, _: object) -> None:
    # Ctrl-C may come from both the terminal and the launch system, and the second must not cut the saving short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _terminate)
    if number == signal.SIGTERM:
        _terminate()
    INTERRUPTED.set()
    raise KeyboardInterrupt


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    TERMINATED.set()
