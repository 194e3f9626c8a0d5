"""The tools that a model is offered, checked and in the form of Chat Completions."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from abkit.base.errors import InputError
from abkit.base.records import Json, dig, unpacked
from abkit.base.schemas import schema_fault
from abkit.base.text import listing
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant, read_json

EXAMPLE = '[{"name": "f", "parameters": {"type": "object", "properties": {...}}}]'


def tools_for(tools: str | list[Json], case: Case) -> list[Json]:
    if not isinstance(tools, str):
        return tools
    return checked_tools(unpacked(case.need(tools, "give --tools a column or a file")), case.place)


def checked_tools(given: Any, where: str) -> list[Json]:
    """Takes the nested form, the flat form of the Responses API, or bare functions."""
    given = given.get("tools", [given]) if isinstance(given, dict) else given
    if not isinstance(given, list) or not given:
        raise InputError(f"{where}: the tools must be a JSON list, such as {EXAMPLE}")
    functions: dict[str, Json] = {}
    for number, tool in enumerate(given, 1):
        function = dig(tool, "function") or tool
        name = dig(function, "name")
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name) or name in functions:
            raise InputError(f"{where}: tool {number} needs a name of its own, as in {EXAMPLE}")
        function = {k: v for k, v in function.items() if (k, v) != ("parameters", None)}
        parameters = function.get("parameters", {"type": "object"})
        fault = schema_fault(parameters)
        if not fault and parameters.get("type", "object") != "object":
            fault = 'must have "type": "object"'
        if strays := function.keys() - {"type", "name", "description", "parameters", "strict"}:
            fault = f'belong under "parameters", and {min(strays)!r} is no key of a tool'
        if fault:
            raise InputError(f"{where}: the parameters of tool {name} {fault}; correct its schema")
        functions[name] = {key: value for key, value in function.items() if key != "type"}
    return [{"type": "function", "function": function} for function in functions.values()]


def read_tools(value: Any, name: str, folder: Path) -> str | list[Json]:
    is_name = isinstance(value, str) and not re.search(r"^\s*[\[{]|\.json$", value, re.I)
    if is_name and not os.path.isfile(folder / value):
        return str(value)  # A column.
    where = name if isinstance(value, list | dict) or len(str(value)) > 80 else str(value)
    return checked_tools(read_json(value, name, folder), where)


def names_offered(variants: list[Variant], cases: list[Case]) -> list[str]:
    offered = (tools_for(v.tools, case) for v in variants if v.tools for case in cases)
    return sorted({tool["function"]["name"] for tools in offered for tool in tools})


def name_warnings(variant: Variant, cases: list[Case]) -> Iterator[str]:
    names = names_offered([variant], cases)
    if odd := [name for name in names if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)]:
        rule = "it takes up to 64 letters, digits, _ and -"
        fix = "If your server does too, rename it before paying for the other calls."
        yield f"OpenAI refuses a tool named {listing(odd, 3)}: {rule}. {fix}"
