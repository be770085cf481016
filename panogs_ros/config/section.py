"""The base of every group of settings."""

from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.fields import FieldInfo


def plain(word: Any) -> str:
    """A key or a choice as the schema spells it: `Max-Range` and `max range` are `max_range`.

    A leading minus is a sign, as in the axis `-z`, and is kept.
    """
    text = str(word).lower().strip()
    return "_".join((text[:1] + text[1:].replace("-", " ")).split())


def choices(field: FieldInfo) -> tuple[str, ...]:
    """Returns the values that a setting may take, or none if it is not a choice."""
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def limits(field: FieldInfo) -> dict[str, Any]:
    """Returns a setting's bounds, under the names ge, gt, le and lt."""
    rules = ("ge", "gt", "le", "lt")
    return {name: getattr(rule, name) for name in rules for rule in field.metadata if hasattr(rule, name)}


class Section(BaseModel):
    """A frozen group of settings. A field's docstring is its description in ROS and in docs/parameters.md."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """Keys and choices may be in any letter case, and a key with no value keeps its default."""
        if not isinstance(given, dict):
            return given
        chosen = {name for name, field in cls.model_fields.items() if choices(field)}
        given = {plain(key): value for key, value in given.items() if value is not None}
        return {key: plain(value) if key in chosen else value for key, value in given.items()}

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, FieldInfo, Any]]:
        """Yields each setting's dotted name, its declaration, and its value as JSON would hold it."""
        values = self.model_dump(mode="json")
        for name, field in type(self).model_fields.items():
            if isinstance(inner := getattr(self, name), Section):
                yield from inner.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, field, values[name]
