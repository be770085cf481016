"""Finds which data set a path holds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from panogs_ros.config.input import InputSettings
from panogs_ros.sources import kitti, replica, scannet, sens, tum, uscilab3d
from panogs_ros.sources.source import Source

KINDS: tuple[tuple[Callable[[Path], bool], Callable[[Path, InputSettings], Source]], ...] = (
    (kitti.recognises, kitti.Kitti),
    (tum.recognises, tum.Tum),
    (replica.recognises, replica.Replica),
    (scannet.recognises, scannet.ScanNet),
    (sens.recognises, sens.Sens),
    (uscilab3d.recognises, uscilab3d.open_run),
)


def open_dataset(paths: Sequence[Path], settings: InputSettings) -> Source | None:
    """Opens a known data set. Returns None for anything else, such as ordinary bags."""
    if uscilab3d.recognises_bags(paths):
        return uscilab3d.open_bags(paths, settings)
    return next((kind(paths[0], settings) for known, kind in KINDS if len(paths) == 1 and known(paths[0])), None)
