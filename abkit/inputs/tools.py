"""The tools that a model is offered. None is ever run."""

import re
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.cells import cell_value
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, dig
from abkit.schema import schema_fault

EXAMPLE = '[{"name": "f", "parameters": {"type": "object", "properties": {...}}}]'
TOOL_KEYS = {"type", "name", "description", "parameters", "strict"}


def tools_for(variant: Variant, case: Case) -> list[Json]:
    """The variant's own tools, or those in the case's column."""
    if not isinstance(variant.tools, str):
        return variant.tools or []
    cell = case.need(variant.tools, "give --tools a column or a file")
    return checked_tools(cell_value(cell), case.place)


def names_offered(variants: list[Variant], cases: list[Case]) -> list[str]:
    """The name of every tool that any variant offers on any case."""
    names = set()
    for variant in variants:
        for case in cases:
            names |= {tool["function"]["name"] for tool in tools_for(variant, case)}
    return sorted(names)


def checked_tools(given: Any, where: str) -> list[Json]:
    """Takes the nested form, the flat form of the Responses API, or bare functions."""
    if isinstance(given, dict):
        given = given.get("tools", [given])
    if not isinstance(given, list) or not given:
        raise InputError(f"{where}: the tools must be a JSON list, such as {EXAMPLE}")
    functions: dict[str, Json] = {}
    for number, tool in enumerate(given, 1):
        function = dig(tool, "function") or tool
        name = dig(function, "name")
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name) or name in functions:
            raise InputError(f"{where}: tool {number} needs a name of its own, as in {EXAMPLE}")
        functions[name] = checked_function(function, where)
    return [{"type": "function", "function": function} for function in functions.values()]


def checked_function(given: Json, where: str) -> Json:
    function = {key: value for key, value in given.items() if key != "type"}
    if function.get("parameters", {}) is None:
        del function["parameters"]
    parameters = function.get("parameters", {})
    strays = function.keys() - TOOL_KEYS
    fault = schema_fault(parameters)
    if strays:
        fault = f'belong under "parameters", and {min(strays)!r} is no key of a tool'
    elif not fault and parameters.get("type", "object") != "object":
        fault = 'must have "type": "object"'
    if fault:
        problem = f"{where}: the parameters of tool {function['name']} {fault}"
        raise InputError(f"{problem}; correct its schema")
    return function
