"""Says in words what a live run has dropped or hurried."""

from panogs_ros.core.run_stats import RunStats


def describe_losses(stats: RunStats, mapped: int, hurried: int) -> str:
    """A few sentences for the log. They are empty if nothing was dropped, and no `mapped` scan was `hurried`."""
    scans = sum(count for reason, count in stats.dropped.items() if reason.startswith("scan:"))
    total, sentences = mapped + scans, []
    if scans:
        sentences.append(f"{scans:,} of {total:,} scans are not in the map.")
    if reasons := [f"{count:,} ({reason})" for reason, count in stats.dropped.most_common() if count]:
        sentences.append(f"Dropped: {', '.join(reasons)}.")
    if hurried:
        sentences.append(f"{hurried:,} of {total:,} scans were hurried: the 2D models did not see their images.")
    return " ".join(sentences)
