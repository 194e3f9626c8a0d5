"""As much of JSON Schema as replies and tool calls need: types, keys, items and choices."""

from collections.abc import Iterator
from typing import Any

from abkit.jsondata import Json, as_object, children, dig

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


def parts(schema: Any) -> Iterator[Any]:
    """The schema and every schema inside it."""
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
    """Whether servers take it as strict: each object is closed, and requires all its keys."""
    return not schema_fault(schema) and all(
        part.get("additionalProperties") is False
        and all(key in part.get("required", []) for key in part.get("properties", {}))
        for part in parts(schema)
        if "object" in types_of(part) or "properties" in part
    )


def fits(value: object, schema: object, root: object = None, depth: int = 0) -> bool:
    """Keywords other than those that are read here are not checked."""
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
    """In Python, True equals 1. In JSON it does not."""
    allowed = list(children(schema.get("enum"))) or [schema.get("const", value)]
    return value in [one for one in allowed if isinstance(one, bool) == isinstance(value, bool)]


def lacks_a_key(value: object, schema: Json) -> bool:
    required = children(schema.get("required"))
    return isinstance(value, dict) and any(str(key) not in value for key in required)


def members(value: object, schema: Json) -> list[tuple[object, object]]:
    """Each item of a list or an object, with its own schema."""
    if isinstance(value, list):
        return [(item, schema.get("items")) for item in value]
    known, others = as_object(schema.get("properties")), schema.get("additionalProperties")
    return [(item, known.get(key, others)) for key, item in as_object(value).items()]
