"""JSON from outside: parsed within limits, and read without trusting its shape."""

import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

MAX_NESTING = 100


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
