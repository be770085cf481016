"""The errors that users are meant to see."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# torch, OpenCV, the dynamic loader and the thread library each have their own error, and only its text tells.
_NO_MEMORY = re.compile(
    r"can(not|'t) allocate memory|insufficient memory|bad_alloc|failed to map segment|can't start new thread"
    r"|could not create a primitive",
    re.IGNORECASE,
)
_ADVICE = "Free some memory, raise the limit (ulimit -v), or lower --quality. `panogs map --resume` goes on with a map."


class InputError(Exception):
    """A mistake in what the user gave. The message names the cause and the fix."""


class InTheWayError(InputError):
    """A file of the user's lies where panogs must write."""

    @classmethod
    def of(cls, path: Path) -> "InTheWayError":
        """Makes the error for this file."""
        return cls(
            f"{path} is in the way. panogs did not write it, or it has been changed since. "
            "Move it, or name another output."
        )


class OutOfMemoryError(MemoryError):
    """The computer's memory ran out. The message says what to do."""


@contextmanager
def as_memory_error() -> Iterator[None]:
    """Turns each library's own error for a lack of memory into an OutOfMemoryError."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except Exception as error:
        if not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            raise
        cause = str(error).strip().partition("\n")[0] or "an allocation failed"
        raise OutOfMemoryError(f"Memory ran out ({cause}). {_ADVICE}") from error
