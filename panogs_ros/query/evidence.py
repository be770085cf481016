"""Combines uncertain conditions on uncertain objects into probabilities."""

import numpy as np
from scipy.special import expit

CHANCE = 0.3  # that an object fits a condition by accident
UNMAPPED = 0.5  # that an object which the speaker mentions is missing from the map
MISJUDGED = 0.05  # that the right object fails a condition which needs no landmark


class Evidence:
    """The conditions that N candidates have been tested on so far."""

    def __init__(self, real: np.ndarray) -> None:
        self._real, self._fit, self._likelihood = real, np.ones(len(real)), np.ones(len(real))

    def add(self, fit: np.ndarray, doubt: float, negated: bool = False) -> None:
        """`doubt` is the probability that the right object fails this condition."""
        fit = 1 - fit if negated else fit
        self._fit *= fit
        self._likelihood *= (fit + (1 - fit) * doubt) / CHANCE

    def contenders(self) -> np.ndarray:
        """[N] probabilities of counting for a superlative: "the largest red box" is compared with red boxes."""
        return self._real * self._likelihood / self._likelihood.max()

    def probabilities(self) -> np.ndarray:
        """A real candidate is right if it is the one that the speaker means, or else if it fits as well."""
        weights = self._real * self._likelihood
        meant = self._likelihood / (self._likelihood + np.maximum(weights.sum() - weights, 0) + UNMAPPED)
        return self._real * (self._fit + (1 - self._fit) * meant)


def first_real(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """[N, M] probabilities that a landmark is the real one with the least value in its row."""
    order = values.argsort(1)
    ordered = np.take_along_axis(real, order, 1)
    none_before = np.cumprod(np.c_[np.ones(len(real)), 1 - ordered[:, :-1]], axis=1)
    return np.take_along_axis(ordered * none_before, order.argsort(1), 1)


def best_real(fits: np.ndarray, real: np.ndarray) -> np.ndarray:
    """[N] expected fits to the best real landmark. Many poor fits do not add up to a good one."""
    return (fits * first_real(-fits, real)).sum(1)


def chance_of_rank(values: np.ndarray, tolerance: float, real: np.ndarray, rank: int) -> np.ndarray:
    """For each of N objects, the probability that exactly `rank` - 1 real others have a smaller value.

    `real` is the [N] probabilities that they count at all. Values within `tolerance` may be in either order.
    """
    before = real * expit((values[:, None] - values) / tolerance)  # [N, N]
    np.fill_diagonal(before, 0)
    return chance_of_count(before, rank - 1)


def chance_of_count(chances: np.ndarray, count: int) -> np.ndarray:
    """[N] probabilities that exactly `count` events happen, from the [N, M] chances of independent events."""
    counts = np.zeros((count + 1, len(chances)))  # the probability of each count so far
    counts[0] = 1
    for chance in chances.T:
        counts[1:] = counts[1:] * (1 - chance) + counts[:-1] * chance
        counts[0] *= 1 - chance
    return counts[-1]
