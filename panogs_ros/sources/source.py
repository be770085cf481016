"""The interface of every recording that can be mapped."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from panogs_ros.core.frame import Frame
from panogs_ros.core.run_stats import RunStats


class Source(ABC):
    """A recording, as an iterable of frames. Each iteration starts at the first frame, with fresh counts."""

    stats: RunStats

    @abstractmethod
    def __len__(self) -> int:
        """The number of scans expected, for progress bars. Bad ones are skipped, so fewer may come."""

    def samples(self) -> list[Frame]:
        """Returns a few frames from across the recording, or none, for quick checks.

        They are not counted in `stats`.
        """
        return []

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...
