"""What every input has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from panogs_ros.core.frame import Frame
from panogs_ros.core.run_stats import RunStats


class Source(ABC):
    """A recording. Opening one checks it; each iteration starts from its first frame, with fresh counts."""

    stats: RunStats

    @abstractmethod
    def __len__(self) -> int:
        """The number of scans expected, for progress bars. Bad ones are skipped, so fewer may come."""

    def samples(self) -> list[Frame]:
        """A few frames from all over the recording, for quick checks. It may be none, and nothing is counted."""
        return []

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...
