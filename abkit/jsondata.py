"""Parse JSON within limits, read it without trusting its shape, and check it against a schema."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

Json = dict[str, Any]
T = TypeVar("T")
MAX_NESTING = 100

LENIENT = json.JSONDecoder(parse_constant=lambda name: None)  # NaN means "unknown".

TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "null": (type(None),),
}
HOLDERS = ("properties", "anyOf", "oneOf", "allOf", "prefixItems", "$defs", "definitions")


def unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has the same key twice")
    return value


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


STRICT = json.JSONDecoder(parse_constant=refuse_constant)  # As other languages' parsers are.
UNAMBIGUOUS = json.JSONDecoder(parse_constant=lambda name: None, object_pairs_hook=unique_keys)


def json_at(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """Return the JSON value that starts here, and where it ends. Every failure is a ValueError."""
    too_deep = f"JSON is nested more than {MAX_NESTING} levels deep"
    try:
        value, end = decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError(too_deep) from None
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_NESTING and depth_of(value) > MAX_NESTING:
        raise ValueError(too_deep)
    return value, end


def depth_of(value: Any) -> int:
    depth, level = 0, list(children(value))
    while level:
        depth += 1
        level = [child for item in level for child in children(item)]
    return depth


def parse_json(text: str, decoder: json.JSONDecoder = STRICT) -> Any:
    """Parse a whole text as one JSON value. Every failure is a ValueError."""
    text = text.strip()
    value, end = json_at(text, 0, decoder)
    if end < len(text):
        raise ValueError("there is text after the JSON")
    return value


def children(value: Any) -> Iterator[Any]:
    """Yield the items of a list, or the values of an object. Anything else has none."""
    if isinstance(value, dict):
        yield from value.values()
    elif isinstance(value, list):
        yield from value


def unpacked(text: Any) -> Any:
    """Return the list or the object that a text holds as JSON. Anything else stays as it is."""
    if not isinstance(text, str) or not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return parse_json(text)
    except ValueError:
        return text


def dig(value: Any, *path: str | int) -> Any:
    """Return the value at this path, or None. Any part of a reply may be absent or oddly typed."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def as_object(value: Any) -> Json:
    """Return the value if it is an object, and else an empty one."""
    return value if isinstance(value, dict) else {}


def json_field(value: Any, key: str) -> Any:
    """Return the field that a key names, or a path such as a.b, a.0 or a[0].b. Raises KeyError."""
    if isinstance(value, dict) and key in value:
        return value[key]
    path = re.sub(r"\[(\w+)\]", r".\1", key).removeprefix(".") if "[" in key else key
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(position): item for position, item in enumerate(value)}
        if not isinstance(value, dict):
            raise KeyError(key)
        value = value[step]
    return value


def amount(value: Any) -> Any:
    """Return a count, time or cost as someone else reports it, or None if it cannot be one."""
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None


def read_record(kind: type[T], value: Any) -> T:
    """Read an object as a dataclass, or raise ValueError. Unknown keys are left out."""
    if not is_dataclass(kind) or not isinstance(value, dict):
        raise ValueError(f"{value!r:.40} is out of place")
    given = [field for field in fields(kind) if field.compare and field.name in value]
    try:
        return cast(T, kind(**{f.name: checked(f.type, value[f.name]) for f in given}))
    except TypeError:
        raise ValueError(f"{value!r:.40} lacks a key") from None


def checked(kind: Any, value: Any) -> Any:
    """Return the value as the type that an annotation names, or a ValueError."""
    if get_origin(kind) is UnionType:
        for choice in get_args(kind):
            with suppress(ValueError):
                return checked(choice, value)
    elif isinstance(kind, type) and is_dataclass(kind):
        return read_record(kind, value)
    elif get_args(kind):
        return checked_collection(kind, value)
    elif kind in (int, float):
        if type(value) in (kind, int) and abs(value) < 1e30:
            return value
    elif kind is Any or type(value) is kind:
        return value
    raise ValueError(f"{value!r:.40} is out of place")


