"""Registers the map with an earlier visit's: bird's-eye views suggest places, and GICP tries each.

A wrong closure bends the whole map, while a missed one costs little. So a place that fits in two ways is no match.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import small_gicp

from panogs_ros.core.geometry import invert, separation, transform
from panogs_ros.odometry.bev import APART, BevGrid, loop_guesses
from panogs_ros.odometry.registration import thin

CELLS = 80  # half the width of a bird's-eye view
_TRIES = 5  # places that are registered; each costs two runs of GICP
_SAMPLES = 3000  # points that a registration is scored by; more add only time
_CLOSE = 0.6  # cells from the other cloud, within which a point lies on it
_RIVAL_SUPPORT, _MIN_SUPPORT = 250, 4000  # standing points in common: for a rival, and for a match
_AGREEMENT = 0.65  # the share of those that must lie on the other cloud. A street of the same grid reaches 0.5
_MAX_RIVAL = 0.75  # a rival that agrees so well rules out any match
_LEAD = 1.5  # a rival must have this many times the match's share of stray points


@dataclass(frozen=True, eq=False)
class Match:
    """How a new cloud lies on an old one."""

    old_from_new: np.ndarray
    agreement: float  # the share of the standing points that lie on the other cloud
    support: int  # standing points in common
    drift: float  # metres by which it moves them, as a root mean square


def match(new: np.ndarray, old: np.ndarray, cell: float, window: float) -> Match | None:
    """Registers a new cloud with an old one, or returns None unless they clearly fit in just one way.

    Both lie around the sensor, which is at zero, with z up. They may be off by `window` metres.
    """
    margin = round(window / cell) + APART
    now, before = BevGrid.of(thin(new, cell / 2), cell, CELLS), BevGrid.of(thin(old, cell / 2), cell, CELLS + margin)
    if min(len(now.standing), len(before.standing)) < _MIN_SUPPORT:
        return None
    source, _ = small_gicp.preprocess_points(now.points, 2 * cell)
    target, tree = small_gicp.preprocess_points(before.points, cell)
    tried = []
    for pose in islice(loop_guesses(now, before), _TRIES):
        for cells in (3, 1):
            limits = {"max_correspondence_distance": cells * cell, "max_iterations": 8}
            pose = small_gicp.align(target, source, tree, pose, **limits).T_target_source
        tried.append(_score(now, before, pose))
    best = max((one for one in tried if one.support >= _MIN_SUPPORT), key=lambda one: one.agreement, default=None)
    if not best or best.agreement < _AGREEMENT:
        return None
    rivals = (one for one in tried if separation(one.old_from_new, best.old_from_new)[0] > APART * cell)
    doubt = max((one.agreement for one in rivals if one.support >= _RIVAL_SUPPORT), default=0)
    return best if doubt < min(_MAX_RIVAL, 1 - _LEAD * (1 - best.agreement)) else None


def _score(now: BevGrid, before: BevGrid, old_from_new: np.ndarray) -> Match:
    """Scores a registration by the upright points where both have looked, since ground fits ground anywhere."""
    (ours, share), (_, other_share) = _lying_on(now, before, old_from_new), _lying_on(before, now, invert(old_from_new))
    drift = np.sqrt(np.square(transform(old_from_new, ours) - ours).sum() / max(len(ours), 1))
    return Match(old_from_new, min(share, other_share), len(ours) * _sampling_step(now), float(drift))


def _lying_on(first: BevGrid, second: BevGrid, second_from_first: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns those of a sample of the first's standing points that lie on the second, and their share."""
    points = first.standing[:: _sampling_step(first)]
    points = points[second.at(second.covered, transform(second_from_first, points)) > 0]
    distances, _ = second.tree.query(transform(second_from_first, points), distance_upper_bound=_CLOSE * first.cell)
    lying = points[np.isfinite(distances)]
    return lying, len(lying) / max(len(points), 1)


def _sampling_step(grid: BevGrid) -> int:
    return len(grid.standing) // _SAMPLES + 1
