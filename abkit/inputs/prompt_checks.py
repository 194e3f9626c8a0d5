"""What is wrong between a prompt and the cases, and what a prompt probably does not mean."""

import re
from collections.abc import Iterator

from abkit.errors import InputError, MissingColumn
from abkit.inputs.cases import Case
from abkit.inputs.cells import cell_value
from abkit.inputs.conversations import (
    WRAPPERS,
    Messages,
    conversation,
    hides_a_conversation,
    role_of,
    turn_fault,
)
from abkit.inputs.templates import SLOT, slots_in
from abkit.inputs.tools import names_offered, tools_for
from abkit.inputs.variants import (
    SETTINGS,
    SYSTEM_ROLES,
    Variant,
    columns_used,
    messages_for,
    slots_of,
    text_of,
)
from abkit.jsondata import as_object
from abkit.text import as_text, find_name, listing, one_line

MEDIA_COLUMNS = ("images", "image", "videos", "video", "audios", "audio")
# These do not change what a model replies.
INCIDENTAL = ("api_key_env", "api_key_header", "header", "price", "json_key", "replace_system")


def check_fills(variant: Variant, case: Case) -> None:
    """Raises InputError unless the case fills the prompt, and all of that can be sent."""
    if variant.code:
        return
    turns = messages_for(variant, case)
    used = columns_used([variant], case)
    if not used:  # It would ask the same thing for every case.
        choices = listing(f"{{{name}}}" for name in case.without(["id", "expected"]))
        fix = f"add one of {choices}, or if it is a system prompt, give the message as --template"
        raise MissingColumn(f"prompt {variant.name} uses no column; {fix}")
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
    """A fine-tuning file has <image> in a turn, and the image itself in another column."""
    for name in MEDIA_COLUMNS:
        column = find_name(case.fields, name)
        if not column or column in used or not cell_value(case.fields[column]):
            continue
        if mark := re.search(r"<\|?(image|video|audio)[\w ]{0,5}\|?>", as_text(turns)):
            fix = "write it in the turn as a content part, such as image_url"
            return f"has {mark[0]}, and the column {column} would not be sent; {fix}"
    return None


def confounds(baseline: Variant, variants: list[Variant]) -> Iterator[str]:
    """When two things change at once, the result cannot say which one mattered."""
    telling = [key for key in SETTINGS if key not in INCIDENTAL]
    for variant in variants:
        changed = [key for key in telling if getattr(variant, key) != getattr(baseline, key)]
        if len(changed) > 1 and not variant.code and not baseline.code:
            fact = f"{variant.name} differs from {baseline.name} in more than one thing"
            yield f"{fact} ({', '.join(changed)}), so the result cannot say which one mattered."


def prompt_slips(variant: Variant, cases: list[Case], expected: str) -> Iterator[str]:
    """A warning for each thing that a prompt probably does not mean to send."""
    prompt = f"Prompt {variant.name}"
    if find_name(slots_of(variant), expected):
        yield f"{prompt} contains {{{expected}}}, the expected answer."
    for stray in re.finditer(r"\$(\w+)|\{ *(\w+)", SLOT.sub("", text_of(variant))):
        if column := find_name(cases[0].fields, stray[1] or stray[2]):
            yield f"{prompt} sends {stray[0]} as it is; to fill it, write {{{column}}}."
    yield from system_slips(variant, cases)
    yield from tool_slips(variant, cases)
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


def tool_slips(variant: Variant, cases: list[Case]) -> Iterator[str]:
    names = names_offered([variant], cases) if variant.tools else []
    odd = [name for name in names if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)]
    if odd:
        rule = "it takes up to 64 letters, digits, _ and -"
        fix = "If your server does too, rename it before paying for the other calls."
        yield f"OpenAI refuses a tool named {listing(odd, 3)}: {rule}. {fix}"
