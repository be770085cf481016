"""Builds a Config from a quality, a file or preset, and single settings, each overriding the one before."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from panogs_ros.config.documents import parse_yaml, read_yaml, suggest, validate
from panogs_ros.config.schema import Config
from panogs_ros.errors import InputError

_PRESETS = {path.stem: path for path in sorted((Path(__file__).parents[1] / "presets").glob("*.yaml"))}


def load_config(file: str | Path | None = None, settings: Mapping[str, Any] | None = None) -> Config:
    """Builds a Config from a YAML file or a preset's name, and from single settings that override it.

    `settings` has dotted keys, as in `{"quality": "fast", "splatting.steps": 8}`.
    """
    layers = [_from_file(_find(file))] if file else []
    layers += [_nest(key, value) for key, value in (settings or {}).items()]
    return validate(Config, reduce(_merge, layers, {}), "Settings")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parses the KEY=VALUE pairs of --set. Each value is YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as --set KEY=VALUE.")
        settings[key.strip()] = parse_yaml(value, f"--set {key}")
    return settings


def _find(file: str | Path) -> Path:
    path = Path(file).expanduser()
    if path.is_file() or not re.fullmatch(r"[\w-]+", str(file)):
        return path
    if (name := str(file).lower()) not in _PRESETS:
        raise InputError(f"'{file}' is no file of settings, and no preset. {suggest(name, _PRESETS)}")
    return _PRESETS[name]


def _from_file(path: Path) -> dict[str, Any]:
    document = read_yaml(path) or {}
    return validate(Config, document, str(path)).model_dump(exclude_unset=True)


def _nest(key: str, value: Any) -> dict[str, Any]:
    head, dot, rest = key.partition(".")
    return {head: _nest(rest, value) if dot else value}


def _merge(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return base | {key: _merge(base.get(key), value) for key, value in top.items()}
