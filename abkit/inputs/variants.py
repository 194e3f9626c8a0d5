"""A variant: a prompt with its settings, or the user's own code."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.conversations import Messages, closing_answer, conversation, role_of
from abkit.inputs.templates import (
    column_for,
    fields_in,
    fill,
    fill_text,
    fill_turns,
    looks_like_field,
    slots_in,
)
from abkit.jsondata import Json
from abkit.text import as_text, find_name, fold

ENDPOINT_SETTINGS = ("base_url", "api_key_env", "api_key_header", "header")
SYSTEM_ROLES = ("system", "developer")
Price = Sequence[float] | None  # Of a million tokens in, out, and perhaps cached.


@dataclass(frozen=True)
class Variant:
    """None means that nobody chose a value. settings.py says what each setting takes."""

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
        """The chosen settings, as a prompt file would hold them."""
        return {key: getattr(self, key) for key in SETTINGS if getattr(self, key) is not None}

    def as_json(self) -> Json:
        return {"name": self.name, **self.settings()}

    def inputs(self) -> list[str]:
        """The names of the fields that the prompt asks for."""
        return list(dict.fromkeys(filter(looks_like_field, slots_of(self))))

    def format(self, **values: object) -> str:
        """The template, filled."""
        return fill(self.template, Case("", values, "format()"), self.name)

    def messages(self, values: Json) -> Messages:
        """The chat messages for one case."""
        return messages_for(self, Case("", values, "messages()"))


SETTINGS = [one.name for one in fields(Variant) if one.compare and one.name != "name"]


def text_of(variant: Variant) -> str:
    """The system message and the template."""
    return f"{variant.system or ''}\n{variant.template}"


def fixed_text(variant: Variant) -> str:
    """All that a prompt sends whatever the case."""
    template = conversation(variant.template) or variant.template
    parts = [template, variant.system, variant.tools, variant.schema, variant.params]
    return as_text(parts).replace("\\n", " ").replace("\\t", " ")


def slots_of(variant: Variant) -> tuple[str, ...]:
    """All that stands in braces, in the system message and the template."""
    return slots_in(variant.system or "") + slots_in(variant.template)


def messages_for(variant: Variant, case: Case) -> Messages:
    """What is sent for one case."""
    turns = fill_turns(variant.template, case, variant.name)
    if not variant.system:
        return turns
    if variant.replace_system:
        turns = [turn for turn in turns if role_of(turn) not in SYSTEM_ROLES]
        if not turns:
            raise InputError(f"{case.place}: the conversation has no turn of the user's; add one")
    return [{"role": "system", "content": fill_text(variant.system, case, variant.name)}, *turns]


def columns_used(variants: Iterable[Variant], case: Case) -> list[str]:
    """The case's columns that are filled in, also those such as {Price (USD)} that are no name."""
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
