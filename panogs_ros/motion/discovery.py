"""Finds new movers: things in space that was or will be empty, which one steady velocity carries from scan to scan."""

from collections.abc import Iterator, Sequence

import numpy as np

from panogs_ros.motion.samples import TALLEST, few
from panogs_ros.motion.sweep import DYNAMIC_SHARE, Sweep, Window

_MAX_SPEED = 45.0  # metres a second; a fast car on a motorway
VEHICLE_SPEED = 3.0  # metres a second; what is faster is taken for a vehicle, and not for a walker
_MAX_LENGTH = 30.0  # metres; longer than a truck with its trailer
_MAX_CLEARANCE = 2.0  # metres that may be hidden under a mover; leaves and wires are higher
_OFFSETS = (0.1, -0.1, 0.2, -0.2, 0.35, -0.35, 0.5, -0.5)  # seconds to the scans that must agree
_MAX_HAZE = 0.7  # of the samples; what has more is exhaust or spray, however steadily it moves
_MIN_SAMPLES = 4  # of a candidate. Fewer would find movers farther off, but also more leaves.
_MIN_ATTACHED = 10  # samples of a mover that touches something larger
_MAX_CANDIDATES = 16  # in one scan; the rest wait for the next
_MAX_GUESSES = 3  # velocities that are tried besides standing still; each costs an alignment in every scan
_MIN_MATCH = 0.5  # of the samples, for a thing to count as found in another scan
_MIN_GAIN = 0.25  # over the share that is found without moving
_MIN_WITNESSES = 16  # samples, over all the scans, that must lie in space that was seen empty


def find_candidates(sweep: Sweep, faint: bool) -> Iterator[np.ndarray]:
    """Yields the samples of each possible mover: mostly dynamic clusters, and dynamic parts of others.

    A sample is dynamic if another scan saw its place empty. Most candidates are `faint`, a few leaves or wires, and are
    not worth the time in every scan.
    """
    dynamic_points, clusters = sweep.dynamic_points & (sweep.owners == 0), sweep.clusters
    votes = np.bincount(clusters[dynamic_points], minlength=len(sweep.dynamic_clusters))
    untaken = np.bincount(clusters[sweep.owners == 0], minlength=len(votes))
    whole = sweep.dynamic_clusters & (votes >= np.maximum(DYNAMIC_SHARE * untaken, _MIN_SAMPLES - 1))
    parts = sweep.groups(dynamic_points & ~whole[clusters])
    part_sizes = np.bincount(parts[parts >= 0])
    least = 0 if faint else _MIN_WITNESSES
    found = [(votes[k], clusters, k) for k in np.flatnonzero(whole & (votes >= least))]
    found += [(part_sizes[k], parts, k) for k in np.flatnonzero(part_sizes >= _MIN_ATTACHED + least)]
    for _, groups, group in sorted(found, key=lambda entry: -entry[0])[:_MAX_CANDIDATES]:
        members = np.flatnonzero((groups == group) & (sweep.owners == 0))
        if len(members) < _MIN_SAMPLES or sweep.samples.heights[members].min() > _MAX_CLEARANCE:
            continue
        if sweep.hazy[members].mean() > _MAX_HAZE:
            continue
        if np.ptp(sweep.samples.points.take(members, 0), axis=0).max() < _MAX_LENGTH:
            yield members


def confirm_motion(members: np.ndarray, sweep: Sweep, window: Window, min_speed: float) -> np.ndarray | None:
    """Returns the velocity of some samples, if moving explains the other scans clearly better than standing."""
    others = window.around(sweep, *_OFFSETS)
    if len(others) < 3:
        return None
    points = sweep.points(members)
    some = few(points)
    if all(other.share(some) > 0.8 for other in window.around(sweep, 0.5, -0.5, -1.5)):
        return None
    if sweep.samples.heights[members].max() > TALLEST - 2 * sweep.voxel:
        min_speed = max(min_speed, VEHICLE_SPEED)  # else a tree in the wind, or a wall under a shaky pose
    bystanders = np.append(sweep.owners == 0, False)
    bystanders[members] = False
    best, found = 0.0, None
    for guess in _guesses(points, sweep, others[0]):
        velocity, matches = measure_velocity(some, guess, sweep, others[:2])
        if matches.max() < _MIN_MATCH:
            continue
        velocity, _ = measure_velocity(some, velocity, sweep, others[2:])
        if min_speed <= (speed := np.linalg.norm(velocity)) <= _MAX_SPEED:
            # A stroller needs longer to leave its own place.
            longer = window.around(sweep, *_OFFSETS, -1, -1.5) if speed < 8 * sweep.voxel else others
            score = _score(some, len(points), velocity, sweep, longer, bystanders)
            if score > best:
                best, found = score, velocity
        if best > 0.8:
            break
    return found


