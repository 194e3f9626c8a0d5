"""As much of JSON Schema as replies and tool calls need: types, keys, items and choices."""

from collections.abc import Iterator
from typing import Any

from abkit.jsondata import Json, children, dig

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


def fits(value: Any, schema: Any, root: Any = None, depth: int = 0) -> bool:
    """Keywords other than those below are not checked."""
    if not isinstance(schema, dict) or depth > 100:
        return schema is not False

    def inner(item: Any, part: Any) -> bool:
        return fits(item, part, root or schema, depth + 1)

    if "$ref" in schema:
        return inner(value, dig(root or schema, *str(schema["$ref"]).split("/")[1:]))
    kind = int if isinstance(value, float) and value.is_integer() else type(value)
    if (kinds := types_of(schema)) and not any(kind in TYPES.get(str(k), [kind]) for k in kinds):
        return False
    choices = list(children(schema.get("anyOf") or schema.get("oneOf"))) or [True]
    allowed = list(children(schema.get("enum"))) or [schema.get("const", value)]
    allowed = [one for one in allowed if isinstance(one, bool) == isinstance(value, bool)]
    if value not in allowed or not any(inner(value, choice) for choice in choices):
        return False
    if isinstance(value, list):
        return all(inner(item, schema.get("items")) for item in value)
    if not isinstance(value, dict):
        return True
    others = schema.get("additionalProperties")
    known = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    return all(str(key) in value for key in children(schema.get("required"))) and all(
        inner(item, known.get(key, others)) for key, item in value.items()
    )
