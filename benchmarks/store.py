"""Stored maps: queries on a large one, and jobs on one that is larger than the memory that they may use.

The large maps are copies of one mapped drive, side by side, each in files of its own.
"""

import math
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from benchmarks.figures import Figure, Job, isolated, milliseconds, panogs
from panogs_ros import PanopticMap, load_config, open_source
from panogs_ros.core.geometry import rigid
from panogs_ros.simulation import Street
from panogs_ros.store.writing import MapWriter

GAUSSIANS = 5_000_000
TARGET = 100  # ms
MEMORY = 1.5e9  # bytes that a job may allocate; the map has twice as many
NOUNS = "van", "street light", "window", "fire hydrant", "parked car"


def measure(job: Job) -> list[Figure]:
    isolated(_map, job)
    return [one for part in (queries, beyond_memory) for one in part(job.folder / "seed", job.folder, job.small)]


def queries(seed: Path, folder: Path, small: bool) -> list[Figure]:
    """Times queries on a map of 5 million Gaussians."""
    gaussians = sum(len(submap.gaussians) for submap in PanopticMap.load(seed).contents.submaps)
    isolated(_tile, seed, folder / "large", 1 if small else math.ceil(GAUSSIANS / gaussians))
    figures, _ = isolated(_ask, folder / "large")
    for kind, text in (("a class", "car"), ("a new text", f"van {uuid4().hex[:4]}")):
        timed = panogs(f"panogs query, whole process, {kind}", "query", folder / "large", text)
        figures.append(replace(timed, peak=None))  # The peak would start at this process's own size.
    return figures


def beyond_memory(seed: Path, folder: Path, small: bool) -> list[Figure]:
    """Times a query, and a relabelling with its exports, on a map that is twice the allowed memory."""
    isolated(_tile, seed, folder / "huge", 2 if small else math.ceil(2 * MEMORY / _size(seed)))
    figures = []
    for work in (_query, _relabel_and_export):
        start, (_, peak) = time.perf_counter(), isolated(_confined, work, folder / "huge")
        name = f"{work.__name__[1:].replace('_', ' ')}, {_size(folder / 'huge') / 1e9:.1f} GB map"
        figures.append(Figure(f"{name}, {MEMORY / 1e9} GB allowed", time.perf_counter() - start, "s", peak=peak))
    return figures


def _map(job: Job) -> None:
    from panogs_ros import pipeline

    config = load_config(None, {"device": job.device, "quality": "fast" if job.small else "balanced"})
    source = open_source(job.drive, config=config) if job.drive else Street(20 if job.small else 100, seed=job.seed)
    pipeline.run(source, job.folder / "seed", config)


def _tile(seed: Path, folder: Path, copies: int) -> None:
    map_, writer, submaps = PanopticMap.load(seed), MapWriter(folder), []
    for copy in range(copies):
        for submap in map_.contents.submaps:
            ids = np.where(submap.objects.ids, submap.objects.ids + copy * map_.contents.metadata.last_id, 0)
            own = replace(submap, objects=replace(submap.objects, ids=ids.astype(np.int32)))
            vars(own)["regions"] = submap.regions
            submaps.append(writer.offload(own).moved(rigid(translation=np.array([0, 300.0 * copy, 0])) @ submap.pose))
    large = PanopticMap(replace(map_.contents, submaps=tuple(submaps)), map_.encoder)
    writer.save(large.contents, large.labelling.all_predictions(large.contents))
    large.query(NOUNS[0])  # The everyday classes are encoded once on each machine.


def _ask(folder: Path) -> list[Figure]:
    start, map_ = time.perf_counter(), PanopticMap.load(folder)
    opening = Figure("opening the large map, checksums included", 1000 * (time.perf_counter() - start), "ms")
    name = f"query, {sum(len(submap.gaussians) for submap in map_.contents.submaps) / 1e6:.1f} M Gaussians"
    classes = [milliseconds(map_.query, entry.name) for entry in map_.vocabulary.classes if entry.thing]
    texts = [f"{noun} {uuid4().hex[:4]}" for noun in NOUNS]
    new, again = ([milliseconds(map_.query, text) for text in texts] for _ in range(2))
    return [
        opening,
        Figure(f"{name}, a class, first", classes[0], "ms", at_most=TARGET),
        Figure(f"{name}, a class, slowest later", max(classes[1:]), "ms", at_most=TARGET),
        Figure(f"{name}, a new text, first, which loads the text model", new[0], "ms"),
        Figure(f"{name}, a new text, later, encoding included", statistics.median(new[1:]), "ms", at_most=TARGET),
        Figure(f"{name}, a text that was met before", statistics.median(again), "ms", at_most=TARGET),
    ]


def _confined(work: Callable[[Path], None], folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (int(MEMORY), int(MEMORY)))
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
    work(folder)


def _query(folder: Path) -> None:
    PanopticMap.load(folder).query(NOUNS[0])


def _relabel_and_export(folder: Path) -> None:
    from panogs_ros import pipeline

    pipeline.relabel(PanopticMap.load(folder), folder, "car, tree, road", None, [])


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("map/*"))
