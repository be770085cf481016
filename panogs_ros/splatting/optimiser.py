"""The incremental fit: Gaussians start as discs at anchors, take colour from the views, and are then optimised.

Coordinates are float32, in the active map's frame. Every length is in proportion to a Gaussian's spacing, so rooms and
streets share their settings. A step costs in proportion to the Gaussians in one view, whatever the size of the map.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import torch

from panogs_ros.config.splatting import SplattingSettings
from panogs_ros.core.gpu_memory import GpuMemoryGuard
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.view import View
from panogs_ros.splatting.adam import LARGEST, adam_step, step_rules
from panogs_ros.splatting.discs import NEUTRAL, discs, look_up, quarters
from panogs_ros.splatting.gaussians import Gaussians
from panogs_ros.splatting.pool import Pool
from panogs_ros.splatting.table import COLOR, OPACITY, pack, unpack
from panogs_ros.splatting.training_view import TrainingView

_MUCH_NEARER = 0.6  # with little optimisation, a view from this share of the depth colours a Gaussian afresh
_HIGH_ERROR = 0.04  # in colour, from 0 to 1
_SPLIT_SIGMA = 2.0  # pixels; nothing smaller is split
_FINEST = 0.2  # voxels; nor is anything spaced closer, which bounds the Gaussians of an anchor
_FADED = -3.5  # the opacity logit under which a Gaussian is pruned
_PRUNE_EVERY = 16  # keyframes
_NEWEST = 3  # one step in so many is on the newest keyframe
_DECAY = 0.2  # the share of the rates that is left at the end of the polish
_GAIN_DAMPING = 0.6  # an exponent; under 1, errors in gain die away instead of adding up along a run
_LEAST_WINDOW = 4  # keyframes; a GPU with no room for so many is given up

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _with_memory_guard(
    method: Callable[Concatenate["GaussianOptimiser", Arguments], Result],
) -> Callable[Concatenate["GaussianOptimiser", Arguments], Result]:
    """For methods that use the device. They allocate first and change things last, so that they can start again."""

    @wraps(method)
    def guarded(self: "GaussianOptimiser", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with self.memory_guard.lock:
            return self.memory_guard.run(lambda: method(self, *arguments, **options))

    return guarded


class GaussianOptimiser:
    """Other users of the GPU may run their work by `memory_guard`, and then the fit makes way for them too."""

    def __init__(
        self,
        settings: SplattingSettings,
        voxel: float,
        device: str | torch.device = "cpu",
        stats: RunStats | None = None,
    ) -> None:
        self.settings, self.voxel = settings, voxel
        self.memory_guard, self._evicted = GpuMemoryGuard(self._shrink, stats or RunStats()), False
        self._pool, self._rules = Pool(torch.device(device)), step_rules(settings)
        self._window: deque[TrainingView] = deque(maxlen=settings.window)
        self._random = np.random.default_rng(0)
        self._fitted = 0  # keyframes

    def __len__(self) -> int:
        return len(self._pool)

    @_with_memory_guard
    def seed(self, points: np.ndarray, normals: np.ndarray, spacings: np.ndarray, anchors: np.ndarray) -> None:
        """Adds a grey disc at each of [M, 3] points. `spacings` are the distances to their neighbours."""
        self._pool.append(discs(points, normals, spacings), spacings, anchors, np.full(len(points), np.inf))

    def observe(self, view: View, visible: np.ndarray, hurry: bool = False) -> None:
        """Learns from a view. `visible` says of each anchor whether it shows; in a `hurry`, only colours are taken."""
        shown = np.flatnonzero(visible[self._pool.anchors])
        if self._take_in(view, shown, hurry):
            self._catch_up()
            if not hurry:
                self._fit(shown)

    @_with_memory_guard
    def polish(self) -> None:
        """Passes over the window with falling rates, which settle the noise of single steps."""
        self._catch_up()
        passes = [self._random.permutation(len(self._window)) for _ in range(self.settings.final_passes)]
        order = [index for each in passes for index in each]
        for index, decay in zip(order, np.geomspace(1, _DECAY, len(order)), strict=True):
            self._step([self._window[index]], self._rules * np.array([[decay], [1], [1]], np.float32))
        self._prune()

    @_with_memory_guard
    def gaussians(self) -> Gaussians:
        """A copy, as they stand."""
        self._catch_up()
        return unpack(self._pool.table.cpu().numpy(), self._pool.anchors.copy())

    @_with_memory_guard
    def retire(self, leaving: np.ndarray) -> Gaussians:
        """Removes and returns the Gaussians of some anchors. Each set's anchors are renumbered by their rank in it."""
        pool = self._pool
        self._catch_up()
        gone = leaving[pool.anchors]
        ranks = (np.where(leaving, np.cumsum(leaving), np.cumsum(~leaving)) - 1).astype(np.int32)
        retired = unpack(pool.fetch(np.flatnonzero(gone)), ranks[pool.anchors[gone]])
        self._window = deque((each for each in self._window if each.exclude(pool, gone)), self._window.maxlen)
        self._keep(~gone)
        pool.anchors[:] = ranks[pool.anchors]
        return retired

    @_with_memory_guard
    def restore(self, gaussians: Gaussians) -> None:
        """Takes stored Gaussians up again. They keep their colours, and may shrink but not swell.

        They replace any that their anchors have.
        """
        self._catch_up()
        self._keep(~np.isin(self._pool.anchors, gaussians.anchors))
        spacings = (np.exp(gaussians.log_scales) / LARGEST).max(axis=1)
        seen_from = np.where((gaussians.colors == NEUTRAL).all(axis=1), np.inf, 0)
        self._pool.append(pack(gaussians), spacings, gaussians.anchors, seen_from)

    @_with_memory_guard
    def _take_in(self, view: View, shown: np.ndarray, hurry: bool) -> bool:
        """Takes the view's colours, and says whether it has become a keyframe."""
        if poor := [each for each in self._window if each.is_much_poorer_than(view)]:
            # What took its colour from a dim or partly blown image takes it again from the next that shows it.
            self._pool.seen_from[np.concatenate([each.rows(self._pool) for each in poor])] = np.inf
            self._window = deque((each for each in self._window if each not in poor), self._window.maxlen)
        gain = self._gain(view, shown)
        self._colour(view, shown, gain, afresh=hurry or self.settings.steps <= 1)
        if useful := bool(len(shown) and (self.settings.steps or self.settings.final_passes)):
            self._window.append(TrainingView(view, gain, self.settings, self._pool.device))
        return useful

    @_with_memory_guard
    def _fit(self, shown: np.ndarray) -> None:
        for step in range(self.settings.steps):
            order = self._random.permutation(len(self._window))
            if step % _NEWEST == 0:
                order = np.r_[-1, order[order != len(order) - 1]]
            self._step([self._window[index] for index in order[: self.settings.views_per_step]], self._rules)
            if step == 0 and self.settings.growth and not self.settings.freeze_positions:
                self._grow(self._window[-1], shown)
        if (self._fitted + 1) % _PRUNE_EVERY == 0:
            self._prune()
        self._fitted += 1

    def _shrink(self) -> str | None:
        """Halves the window of keyframes, and at last leaves the GPU."""
        if self._evicted:
            return None
        if (half := len(self._window) // 2) >= _LEAST_WINDOW:
            self._window = deque(self._window, half)
            return f"the Gaussians are fitted to the latest {half} keyframes"
        self._pool.move(torch.device("cpu"))
        for keyframe in self._window:
            keyframe.move(self._pool.device)
        self._window, self._evicted = deque(self._window, self.settings.window), True
        return "the Gaussians are fitted on the CPU"

    def _gain(self, view: View, shown: np.ndarray) -> np.ndarray:
        """How much brighter in each channel the view is than the map, judged by what both have seen."""
        known = shown[np.isfinite(self._pool.seen_from[shown])]
        table = self._pool.fetch(known[:: len(known) // 1000 + 1].copy())
        colours, depths, _ = look_up(table, view.pixels, view.camera, view.camera_from_map)
        if np.count_nonzero(depths) < 100 or not self.settings.rates.exposure:
            return np.ones(3)
        ratios = (colours[depths > 0] / 255 + 0.02) / (table[depths > 0, COLOR] + 0.02)
        return np.median(ratios, axis=0).clip(0.5, 2) ** _GAIN_DAMPING

    def _colour(self, view: View, shown: np.ndarray, gain: np.ndarray, afresh: bool) -> None:
        pool, forward = self._pool, view.camera_from_map[2].astype(np.float32)
        wanting = np.isinf(pool.seen_from[shown])
        if afresh:
            wanting |= pool.homes[shown] @ forward[:3] + forward[3] < _MUCH_NEARER * pool.seen_from[shown]
        pool.paint(shown[wanting], view.pixels, gain, view.camera, view.camera_from_map)

    def _step(self, keyframes: Sequence[TrainingView], rules: np.ndarray) -> None:
        (rows, gradient), *others = (keyframe.gradient(self._pool) for keyframe in keyframes)
        if others:
            every_row, every_gradient = map(torch.cat, zip((rows, gradient), *others, strict=True))
            rows, places = every_row.unique(return_inverse=True)
            gradient = gradient.new_zeros(len(rows), gradient.shape[1]).index_add_(0, places, every_gradient)
        adam_step(self._pool, rows, gradient, rules)

    def _grow(self, keyframe: TrainingView, shown: np.ndarray) -> None:
        """Splits the Gaussians that cover the most error."""
        pool = self._pool
        rows = shown[pool.spacings[shown] > _FINEST * self.voxel]
        table = pool.fetch(rows)
        errors, _, sigmas = look_up(table, keyframe.error(pool), keyframe.target.camera, keyframe.camera_from_map)
        wanting = np.flatnonzero((errors[:, 0] > _HIGH_ERROR) & (sigmas > _SPLIT_SIGMA) & (table[:, OPACITY] > -1))
        worst = wanting[np.argsort(-errors[wanting, 0] * sigmas[wanting])[: self.settings.growth]]
        if len(worst):
            rows = rows[worst]
            inherited = 0.6 * pool.spacings[rows], pool.anchors[rows], pool.seen_from[rows]
            columns = quarters(table[worst]), *(np.tile(column, 4) for column in inherited)
            pool.append(*(column[len(rows) :] for column in columns))
            pool.put(rows, *(column[: len(rows)] for column in columns))

    def _prune(self) -> None:
        if not self.settings.freeze_positions:
            self._keep(~(self._pool.table[:, OPACITY] < _FADED).cpu().numpy())

    def _keep(self, kept: np.ndarray) -> None:
        if kept.all():
            return
        ranks = np.cumsum(kept, dtype=np.int32) - 1
        self._pool.keep(np.flatnonzero(kept))
        for keyframe in self._window:
            keyframe.renumber(kept, ranks)

    @_with_memory_guard
    def _catch_up(self) -> None:
        """Shows new Gaussians to the keyframes. A LiDAR sees backwards, so many lie only in earlier views."""
        for keyframe in reversed(self._window):
            keyframe.rows(self._pool)