def checked_collection(kind: Any, value: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (list, Sequence) and isinstance(value, list):
        return [checked(inner[0], item) for item in value]
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(checked(*pair) for pair in zip(inner, value, strict=True))
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {key: checked(inner[1], item) for key, item in value.items()}
    raise ValueError(f"{value!r:.40} is out of place")


def everything_in(value: Any) -> Iterator[Any]:
    """Yield a value, and every value inside it at any depth."""
    yield value
    for child in children(value):
        yield from everything_in(child)


def parts(schema: Any) -> Iterator[Any]:
    """Yield the schema and every schema inside it."""
    yield schema
    inner = [child for key in HOLDERS for child in children(dig(schema, key))]
    for child in inner + [schema["items"]] if isinstance(dig(schema, "items"), dict) else inner:
        yield from parts(child)


def types_of(schema: Json) -> list[Any]:
    return kinds if isinstance(kinds := schema.get("type", []), list) else [kinds]


def schema_fault(schema: Any) -> str | None:
    for part in parts(schema):
        if not isinstance(part, dict):
            return f"hold {part!r:.40} where a schema belongs"
        if unknown := [kind for kind in types_of(part) if str(kind) not in TYPES]:
            return f"have the type {unknown[0]!r}, which is not one of {', '.join(TYPES)}"
        for key, kind in (("properties", dict), ("required", list), ("enum", list)):
            if not isinstance(part.get(key, kind()), kind):
                return f"need {key!r} to be {'a list' if kind is list else 'an object'}"
        required = set(map(str, part.get("required", [])))
        if lost := required.difference(part.get("properties", required)):
            return f"require {min(lost)!r}, which is not among the properties"
    return None


def is_strict(schema: Json) -> bool:
    """Say whether servers take it as strict: each object is closed, and requires all its keys."""
    return not schema_fault(schema) and all(
        part.get("additionalProperties") is False
        and all(key in part.get("required", []) for key in part.get("properties", {}))
        for part in parts(schema)
        if "object" in types_of(part) or "properties" in part
    )


def fits(value: object, schema: object, root: object = None, depth: int = 0) -> bool:
    """Say whether a value fits a schema. Only the keywords that are read here are checked."""
    if not isinstance(schema, dict) or depth > 100:
        return schema is not False
    root = root or schema

    def inner(item: object, part: object) -> bool:
        return fits(item, part, root, depth + 1)

    if "$ref" in schema:
        return inner(value, dig(root, *str(schema["$ref"]).split("/")[1:]))
    if not has_type(value, schema) or not is_allowed(value, schema) or lacks_a_key(value, schema):
        return False
    choices = list(children(schema.get("anyOf") or schema.get("oneOf")))
    if choices and not any(inner(value, choice) for choice in choices):
        return False
    return all(inner(item, part) for item, part in members(value, schema))


def has_type(value: object, schema: Json) -> bool:
    kind = int if isinstance(value, float) and value.is_integer() else type(value)
    names = types_of(schema)
    return not names or any(kind in TYPES.get(str(name), [kind]) for name in names)


def is_allowed(value: object, schema: Json) -> bool:
    """Say whether a value is in the schema's enum. In JSON, true does not equal 1."""
    allowed = list(children(schema.get("enum"))) or [schema.get("const", value)]
    return value in [one for one in allowed if isinstance(one, bool) == isinstance(value, bool)]


def lacks_a_key(value: object, schema: Json) -> bool:
    required = children(schema.get("required"))
    return isinstance(value, dict) and any(str(key) not in value for key in required)


def members(value: object, schema: Json) -> list[tuple[object, object]]:
    """Return each item of a list or an object, with its own schema."""
    if isinstance(value, list):
        return [(item, schema.get("items")) for item in value]
    known, others = as_object(schema.get("properties")), schema.get("additionalProperties")
    return [(item, known.get(key, others)) for key, item in as_object(value).items()]
