"""Reads YAML and JSON files, and turns their errors into plain messages."""

import json
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from panogs_ros.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key. The usual one would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# OpenCV tags its matrices, which are plain mappings of rows, cols and data.
_Loader.add_multi_constructor("tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, True))


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parses YAML, OpenCV's too. Raises InputError, which names `origin`, if it is not valid."""
    if isinstance(text, bytes):  # OpenCV's first line is no valid directive.
        text = re.sub(rb"(?m)^(\xef\xbb\xbf)?%YAML:1\.\d", b"#", text)
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def read_yaml(path: Path) -> Any:
    """Reads a YAML file. Raises InputError if it is unreadable or not valid."""
    try:
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_json(file: Path) -> Any:
    """Reads a JSON file. Raises InputError if it is not valid."""
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON: {error}. Restore it.") from error


def suggest(word: str, known: Iterable[str], cutoff: float = 0.5) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = list(known)
    nearest = get_close_matches(word, known, 1, cutoff)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


def validate(model: type[Model], document: Any, origin: str) -> Model:
    """Builds a pydantic model from a document. Raises InputError with its first three errors in plain words."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{origin}: " + " ".join(_explain(model, fault) for fault in error.errors()[:3])) from error


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    place = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        name = ".".join(part for part in fault["loc"] if isinstance(part, str))
        return f"unknown key '{place}'. {suggest(name, _keys(model))}"
    if fault["type"] in ("missing", "value_error"):
        return f"{place}: {fault['msg'].removeprefix('Value error, ')}.".removeprefix(": ")
    return f"{place or 'the file'} is {fault['input']!r:.60}. {fault['msg']}."


def _keys(annotation: Any, prefix: str = "") -> list[str]:
    """Every dotted key that a model accepts, at any depth."""
    if not hasattr(annotation, "model_fields"):
        return [key for inner in get_args(annotation) for key in _keys(inner, prefix)]
    fields = annotation.model_fields.items()
    return [key for name, field in fields for key in [prefix + name, *_keys(field.annotation, f"{prefix}{name}.")]]
