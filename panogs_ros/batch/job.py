"""Maps one recording of a batch, and tells whether that has been done already."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from panogs_ros.batch.recordings import BatchInput
from panogs_ros.checkpoints.settings import first_difference, job_settings
from panogs_ros.config import Config
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError, InTheWayError
from panogs_ros.language.vocabulary import load_vocabulary
from panogs_ros.quality.verdict import Verdict
from panogs_ros.sources import open_source
from panogs_ros.store.folder import holds_map, peek_json, staged
from panogs_ros.store.lock import LOCK
from panogs_ros.store.output_folder import claim, clear_derived, has_scan_labels

if TYPE_CHECKING:
    from panogs_ros.models.loading import Models

Loader = Callable[[Config], "Models"]
RECIPE = "job.json"

_models: "Models | None" = None  # Loaded once in each worker process. Ray shares no worker between batches.
_setup = RunStats()  # what loading the models chose, such as the device


@dataclass(frozen=True)
class Job:
    """One recording, with its settings and its place in the batch's output."""

    recording: BatchInput
    root: Path  # the batch's output folder
    config: Config
    directory: Path = field(default_factory=Path.cwd)  # relative paths in `config` start here

    @property
    def folder(self) -> Path:
        """The recording's output folder."""
        return self.root / self.recording.name

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """All that the output depends on. It is saved as job.json, so that a later batch can compare it."""
        return {"input size": self.recording.size(), "settings": job_settings(self.config)}

    def difference(self) -> str:
        """Says how this job differs from the one that made the folder. It is empty if they are the same."""
        if not (earlier := self._earlier_recipe()):
            return "not made by a batch"
        if earlier.get("input size") != self.recipe["input size"]:
            return "other input size"
        return first_difference(earlier.get("settings", {}), self.recipe["settings"])

    def is_finished(self, overwrite: bool) -> bool:
        """Whether the folder has all of this job's output. Another job's map is an InputError, unless `overwrite`."""
        if not holds_map(self.folder):
            return False
        if (difference := self.difference()) and not overwrite:
            raise InputError(
                f"{self.folder} holds another map ({difference}). Name a new folder, or replace it with --overwrite."
            )
        return not difference and (self.folder / "report.html").exists() and has_scan_labels(self.folder)

    def verdict(self) -> Verdict:
        """The verdict on the finished map."""
        return Verdict.of_report(peek_json(self.folder / "report.json") or {})

    def run(self, load: Loader | None, threads: int) -> list[str]:
        """Maps the recording, or resumes an earlier attempt that was killed. Returns the notices for the user."""
        if not (self.root / LOCK).exists():
            raise InputError(f"{os.uname().nodename} does not see {self.root}. Use a disk that all the nodes share.")
        with suppress(OSError):
            os.chdir(self.directory)
        source = open_source(self.recording.path, config=self.config)
        if os.path.lexists(self.folder / RECIPE) and not self._earlier_recipe():
            raise InTheWayError.of(self.folder / RECIPE)
        if not (same := not self.difference()):  # Otherwise the run is resumed, and checks the folder itself.
            vocabulary = load_vocabulary(self.config.classes) if self.config.classes else None
            claim(self.folder, True, vocabulary, scan_labels=True)
        models = _prepare(load, self.config, threads)

        from panogs_ros import pipeline

        if not same:
            clear_derived(self.folder)  # First, so that an earlier map is never taken for this job's.
            with staged(self.folder / RECIPE) as path:
                path.write_text(json.dumps(self.recipe))
        source.stats.chosen |= _setup.chosen
        pipeline.run(source, self.folder, self.config, scan_labels=True, models=models, overwrite=True, resume=same)
        return source.stats.notices

    def _earlier_recipe(self) -> dict[str, Any]:
        """The recipe that a batch left in the folder. It is empty if there is none."""
        earlier = peek_json(self.folder / RECIPE)
        return earlier if isinstance(earlier, dict) and earlier.keys() == self.recipe.keys() else {}


def _prepare(load: Loader | None, config: Config, threads: int) -> "Models":
    """Sets the worker's threads and loads its models. torch is imported here, since only the workers need it."""
    import numba
    import torch

    from panogs_ros.models.loading import load_models

    global _models
    torch.set_num_threads(threads)
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    _models = _models or (load(config) if load else load_models(config, _setup))
    return _models
