"""Reads the files in which people and other tools keep class names.

Each reader gives the document that a `Vocabulary` is made from: a list of classes, or a mapping with `classes`.
"""

import csv
import io
import json
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from panogs_ros.config.documents import parse_yaml, suggest
from panogs_ros.config.section import plain
from panogs_ros.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".csv", ".tsv", ".names", ".labels")

_MAX_BYTES = 4 << 20  # over 2 kB for each class of the largest vocabulary
_LIST_KEYS = ("names", "categories", "labels", "id2label", "class_names")  # of YOLO, COCO, SemanticKITTI and others
_NAME_COLUMNS = ("name", "class_name", "classname", "label_name", "category_name", "display_name", "displayname",
                 "class", "label", "category", "names", "classes", "labels", "categories")  # fmt: skip
_ID_COLUMNS = ("id", "class_id", "classid", "label_id", "category_id", "index", "idx", "number", "no", "#")
_KEPT_COLUMNS = ("color", "prompts", "thing", "movable", "ground", "rare", "cost")
# Detectors' lists hold these in the places of ids that have no class.
_PLACEHOLDERS = ("background", "unlabeled", "unlabelled", "void", "ignore", "n/a", "???")

_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_NUMBERED_LINE = re.compile(r"(\d+)(?:\s*[:.)=]\s*|\s+)(\D.*)")  # "0 person", "0: person" or "1. person"
_YAML_START = re.compile(r"-\s|---|%YAML|[\[{]|(classes|names|others)\s*:", re.IGNORECASE)


def read_class_list(path: Path) -> list[Any] | dict[str, Any]:
    """Reads YAML, JSON, a table or a name on each line. Raises InputError if the file holds no list of classes."""
    text, suffix = _read_text(path), path.suffix.lower()
    lines = [line for line in map(str.strip, text.splitlines()) if line and not re.match(r"#(?![,;\t])", line)]
    if suffix == ".json":
        document = _from_document(_parse_json(text, path), path)
    elif suffix in (".yaml", ".yml") or (lines and _YAML_START.match(lines[0])):
        document = _from_document(parse_yaml(text, str(path)), path)
    else:
        document = _from_entries(_from_table(text, path))
    if not document:
        raise InputError(f"{path} holds no list of classes. Write one on each line, as in '- car'.")
    return document


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        beside = [file.name for suffix in SUFFIXES for file in path.parent.glob(f"*{suffix}")]
        hint = suggest(path.name, beside, cutoff=0.7)
        advice = hint if hint.startswith("Did") else "Check the path. For one class of that name, add a comma."
        raise InputError(f"Cannot read {path}: {error.strerror}. {advice}") from error
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES >> 20} MB. Copy the class names into a file of their own.")
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, or what a byte order mark says
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, with one class name on each line.") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8, with one class name on each line.")
    return text


def _parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f'{path} is not valid JSON: {error}. Write a list such as ["car", "tree"].') from error


def _from_document(document: Any, path: Path) -> list[Any] | dict[str, Any]:
    """Finds the classes in parsed YAML or JSON. Our own form is passed on as it is, so that its keys are checked."""
    if isinstance(document, list):
        return _from_entries(document)
    if not isinstance(document, dict):
        return []
    keys = {plain(key): value for key, value in document.items()}
    key = next((key for key in ("classes", *_LIST_KEYS) if isinstance(keys.get(key), list | dict)), None)
    listed = keys[key] if key else document
    if isinstance(listed, list):
        entries = listed if key == "classes" else [_known_keys(entry) for entry in listed]
    elif all(_NUMBER.fullmatch(str(number)) for number in listed):
        entries = [{"id": number, "name": name} for number, name in listed.items()]
    elif all(type(number) is int for number in listed.values()):
        entries = [{"id": number, "name": name} for name, number in listed.items()]
    elif isinstance(keys.get("names"), str):
        raise InputError(f"In {path}, `names` is not a list. Name the file that holds the classes themselves.")
    else:
        return document
    return keys | {"classes": _from_entries(entries)} if key == "classes" else _from_entries(entries)


