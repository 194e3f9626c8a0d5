"""Prompt files and templates to variants, and a variant plus a case to messages."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from ab_cases import Case
from ab_input import (
    InputError,
    Json,
    as_text,
    check_number,
    find_name,
    parse_json,
    plain_name,
    read_text,
)

__all__ = ["Variant"]

Messages = list[Json]

# {name} or {{name}}. A backslash in front keeps the braces.
SLOT = re.compile(r"(\\?)(\{\{[ ]*([^{}\n]+?)[ ]*\}\}|\{([^{}\n]+)\})")
ENDPOINT_SETTINGS = ("base_url", "api_key_env", "api_key_header")


@dataclass(frozen=True)
class Variant:
    """A prompt with its settings. None means that nobody chose a value."""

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
    price: Sequence[float] | None = None
    params: Json | None = None

    def settings(self) -> Json:
        """The chosen settings, as a prompt file would hold them."""
        return {key: getattr(self, key) for key in SETTINGS if getattr(self, key) is not None}

    def inputs(self) -> list[str]:
        """The names of the fields that the prompt asks for."""
        return list(dict.fromkeys(fields_in(text_of(self))))

    def format(self, **values: Any) -> str:
        """The template, filled."""
        return fill(self.template, Case("", values, "format()"), self.name)

    def messages(self, values: Json, place: str = "messages()") -> Messages:
        """The chat messages for one case."""
        case = Case("", values, place)
        turns = []
        if self.system:
            turns.append({"role": "system", "content": fill(self.system, case, self.name)})
        for name in fields_in(self.template):
            if is_conversation(value := case.get(name)):
                # The template wraps the last turn; the earlier ones go ahead of it as they are.
                *earlier, last = value
                if isinstance(last.get("content"), str):
                    case.fields = values | {find_name(values, name) or name: last["content"]}
                    last = last | {"content": fill(self.template, case, self.name)}
                elif not SLOT.fullmatch(self.template):
                    raise InputError(
                        f"{place}: the last message is not plain text, so the template of "
                        f"{self.name} must be just {{{name}}}; put its wording in `system`"
                    )
                return [*turns, *earlier, last]
        return [*turns, {"role": "user", "content": fill(self.template, case, self.name)}]


SETTINGS = [field.name for field in fields(Variant) if field.name != "name"]
Prompt = str | Path | Mapping[str, Any] | Variant
Prompts = Mapping[str, Prompt] | Sequence[Prompt]


def text_of(variant: Variant) -> str:
    return f"{variant.system or ''}\n{variant.template}"


def is_conversation(value: Any) -> bool:
    turns = value if isinstance(value, list) else []
    return bool(turns) and all(isinstance(turn, dict) and "role" in turn for turn in turns)


def looks_like_field(name: str) -> bool:
    return name == name.strip() and name.replace(" ", "_").replace("-", "_").isidentifier()


@lru_cache(maxsize=256)
def fields_in(template: str) -> tuple[str, ...]:
    names = (slot[3] or slot[4] for slot in SLOT.finditer(template) if not slot[1])
    return tuple(filter(looks_like_field, names))


def fill(template: str, case: Case, prompt: str) -> str:
    """Fill in one pass, so that braces in a case's own text are never read as fields."""
    unknown = []

    def value(slot: re.Match[str]) -> str:
        name = slot[3] or slot[4]
        column = find_name(case.fields, name)
        if column is None and not looks_like_field(name):
            return slot[0]
        if slot[1]:
            return slot[2]
        if column is None:
            unknown.append(slot[0])
            return ""
        return as_text(case.fields[column])

    filled = SLOT.sub(value, template)
    if unknown:
        raise InputError(
            f"{case.place}: no column for {', '.join(unknown)} in prompt {prompt} (the columns "
            f"are {', '.join(case.fields)}); to send the braces as they are, write \\{unknown[0]}"
        )
    return filled


def columns_used(variant: Variant, case: Case) -> list[str]:
    """The case's columns that `fill` puts in, also those such as {Price (USD)} that are no name."""
    names = (slot[3] or slot[4] for slot in SLOT.finditer(text_of(variant)) if not slot[1])
    return [column for name in names if (column := find_name(case.fields, name))]


def check_uses_case(variant: Variant, case: Case) -> None:
    """A prompt with no field would ask the same thing for every case."""
    if not columns_used(variant, case):
        choices = ", ".join(f"{{{name}}}" for name in case.fields)
        raise InputError(f"prompt {variant.name} uses no column; add one of {choices}")


