"""Adam on the rows that a view showed, each on its own clock, and tethered so that it stays on its surface.

One fused kernel on the CPU; the same in tensor operations on a GPU.
"""

import math

import numpy as np
import torch

from panogs_ros.config.splatting import SplattingSettings
from panogs_ros.core.vectors import serial
from panogs_ros.splatting.pool import Pool
from panogs_ros.splatting.simd import prefetch
from panogs_ros.splatting.table import COLOR, COLUMNS, LOG_SCALE, MEAN, OPACITY, QUAT

LEASH = 0.5  # how far a Gaussian may stray along each axis, in spacings
LARGEST = np.array([1.0, 1.0, 0.5], np.float32)  # its standard deviations, in spacings
_SMALLEST = np.array([0.15, 0.15, 0.02], np.float32)
_FORGET_MEAN, _FORGET_SQUARE = np.float32(0.2), np.float32(0.01)  # 1 - betas
_EPSILON = np.float32(1e-2)  # the loss is a sum over pixels, so this stills a Gaussian that hardly shows


def step_rules(settings: SplattingSettings) -> np.ndarray:
    """[3, 14]: each column's rate, lowest and highest value. Those of means and scales are relative to the spacing."""
    rates, rules = settings.rates, np.empty((COLUMNS, 3), np.float32)
    rules[MEAN] = 0 if settings.freeze_positions else rates.position, -LEASH, LEASH
    rules[QUAT] = rates.rotation, -2, 2
    rules[LOG_SCALE] = np.c_[np.full(3, rates.scale), np.log(_SMALLEST), np.log(LARGEST)]
    rules[OPACITY] = rates.opacity, -5, 5
    rules[COLOR] = rates.color, 0, 1
    return rules.T.copy()


def adam_step(pool: Pool, rows: torch.Tensor, gradient: torch.Tensor, rules: np.ndarray) -> None:
    """`gradient` is [V, 14], for `rows` with no repeats. A row whose opacity has no gradient is hidden, and rests."""
    tensors = pool.table, pool.moments, pool.tethers, rows, gradient
    if gradient.is_cuda:
        _by_tensors(*tensors, pool.send(rules))
    else:
        _by_kernel(*(tensor.numpy() for tensor in tensors), rules)


@serial
def _by_kernel(
    table: np.ndarray,
    moments: np.ndarray,
    tethers: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    rules: np.ndarray,
) -> None:
    for i in range(len(rows)):
        soon = rows[min(i + 6, len(rows) - 1)]
        prefetch(table, soon)
        prefetch(moments, soon)
        prefetch(tethers, soon)
        if gradient[i, OPACITY] == 0:
            continue
        row = np.uint64(rows[i])
        mean_weight = moments[row, 14] = moments[row, 14] + _FORGET_MEAN * (np.float32(1) - moments[row, 14])
        square_weight = moments[row, 29] = moments[row, 29] + _FORGET_SQUARE * (np.float32(1) - moments[row, 29])
        spacing = tethers[row, 3]
        log_spacing = math.log(spacing)
        for k in range(COLUMNS):
            unit = spacing if k < 3 else np.float32(1)
            origin = tethers[row, k] if k < 3 else log_spacing if 7 <= k < 10 else np.float32(0)
            slope = gradient[i, k] * unit
            mean = moments[row, k] = moments[row, k] + _FORGET_MEAN * (slope - moments[row, k])
            square = moments[row, 15 + k] = moments[row, 15 + k] + _FORGET_SQUARE * (
                slope * slope - moments[row, 15 + k]
            )
            value = table[row, k] - unit * rules[0, k] * mean / (
                mean_weight * (math.sqrt(square / square_weight) + _EPSILON)
            )
            table[row, k] = min(max(value, origin + unit * rules[1, k]), origin + unit * rules[2, k])


def _by_tensors(
    table: torch.Tensor,
    moments: torch.Tensor,
    tethers: torch.Tensor,
    rows: torch.Tensor,
    gradient: torch.Tensor,
    rules: torch.Tensor,
) -> None:
    values, before, tether, shown = table[rows], moments[rows], tethers[rows], gradient[:, OPACITY, None] != 0
    unit, origin = torch.ones_like(values), torch.zeros_like(values)
    unit[:, MEAN], origin[:, MEAN], origin[:, LOG_SCALE] = tether[:, 3:], tether[:, :3], tether[:, 3:].log()
    slope = torch.nn.functional.pad(gradient * unit, (0, 1), value=1.0)
    mean, square = before[:, :15].lerp(slope, float(_FORGET_MEAN)), before[:, 15:].lerp(slope**2, float(_FORGET_SQUARE))
    step = mean[:, :14] / mean[:, 14:] / ((square[:, :14] / square[:, 14:]).sqrt() + float(_EPSILON))
    moved = (values - unit * rules[0] * step).clamp(origin + unit * rules[1], origin + unit * rules[2])
    table[rows], moments[rows] = moved.where(shown, values), torch.cat([mean, square], dim=1).where(shown, before)
