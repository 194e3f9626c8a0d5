"""A template and a case to text, or to chat messages."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from abkit.base.errors import InputError, MissingColumn
from abkit.base.records import Json, dig, unpacked
from abkit.base.text import as_text, find_name, listing
from abkit.inputs.cases import Case, root_of

Messages = list[Json]
ITEMS = ("function_call", "function_call_output", "reasoning")  # The Responses API's, with no role.

# Other tools' syntax: {% if x %}, {{#each x}}, {{ x | upper }}, {x!r}, {x:>10}, <%= x %>, %(x)s.
FOREIGN = (
    r"""\{%[^\n]{0,200}?%\}|<%[^\n]{0,200}?%>|%\(\w+\)[sdrf]|\{\{[-#^/&>~][^{}\n]+\}\}"""
    r"""|\{\{ *[\w.]+(?: *[|(]| +(?:if|or|[-+~*]) | *\[ *['":])[^{}\n]*\}\}"""
    r"""|\{\w+(?:![rsa]|:.?[<>^]\d+|:,?\.\d+[sfg%]|\|\w+\([^{}\n]*)\}"""
)
# {name} or {{name}}. A backslash in front keeps the braces.
SLOT = re.compile(rf"(\\?)(({FOREIGN})|\{{\{{[ ]*([^{{}}\n]+?)[ ]*\}}\}}|\{{([^{{}}\n]+)\}})")


@lru_cache(maxsize=256)
def slots_in(template: str) -> tuple[str, ...]:
    """All that stands in braces, whether or not it turns out to be a column."""
    texts = [as_text(t.get("content")) for t in conversation(template)] or [template]
    found = (slot for text in texts for slot in SLOT.finditer(text))
    return tuple(slot[4] or slot[5] for slot in found if not slot[1] and not slot[3])


def looks_like_field(name: str) -> bool:
    return name == name.strip() and name.replace(" ", "_").replace("-", "_").isidentifier()


def column_for(name: str, fields: Json) -> str | None:
    return find_name(fields, name) or find_name(fields, root_of(name))


def conversation(value: Any) -> Messages:
    """The chat messages that a value holds, as a list or as JSON text. Else none."""
    if isinstance(value, str) and '"role"' not in value:
        return []
    value = unpacked(value)
    while isinstance(value, dict | list) and len(value) == 1 and not dig(value, 0, "role"):
        value = value.get("messages") if isinstance(value, dict) else value[0]
    turns = list(value) if isinstance(value, list) else []
    spoken = [isinstance(dig(turn, "role"), str) for turn in turns]
    known = (said or dig(turn, "type") in ITEMS for said, turn in zip(spoken, turns, strict=True))
    return turns if any(spoken) and all(known) else []


def role_of(turn: Json) -> str:
    return str(turn.get("role", "")).lower()


def fill(template: str, case: Case, prompt: str) -> str:
    """Fill in one pass, so that braces in a case's own text are never read as fields."""
    unknown = []

    def value(slot: re.Match[str]) -> str:
        escaped, whole, foreign, name = slot[1], slot[2], slot[3], slot[4] or slot[5]
        if foreign and not any(find_name(case.fields, word) for word in re.findall(r"\w+", whole)):
            return slot[0]
        if foreign and not escaped:
            fix = "plain {fields} or a FILE.py:FUNCTION, or to send it as it is put a \\ in front"
            problem = f"prompt {prompt}: {whole} is another tool's template syntax"
            raise MissingColumn(f"{problem}; use {fix}")
        if not foreign and column_for(name, case.fields) is None and not looks_like_field(name):
            return slot[0]
        if escaped:
            return whole
        try:
            return as_text(case.find(name))
        except KeyError:
            unknown.append(slot[0])
            return ""

    filled = SLOT.sub(value, template)
    if unknown:
        problem = f"{case.place}: no column for {listing(unknown)} in prompt {prompt}"
        fix = f"to send the braces as they are, write \\{unknown[0]}"
        raise MissingColumn(f"{problem} (the columns are {listing(case.fields)}); {fix}")
    return filled


def fill_turns(template: str, case: Case, prompt: str) -> Messages:
    """The turns that follow the system message."""

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return fill(value, case, prompt) if isinstance(value, str) else value

    if turns := conversation(template):
        return list(map(filled, turns))
    for name in slots_in(template):
        if isinstance(value := case.get(name), str) and '"role"' not in value:
            continue
        if turns := conversation(value):
            return wrapped(turns, template, find_name(case.fields, name) or name, case, prompt)
        if isinstance(several := unpacked(value), list) and any(map(conversation, several)):
            raise InputError(f"{case.place}: {name} holds several conversations; give each a case")
    return [{"role": "user", "content": fill(template, case, prompt)}]


def unanswered(turns: Messages) -> Messages:
    """A closing assistant turn is the answer, and is never sent."""
    turns = list(turns)
    while turns and role_of(turns[-1]) == "assistant":
        turns.pop()
    return turns


def wrapped(turns: Messages, template: str, column: str, case: Case, prompt: str) -> Messages:
    """The template wraps the last user turn."""

    def wrap(text: Any) -> str:
        return fill(template, replace(case, fields=case.fields | {column: text}), prompt)

    if not (turns := unanswered(turns)):
        raise InputError(f"{case.place}: {column} has only the assistant's turns; add the user's")
    at = max((n for n, turn in enumerate(turns) if role_of(turn) == "user"), default=-1)
    content = turns[at].get("content")
    if not isinstance(content, list):
        content = wrap(content or "")
    elif texts := [n for n, part in enumerate(content) if isinstance(dig(part, "text"), str)]:
        content = list(content)
        content[texts[-1]] = content[texts[-1]] | {"text": wrap(content[texts[-1]]["text"])}
    elif wording := wrap(""):
        content = [{"type": "text", "text": wording}, *content]
    turns[at] = turns[at] | {"content": content}
    return turns
