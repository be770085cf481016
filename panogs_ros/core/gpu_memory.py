"""Carries on when a GPU's memory runs out."""

from collections.abc import Callable
from contextlib import suppress
from threading import RLock
from typing import TypeVar
from weakref import WeakMethod

import torch

from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError

Result = TypeVar("Result")


class GpuFullError(InputError):
    """Some work does not fit, although all else has made way."""


class GpuMemoryGuard:
    """`shrink` frees some memory and says how, or gives None if it cannot. It waits for whoever holds `lock`.

    It is a method of this object's owner, and is held weakly, so that the owner's arrays go with their last user.
    """

    def __init__(self, shrink: Callable[[], str | None], stats: RunStats) -> None:
        self._shrink, self._stats, self.lock = WeakMethod(shrink), stats, RLock()

    def run(self, work: Callable[[], Result]) -> Result:
        """From any thread. `work` is called again until it fits, so it must be safe to break off."""
        while True:
            with suppress(torch.cuda.OutOfMemoryError):  # The error holds the work's tensors until this block ends.
                return work()
            with self.lock:
                if not ((shrink := self._shrink()) and (remedy := shrink())):
                    with suppress(torch.cuda.OutOfMemoryError):  # Another thread may have just made room.
                        return work()
                    raise GpuFullError("The GPU has too little memory, even with the map off it. Set `device` to cpu.")
            self._stats.notice(f"The GPU's memory ran out, so {remedy}.")
