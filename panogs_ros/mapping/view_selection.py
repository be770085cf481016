"""Shows the 2D models the views that add something. They cost more than all else, so most views are left out."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from panogs_ros.config import Config
from panogs_ros.core.gpu_memory import GpuFullError
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.view import View
from panogs_ros.language.observation import Observation
from panogs_ros.mapping.active import ActiveMap
from panogs_ros.mapping.track_features import TrackFeatures
from panogs_ros.models.loading import Models
from panogs_ros.panoptic.cut import renumber
from panogs_ros.panoptic.perception import ImageRegions, lift, perceive, perceive_movers
from panogs_ros.panoptic.segmentation import segment_by_geometry
from panogs_ros.voxels.visibility import Visibility

_MIN_SIGHT = 50  # anchors
_PATIENCE = 10 * 10**9  # nanoseconds, after which a camera looks again for even a small new thing
_SMALL_THING = 20  # anchors
_NEW_MOVER = 0.8  # of its evidence
_LAST_NOVELTY = 0.55
_THREADS, _QUEUED = 2, 3  # views


class ViewSelector:
    """`visibility` is of the map's anchors, and `movers` has a track number for each moving point in view.

    The models run in threads of their own, while mapping goes on. A `live` run drops a view that the GPU cannot hold.
    """

    def __init__(
        self,
        active: ActiveMap,
        track_features: TrackFeatures,
        models: Models,
        config: Config,
        stats: RunStats,
        live: bool,
    ) -> None:
        self._active, self._track_features, self._models, self._config, self._live = (
            active,
            track_features,
            models,
            config,
            live,
        )
        self._last: dict[str, int] = {}
        self._latest: dict[str, tuple[View, Visibility]] = {}  # by camera, unless the models have seen it
        self._stats, self._threads = stats, ThreadPoolExecutor(_THREADS, "models")
        self._queue: deque[Future[list[Observation | None]]] = deque()

    def consider(self, view: View, visibility: Visibility, movers: Visibility) -> None:
        self._latest[view.camera.name] = view, movers
        if self._adds_enough(view, visibility, self._config.mapping.novelty):
            self._observe(view, visibility, movers)
        elif (
            new := self._track_features.novelty(movers.anchors, self._active.weigh(view, movers)) >= _NEW_MOVER
        ).any():
            self._glance(view, movers.take(new))

    def conclude(self) -> None:
        """No later view will come nearer to what lies ahead, so each camera's last one has less to bring."""
        for view, movers in list(self._latest.values()):
            if self._adds_enough(view, visibility := self._active.visible_anchors(view), _LAST_NOVELTY):
                self._observe(view, visibility, movers)

    def state(self) -> dict[str, int]:
        """Returns the stamp of each camera's last view that the models saw, for a checkpoint."""
        return dict(self._last)

    def load_state(self, last: dict[str, int]) -> None:
        """Restores the selector from a checkpoint."""
        self._last = dict(last)

    def _adds_enough(self, view: View, visibility: Visibility, novelty: float) -> bool:
        waited = view.stamp - self._last.get(view.camera.name, 0) >= _PATIENCE
        return len(visibility.anchors) >= _MIN_SIGHT and (
            self._active.novelty(view, visibility) >= novelty
            or (waited and self._active.unseen(visibility) >= _SMALL_THING)
        )

    def _observe(self, view: View, visibility: Visibility, movers: Visibility) -> None:
        active, self._last[view.camera.name] = self._active, view.stamp
        del self._latest[view.camera.name]
        points = active.grid.anchors.points[visibility.anchors]
        segments = segment_by_geometry(points, active.surface_of(visibility), active.grid.voxel, self._config.panoptic)
        segments = np.r_[segments, segments.max() + 1 + renumber(movers.anchors)]
        self._start(perceive, view, visibility, movers, segments)
        self._stats.counts["images seen by the models"] += 1

    def _glance(self, view: View, movers: Visibility) -> None:
        self._start(perceive_movers, view, movers.take(np.arange(0)), movers, renumber(movers.anchors))
        self._stats.counts["glances at movers"] += 1

    def _start(
        self,
        look: Callable[..., ImageRegions],
        view: View,
        visibility: Visibility,
        movers: Visibility,
        groups: np.ndarray,
    ) -> None:
        both, first = visibility.joined(movers), len(visibility.anchors)
        weights, memory_guard = self._active.weigh(view, both), self._active.splats.memory_guard

        def work() -> list[Observation | None]:
            with self._stats.timed("2D models"):
                try:
                    image_regions = memory_guard.run(lambda: look(view, both, groups, self._models, self._config))
                except GpuFullError:
                    if not self._live:
                        raise
                    self._stats.drop("image: out of GPU memory")
                    self._stats.notice("The 2D models do not fit on the GPU. Raise node.gpu_memory, or lower quality.")
                    return [None, None]
                return [lift(image_regions, rows, both.anchors[rows], weights[rows]) for rows in np.s_[:first, first:]]

        self._queue.append(job := self._threads.submit(work))
        if len(visibility.anchors):
            self._active.expect(visibility, weights[:first], lambda: job.result()[0])
        if len(movers.anchors):
            self._track_features.expect(movers.anchors, weights[first:], lambda: job.result()[1])
        if len(self._queue) > _QUEUED:
            self._queue.popleft().result()
