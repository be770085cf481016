"""Keeps a live map on disk, in case the node is killed."""

from collections.abc import Callable
from pathlib import Path

from panogs_ros.core.run_stats import RunStats
from panogs_ros.panoptic_map import PanopticMap
from panogs_ros.store.folder import WriteError
from panogs_ros.store.records import Record, offload_to_temporary_file
from panogs_ros.store.writing import MapWriter


class Checkpoints:
    """They go to an empty folder from `take_folder`, never over a saved map. Only `wants` is for other threads."""

    def __init__(self, take_folder: Callable[[], Path], stats: RunStats, loaded: PanopticMap | None) -> None:
        self._take_folder, self._stats, self._on_disk = take_folder, stats, loaded
        self._folder: Path | None = None
        self._archive: MapWriter | None = None

    def offload(self, record: Record) -> Record:
        try:
            return self._opened().offload(record)
        except WriteError:
            self._warn()
            return offload_to_temporary_file(record)

    def wants(self, known: PanopticMap) -> bool:
        archive = self._archive
        return known is not self._on_disk and (archive is None or archive.is_due)

    def keep(self, known: PanopticMap) -> None:
        if self.wants(known):
            self._on_disk = known  # After a failure too, so that the next try waits for a newer map.
            try:
                self._opened().checkpoint(known.contents)
            except WriteError:
                self._warn()

    def hand_over(self, folder: Path, known: PanopticMap) -> None:
        """`known` is being saved to that folder or loaded from it, so the folder is the user's from now on."""
        self._on_disk = known
        if folder == self._folder:
            self._folder = self._archive = None

    def discard(self) -> None:
        if self._archive:
            self._archive.abandon()

    def _warn(self) -> None:
        self._stats.notice(f"No checkpoint can be written in {self._folder}. Make room there.")

    def _opened(self) -> MapWriter:
        if self._archive is None:
            self._folder = self._take_folder()
            self._archive = MapWriter(self._folder)
        return self._archive