def _score(
    some: np.ndarray, size: int, velocity: np.ndarray, sweep: Sweep, others: Sequence[Sweep], bystanders: np.ndarray
) -> float:
    """Returns the share of `some` of a candidate's samples that a velocity explains, or 0 unless that proves motion."""
    counterparts: list[tuple[np.ndarray, np.ndarray]] = []
    spare = len(others) - max(3, len(others) / 2)  # scans that need not show it
    for other in reversed(others):  # the farthest in time, which fail soonest, first
        counterparts.insert(0, _counterparts(some, velocity, sweep, other, bystanders))
        if (spare := spare - (len(counterparts[0][0]) < _MIN_MATCH * len(some))) < 0:
            return 0.0
    matches = np.array([len(here) for here, _ in counterparts]) / len(some)
    still = np.array([other.share(some) for other in others])
    witnesses = np.zeros(len(others))
    for index in np.flatnonzero(matches >= np.maximum(_MIN_MATCH, still + _MIN_GAIN)).tolist():
        here, there = counterparts[index]
        witnesses[index] = np.count_nonzero(others[index].free.surrounds(here) | sweep.free.surrounds(there))
    clear = np.flatnonzero(witnesses >= 0.2 * len(some)).tolist()
    if len(clear) < 2 or witnesses[clear].sum() * size < _MIN_WITNESSES * len(some) or matches.sum() <= still.sum():
        return 0.0
    jolted = some + others[0].align(some)[0]  # one scan with a poor pose is off by the same in all the others
    return float(matches.mean()) if any(matches[k] >= others[k].share(jolted) + _MIN_GAIN for k in clear) else 0.0


def _counterparts(
    points: np.ndarray, velocity: np.ndarray, sweep: Sweep, other: Sweep, bystanders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points that the other scan has where they should be, and its samples there.

    In a hedge or along a fence, any shift finds samples. But those are there in this scan too, and so do not count.
    """
    found = other.nearest(points + velocity * other.seconds_after(sweep.stamp))
    hit = found >= 0
    here, there = points.compress(hit, 0), other.points(found[hit])
    matched = ~bystanders[sweep.nearest(there)]
    return here.compress(matched, 0), there.compress(matched, 0)


def measure_velocity(
    points: np.ndarray, velocity: np.ndarray, sweep: Sweep, others: Sequence[Sweep]
) -> tuple[np.ndarray, np.ndarray]:
    """Refines a velocity on one scan after another. Also gives the share of the points that was found in each."""
    matches, moment, weight = np.zeros(len(others)), np.zeros(3), 0.0
    for index, other in enumerate(others):
        time = other.seconds_after(sweep.stamp)
        shift, matches[index] = other.align(points + (step := time * velocity))
        if matches[index] >= _MIN_MATCH:
            moment, weight = moment + time * (step + shift), weight + time * time
            velocity = moment / weight
    return velocity, matches


def _guesses(points: np.ndarray, sweep: Sweep, other: Sweep) -> Iterator[np.ndarray]:
    """Velocities to start from: none, and those that lead to clusters of like size nearby in the next scan."""
    yield np.zeros(3)
    time, steps = other.seconds_after(sweep.stamp), other.cluster_centres - points.mean(0)
    distances, unlike = np.hypot(steps[:, 0], steps[:, 1]), abs(np.log(other.cluster_sizes / len(points)))
    near = np.flatnonzero((distances < _MAX_SPEED * abs(time)) & (abs(steps[:, 2]) < 1) & (unlike < 1.1))
    for cluster in near[np.argsort(unlike[near] + distances[near] / 2)[:_MAX_GUESSES]]:
        if distances[cluster] > sweep.voxel:
            yield steps[cluster] * (1, 1, 0) / time
