"""Keeps a run's output folder in a state from which the run can be finished."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from panogs_ros.checkpoints.provenance import Provenance
from panogs_ros.config import Config
from panogs_ros.core.frame import Frame, Scan
from panogs_ros.map.map_data import MapData
from panogs_ros.map.submap import Submap
from panogs_ros.mapper import Mapper, NothingMappedError
from panogs_ros.mapping.builder import MapBuilder
from panogs_ros.mapping.state import BuilderState, save_state, with_preview
from panogs_ros.odometry.localiser import on_path
from panogs_ros.sources import Source
from panogs_ros.store.folder import INDEX, NEXT_INDEX, holds_map
from panogs_ros.store.reading import Stored, read_map
from panogs_ros.store.records import Record, build, file_of
from panogs_ros.store.writing import MapWriter

_LINGERS = 1.5  # ranges from the sensor, within which a submap that was taken up again may still be active


class Journal:
    """`frames` are those that are still to be mapped."""

    def __init__(self, output: Path, source: Source, config: Config) -> None:
        self.archive, self.provenance = MapWriter(output), Provenance(source, config)
        self.frames: Iterator[Frame] = iter(source)
        self.stored: Stored | None = None
        self._output, self._source, self._config = output, source, config
        self._finished: dict[str, np.ndarray] = {}  # the spheres of submaps, by digest; some may be active again

    def recover(self) -> None:
        """Finds what an earlier run of this job has left."""
        replacing = (self._output / "map" / NEXT_INDEX).exists()
        if not (replacing or holds_map(self._output)):
            return
        stored = read_map(self._output, NEXT_INDEX if replacing else INDEX)
        provenance = Provenance(self._source, self._config)
        provenance.check(stored.contents, self._output)
        self.archive = MapWriter(self._output, own=not replacing)
        if stored.work or stored.contents.finished:
            self.stored, self.provenance = stored, provenance
        if stored.contents.finished:
            provenance.carry_over(stored.contents)

    def restore(self, mapper: Mapper) -> None:
        """Brings a new mapper to where the recovered run was."""
        if self.stored and self.stored.work:
            contents, work = self.stored.contents, deepcopy(build(self.stored.work, BuilderState))
            stamps = contents.trajectory.stamps
            mapper.resume(contents, work, islice(on_path(self.frames, stamps), len(stamps)))
            self.provenance.carry_over(contents)
            self.stored, self._finished = None, _spheres(contents.submaps)

    def offload(self, record: Record) -> Record:
        record = self.archive.offload(record)
        if isinstance(record, Submap):
            self._finished |= _spheres([record])
        return record

    def note(self, mapper: Mapper, scan: Scan) -> None:
        """Call it after each scan is integrated."""
        self.provenance.add(scan.frame)
        with mapper.stats.timed("checkpoints"):
            if len(self.provenance.prints) == 1:
                self._sketch(mapper, scan)
            elif self.archive.is_due and mapper.builder and mapper.builder.keyframes.scans and mapper.vocabulary:
                began, (contents, work) = time.monotonic(), save_state(mapper.builder, mapper.vocabulary)
                # Labelling the active map takes time, so it is left out while new submaps show the run's progress.
                if self._revisits(contents, mapper.builder) or not self.archive.has_new_submap:
                    contents = with_preview(contents, work.active, mapper.builder)
                if contents.submaps:
                    self.archive.checkpoint(self.provenance.sign(contents), work, began)

    def _sketch(self, mapper: Mapper, scan: Scan) -> None:
        """The first scan's geometry alone, so that the folder holds a map before the models have seen anything."""
        blind = Mapper(self._config, models=mapper.models)
        blind.integrate(replace(scan, frame=replace(scan.frame, images=()), world_from_cameras=()))
        with suppress(NothingMappedError):
            self.archive.checkpoint(self.provenance.sign(blind.snapshot().contents))

    def _revisits(self, contents: MapData, builder: MapBuilder) -> bool:
        """Whether the active map may hold a submap that was finished, which the folder must not lose."""
        listed, eye = _spheres(contents.submaps), contents.trajectory.poses[-1, :3, 3] - contents.metadata.origin
        taken_up = {
            digest: sphere
            for digest, sphere in self._finished.items()
            if digest not in listed and np.linalg.norm(sphere[:3] - eye) < sphere[3] + _LINGERS * builder.atlas.reach
        }
        self._finished = listed | taken_up
        return bool(taken_up)


def _spheres(submaps: Iterable[Submap]) -> dict[str, np.ndarray]:
    return {file.digest: submap.sphere for submap in submaps if (file := file_of(submap)) and file.digest}
