"""The benchmark's figures, from the results of its recordings."""

from collections.abc import Iterator, Mapping
from typing import Any

_MIOU, _PATH = 10, 0.1  # A spoiled recording is harmed if it loses more than this against the clean one.


def summarise(results: Mapping[tuple[str, str], dict[str, Any]]) -> Iterator[str]:
    """Lines of Markdown. `results` is by scene and case."""
    sound = {key: result for key, result in results.items() if not result["expected"]}
    harmed = {
        (scene, case): result
        for (scene, case), result in results.items()
        if result["expected"]
        and (clean := results.get((scene, "clean")))
        and (clean["miou"] - result["miou"] > _MIOU or result["path error"] - clean["path error"] > _PATH)
    }
    stopped = {key for key, result in harmed.items() if result["verdict"] in ("bad", "refused")}
    named = {key for key in stopped if set(harmed[key]["causes"][:1]) & set(harmed[key]["expected"])}
    good = {key for key, result in sound.items() if result["verdict"] == "good"}
    minutes = sum(result["cpu seconds"] for result in results.values()) / 60
    yield f"{len(results) - len(sound)} spoiled and {len(sound)} sound recordings, in {minutes:.0f} core-minutes.\n"
    yield "| recordings | right | of | share | target |\n|---|---|---|---|---|"
    for name, right, among in (
        ("harmed, and `bad` or refused", stopped, harmed),
        ("the same, with the right cause first", named, harmed),
        ("sound, and `good`", good, sound),
    ):
        yield f"| {name} | {len(right)} | {len(among)} | {len(right) / max(len(among), 1):.0%} | 95% |"
    for key in (key for key in (*harmed, *sound) if key not in named | good):
        yield f"\nMissed: {', '.join(key)}. {results[key]['summary']}"
