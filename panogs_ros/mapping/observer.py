"""Shows the 2D models the views that add something. They cost more than all else, so most views are left out."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from panogs_ros.config import Config
from panogs_ros.language.observation import Observation
from panogs_ros.mapping.active import ActiveMap
from panogs_ros.mapping.casting import Casting
from panogs_ros.panoptic.cut import renumber
from panogs_ros.panoptic.models import Models
from panogs_ros.panoptic.perception import Percept, glance, lift, perceive
from panogs_ros.panoptic.segmentation import outline
from panogs_ros.sensing.ledger import Ledger
from panogs_ros.splatting.headroom import GpuFullError
from panogs_ros.splatting.view import View
from panogs_ros.splatting.visibility import Sight

_MIN_SIGHT = 50  # anchors
_PATIENCE = 10 * 10**9  # nanoseconds, after which a camera looks again for even a small new thing
_SMALL_THING = 20  # anchors
_NEW_MOVER = 0.8  # of its evidence
_LAST_NOVELTY = 0.55
_THREADS, _QUEUED = 2, 3  # views


class Observer:
    """`sight` is of the map's anchors, and `movers` has a track number for each moving point in view.

    The models run in threads of their own, while mapping goes on. A `live` run drops a view that the GPU cannot hold.
    """

    def __init__(
        self, active: ActiveMap, casting: Casting, models: Models, config: Config, ledger: Ledger, live: bool
    ) -> None:
        self._active, self._casting, self._models, self._config, self._live = active, casting, models, config, live
        self.last: dict[str, int] = {}
        self._latest: dict[str, tuple[View, Sight]] = {}  # by camera, unless the models have seen it
        self._ledger, self._threads = ledger, ThreadPoolExecutor(_THREADS, "models")
        self._queue: deque[Future[list[Observation | None]]] = deque()

    def consider(self, view: View, sight: Sight, movers: Sight) -> None:
        self._latest[view.camera.name] = view, movers
        if self._adds_enough(view, sight, self._config.mapping.novelty):
            self._observe(view, sight, movers)
        elif (new := self._casting.novelty(movers.anchors, self._active.weigh(view, movers)) >= _NEW_MOVER).any():
            self._glance(view, movers.take(new))

    def conclude(self) -> None:
        """No later view will come nearer to what lies ahead, so each camera's last one has less to bring."""
        for view, movers in list(self._latest.values()):
            if self._adds_enough(view, sight := self._active.look(view), _LAST_NOVELTY):
                self._observe(view, sight, movers)

    def _adds_enough(self, view: View, sight: Sight, novelty: float) -> bool:
        waited = view.stamp - self.last.get(view.camera.name, 0) >= _PATIENCE
        return len(sight.anchors) >= _MIN_SIGHT and (
            self._active.novelty(view, sight) >= novelty or (waited and self._active.unseen(sight) >= _SMALL_THING)
        )

    def _observe(self, view: View, sight: Sight, movers: Sight) -> None:
        active, self.last[view.camera.name] = self._active, view.stamp
        del self._latest[view.camera.name]
        points = active.grid.anchors.points[sight.anchors]
        segments = outline(points, active.surface_of(sight), active.grid.voxel, self._config.panoptic)
        segments = np.r_[segments, segments.max() + 1 + renumber(movers.anchors)]
        self._start(perceive, view, sight, movers, segments)
        self._ledger.counts["images seen by the models"] += 1

    def _glance(self, view: View, movers: Sight) -> None:
        self._start(glance, view, movers.take(np.arange(0)), movers, renumber(movers.anchors))
        self._ledger.counts["glances at movers"] += 1

    def _start(self, look: Callable[..., Percept], view: View, sight: Sight, movers: Sight, groups: np.ndarray) -> None:
        both, first = sight.joined(movers), len(sight.anchors)
        weights, headroom = self._active.weigh(view, both), self._active.splats.headroom

        def work() -> list[Observation | None]:
            with self._ledger.timed("2D models"):
                try:
                    percept = headroom.run(lambda: look(view, both, groups, self._models, self._config))
                except GpuFullError:
                    if not self._live:
                        raise
                    self._ledger.drop("image: out of GPU memory")
                    self._ledger.notice("The 2D models do not fit on the GPU. Raise node.gpu_memory, or lower quality.")
                    return [None, None]
                return [lift(percept, rows, both.anchors[rows], weights[rows]) for rows in np.s_[:first, first:]]

        self._queue.append(job := self._threads.submit(work))
        if len(sight.anchors):
            self._active.expect(sight, weights[:first], lambda: job.result()[0])
        if len(movers.anchors):
            self._casting.expect(movers.anchors, weights[first:], lambda: job.result()[1])
        if len(self._queue) > _QUEUED:
            self._queue.popleft().result()
