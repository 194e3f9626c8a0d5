"""A template and a case to text, or to chat messages."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from abkit.errors import InputError, MissingColumn
from abkit.inputs.cases import Case, root_of
from abkit.inputs.cells import cell_value
from abkit.inputs.conversations import (
    Messages,
    closing_answer,
    content_parts,
    conversation,
    holds_media,
    role_of,
    transcript,
    unanswered,
)
from abkit.jsondata import Json, dig
from abkit.text import as_text, find_name, listing

# Other tools' syntax: {% if x %}, {{#each x}}, {{ x | upper }}, {x!r}, {x:>10}, <%= x %>, %(x)s.
FOREIGN = (
    r"""\{%[^\n]{0,200}?%\}|<%[^\n]{0,200}?%>|%\(\w+\)[sdrf]|\{\{[-#^/&>~][^{}\n]+\}\}"""
    r"""|\{\{ *[\w.]+(?: *[|(]| +(?:if|or|[-+~*]) | *\[ *['":])[^{}\n]*\}\}"""
    r"""|\{\w+(?:![rsa]|:.?[<>^]\d+|:,?\.\d+[sfg%]|\|\w+\([^{}\n]*)\}"""
)
# {name} or {{name}}. A backslash in front keeps the braces.
SLOT = re.compile(
    rf"(?P<escape>\\?)(?P<whole>(?P<foreign>{FOREIGN})"
    r"|\{\{[ ]*(?P<double>[^{}\n]+?)[ ]*\}\}|\{(?P<single>[^{}\n]+)\})"
)


def slot_name(slot: re.Match[str]) -> str | None:
    """What stands in the braces, unless they are escaped or another tool's."""
    return None if slot["escape"] else slot["double"] or slot["single"]


@lru_cache(maxsize=256)
def slots_in(template: str) -> tuple[str, ...]:
    """All that stands in braces, whether or not it turns out to be a column."""
    texts = [as_text(turn.get("content")) for turn in conversation(template)] or [template]
    names = (slot_name(slot) for text in texts for slot in SLOT.finditer(text))
    return tuple(name for name in names if name)


def looks_like_field(name: str) -> bool:
    """Whether braces around this are meant as a field, and not as part of some JSON."""
    return name == name.strip() and name.replace(" ", "_").replace("-", "_").isidentifier()


def column_for(name: str, fields: Json) -> str | None:
    """The column that a field, or a path such as user.name, reads."""
    return find_name(fields, name) or find_name(fields, root_of(name))


def fill(template: str, case: Case, prompt: str) -> str:
    """Fill in one pass, so that braces in a case's own text are never read as fields."""
    unknown = []

    def value(slot: re.Match[str]) -> str:
        if not is_for_this_case(slot, case):
            return slot[0]
        if slot["escape"]:
            return slot["whole"]
        if slot["foreign"]:
            fix = "plain {fields}, with the rest worked out in a column, or put a \\ in front"
            problem = f"prompt {prompt}: {slot[0]} is another tool's template syntax"
            raise MissingColumn(f"{problem}; use {fix}")
        try:
            return as_text(case.find(slot["double"] or slot["single"]))
        except KeyError:
            unknown.append(slot[0])
            return ""

    filled = SLOT.sub(value, template)
    if unknown:
        subject = f"{case.place}: no column for {listing(unknown)}"
        problem = f"{subject} in prompt {prompt} (the columns are {listing(case.fields)})"
        fix = f"to send the braces as they are, write \\{unknown[0]}"
        for path in (f"{column}.{unknown[0].strip('{ }')}" for column in case.fields):
            if case.get(path) is not None:
                fix = f"write {{{path}}}"
        raise MissingColumn(f"{problem}; {fix}", subject)
    return filled


def is_for_this_case(slot: re.Match[str], case: Case) -> bool:
    if slot["foreign"]:
        return any(find_name(case.fields, word) for word in re.findall(r"\w+", slot[0]))
    name = slot["double"] or slot["single"]
    return looks_like_field(name) or column_for(name, case.fields) is not None


def fill_text(template: str, case: Case, prompt: str) -> str:
    """Fill a place where only text can stand."""
    for name in slots_in(template):
        if holds_media(case.get(name)):
            problem = (
                f"{case.place}: prompt {prompt} would send the image or file in {name} as text"
            )
            fix = "put it in the user's message, as a data URL or a list of content parts"
            raise InputError(f"{problem}; {fix}")
    return fill(template, case, prompt)


def fill_content(template: str, case: Case, prompt: str) -> str | list[Json]:
    """A user's message: text, or content parts if a field holds an image or a file."""
    pieces: list[Json] = []
    done = 0
    for slot in SLOT.finditer(template):
        name = slot_name(slot)
        parts = content_parts(case.get(name)) if name else []
        if parts:
            pieces += text_part(fill_text(template[done : slot.start()], case, prompt)) + parts
            done = slot.end()
    rest = fill_text(template[done:], case, prompt)
    return pieces + text_part(rest) if pieces else rest


def text_part(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def fields_in(template: str, case: Case) -> list[str]:
    """List the fields of a template that this case fills."""
    return [name for name in dict.fromkeys(slots_in(template)) if column_for(name, case.fields)]


def fill_turns(template: str, case: Case, prompt: str) -> Messages:
    """Return the turns that follow the system message."""
    if turns := conversation(template):
        return [fill_json(turn, case, prompt) for turn in turns]
    names, transcripts = fields_in(template, case), {}
    for name in names:
        value, column = cell_value(case.get(name)), find_name(case.fields, name) or name
        turns = conversation(value)
        if not turns:
            if isinstance(value, list) and any(map(conversation, value)):
                raise InputError(
                    f"{case.place}: {name} holds several conversations; give each a case"
                )
            continue
        answer, is_alone = closing_answer(turns), SLOT.fullmatch(template.strip())
        if is_alone or (answer is not None and answer == case.get("expected")):
            turns = unanswered(turns)
        # The model goes on with a conversation that waits for its reply. Any other it reads.
        if len(names) == 1 and turns == unanswered(turns):
            return wrapped(turns, template, column, case, prompt)
        if not holds_media(value):  # An image cannot be written out, and is refused below.
            transcripts[column] = transcript(turns)
    filled = replace(case, fields=case.fields | transcripts) if transcripts else case
    return [{"role": "user", "content": fill_content(template, filled, prompt)}]


def fill_json(value: Any, case: Case, prompt: str, key: str = "") -> Any:
    """Every text in a chat message. Its key says whether an image can stand there."""
    if isinstance(value, dict):
        return {name: fill_json(item, case, prompt, name) for name, item in value.items()}
    if isinstance(value, list):
        return [fill_json(item, case, prompt) for item in value]
    if not isinstance(value, str):
        return value
    if key == "content":
        return fill_content(value, case, prompt)
    return fill_text(value, case, prompt) if key == "text" else fill(value, case, prompt)


def wrapped(turns: Messages, template: str, column: str, case: Case, prompt: str) -> Messages:
    """The template wraps the last user turn."""

    def around(text: Any) -> Case:
        return replace(case, fields=case.fields | {column: text})

    turns = list(turns)
    if not turns:
        raise InputError(f"{case.place}: {column} has only the assistant's turns; add the user's")
    last = max((n for n, turn in enumerate(turns) if role_of(turn) == "user"), default=-1)
    content = turns[last].get("content")
    if not isinstance(content, list):
        content = fill_content(template, around(content or ""), prompt)
    elif texts := [n for n, part in enumerate(content) if isinstance(dig(part, "text"), str)]:
        content = list(content)
        part = content[texts[-1]]
        content[texts[-1]] = part | {"text": fill_text(template, around(part["text"]), prompt)}
    elif wording := fill_text(template, around(""), prompt):
        content = [{"type": "text", "text": wording}, *content]
    turns[last] = turns[last] | {"content": content}
    return turns
