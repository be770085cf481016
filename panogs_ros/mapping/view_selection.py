"""View selection: chooses the keyframes that the 2D models see. They cost more than all else, so most are skipped."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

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

_MIN_VISIBLE = 50  # anchors; a view that shows fewer is not worth running the models for
_RECHECK_PERIOD = 10 * 10**9  # nanoseconds without a selected view, after which even a small new thing is enough
_SMALL_THING = 20  # anchors that no view has shown, which count as such a thing
_MOVER_NOVELTY = 0.8  # share of a moving object's evidence that a view must bring, to be looked at for that alone
_LAST_NOVELTY = 0.55  # takes the place of `mapping.novelty` for a run's last views, since no better ones will come
_THREADS = 2  # views that the models work on at once
_QUEUED = 3  # views that may be unfinished before mapping waits; each holds its image in memory


class ViewSelector:
    """Runs the 2D models on each keyframe that adds enough evidence, and passes their results to the map.

    `visibility` is of the map's anchors, and `movers` has a track number for each moving point in view. The models run
    in threads of their own, while mapping goes on. A `live` run drops a view that the GPU cannot hold.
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
        self._active, self._track_features = active, track_features
        self._models, self._config, self._live = models, config, live
        self._last_observed: dict[str, int] = {}  # by camera, the stamp of the last view that the models saw
        self._last_skipped: dict[str, tuple[View, Visibility]] = {}  # each camera's latest view, if it was skipped
        self._stats, self._threads = stats, ThreadPoolExecutor(_THREADS, "models")
        self._queue: deque[Future[list[Observation | None]]] = deque()

    def consider(self, view: View, visibility: Visibility, movers: Visibility) -> None:
        """Selects the keyframe if it adds enough. If only a moving object in it is new, the models see that part."""
        self._last_skipped[view.camera.name] = view, movers
        if self._adds_enough(view, visibility, self._config.mapping.novelty):
            self._observe(view, visibility, movers)
            return
        new = self._track_features.novelty(movers.anchors, self._active.weigh(view, movers)) >= _MOVER_NOVELTY
        if new.any():
            self._observe_movers(view, movers.take(new))

    def conclude(self) -> None:
        """Considers each camera's last keyframe again at the end of a run, with a lower threshold."""
        for view, movers in list(self._last_skipped.values()):
            if self._adds_enough(view, visibility := self._active.visible_anchors(view), _LAST_NOVELTY):
                self._observe(view, visibility, movers)

    def state(self) -> dict[str, int]:
        """Returns the stamp of each camera's last view that the models saw, for a checkpoint."""
        return dict(self._last_observed)

    def load_state(self, last: dict[str, int]) -> None:
        """Restores the selector from a checkpoint."""
        self._last_observed = dict(last)

    def _adds_enough(self, view: View, visibility: Visibility, novelty: float) -> bool:
        """The rule of view selection: whether the view brings this share of the evidence for what it shows."""
        waited = view.stamp - self._last_observed.get(view.camera.name, 0) >= _RECHECK_PERIOD
        return len(visibility.anchors) >= _MIN_VISIBLE and (
            self._active.novelty(view, visibility) >= novelty
            or (waited and self._active.unseen(visibility) >= _SMALL_THING)
        )

    def _observe(self, view: View, visibility: Visibility, movers: Visibility) -> None:
        """Starts both models on a whole view. Masks are prompted from geometric segments, and from each mover."""
        active, self._last_observed[view.camera.name] = self._active, view.stamp
        del self._last_skipped[view.camera.name]
        points = active.grid.anchors.points[visibility.anchors]
        surface = active.surface_of(visibility)
        segments, ground = segment_by_geometry(points, surface, active.grid.voxel, self._config.panoptic)
        segments = np.r_[segments, segments.max() + 1 + renumber(movers.anchors)]
        self._submit(partial(perceive, ground=ground), view, visibility, movers, segments)
        self._stats.counts["images seen by the models"] += 1

    def _observe_movers(self, view: View, movers: Visibility) -> None:
        """Starts the encoder on the part of a view that shows these moving points. It makes no masks."""
        self._submit(perceive_movers, view, movers.take(np.arange(0)), movers, renumber(movers.anchors))
        self._stats.counts["glances at movers"] += 1

    def _submit(
        self,
        look: Callable[..., ImageRegions],
        view: View,
        visibility: Visibility,
        movers: Visibility,
        groups: np.ndarray,
    ) -> None:
        """Runs `look` in a thread, and tells the active map and the tracks to expect its result."""
        both, first = visibility.joined(movers), len(visibility.anchors)
        weights, memory_guard = self._active.weigh(view, both), self._active.splats.memory_guard

        def run_models() -> list[Observation | None]:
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

        self._queue.append(job := self._threads.submit(run_models))
        if len(visibility.anchors):
            self._active.expect(visibility, weights[:first], lambda: job.result()[0])
        if len(movers.anchors):
            self._track_features.expect(movers.anchors, weights[first:], lambda: job.result()[1])
        if len(self._queue) > _QUEUED:
            self._queue.popleft().result()
