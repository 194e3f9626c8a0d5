"""What the user names as a prompt, to a variant: a file, a template, a function or a command."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from abkit.base.errors import InputError, MissingColumn, extra
from abkit.base.records import Json
from abkit.base.text import find_name, listing
from abkit.inputs.cases import Case
from abkit.inputs.files import read_text, read_toml
from abkit.inputs.templates import SLOT, conversation
from abkit.inputs.variants import Variant, checked_settings, columns_used, messages_for

FUNCTION = re.compile(r"(.+\.py):(\w+)")
Prompt = str | Path | Mapping[str, Any] | Variant | Callable[[Json], Any]
Prompts = Mapping[str, Prompt] | Sequence[Prompt]


def load_variants(prompts: Prompts) -> list[Variant]:
    """Variants from a mapping of names to prompts, or from a list of files and templates."""
    if isinstance(prompts, Mapping):
        return [make_variant(str(name), prompt) for name, prompt in prompts.items()]
    variants: dict[str, Variant] = {}
    for position, prompt in enumerate([prompts] if isinstance(prompts, str) else prompts):
        name = chr(ord("A") + position) if position < 26 else f"P{position + 1}"
        prompt = located(prompt) if isinstance(prompt, str) else prompt
        if isinstance(prompt, Path):
            name = code[2] if (code := FUNCTION.fullmatch(str(prompt))) else prompt.stem
        elif isinstance(prompt, Variant):
            name = prompt.name
        elif getattr(prompt, "__name__", "").isidentifier():
            name = getattr(prompt, "__name__", name)
        while name in variants:
            name = f"{name}-{position + 1}"
        variants[name] = make_variant(name, prompt)
    return list(variants.values())


def located(prompt: str, folder: Path = Path()) -> str | Path:
    """A prompt as it is typed is a file, unless it has a field in it."""
    if os.path.exists(folder / prompt) or FUNCTION.fullmatch(prompt):
        return folder / prompt
    if not SLOT.search(prompt):
        raise InputError(
            f"no prompt file {prompt[:200]!r}; check the path, put quotes around any "
            "name with spaces, or if that is the prompt itself, put a {field} in it"
        )
    return prompt


def make_variant(name: str, prompt: Prompt, folder: Path = Path()) -> Variant:

    if isinstance(prompt, Variant) and prompt.code:
        return replace(prompt, name=name)
    if callable(prompt) or (isinstance(prompt, str | Path) and FUNCTION.fullmatch(str(prompt))):
        prompt = {"function": prompt}
    if isinstance(prompt, Path):
        return from_settings(name, read_prompt_file(prompt), f"{prompt}: ", prompt.parent)
    prompt = prompt.settings() if isinstance(prompt, Variant) else prompt
    settings = prompt if isinstance(prompt, Mapping) else {"template": prompt}
    return from_settings(name, dict(settings), f"prompt {name}: ", folder)


def from_settings(name: str, given: Json, where: str, folder: Path) -> Variant:
    function = given.pop("function", None)
    variant = Variant(name, **checked_settings(given, where, folder))
    if not function and not variant.command:
        return replace(variant, code=None)
    own: Variant = extra("code.variant", f"{where}your own code")(variant, function, where, folder)
    return own


def read_prompt_file(path: Path) -> Json:
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is a program; name its function, as in {path}:answer")
    # An editor's line ends, and its newline at the end of the file, are not wording.
    text = re.sub(r"\r\n?", "\n", read_text(path)).rstrip("\n")
    if not text.strip():
        raise InputError(f"{path} is empty; write the prompt in it, and save it")
    if path.suffix.lower() == ".toml":
        settings = read_toml(path)
        if not any(
            find_name(settings, key) for key in ("template", "system", "command", "function")
        ):
            raise InputError(f'{path}: no template; add a line such as template = "Label {{text}}"')
        return settings
    if re.match(r"""\s*(\[\s*\{\s*["']role\b|- role:|\{\\rtf)""", text) and not conversation(text):
        raise InputError(f"{path} is neither plain text nor a valid JSON list of messages")
    return {"template": text}


def check_fills(variant: Variant, case: Case) -> None:
    """Whatever is wrong between a prompt and a case, before a call is paid for."""
    if variant.code:
        return
    messages_for(variant, case)
    if not columns_used([variant], case):  # It would ask the same thing for every case.
        choices = listing(f"{{{name}}}" for name in case.without(["id", "expected"]))
        raise MissingColumn(f"prompt {variant.name} uses no column; add one of {choices}")
    if variant.tools:
        extra("tools.offers", "--tools").tools_for(variant.tools, case)
