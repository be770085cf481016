"""Keeps a thing's label from leaking on to what lies behind it.

The encoder's feature for a patch of the image also describes the patches around it. So the strip of wall that shows
just above a parked car looks like a car, and so does whatever the LiDAR hits through the car's windows.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from panogs_ros.voxels.visibility import Visibility

_BEHIND = 1.2  # times the depth; from so much farther on, an anchor belongs to another thing
_STEPS = 4  # cells of the depth image along the side of a patch


def overshadowed(visibility: Visibility, ground: np.ndarray, masks: np.ndarray, patches: Sequence[int]) -> np.ndarray:
    """Says which of the [V] visible anchors lie within one patch of a much nearer thing, in the image.

    `patches` counts the image's rows and columns of patches. `masks` is the mask over each anchor, or -1. A mask that
    mostly lies as deep as the anchor has outlined the farther thing too, so such an anchor is not overshadowed.
    The `ground` falls away within every patch, so it neither casts nor takes a shadow.
    """
    nearest, standing = np.full(np.multiply(patches, _STEPS), np.inf, np.float32), visibility.take(~ground)
    cells = standing.sample(np.arange(nearest.size).reshape(nearest.shape))
    np.minimum.at(nearest.ravel(), cells, standing.depths)
    around = ndimage.minimum_filter(nearest, 2 * _STEPS + 1)
    numbers, rows = np.unique(masks, return_inverse=True)
    usual = np.where(numbers < 0, 0, ndimage.median(visibility.depths, rows, np.arange(len(numbers))))[rows]
    return ~ground & (visibility.depths / _BEHIND > np.maximum(visibility.sample(around), usual))
