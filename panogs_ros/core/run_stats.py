"""The record of what a run read, used and dropped."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

logger = logging.getLogger("panogs")


@dataclass(frozen=True)
class Check:
    """The result of one measure of the map's quality."""

    name: str
    level: str  # good, doubtful or bad
    finding: str
    advice: str = ""  # how to fix it; empty if it is good
    cause: str = ""  # a stable word, such as "clock"; empty if it is good


@dataclass
class RunStats:
    """The choices, counts, notices, faults and timings of a run, for report.json and the node's status."""

    chosen: dict[str, str] = field(default_factory=dict)  # by subject, as in "poses": "scan registration"
    counts: Counter[str] = field(default_factory=Counter)  # "scans read": 154
    dropped: Counter[str] = field(default_factory=Counter)  # by reason, such as "scan: corrupt message"
    notices: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # what spoils the map, by cause: "units": "The ranges ..."
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    checks: dict[str, Check] = field(default_factory=dict)  # the latest result of each measure, by its name

    def notice(self, text: str) -> None:
        """Logs and keeps something that is worth knowing, once. It has no bearing on the verdict."""
        if text not in self.notices:
            self.notices.append(text)
            logger.warning(text)

    def fault(self, cause: str, text: str) -> None:
        """Records something that spoils the map, so that the verdict is `bad`. `text` says what, and how to fix it."""
        if cause not in self.faults:
            logger.warning(text)
        self.faults[cause] = text

    def record(self, check: Check) -> None:
        """Keeps the result of a quality check, in place of any earlier one of the same name."""
        self.checks[check.name] = check

    def drop(self, reason: str) -> None:
        """Counts one dropped message. The reason starts with its kind, as in `scan: no pose`."""
        self.dropped[reason] += 1

    def reset_counts(self) -> None:
        """Forgets what was read and dropped, for a new pass over a recording."""
        self.counts, self.dropped = Counter(), Counter()

    def as_dict(self) -> dict[str, Any]:
        """Returns a copy that can be written as JSON."""
        return {
            "chosen": dict(self.chosen),
            "counts": dict(self.counts),
            "dropped": dict(self.dropped),
            "notices": list(self.notices),
            "faults": dict(self.faults),
            "measures": [asdict(check) for check in self.checks.copy().values()],
            "seconds": {stage: round(seconds, 2) for stage, seconds in self.seconds.copy().items()},
        }

    def restore(self, earlier: dict[str, Any], scans_mapped: int) -> None:
        """Adds the `as_dict` of a run that this one resumes. What was counted again is not counted twice."""
        self.chosen |= earlier["chosen"] | self.chosen
        self.counts |= Counter(earlier["counts"] | dict(self.counts) | {"scans mapped": scans_mapped})
        self.dropped |= Counter(earlier["dropped"] | dict(self.dropped))
        self.seconds |= earlier["seconds"]
        self.notices[:] = dict.fromkeys([*earlier["notices"], *self.notices])
        self.faults |= earlier.get("faults", {}) | self.faults
        self.checks |= {one["name"]: Check(**one) for one in earlier.get("measures", [])} | self.checks

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Adds the time that the `with` block takes to a stage's total."""
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - start
