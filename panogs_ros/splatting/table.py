"""Gaussians as one float32 [N, 14] table, the form that is drawn and optimised."""

import numpy as np

from panogs_ros.splatting.gaussians import Gaussians

MEAN, QUAT, LOG_SCALE, OPACITY, COLOR = slice(0, 3), slice(3, 7), slice(7, 10), 10, slice(11, 14)
COLUMNS = 14


def pack(gaussians: Gaussians) -> np.ndarray:
    """Returns the Gaussians as an [N, 14] table, without their anchors."""
    columns = (gaussians.means, gaussians.quats, gaussians.log_scales, gaussians.opacity_logits, gaussians.colors)
    return np.column_stack(columns).astype(np.float32, order="C", copy=False)


def unpack(table: np.ndarray, anchors: np.ndarray) -> Gaussians:
    """Returns a copy of an [N, 14] table as Gaussians, with unit quaternions."""
    means, quats, log_scales, logits, colors = (table[:, at].copy() for at in (MEAN, QUAT, LOG_SCALE, OPACITY, COLOR))
    return Gaussians(means, quats / np.linalg.norm(quats, axis=1, keepdims=True), log_scales, logits, colors, anchors)
