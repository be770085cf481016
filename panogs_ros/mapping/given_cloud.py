"""Reads the cloud of `mapping.init_cloud`, whose points take the place of the scans' as anchors."""

from pathlib import Path

import numpy as np

from panogs_ros.ingest.cloud_files import read_points


def read_cloud(path: Path) -> np.ndarray:
    """Returns the finite [N, 3] points of a PLY or PCD file."""
    points = read_points(path.expanduser()).astype(float)
    return points[np.isfinite(points).all(1)]
