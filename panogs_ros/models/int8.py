"""A linear layer in 8 bits, which doubles its speed on a CPU and needs no calibration.

A few channels of a transformer are far larger than the rest, and would take all the levels. So the inputs and the
weights are both turned by one Hadamard matrix first, which spreads those out and leaves the product as it was.
"""

import platform

import numpy as np
import torch
from torch import Tensor

from panogs_ros.core.vectors import serial

_MIXED = 16  # channels
_ZERO = 128
_AS_FLOATS: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""  # no bias, and nothing done to the sums
_INPUT_LEVELS, _WEIGHT_LEVELS = 127, 63  # AVX2 sums two products in 16 bits, which 127 for both would overflow


def has_int8() -> bool:
    return platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        levels, scales = _quantised(weight, _WEIGHT_LEVELS)
        self._weight = torch.ops.onednn.qlinear_prepack(levels.bitwise_xor_(_ZERO).view(torch.int8), None), scales
        self._zeros, self._bias = torch.zeros(len(weight), dtype=torch.long), bias.clone()

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, scales = _quantised(inputs.flatten(0, -2), _INPUT_LEVELS)
        sums = torch.ops.onednn.qlinear_pointwise(levels, 1.0, _ZERO, *self._weight, self._zeros, *_AS_FLOATS)
        return torch.addcmul(self._bias, sums, scales[:, None], out=sums).unflatten(0, inputs.shape[:-1])


def _quantised(rows: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """[N, K] uint8 levels about `_ZERO`, and each row's [N] scale."""
    levels, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    _turn_and_round(rows.contiguous().numpy(), np.gcd(rows.shape[1], _MIXED), top, levels.numpy(), scales.numpy())
    return levels, scales


@serial
def _turn_and_round(rows: np.ndarray, mixed: int, top: int, levels: np.ndarray, scales: np.ndarray) -> None:
    width = rows.shape[1]
    half, buffers = np.uint64(width // 2), np.empty((2, width), np.float32)
    for n in range(len(rows)):
        row, turn = rows[n], 0
        while 1 << turn < mixed:
            # Each round shuffles the row's two halves together, so that all are one long loop.
            into = buffers[turn & 1]
            for k in range(half):
                a, b = row[k], row[k + half]
                into[k + k], into[k + k + np.uint64(1)] = a + b, a - b
            row, turn = into, turn + 1
        bits, largest = row.view(np.int32), np.int32(1 << 23)  # As integers, the search for the largest vectorises.
        for k in range(width):
            largest = max(largest, np.int32(bits[k] & 0x7FFFFFFF))
        peak = np.int32(largest).view(np.float32)
        gain, scales[n] = np.float32(top) / max(peak, np.float32(1e-30)), peak / (top * np.sqrt(mixed))
        for k in range(width):
            levels[n, k] = np.int32(row[k] * gain + np.float32(_ZERO + 0.5))
