"""JSON: parsed within limits, read without trusting its shape, and typed records to and from it."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args, get_origin

Json = dict[str, Any]

MAX_NESTING = 100
T = TypeVar("T")
Inline = Annotated[T, "inline"]  # A record whose fields stand among those of its owner.
Private = Annotated[T, "private"]  # A field that is no part of the JSON.

# A figure that cannot be known. It spreads through sums, passes no test, and is null in JSON.
UNKNOWN = math.nan


def unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has the same key twice")
    return value


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


LENIENT = json.JSONDecoder(parse_constant=lambda name: None)  # NaN means "unknown".
STRICT = json.JSONDecoder(parse_constant=refuse_constant)  # As other languages' parsers are.
UNAMBIGUOUS = json.JSONDecoder(parse_constant=lambda name: None, object_pairs_hook=unique_keys)


def json_at(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """The JSON value that starts here, and where it ends. Every failure is a ValueError."""
    too_deep = f"JSON is nested more than {MAX_NESTING} levels deep"
    try:
        value, end = decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError(too_deep) from None
    if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING:
        level = [value]
        for _ in range(MAX_NESTING + 1):
            level = [child for item in level for child in children(item)]
        if level:
            raise ValueError(too_deep)
    return value, end


def parse_json(text: str, decoder: json.JSONDecoder = STRICT) -> Any:
    text = text.strip()
    value, end = json_at(text, 0, decoder)
    if end < len(text):
        raise ValueError("there is text after the JSON")
    return value


def children(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield from value.values() if isinstance(value, dict) else value


def unpacked(cell: Any) -> Any:
    """A table holds a list or an object as JSON text. Anything else stays as it is."""
    try:
        listed = isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))
        return parse_json(cell) if listed else cell
    except ValueError:
        return cell


def dig(value: Any, *path: str | int) -> Any:
    """The value at this path, or None. Any part of a reply may be absent or oddly typed."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        else:
            value = value[0] if step == 0 and isinstance(value, list) and value else None
    return value


def json_field(value: Any, key: str) -> Any:
    """The field that a key names, or a path such as a.b, a.0 or a[0].b. Raises KeyError."""
    path = re.sub(r"\[(\w+)\]", r".\1", key).removeprefix(".") if "[" in key else key
    for step in [key] if isinstance(value, dict) and key in value else path.split("."):
        if isinstance(value, list):
            value = {str(position): item for position, item in enumerate(value)}
        if not isinstance(value, dict):
            raise KeyError(key)
        value = value[step]
    return value


def amount(value: Any) -> Any:
    """A count, time or cost as someone else reports it, or None if it cannot be one."""
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """A dataclass that is never changed, compared or printed.

    mypy refuses any change to it. Python's own check would triple the time to load and to make one.
    """

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # To make one up takes longer than all the rest.
        dataclass(eq=False, repr=False)(cls)


@dataclass_transform(frozen_default=True, eq_default=False)
def compact(kind: type[T]) -> type[T]:
    """A record in less memory, for those of which a run has thousands."""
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
