"""What the user gave as prompts, to variants: files, templates, dicts, functions and commands."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.cases import root_of
from abkit.inputs.conversations import conversation
from abkit.inputs.git import GIT, Committed
from abkit.inputs.settings import (
    WORDING,
    checked_settings,
    looks_like_a_file,
    read_wording,
    wording_in,
)
from abkit.inputs.tables import read_toml
from abkit.inputs.templates import SLOT, looks_like_field, slots_in
from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.models.loading import FUNCTION, code_variant
from abkit.text import as_text, plain_name

Prompt = str | Path | Committed | Mapping[str, object] | Variant | Callable[[Json], object]
Prompts = Mapping[str, Prompt] | Sequence[Prompt]


def load_variants(prompts: Prompts) -> list[Variant]:
    """Variants from a mapping of names to prompts, or from a list of files and templates."""
    if isinstance(prompts, Mapping):
        return [make_variant(str(name), prompt) for name, prompt in prompts.items()]
    variants: dict[str, Variant] = {}
    for position, given in enumerate([prompts] if isinstance(prompts, str) else prompts):
        prompt = located(given) if isinstance(given, str) else given
        name = own_name(prompt) or name_by_position(position)
        while name in variants:
            name = f"{name}-{position + 1}"
        variants[name] = make_variant(name, prompt)
    return list(variants.values())


def own_name(prompt: Prompt) -> str | None:
    if isinstance(prompt, Variant):
        return prompt.name
    if isinstance(prompt, Committed):
        return prompt.revision
    if isinstance(prompt, Path):
        function = FUNCTION.fullmatch(str(prompt))
        return function["name"] if function else prompt.stem
    name = getattr(prompt, "__name__", "")
    return name if name.isidentifier() else None


def name_by_position(position: int) -> str:
    """A, B, C, for a prompt that has no name of its own."""
    return chr(ord("A") + position) if position < 26 else f"P{position + 1}"


def located(prompt: str, folder: Path = Path()) -> str | Path | Committed:
    """A prompt as it is typed is a file, unless it has a field in it or is a sentence."""
    if named := GIT.fullmatch(prompt):
        return Committed(named["revision"], named["path"], folder)
    if os.path.exists(folder / prompt) or FUNCTION.fullmatch(prompt):
        return folder / prompt
    is_sentence = " " in prompt.strip() or not prompt.isascii()
    if not SLOT.search(prompt) and (looks_like_a_file(prompt) or not is_sentence):
        fix = "check the path, put quotes around any name with spaces, or if that is the prompt"
        raise InputError(f"no prompt file {prompt[:200]!r}; {fix} itself, put a {{field}} in it")
    return prompt


def make_variant(name: str, prompt: Prompt, folder: Path = Path()) -> Variant:
    """The files that a prompt names are found in `folder`, or beside its own file."""
    if isinstance(prompt, Variant) and prompt.code:
        return replace(prompt, name=name)
    if isinstance(prompt, str) and GIT.fullmatch(prompt):
        prompt = located(prompt, folder)
    if isinstance(prompt, Committed):
        return from_git(name, prompt)
    where = f"prompt {name}: "
    if isinstance(prompt, Path) and not FUNCTION.fullmatch(str(prompt)):
        where, folder = f"{prompt}: ", prompt.parent
    given = settings_in(prompt)
    function = given.pop("function", None)
    variant = Variant(name, **checked_settings(given, where, folder))
    if function or variant.command:
        return code_variant(variant, function, where, folder)
    return replace(variant, code=None)


def from_git(name: str, prompt: Committed) -> Variant:
    """Nothing of it comes from the working folder."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return make_variant(name, prompt.unpacked(Path(folder)), Path(folder))
        except InputError as error:
            place = re.escape(folder) + r"[/\\]\w+[/\\]"
            raise InputError(
                re.sub(place, lambda _: f"git:{prompt.revision}:", str(error))
            ) from None


def settings_in(prompt: Prompt) -> Json:
    if callable(prompt) or (isinstance(prompt, str | Path) and FUNCTION.fullmatch(str(prompt))):
        return {"function": prompt}
    if isinstance(prompt, Path):
        return read_prompt_file(prompt)
    if isinstance(prompt, Variant):
        return prompt.settings()
    return dict(prompt) if isinstance(prompt, Mapping) else {"template": prompt}


def read_prompt_file(path: Path) -> Json:
    if path.suffix.lower() != ".toml":
        return {"template": wording_in(path)}
    settings = read_toml(path)
    if not {*WORDING, "command", "function"} & set(map(plain_name, settings)):
        raise InputError(f'{path}: no template; add a line such as template = "Label {{text}}"')
    return settings


def with_template(variants: list[Variant], template: str | None) -> list[Variant]:
    """Under --template, a prompt that has no field is a system prompt."""
    if template is None:
        return variants
    template = read_wording(template, "--template", Path())
    if not any(is_system_only(variant) or has_no_field(variant) for variant in variants):
        raise InputError("every prompt has a field, so none would use --template; drop one of them")
    return [under_template(variant, template) for variant in variants]


def under_template(variant: Variant, template: str) -> Variant:
    if is_system_only(variant):
        return replace(variant, template=template)
    if not has_no_field(variant):
        return variant
    if turns := conversation(variant.template):
        return replace(variant, template=as_text([*turns, {"role": "user", "content": template}]))
    if variant.system:
        problem = f"prompt {variant.name} has a system message, and a template with no field"
        raise InputError(f"{problem}; remove one of them")
    return replace(variant, system=variant.template, template=template)


def is_system_only(variant: Variant) -> bool:
    return bool(variant.system) and variant.template == Variant.template


def has_no_field(variant: Variant) -> bool:
    """Under --template, such a prompt is a system prompt."""
    names = map(root_of, slots_in(variant.template))
    return not variant.code and not any(map(looks_like_field, names))
