"""Reads recordings as sequences of frames. There is one module for each kind."""

from collections.abc import Sequence
from pathlib import Path

from panogs_ros.config import Config
from panogs_ros.config.input import InputSettings
from panogs_ros.errors import InputError
from panogs_ros.ingest.units import UnitCheck
from panogs_ros.sources.bag.source import BagSource
from panogs_ros.sources.datasets import open_dataset
from panogs_ros.sources.source import Source

__all__ = ["Source", "doubt_units", "find_source", "open_source"]


def open_source(*paths: str | Path, config: Config | None = None) -> Source:
    """Opens a data set's folder, or bags, pcaps and plain folders. Raises InputError if they cannot be mapped."""
    config = config or Config()
    source = find_source([Path(path).expanduser() for path in paths], config.input)
    if doubt := doubt_units(source, config):
        raise InputError(doubt)
    if isinstance(source, BagSource):
        source.prepare()
    return source


def doubt_units(source: Source, config: Config) -> str:
    """Says why the ranges of a recording cannot be in metres, or returns "" if they can."""
    check = UnitCheck(config, source.stats)
    for frame in source.samples():
        check.add(frame)
    return check.doubt()


def find_source(paths: Sequence[Path], settings: InputSettings) -> Source:
    """Opens a recording like `open_source`, but leaves out the slow checks of units, clocks and extrinsics."""
    if not paths:
        raise InputError("No input is given. Name a bag or a data set's folder.")
    dataset = open_dataset(paths, settings)
    return BagSource(paths, settings) if dataset is None else dataset