def load_variants(prompts: Prompts) -> list[Variant]:
    """Variants from a mapping of names to prompts, or from a list of files and templates."""
    if isinstance(prompts, Mapping):
        return [make_variant(str(name), prompt) for name, prompt in prompts.items()]
    variants: dict[str, Variant] = {}
    for position, prompt in enumerate([prompts] if isinstance(prompts, str) else prompts):
        name = chr(ord("A") + position) if position < 26 else f"P{position + 1}"
        if isinstance(prompt, str) and (os.path.exists(prompt) or not SLOT.search(prompt)):
            if not os.path.exists(prompt):
                raise InputError(
                    f"no prompt file {prompt[:200]!r}; check the path, put quotes around any "
                    "name with spaces, or if that is the prompt itself, put a {field} in it"
                )
            prompt = Path(prompt)
        if isinstance(prompt, Path | Variant):
            name = prompt.stem if isinstance(prompt, Path) else prompt.name
        while name in variants:
            name = f"{name}-{position + 1}"
        variants[name] = make_variant(name, prompt)
    return list(variants.values())


def make_variant(name: str, prompt: Prompt) -> Variant:
    if isinstance(prompt, Path):
        return Variant(name, **read_prompt_file(prompt))
    if isinstance(prompt, Variant):
        prompt = prompt.settings()
    settings = prompt if isinstance(prompt, Mapping) else {"template": prompt}
    return Variant(name, **checked_settings(settings, f"prompt {name}: "))


def read_prompt_file(path: Path) -> Json:
    # An editor's line ends, and its newline at the end of the file, are not wording.
    text = re.sub(r"\r\n?", "\n", read_text(path))
    if path.suffix.lower() != ".toml":
        return {"template": text.rstrip("\n")}
    import tomllib  # Only when it is needed: start-up time is mostly imports.

    try:
        settings = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'{path}: not valid TOML: {error}; write each as key = "value"') from None
    if not (find_name(settings, "template") or find_name(settings, "system")):
        raise InputError(f'{path}: no template; add a line such as template = "Label {{text}}"')
    return checked_settings(settings, f"{path}: ", path.parent)


def checked_settings(given: Mapping[str, Any], where: str = "", folder: Path = Path()) -> Json:
    """Settings from a file, a dict or flags, with every mistake caught before a call."""
    settings = {plain_name(key): value for key, value in given.items() if value is not None}
    for key, value in settings.items():
        if key not in SETTINGS:
            raise InputError(f"{where}unknown setting {key!r}; use {', '.join(SETTINGS)}")
        if key == "temperature":
            check_number(where + key, value, 0.0)
        elif key == "max_tokens":
            check_number(where + key, value, 1)
        elif key == "price":
            settings[key] = parse_price(value, where)
        elif key == "schema" and isinstance(value, str | Path):
            settings[key] = read_schema(str(value), folder, where)
        elif not isinstance(value, dict if key in ("schema", "params") else str):
            kind = "a table" if key in ("schema", "params") else "text in quotes"
            raise InputError(f"{where}{key} must be {kind}")
    if settings.get("api", "chat") not in ("chat", "responses"):
        raise InputError(f"{where}api must be chat or responses")
    if settings.get("params", {}).get("stream"):
        raise InputError(f"{where}replies are read whole; remove stream from params")
    return settings


def parse_price(value: Any, where: str) -> list[float]:
    try:
        parts = value.split(",") if isinstance(value, str) else value
        price = [float(part) for part in parts]
    except (TypeError, ValueError):
        price = []
    if len(price) != 2 or not all(0 <= part < float("inf") for part in price):
        raise InputError(f"{where}price must be IN,OUT per million tokens, such as 0.15,0.60")
    return price


def read_schema(source: str, folder: Path, where: str) -> Json:
    text = source if source.lstrip().startswith("{") else read_text(folder / source)
    try:
        schema = parse_json(text)
    except ValueError as error:
        raise InputError(f"{where}the schema is not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise InputError(f"{where}the schema must be a JSON object")
    return schema


def confound_warnings(baseline: Variant, others: Iterable[Variant]) -> list[str]:
    """When two things change at once, the result cannot say which one mattered."""
    incidental = ("api_key_env", "api_key_header", "price", "json_key")
    warnings = []
    for variant in others:
        changed = [
            key
            for key in SETTINGS
            if key not in incidental and getattr(variant, key) != getattr(baseline, key)
        ]
        if len(changed) > 1:
            warnings.append(
                f"{variant.name} differs from {baseline.name} in more than one thing "
                f"({', '.join(changed)}), so the result cannot say which one mattered."
            )
    return warnings
