"""The verdict on a map: the worst of its checks, with the cause and the fix."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from panogs_ros.core.run_stats import Check

LEVELS = "good", "doubtful", "bad"


@dataclass(frozen=True)
class Verdict:
    """The checks of a run, and their overall level."""

    checks: tuple[Check, ...]  # A fault comes before those that it may have caused.

    @property
    def level(self) -> str:
        """The worst level of any check: good, doubtful or bad."""
        return max((check.level for check in self.checks), key=LEVELS.index, default="good")

    @property
    def causes(self) -> list[str]:
        """A stable word for each thing that is wrong. The most likely one is first."""
        return list(dict.fromkeys(check.cause for check in self._worst))

    @property
    def summary(self) -> str:
        """One line with the level, the first cause and its fix."""
        if not self._worst:
            return "The map is good."
        first = self._worst[0]
        return " ".join(f"The map is {self.level} ({first.cause}). {first.finding} {first.advice}".split())

    @property
    def _worst(self) -> list[Check]:
        return [check for check in self.checks if check.level == self.level != "good"]

    def as_dict(self) -> dict[str, Any]:
        """The verdict's entries in report.json."""
        checks = [asdict(check) for check in self.checks]
        return {"verdict": self.level, "causes": self.causes, "summary": self.summary, "checks": checks}

    @staticmethod
    def of_report(report: Mapping[str, Any]) -> "Verdict":
        """The verdict that a report.json holds."""
        return Verdict(tuple(Check(**check) for check in report.get("checks", ())))


def judge(run: Mapping[str, Any], more: Iterable[Check] = ()) -> Verdict:
    """Judges a run from its `RunStats.as_dict()`, at any time. `more` are checks of the finished map."""
    faults = (Check(cause.capitalize(), "bad", text, cause=cause) for cause, text in run.get("faults", {}).items())
    measures = (Check(**check) for check in run.get("measures", ()))
    return Verdict((*faults, *measures, *_losses(run), *more))


def graded(name: str, value: float, limits: tuple[float, float], finding: str, advice: str, cause: str) -> Check:
    """A check that is doubtful if `value` is below the first limit, and bad if it is below the second."""
    level = LEVELS[sum(bool(value < limit) for limit in limits)]
    return Check(name, level, finding) if level == "good" else Check(name, level, finding, advice, cause)


def _losses(run: Mapping[str, Any]) -> Iterator[Check]:
    """Checks how much of the input was dropped. A map that was saved from Python has no counts."""
    for kind, doubtful in (("scan", 0.8), ("image", 0.5)):  # Neighbours overlap, so a few losses do not show in a map.
        reasons = {why: count for why, count in run.get("dropped", {}).items() if why.startswith(f"{kind}:")}
        unplaced = reasons.pop("scan: not localised", 0)  # The node waited for a pose in a loaded map.
        lost = sum(reasons.values())
        if total := max(run.get("counts", {}).get(f"{kind}s read", 0) - unplaced, lost):
            reason = max(reasons, key=reasons.__getitem__, default="").partition(": ")[2]
            finding, advice = f"{lost:,} of {total:,} {kind}s were dropped.", f"The most common reason is: {reason}."
            cause = "poses" if reason == "no pose" else "calibration" if reason == "no calibration" else f"{kind}s"
            yield graded(f"{kind.title()}s read", 1 - lost / total, (doubtful, doubtful / 2), finding, advice, cause)
