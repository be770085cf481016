"""The part of the map around the sensor, which still learns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from panogs_ros.config import Config
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.view import View
from panogs_ros.language.observation import Observation
from panogs_ros.map.submap import Submap
from panogs_ros.mapping.image_quality import is_clipped
from panogs_ros.motion.segmented_scan import MISSES, SegmentedScan
from panogs_ros.motion.specks import lie_on_lines
from panogs_ros.splatting.gaussians import Gaussians
from panogs_ros.splatting.optimiser import GaussianOptimiser
from panogs_ros.voxels.anchors import AnchorGrid, Anchors
from panogs_ros.voxels.neighbours import Surface
from panogs_ros.voxels.visibility import Visibility, visible_anchors

_SURELY = 255  # as a count of misses: seen through from the very place from which it was seen
_SAME_PLACE = 0.02  # metres; from so near, the same rays would hit even a wire again
_CLEARING = 25 * 10**7  # nanoseconds between the scans that the whole active map is checked against
_CLIPPED = 0.1  # of a poor view's weight, for the anchors that lie in its black or white parts
_NEAR = 50  # voxels; a view from nearer shows too little around a point to be worth more


@dataclass(frozen=True, eq=False)
class ActiveMapState:
    """An active map as arrays, less the keyframes that its Gaussians are fitted to."""

    anchors: Anchors
    gaussians: Gaussians
    observations: tuple[Observation, ...]
    rows: tuple[np.ndarray, ...]  # normals, spacings, evidence, ids and misses


class ActiveMap:
    def __init__(self, config: Config, voxel: float, device: torch.device, stats: RunStats | None = None) -> None:
        self.grid = AnchorGrid(voxel)
        frozen = config.splatting.freeze_positions or bool(config.mapping.init_cloud)
        self.splats = GaussianOptimiser(
            config.splatting.model_copy(update={"freeze_positions": frozen}), voxel, device, stats
        )
        self._observations: list[Observation] = []
        self._coming: list[Callable[[], Observation | None]] = []
        self._latest = 0  # the stamp of the last scan
        # A row for each anchor that has been seeded.
        self._normals = np.zeros((0, 3), np.float32)
        self._spacings, self._evidence = np.zeros((2, 0), np.float32)
        self.ids = np.zeros(0, np.int32)
        self._misses = np.zeros(0, np.uint8)  # scans that saw through it since it was last hit; for every anchor

    @property
    def departed(self) -> np.ndarray:
        """[N] bool: the anchors that scans have seen through. A pole or a wire stays, as it slips between the rays."""
        departed, points = self._misses >= MISSES, self.grid.anchors.points
        doubtful = np.flatnonzero(departed & (self._misses < _SURELY))
        departed[doubtful] = ~lie_on_lines(points[doubtful], points[self.grid.around(doubtful)])
        return departed

    @property
    def observations(self) -> list[Observation]:
        """Waits for those that the 2D models are still at."""
        while self._coming:
            if (seen := self._coming.pop(0)()) is not None:
                self._observations.append(seen)
        return self._observations

    @property
    def views(self) -> int:
        return len(self._observations) + len(self._coming)

    def add(self, points: np.ndarray, sensor_origin: np.ndarray, stamp: int) -> None:
        """Adds [N, 3] points that were seen from `sensor_origin`."""
        numbers = self.grid.add(points, sensor_origin, stamp)
        self._misses = np.pad(self._misses, (0, len(self.grid) - len(self._misses)))
        self._misses[numbers] = 0

    def add_scan(
        self, points: np.ndarray, sensor_origin: np.ndarray, segmented: SegmentedScan, world_from_map: np.ndarray
    ) -> None:
        """Adds a scan's standing points, and notes which anchors lie in space that was measured empty.

        What the scan adds is checked against the scans before and after it, so nothing that passes is kept, not even in
        the last scan of a run. What was there already is checked against this scan.
        """
        proved, stamp = self._misses < MISSES, segmented.scan.frame.stamp
        self.add(points, sensor_origin, stamp)
        anchors, misses = self.grid.anchors, self._misses
        hit = anchors.stamps == stamp
        new = np.flatnonzero(hit & ~np.pad(proved, (0, len(hit) - len(proved))))
        misses[new] = np.minimum(segmented.misses(anchors.points[new], world_from_map), MISSES)
        if stamp // _CLEARING != self._latest // _CLEARING:
            empty = np.flatnonzero(segmented.sees_through(anchors.points, world_from_map) & ~hit & (misses < _SURELY))
            surely = (misses[empty] > 0) & (
                np.linalg.norm(anchors.sensor_origins[empty] - sensor_origin, axis=1) < _SAME_PLACE
            )
            misses[empty] = np.where(surely, _SURELY, np.minimum(misses[empty] + 1, MISSES))
        self._latest = stamp

    def seed(self) -> None:
        """Starts a Gaussian at each new anchor. It waits for a keyframe, by when the normals are better."""
        fresh, surface = self._catch_up()
        self.splats.seed(self.grid.anchors.points[fresh], surface.normals, surface.spacings, fresh)

    def visible_anchors(self, view: View) -> Visibility:
        self.seed()
        gone = (self._misses >= MISSES) & (self.grid.anchors.stamps < self._latest)  # These hide nothing.
        return visible_anchors(
            view, self.grid.anchors.points, self._normals, np.where(gone, np.float32(0), self._spacings)
        )

    def paint(self, view: View, visibility: Visibility, hurry: bool) -> None:
        visible = np.zeros(len(self.grid), bool)
        visible[visibility.anchors] = True
        self.splats.observe(view, visible, hurry)

    def polish(self) -> None:
        self.seed()
        self.splats.polish()

    def weigh(self, view: View, visibility: Visibility) -> np.ndarray:
        """What the view would add to each of its anchors' evidence. A near and well exposed view adds most."""
        weights = view.worth / (1 + (visibility.depths / (_NEAR * self.grid.voxel)) ** 2)
        if view.worth < 1:  # In a well exposed picture, what is black or white is a thing of that colour.
            weights[is_clipped(visibility.sample(view.pixels))] *= _CLIPPED
        return weights

    def novelty(self, view: View, visibility: Visibility) -> float:
        """The share of their evidence that the view would bring to its anchors."""
        weights = self.weigh(view, visibility)
        return float(np.average(weights / (weights + self._evidence[visibility.anchors]), weights=np.sqrt(weights)))

    def unseen(self, visibility: Visibility) -> int:
        return int((self._evidence[visibility.anchors] == 0).sum())

    def surface_of(self, visibility: Visibility) -> Surface:
        """Afresh, since more scans have come. Later views gain from that too."""
        surface = self.grid.surface(visibility.anchors)
        self._normals[visibility.anchors], self._spacings[visibility.anchors] = surface.normals, surface.spacings
        return surface.among(visibility.anchors, len(self.grid))

    def expect(self, visibility: Visibility, weights: np.ndarray, result: Callable[[], Observation | None]) -> None:
        """The view's evidence counts at once, so that the choice of views does not depend on the models' speed."""
        self._coming.append(result)
        self._evidence[visibility.anchors] += weights

    def record(self, observation: Observation) -> None:
        self.observations.append(observation)
        self._evidence[observation.anchors] += observation.weights

    def release(self, leaving: np.ndarray) -> Gaussians:
        """Gives up some anchors, and returns their Gaussians."""
        staying, self.grid = self.grid.anchors.take(~leaving), AnchorGrid(self.grid.voxel)
        numbers = np.full(len(leaving), -1, np.int32)
        numbers[~leaving] = self.grid.merge(staying)
        moved = (observation.renumbered(numbers) for observation in self.observations)
        self._observations = [observation for observation in moved if len(observation.anchors)]
        self._normals, self._spacings = self._normals[~leaving], self._spacings[~leaving]
        self._evidence, self.ids, self._misses = (rows[~leaving] for rows in (self._evidence, self.ids, self._misses))
        return self.splats.retire(leaving)

    def reactivate(self, submap: Submap) -> None:
        """Takes a finished submap up again. All that it knew counts as one more observation.

        An anchor that both have takes the stored id, and keeps one set of Gaussians: the stored, if a camera saw them.
        """
        self.seed()
        known, numbers = len(self.grid), self.grid.merge(submap.placed_anchors())
        self._catch_up()
        fresh, ids = numbers >= known, submap.objects.ids[submap.objects.of_segments][submap.segments]
        self.ids[numbers[ids > 0]] = ids[ids > 0]
        self._misses[numbers[fresh]] = submap.departed[fresh] * _SURELY
        stored, gaussians = fresh | ((submap.evidence > 0) & ~submap.departed), submap.placed_gaussians()
        gaussians = gaussians.take(stored[gaussians.anchors])
        self.splats.restore(replace(gaussians, anchors=numbers[gaussians.anchors]))
        bare = numbers[fresh & submap.departed]  # These have no Gaussians, and something may come back there.
        self.splats.seed(self.grid.anchors.points[bare], self._normals[bare], self._spacings[bare], bare)
        if submap.evidence.any():
            self.record(submap.as_observation().renumbered(numbers))

    def frozen(self) -> ActiveMapState:
        """It shares arrays with the map, so use it before the next scan."""
        rows = self._normals, self._spacings, self._evidence, self.ids, self._misses
        return ActiveMapState(self.grid.anchors, self.splats.gaussians(), tuple(self.observations), rows)

    def restore(self, frozen: ActiveMapState) -> None:
        """Restores the active map from a checkpoint. It must be empty."""
        self.grid.merge(frozen.anchors)
        self.splats.restore(frozen.gaussians)
        self._observations, self._latest = list(frozen.observations), int(frozen.anchors.stamps.max(initial=0))
        self._normals, self._spacings, self._evidence, self.ids, self._misses = map(np.copy, frozen.rows)

    def _catch_up(self) -> tuple[np.ndarray, Surface]:
        fresh = np.arange(len(self.ids), len(self.grid), dtype=np.int32)
        surface = self.grid.surface(fresh)
        self._normals, self._spacings = np.r_[self._normals, surface.normals], np.r_[self._spacings, surface.spacings]
        more = 0, len(fresh)
        self._evidence, self.ids = np.pad(self._evidence, more), np.pad(self.ids, more)
        self._misses = np.pad(self._misses, (0, len(self.grid) - len(self._misses)))
        return fresh, surface
