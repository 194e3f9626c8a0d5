"""Typed records to JSON, and back."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args, get_origin

T = TypeVar("T")
Inline = Annotated[T, "inline"]  # A record whose fields stand among those of its owner.
Private = Annotated[T, "private"]  # A field that is no part of the JSON.

# A figure that cannot be known. It spreads through sums, passes no test, and is null in JSON.
UNKNOWN = math.nan


@dataclass_transform(frozen_default=True, eq_default=False)
def frozen(kind: type[T]) -> type[T]:
    """A record that is never changed, compared or printed.

    mypy refuses any change to it. Python's own check would triple the time to load and to make one.
    """
    return dataclass(eq=False, repr=False)(kind)


@dataclass_transform(frozen_default=True, eq_default=False)
def compact(kind: type[T]) -> type[T]:
    """The same in less memory, for records of which a run has thousands."""
    return dataclass(eq=False, repr=False, slots=True)(kind)


def known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def picked(record: object, names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names.split()}


def as_json(value: Any) -> Any:
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if not is_dataclass(value):
        return value
    if hasattr(value, "as_json"):
        return as_json(value.as_json())
    record: dict[str, Any] = {}
    for field in fields(value):
        marks = getattr(field.type, "__metadata__", ())
        if "private" not in marks:
            item = as_json(getattr(value, field.name))
            record |= item if "inline" in marks else {field.name: item}
    return record


def from_json(kind: Any, value: Any) -> Any:
    """The value as this type, or a ValueError. Keys that a record does not have are left out."""
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is UnionType:
        for choice in inner:
            with suppress(ValueError):
                return from_json(choice, value)
    elif is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        given = [field for field in fields(kind) if field.compare and field.name in value]
        with suppress(TypeError):  # A field is missing.
            return kind(**{field.name: from_json(field.type, value[field.name]) for field in given})
    elif origin in (list, Sequence) and isinstance(value, list):
        return [from_json(inner[0], item) for item in value]
    elif origin is tuple and isinstance(value, list):
        return tuple(from_json(*pair) for pair in zip(inner, value, strict=True))
    elif origin in (dict, Mapping) and isinstance(value, dict):
        return {key: from_json(inner[1], item) for key, item in value.items()}
    elif kind in (int, float):
        if type(value) in (kind, int) and abs(value) < 1e30:
            return value
    elif kind is Any or type(value) is kind:
        return value
    raise ValueError(f"{value!r:.40} is out of place")
