"""Small scenes whose truth is known."""

import numpy as np

from panogs_ros import load_config
from panogs_ros.core.run_stats import RunStats
from panogs_ros.language.observation import Observation
from panogs_ros.simulation import Lidar, Street
from panogs_ros.sources import Source
from panogs_ros.voxels.anchors import AnchorGrid

VOXEL = 0.1


def small_street(frames=12, **options):
    return Street(frames, **{"image_size": (192, 128), "lidar": Lidar(16, 720), "speed": 8, "posed": True} | options)


def quick_config(**settings):
    return load_config(None, {"quality": "fast", "device": "cpu", "mapping.lidar_range": 30} | settings)


def sheet(corner, across, up, step=VOXEL / 2):
    """Points on a parallelogram."""
    a, b = (np.arange(0, 1, step / np.linalg.norm(side)) for side in (across, up))
    return (np.add(corner, 0.01) + a[:, None, None] * across + b[:, None] * up).reshape(-1, 3)


def grid_of(points, eye=(0, 0, 2)):
    grid = AnchorGrid(VOXEL)
    grid.add(points, np.array(eye), 0)
    return grid


def observation(masks, features, parts=None):
    """A view of every anchor, in which mask n has the nth feature."""
    count, masks = len(masks), masks.astype(np.int32)
    parts = masks if parts is None else parts.astype(np.int32)
    anchors, weights = np.arange(count, dtype=np.int32), np.ones(count, np.float32)
    return Observation(np.float16(features), anchors, weights, masks[:, None], masks, parts)


class Replayed(Source):
    """Frames that are simulated once, for tests that read them often."""

    def __init__(self, frames):
        self.frames, self.stats = list(frames), RunStats()

    def __len__(self):
        return len(self.frames)

    def __iter__(self):
        self.stats.counts.clear()
        return iter(self.frames)
