"""Fits the language field to the fused features, weighted by their confidence."""

from itertools import pairwise

import numpy as np
import torch
from numba import njit
from torch.nn.functional import cosine_similarity, embedding_bag

from panogs_ros.config.language import LanguageSettings
from panogs_ros.language.field import Field
from panogs_ros.language.fusion import Fused
from panogs_ros.language.planes import number_cells, taps

_SWEEPS = 4  # passes over the planes. More fit closer, and take longer.
_BATCH = 1024  # anchors in each step, with an MLP


def distil(points: np.ndarray, fused: Fused, voxel: float, settings: LanguageSettings) -> Field:
    """Fits a field to the features of the seen anchors at these [N, 3] points."""
    seen = np.flatnonzero(fused.weights)
    seen = seen[np.random.default_rng(0).random(len(seen)) < settings.share]
    codes, confidences = fused.codes[seen], fused.confidences[seen]
    sizes = np.array(settings.cells, np.float32) * voxel
    cells, weights = taps(points[seen], sizes, bilinear=bool(settings.hidden))
    numbers, cells = number_cells(cells)
    if settings.hidden and len(seen):
        table, layers = _train(numbers.T, weights.T, len(cells), codes, confidences, settings)
    else:
        table, layers = _solve(numbers, len(cells), codes, confidences), ()
    return Field(sizes, cells, table.astype(np.float16), layers, fused.basis)


@njit(cache=True, nogil=True, fastmath=True)
def _solve(numbers: np.ndarray, count: int, residuals: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """Least squares by back-fitting: each plane in turn takes the mean of what the others leave unexplained."""
    width = residuals.shape[1]
    table, change = np.zeros((count, width), np.float32), np.zeros((count, width), np.float32)
    totals = np.zeros(count, np.float32)
    for plane in numbers:
        for row, cell in enumerate(plane):
            totals[cell] += confidences[row]
    for _ in range(_SWEEPS):
        for plane in numbers:
            for row, cell in enumerate(plane):
                share = confidences[row] / totals[cell]
                for c in range(width):
                    change[cell, c] += share * residuals[row, c]
            for row, cell in enumerate(plane):
                for c in range(width):
                    residuals[row, c] -= change[cell, c]
        table += change
        change[:] = 0
    return table


def _train(
    numbers: np.ndarray,
    weights: np.ndarray,
    count: int,
    codes: np.ndarray,
    confidences: np.ndarray,
    settings: LanguageSettings,
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Trains short codes and an MLP as PanoGS does, by Adam on a cosine loss."""
    random = torch.Generator().manual_seed(0)
    table = 0.01 * torch.randn(count, settings.code_length, generator=random)
    widths = pairwise((settings.code_length, *settings.hidden, codes.shape[1]))
    layers = [torch.randn(inputs + 1, outputs, generator=random) / inputs**0.5 for inputs, outputs in widths]
    parameters = [tensor.requires_grad_() for tensor in (table, *layers)]
    adam = torch.optim.Adam(parameters, settings.rate, (0.9, 0.99), weight_decay=1e-6)
    columns = [torch.from_numpy(column) for column in (numbers, weights, codes, confidences)]
    for _ in range(settings.steps):
        batch = torch.randint(len(codes), (_BATCH,), generator=random)
        cells, shares, targets, trust = (column[batch] for column in columns)
        values = embedding_bag(cells, table, per_sample_weights=shares, mode="sum")
        for depth, layer in enumerate(layers):
            values = (values.relu() if depth else values) @ layer[:-1] + layer[-1]
        adam.zero_grad()
        (((1 - cosine_similarity(values, targets)) * trust).sum() / trust.sum()).backward()
        adam.step()
    return table.detach().numpy(), tuple(layer.detach().numpy() for layer in layers)
