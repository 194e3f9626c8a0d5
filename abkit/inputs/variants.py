"""A variant is a prompt with its settings and tools. This also checks that the cases fill it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from abkit.console import shell_words
from abkit.errors import InputError, MissingColumn
from abkit.inputs.cases import Case
from abkit.inputs.tables import cell_value
from abkit.inputs.templates import (
    SLOT,
    WRAPPERS,
    Messages,
    closing_answer,
    column_for,
    conversation,
    fields_in,
    fill,
    fill_text,
    fill_turns,
    hides_a_conversation,
    looks_like_field,
    role_of,
    slots_in,
    turn_fault,
)
from abkit.jsondata import Json, as_object, dig, schema_fault
from abkit.text import as_text, find_name, fold, listing, one_line

ENDPOINT_SETTINGS = ("base_url", "api_key_env", "api_key_header", "header")
SYSTEM_ROLES = ("system", "developer")
Price = Sequence[float] | None  # Of a million tokens in, out, and perhaps cached.

EXAMPLE = '[{"name": "f", "parameters": {"type": "object", "properties": {...}}}]'
TOOL_KEYS = {"type", "name", "description", "parameters", "strict"}

MEDIA_COLUMNS = ("images", "image", "videos", "video", "audios", "audio")
# These do not change what a model replies.
INCIDENTAL = ("api_key_env", "api_key_header", "header", "price", "json_key", "replace_system")


@dataclass(frozen=True)
class Variant:
    """A prompt with its settings. None means that nobody chose a value; see settings.py."""

    name: str
    template: str = "{input}"
    system: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_header: str | None = None
    api: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    schema: Json | None = None
    json_key: str | None = None
    price: Price = None
    params: Json | None = None
    header: Mapping[str, str] | None = None  # Each header's name, and its value's variable.
    tools: str | list[Json] | None = None  # The tools, or the column that holds each case's.
    command: Sequence[str] | None = None
    version: str | None = None  # Of whatever the reply depends on that the kit cannot see.
    code: str | None = None  # The fingerprint of a function or a command.
    replace_system: bool | None = None
    # These two are never logged, nor read from a log.
    function: Callable[[Json], object] | None = field(default=None, compare=False)
    folder: Path | None = field(default=None, compare=False)  # Where a command runs.

    def settings(self) -> Json:
        """Return the chosen settings, as a prompt file would hold them."""
        return {key: getattr(self, key) for key in SETTINGS if getattr(self, key) is not None}

    def as_json(self) -> Json:
        return {"name": self.name, **self.settings()}

    def inputs(self) -> list[str]:
        """Return the names of the fields that the prompt asks for."""
        return list(dict.fromkeys(filter(looks_like_field, slots_of(self))))

    def format(self, **values: object) -> str:
        """Fill the template with these values."""
        return fill(self.template, Case("", values, "format()"), self.name)

    def messages(self, values: Json) -> Messages:
        """Return the chat messages for one case."""
        return messages_for(self, Case("", values, "messages()"))


SETTINGS = [one.name for one in fields(Variant) if one.compare and one.name != "name"]


def text_of(variant: Variant) -> str:
    """Return the system message and the template."""
    return f"{variant.system or ''}\n{variant.template}"


def fixed_text(variant: Variant) -> str:
    """Return all that a prompt sends whatever the case."""
    template = conversation(variant.template) or variant.template
    parts = [template, variant.system, variant.tools, variant.schema, variant.params]
    return as_text(parts).replace("\\n", " ").replace("\\t", " ")


def slots_of(variant: Variant) -> tuple[str, ...]:
    """Return all that stands in braces, in the system message and the template."""
    return slots_in(variant.system or "") + slots_in(variant.template)


def messages_for(variant: Variant, case: Case) -> Messages:
    turns = fill_turns(variant.template, case, variant.name)
    if not variant.system:
        return turns
    if variant.replace_system:
        turns = [turn for turn in turns if role_of(turn) not in SYSTEM_ROLES]
        if not turns:
            raise InputError(f"{case.place}: the conversation has no turn of the user's; add one")
    return [{"role": "system", "content": fill_text(variant.system, case, variant.name)}, *turns]


def columns_used(variants: Iterable[Variant], case: Case) -> list[str]:
    """List the columns that the prompts fill in, even odd ones such as {Price (USD)}."""
    slots = [slot for variant in variants for slot in slots_of(variant)]
    columns = [column_for(slot, case.fields) for slot in slots]
    return list(dict.fromkeys(filter(None, columns)))


def with_own_answer(
    variants: Sequence[Variant], column: str, labels: Collection[str], case: Case
) -> Case:
    """Take the assistant's turn that closes a conversation as the answer, where it is that.

    It is not if another column has the answer, if a prompt sets the conversation beside another
    field, or if there are `labels` and it is none of them.
    """
    if find_name(case.fields, "expected"):
        return case
    for variant in variants:
        slots = fields_in(variant.template, case)
        answers = [closing_answer(conversation(case.get(slot))) for slot in slots]
        if len(slots) > 1 and any(answers):
            return case
    for slot in (slot for variant in variants for slot in slots_in(variant.template)):
        answer = closing_answer(conversation(case.get(slot)))
        is_named = column == "expected" or case.get(column) == answer
        if answer is not None and is_named and (not labels or fold(as_text(answer)) in labels):
            return replace(case, fields=case.fields | {"expected": answer})
    return case


def tools_for(variant: Variant, case: Case) -> list[Json]:
    """Return the variant's own tools, or those in the case's column."""
    if not isinstance(variant.tools, str):
        return variant.tools or []
    cell = case.need(variant.tools, "give --tools a column or a file")
    return checked_tools(cell_value(cell), case.place)


def names_offered(variants: list[Variant], cases: list[Case]) -> list[str]:
    """Return the name of every tool that any variant offers on any case."""
    names = set()
    for variant in variants:
        for case in cases:
            names |= {tool["function"]["name"] for tool in tools_for(variant, case)}
    return sorted(names)


def checked_tools(given: Any, where: str) -> list[Json]:
    """Check tools in the nested form, the flat form of the Responses API, or as functions."""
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


def check_fills(variant: Variant, case: Case) -> None:
    """Raise InputError unless the case fills the prompt, and all of that can be sent."""
    if variant.code:
        return
    turns = messages_for(variant, case)
    used = columns_used([variant], case)
    if not used:  # It would ask the same thing for every case.
        columns = case.without(["id", "expected"])
        longest = max(columns, key=lambda name: len(as_text(columns[name])), default="column")
        flag = shell_words(["--template", f"{{{longest}}}"])
        choices = listing(f"{{{name}}}" for name in columns)
        fix = f"if it is a system prompt, add {flag}, or else put one of {choices} in it"
        raise MissingColumn(f"the prompt {variant.name!r} uses no column; {fix}")
    fault = next(filter(None, map(turn_fault, turns)), None) or media_left_out(turns, case, used)
    if fault:
        raise InputError(f"{case.place}: the conversation {fault}")
    for name in slots_of(variant):
        check_cell(case, name)
    tools_for(variant, case)


def check_cell(case: Case, name: str) -> None:
    """Refuse a field that stands for something else, and would be sent as it is."""
    value = case.get(name)
    if isinstance(value, str) and re.fullmatch(r"file://[^\n]+", value.strip()):
        problem = f"{name} is {one_line(value, 40)!r}, and the kit would send just that name"
        raise InputError(f"{case.place}: {problem}; put the file's text in the cell")
    if hides_a_conversation(value):
        problem = f"{name} holds a conversation in a form that the kit does not read"
        fix = 'write it as a list of {"role": ..., "content": ...}'
        if inner := next(filter(as_object(cell_value(value)).get, WRAPPERS), None):
            fix = f"to send only its turns, write {{{name}.{inner}}}"
        raise InputError(f"{case.place}: {problem}; {fix}")


def media_left_out(turns: Messages, case: Case, used: list[str]) -> str | None:
    """Say what is wrong if a turn has <image>, and the image itself is in another column."""
    for name in MEDIA_COLUMNS:
        column = find_name(case.fields, name)
        if not column or column in used or not cell_value(case.fields[column]):
            continue
        if mark := re.search(r"<\|?(image|video|audio)[\w ]{0,5}\|?>", as_text(turns)):
            fix = "write it in the turn as a content part, such as image_url"
            return f"has {mark[0]}, and the column {column} would not be sent; {fix}"
    return None


def confounds(baseline: Variant, variants: list[Variant]) -> Iterator[str]:
    """Warn when two things change at once, since the result cannot say which one mattered."""
    telling = [key for key in SETTINGS if key not in INCIDENTAL]
    for variant in variants:
        changed = [key for key in telling if getattr(variant, key) != getattr(baseline, key)]
        if len(changed) > 1 and not variant.code and not baseline.code:
            fact = f"{variant.name} differs from {baseline.name} in more than one thing"
            yield f"{fact} ({', '.join(changed)}), so the result cannot say which one mattered."


def prompt_slips(variant: Variant, cases: list[Case], expected: str) -> Iterator[str]:
    """Warn of each thing that a prompt probably does not mean to send."""
    prompt = f"Prompt {variant.name}"
    if find_name(slots_of(variant), expected):
        yield f"{prompt} contains {{{expected}}}, the expected answer."
    for stray in re.finditer(r"\$(\w+)|\{ *(\w+)", SLOT.sub("", text_of(variant))):
        if column := find_name(cases[0].fields, stray[1] or stray[2]):
            yield f"{prompt} sends {stray[0]} as it is; to fill it, write {{{column}}}."
    yield from system_slips(variant, cases)
    parts = [frozenset(slots_in(part)) for part in re.split(r"(?m)^---$", variant.template)]
    if len(parts) > 1 and len(set(parts)) == 1:  # As some tools keep several in one file.
        yield f"{prompt} looks like several joined by ---, and is sent as one."


def system_slips(variant: Variant, cases: list[Case]) -> Iterator[str]:
    slots = slots_of(variant)
    if variant.system:
        later = [turn for case in cases[:200] for turn in messages_for(variant, case)[1:]]
        if variant.replace_system is None and any(role_of(t) in SYSTEM_ROLES for t in later):
            fact = f"Prompt {variant.name} sends its system message and then the case's own"
            yield f"{fact}; to replace that, set replace_system = true in its file."
    elif cases[0].get("system") and not find_name(slots, "system"):
        if any(conversation(cases[0].get(name)) for name in slots):
            fix = 'if it should, set system = "{system}"'
            yield f"Prompt {variant.name} does not send the column system; {fix}."
