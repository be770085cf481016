"""A thread with a bounded queue."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from panogs_ros.core.run_stats import logger
from panogs_ros.errors import InputError

Result = TypeVar("Result")


def log_failure(error: Exception) -> str:
    """Logs an error and returns its text. Only an unexpected error gets a traceback."""
    expected = isinstance(error, InputError | OSError)
    text = str(error) if expected else repr(error)
    logger.error(text, exc_info=None if expected else error)
    return text


class Worker:
    """A thread that runs jobs one at a time, in order. `on_error` gets what an offered or posted job raises."""

    def __init__(self, name: str, capacity: int, on_error: Callable[[Exception], None]) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._capacity, self._on_error = capacity, on_error
        self._offers: set[object] = set()

    @property
    def backlog(self) -> int:
        """How many of the offered jobs have not ended."""
        return len(self._offers)

    def offer(self, job: Callable[[], None], even_if_full: bool = False) -> bool:
        """Queues a job and counts it in the backlog. Never waits. Returns False if there was no room for it."""
        if self.backlog >= self._capacity and not even_if_full:
            return False
        self._offers.add(job)
        self.post(job).add_done_callback(lambda _: self._offers.discard(job))
        return True

    def post(self, job: Callable[[], None]) -> Future[None]:
        """Queues a job that no one waits for, whatever the backlog."""

        def guarded() -> None:
            try:
                job()
            except Exception as error:
                self._on_error(error)

        return self._thread.submit(guarded)

    def call(self, job: Callable[[], Result]) -> Result:
        """Runs a job after those already queued, and returns or raises what it does."""
        return self._thread.submit(job).result()

    def close(self) -> None:
        """Waits for the queued jobs, and ends the thread."""
        self._thread.shutdown()