def _known_keys(entry: Any) -> Any:
    """Drops the keys that only another tool knows, such as COCO's `supercategory`."""
    if not isinstance(entry, dict):
        return entry
    return {plain(key): value for key, value in entry.items() if plain(key) in ("id", "name", *_KEPT_COLUMNS)}


def _from_entries(entries: list[Any]) -> list[Any]:
    """Leaves out placeholders. If a class has the id 0, which a map keeps for unlabelled points, all ids rise by 1."""
    named = [{"name": entry} if isinstance(entry, str) else entry for entry in entries]
    if not all(isinstance(entry, dict) for entry in named):
        return entries
    named = [{plain(key): value for key, value in entry.items()} for entry in named]
    first = 1 - len(list(takewhile(_is_placeholder, named)))  # The first true class is number 1.
    kept = [{"id": place} | entry for place, entry in enumerate(named, first) if not _is_placeholder(entry)]
    ids = [str(entry["id"]) for entry in kept]
    if "0" in ids and all(map(str.isdecimal, ids)):
        return [entry | {"id": int(entry["id"]) + 1} for entry in kept]
    return kept


def _is_placeholder(entry: dict[str, Any]) -> bool:
    return set(entry) <= {"id", "name", "color"} and str(entry.get("name")).strip("_ ").lower() in _PLACEHOLDERS


def _from_table(text: str, path: Path) -> list[Any]:
    """Reads rows of cells, with or without a header. A file with a name on each line is a table of one column."""
    lines = [line for line in text.splitlines() if not re.match(r"\s*#(?![,;\t])|sep=.$", line)]
    delimiter = max(",;\t|", key=lambda mark: sum(mark in line.rstrip() for line in lines))
    try:
        table = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True)
        rows = [cells for row in table if any(cells := [" ".join(cell.split()) for cell in row])]
    except csv.Error as error:
        raise InputError(f"{path} is not a table of classes: {error}. Write one name on each line.") from error
    for number, row in enumerate(rows):
        columns = [plain(cell).replace("colour", "color") for cell in row]
        # Below a title, a header has several cells. A lone "label" there is a class.
        is_header = not any(map(_NUMBER.fullmatch, row)) and (number == 0 or sum(map(bool, row)) > 1)
        if is_header and set(columns) & set(_NAME_COLUMNS):
            return _under_header(columns, [other for other in rows[number + 1 :] if other != row])
    rows = [[cell for cell in row if cell] for row in rows]
    if len(rows) == 1 and not any(map(_NUMBER.fullmatch, rows[0])):
        return list(rows[0])
    numbered = [_NUMBERED_LINE.fullmatch(row[0]) for row in rows if len(row) == 1]
    if len(numbered) == len(rows) and all(numbered):
        rows = [list(match.groups()) for match in numbered if match]
    return [_without_header(row, path) for row in rows]


def _under_header(columns: list[str], rows: list[list[str]]) -> list[dict[str, str]]:
    """Columns that say nothing of a class, such as notes, are ignored."""
    cells = [{column: cell for column, cell in zip(columns, row, strict=False) if cell} for row in rows]
    numeric = [column for column in columns if all(_NUMBER.fullmatch(row.get(column, "0")) for row in cells)]
    names = [column for column in _NAME_COLUMNS if column in columns and column not in numeric]
    ids = [column for column in (*_ID_COLUMNS, *_NAME_COLUMNS) if column in numeric]
    if not names:
        return []
    keys = {column: column for column in _KEPT_COLUMNS} | dict.fromkeys(ids[:1], "id") | {names[0]: "name"}
    return [{key: row[column] for column, key in keys.items() if column in row} for row in cells if names[0] in row]


def _without_header(row: list[str], path: Path) -> dict[str, str]:
    """A row holds one name. A number before it, or a lone number after it, is its id."""
    names = [cell for cell in row if not _NUMBER.fullmatch(cell)]
    if len(names) != 1:
        raise InputError(
            f"In {path}, it is not clear which cell of the row '{', '.join(row):.80}' is the class name. "
            "Write one name on each line, or add a first row that names the columns, as in 'id,name,notes'."
        )
    numbers = [cell for cell in (row if len(row) == 2 else row[:1]) if cell != names[0]]
    return {"name": names[0]} | ({"id": numbers[0]} if numbers else {})
