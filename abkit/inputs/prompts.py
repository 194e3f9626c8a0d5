"""What the user names as a prompt, to a variant: a file, a template, a function or a command."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from abkit.base.errors import InputError, MissingColumn
from abkit.base.jsontext import Json
from abkit.base.text import digest, find_name, listing
from abkit.extras.code.loading import FUNCTION, essence, load_function
from abkit.inputs.cases import Case
from abkit.inputs.files import read_text, read_toml
from abkit.inputs.templates import SLOT, conversation
from abkit.inputs.variants import Variant, checked_settings, columns_used, messages_for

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
    if callable(prompt):
        return Variant(name, "", code=digest(essence(prompt)), function=prompt)
    if isinstance(prompt, Variant) and prompt.code:
        return replace(prompt, name=name)
    if isinstance(prompt, str | Path) and FUNCTION.fullmatch(str(prompt)):
        prompt = {"function": str(prompt)}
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
    if unused := set(variant.settings()) - {"template", "command", "version", "price", "json_key"}:
        raise InputError(f"{where}your own code makes its own calls; remove {listing(unused)}")
    if callable(function):
        return replace(variant, template="", code=digest(essence(function)), function=function)
    words = variant.command or str(function).rpartition(":")[::2]
    if function and not FUNCTION.fullmatch(str(function)):
        raise InputError(f"{where}function must be FILE.py:FUNCTION")
    loaded = load_function(str(folder / function), "case") if function else None
    # A file counts by its content, so that editing it calls again and moving it does not.
    code = digest([content(folder / w) if os.path.isfile(folder / w) else w for w in words])
    return replace(variant, template="", code=code, function=loaded, folder=folder)


def content(path: Path) -> str:
    import hashlib

    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
        from abkit.extras.tools.offers import tools_for

        tools_for(variant.tools, case)
