"""Runs a batch, and keeps each recording's result in batch.json."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from panogs_ros.batch.cluster import choose_resources, connected
from panogs_ros.batch.job import Job, Loader
from panogs_ros.batch.recordings import BatchInput
from panogs_ros.config import Config
from panogs_ros.errors import InputError, InTheWayError
from panogs_ros.language.vocabulary import load_vocabulary
from panogs_ros.store.folder import peek_json, staged
from panogs_ros.store.lock import locked

SUMMARY = "batch.json"
ATTEMPTS = 3  # for a recording whose worker dies; a recording that raises an error is not tried again


@dataclass(frozen=True)
class JobResult:
    """What became of one recording: a row of batch.json."""

    name: str
    state: Literal["waiting", "done", "skipped", "failed"]
    error: str = ""
    notices: Sequence[str] = ()
    traceback: str = ""
    verdict: str = ""  # on a finished map: good, doubtful or bad
    summary: str = ""  # the verdict in one line, with its cause and fix


def run_batch(
    recordings: Sequence[BatchInput],
    root: Path,
    config: Config,
    address: str | None = None,
    cpus: int | None = None,
    overwrite: bool = False,
    load: Loader | None = None,
) -> Iterator[JobResult]:
    """Maps the recordings, and yields each result as it comes. `load` replaces `load_models`, for tests."""
    if config.classes:
        load_vocabulary(config.classes)  # A mistake here fails the batch once, and not every recording.
    root = root.expanduser().absolute()
    listed = {recording.name: JobResult(recording.name, "waiting") for recording in recordings}
    if os.path.lexists(root / SUMMARY) and not _is_summary(peek_json(root / SUMMARY)):
        raise InTheWayError.of(root / SUMMARY)
    with locked(root):
        _write_summary(root, listed)
        for result in _results([Job(one, root, config) for one in recordings], address, cpus, overwrite, load):
            listed[result.name] = result
            _write_summary(root, listed)
            yield result


def _results(
    jobs: Sequence[Job], address: str | None, cpus: int | None, overwrite: bool, load: Loader | None
) -> Iterator[JobResult]:
    waiting = []
    for job in jobs:
        try:
            if job.is_finished(overwrite):
                yield _finished(job, "skipped")
            else:
                waiting.append((job.recipe["input size"], job))
        except (InputError, OSError) as error:
            yield JobResult(job.recording.name, "failed", str(error))
    if not waiting:
        return
    with connected(address):
        import ray

        cpus, gpus = choose_resources(cpus, jobs[0].config.device)
        # Without max_calls=0, Ray ends a GPU's worker after each task, and its models with it.
        task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=0, max_retries=ATTEMPTS - 1)(_attempt)
        waiting.sort(key=lambda pair: -pair[0])  # Largest first, so that no long one runs alone at the end.
        running = {task.remote(job, load, cpus): job.recording.name for _, job in waiting}
        while running:
            [ready], _ = ray.wait(list(running))
            yield _collect(ready, running.pop(ready))


def _attempt(job: Job, load: Loader | None, threads: int) -> JobResult:
    try:
        return _finished(job, "done", job.run(load, threads))
    except (InputError, OSError) as error:
        return JobResult(job.recording.name, "failed", str(error))


def _finished(job: Job, state: Literal["done", "skipped"], notices: Sequence[str] = ()) -> JobResult:
    verdict = job.verdict()
    return JobResult(job.recording.name, state, notices=notices, verdict=verdict.level, summary=verdict.summary)


def _collect(ready: Any, name: str) -> JobResult:
    import ray

    try:
        return ray.get(ready)
    except ray.exceptions.RayTaskError as error:
        cause = f"{type(error.cause).__name__}: {error.cause}"
        return JobResult(name, "failed", f"{cause} (the traceback is in {SUMMARY})", traceback=error.traceback_str)
    except ray.exceptions.RayError as error:
        advice = "If memory ran out, raise --cpus, so that fewer recordings run at once."
        return JobResult(name, "failed", f"Its worker died at each attempt. {advice}", traceback=str(error))


def _is_summary(document: Any) -> bool:
    """Whether the document has the form that `_write_summary` writes."""
    keys = {field.name for field in fields(JobResult)}
    return isinstance(document, list) and all(
        isinstance(row, dict) and {"name", "state"} <= row.keys() <= keys for row in document
    )


def _write_summary(root: Path, listed: dict[str, JobResult]) -> None:
    with staged(root / SUMMARY) as path:
        path.write_text(json.dumps([{k: v for k, v in asdict(one).items() if v} for one in listed.values()], indent=1))
