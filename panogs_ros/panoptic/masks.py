"""A view's SAM masks, prompted from the super-primitives that it shows."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn.functional import interpolate

from panogs_ros.models.protocols import Prompter
from panogs_ros.voxels.visibility import Visibility

_BATCH = 8
_CELLS = 48  # a large segment offers one prompt in each cell of the image
_MIN_QUALITY = 0.5
_SAME_IOU = 0.9


def find_masks(
    prompt: Prompter, visibility: Visibility, segments: np.ndarray, aspect: float, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [M, h, w] bool masks and their [M] quality, best first. `segments` numbers the sight's anchors from 0.

    Each round prompts the segments that no mask outlines yet, largest first.
    """
    points, owners, members = _candidates(visibility.pixels, segments, aspect)
    sizes = np.bincount(segments)
    in_segment = csr_array((np.ones(len(segments), np.float32), (segments, np.arange(len(segments)))))
    wanted, outlined = np.sqrt(members.sum(1)), np.zeros(len(sizes))
    covered = np.zeros(len(points))
    found, qualities = [], []
    while budget > 0 and wanted.any():
        priority = wanted * (1.05 - outlined[owners]) * (1 - 0.7 * covered)
        chosen: list[int] = []
        while len(chosen) < min(_BATCH, budget) and priority.any():
            chosen.append(best := priority.argmax())
            priority[owners == owners[best]] *= 0.3
            priority[best] = 0
        wanted[chosen], budget = 0, budget - len(chosen)
        logits, quality = (tensor.flatten(0, 1) for tensor in prompt(points[chosen]))
        stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
        quality = (quality * stability).sqrt()
        logits, quality = logits[quality > _MIN_QUALITY], quality[quality > _MIN_QUALITY]
        found.append(logits)
        qualities.append(quality)
        inside = visibility.sample((logits > 0).permute(1, 2, 0).cpu().numpy()).astype(np.float32)  # [V, M]
        shared = in_segment @ inside
        overlap = shared / (sizes[:, None] + inside.sum(0) - shared)
        outlined = np.maximum(outlined, overlap.max(1, initial=0))
        covered = np.maximum(covered, members @ inside.max(1, initial=0) / members.sum(1))
    return _distinct(torch.cat(found), torch.cat(qualities))


def _candidates(pixels: np.ndarray, segments: np.ndarray, aspect: float) -> tuple[np.ndarray, np.ndarray, csr_array]:
    """The middle anchor of each segment in each cell: its pixel, its segment, and the anchors that it stands for."""
    columns, rows = np.sqrt([_CELLS * aspect, _CELLS / aspect]).round().clip(1, _CELLS)
    cells = (pixels[:, 0] * columns).astype(int) * _CELLS + (pixels[:, 1] * rows).astype(int)
    _, groups, counts = np.unique(segments.astype(int) * _CELLS**2 + cells, return_inverse=True, return_counts=True)
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    offsets = (pixels - (members @ pixels / counts[:, None])[groups]) * (aspect, 1)
    middles = np.lexsort(((offsets**2).sum(1), groups))[counts.cumsum() - counts]
    return pixels[middles], segments[middles], members


def _distinct(logits: torch.Tensor, quality: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    order = quality.argsort(descending=True)
    flat = (logits[order] > 0).flatten(1).float()
    shared, areas = flat @ flat.T, flat.sum(1)
    repeats = (shared > _SAME_IOU * (areas + areas[:, None] - shared)).triu(1).any(0)
    kept = order[~repeats]
    masks = interpolate(logits[kept, None], scale_factor=2, mode="bilinear")[:, 0] > 0
    return masks.cpu().numpy(), quality[kept].cpu().numpy()
