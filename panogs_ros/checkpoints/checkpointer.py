"""Writes a growing map to disk from time to time. `panogs map` and the ROS node both use it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from panogs_ros.core.run_stats import RunStats
from panogs_ros.map.map_data import MapData
from panogs_ros.map.submap import Submap
from panogs_ros.mapping.state import BuilderState
from panogs_ros.panoptic_map import PanopticMap
from panogs_ros.store.folder import WriteError
from panogs_ros.store.records import Record, offload_to_temporary_file
from panogs_ros.store.writing import MapWriter

PERIOD = 60.0  # seconds between checkpoints while no submap is finished; a crash loses at most this much work
_IDLE = 25  # the wait is at least this many times as long as the last checkpoint took, so they take under 4% of a run


class Checkpointer:
    """Decides when a checkpoint is due, and writes it. It also keeps finished submaps in the checkpoint's folder.

    `take_folder` names the folder, and is called before the first write. A map that is there already stays, unless it
    is this run's `own` earlier checkpoint. If `stats` is given, a failed write is a notice there and not an error, so
    that a live map outlasts a full disk. `loaded` is a map that is on disk already.
    """

    def __init__(
        self,
        take_folder: Callable[[], Path],
        stats: RunStats | None = None,
        loaded: PanopticMap | None = None,
        own: bool = False,
    ) -> None:
        self._take_folder, self._stats, self._on_disk, self._own = take_folder, stats, loaded, own
        self._writer: MapWriter | None = None
        self.has_new_submap, self._due = False, 0.0

    @property
    def is_due(self) -> bool:
        """Whether a submap was finished since the last checkpoint, or enough time has passed."""
        return self.has_new_submap or time.monotonic() >= self._due

    def offload(self, record: Record) -> Record:
        """Writes a record into the folder, and returns it backed by that file, so that it may leave memory."""
        with self._writing() as writer:
            record = writer.offload(record)
            self.has_new_submap |= isinstance(record, Submap)
            return record
        return offload_to_temporary_file(record)

    def write(self, contents: MapData, state: BuilderState | None = None, began: float | None = None) -> None:
        """Writes a checkpoint. With the builder's `state`, a run can be resumed from it.

        `began` is the monotonic time at which the caller started to gather them, which counts as part of the cost.
        """
        began = began or time.monotonic()
        with self._writing() as writer:
            writer.checkpoint(contents, state)
            self.has_new_submap, self._due = False, time.monotonic() + max(PERIOD, _IDLE * (time.monotonic() - began))

    def wants(self, snapshot: PanopticMap) -> bool:
        """Whether `keep` would write this snapshot. It is the only method that other threads may call."""
        return snapshot is not self._on_disk and self.is_due

    def keep(self, snapshot: PanopticMap) -> None:
        """Writes a snapshot as the checkpoint, if one is due and the snapshot is not on disk yet."""
        if self.wants(snapshot):
            self._on_disk = snapshot  # After a failure too, so that the next try waits for a newer map.
            self.write(snapshot.contents)

    def hand_over(self, folder: Path, snapshot: PanopticMap) -> None:
        """Notes that the snapshot is saved in that folder. Later checkpoints then go to another folder."""
        self._on_disk = snapshot
        if self._writer and folder == self._writer.output:
            self._writer, self._due = None, 0.0

    def discard(self) -> None:
        """Removes the checkpoint from the disk."""
        if self._writer:
            self._writer.abandon()

    @contextmanager
    def _writing(self) -> Iterator[MapWriter]:
        self._writer = writer = self._writer or MapWriter(self._take_folder(), self._own)
        try:
            yield writer
        except WriteError:
            if not self._stats:
                raise
            self._stats.notice(f"No checkpoint can be written in {writer.output}. Make room there.")
