"""Turn the user's prompts into variants, and give each its settings and a model to ask."""

import os
import random
import re
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.cases import Case, root_of
from abkit.inputs.options import check_number
from abkit.inputs.settings import (
    GIT,
    WORDING,
    Committed,
    checked_settings,
    looks_like_a_file,
    read_wording,
    wording_in,
)
from abkit.inputs.tables import read_toml
from abkit.inputs.templates import SLOT, conversation, looks_like_field, slots_in
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.jsondata import Json
from abkit.models.own_code import (
    FUNCTION,
    UNSURE,
    CodeModel,
    Function,
    FunctionModel,
    code_variant,
    of_function,
    version_for,
)
from abkit.models.reply import CallError, Reply
from abkit.models.server import (
    Host,
    Model,
    ServerModel,
    call_url,
    secrets_of,
    with_defaults,
    with_environment,
)
from abkit.redact import environment_secrets
from abkit.text import as_text, digest, plain_name

DEFAULT_TIMEOUT = 120.0
Wait = Callable[[float, CallError], object]

Prompt = str | Path | Committed | Mapping[str, object] | Variant | Callable[[Json], object]
Prompts = Mapping[str, Prompt] | Sequence[Prompt]


class Models:
    """`source` is None or a model's name, a Client, a function, or an object with `generate`."""

    def __init__(self, source: object, settings: Json, timeout: float | None = None) -> None:
        self.function: Function | None = None
        self.hosts: dict[str, Host] = {}
        self.timeout: float = timeout or DEFAULT_TIMEOUT
        self.defaults: Json = checked_settings(settings)
        if isinstance(source, Client):
            self.timeout = timeout or source._models.timeout
            inherited = with_defaults(Variant("", **self.defaults), source._models.defaults)
            self.defaults = inherited.settings()
        elif source is None or isinstance(source, str):
            self.defaults = with_environment(self.defaults | ({"model": source} if source else {}))
        else:
            function = getattr(source, "generate", source)
            if not callable(function):
                raise InputError("model must be a name, a function or have generate(prompt)")
            self.function = function
            self.defaults["model"] = getattr(source, "__qualname__", type(source).__qualname__)

    def some_defaults(self, *keys: str) -> Json:
        return {key: self.defaults[key] for key in keys if key in self.defaults}

    def complete(self, variant: Variant) -> Variant:
        """Return the variant with the run's settings filled in."""
        if variant.code:
            shared = self.some_defaults("price", "json_key", "version")
            return replace(variant, **shared | variant.settings())
        return self.filled(variant, self.defaults)

    def with_version(self, variant: Variant) -> Variant:
        """Make sure that a log's replies from a function are reused only for the same function.

        A version of the user's own is their word that nothing else has changed.
        """
        if variant.version:
            return variant
        if variant.code:
            is_unsure = variant.code.startswith(UNSURE)
            return replace(variant, version=version_for(variant.code)) if is_unsure else variant
        if self.function and not variant.base_url and not isinstance(self.function, type):
            return replace(variant, version=self.function_version)
        return variant

    @cached_property
    def function_version(self) -> str:
        return version_for(of_function(self.function))

    def complete_judge(self, judge: Variant) -> Variant:
        """Fill in where to call the judge, and its price if it is the model under test."""
        defaults = self.some_defaults("model", *ENDPOINT_SETTINGS)
        if self.function:
            defaults |= self.some_defaults("version")
        if not judge.model and not judge.base_url:
            defaults |= self.some_defaults("api", "price")
        return self.filled(judge, defaults)

    def filled(self, variant: Variant, defaults: Json) -> Variant:
        if self.function and (variant.model or variant.base_url):  # It names a server's model.
            defaults = defaults | with_environment({})
        return with_defaults(variant, defaults)

    def connect(
        self, variant: Variant, hidden: Collection[str] = (), is_judge: bool = False
    ) -> Model:
        """Return the model that answers for a variant. Own code is not shown `hidden` columns."""
        model: Model
        if variant.code:
            model = CodeModel(variant, hidden, self.timeout)
        elif self.function and not variant.base_url:
            model = FunctionModel(variant, self.function, is_judge)
        else:
            return ServerModel(variant, self.host_of(variant, is_judge), self.timeout, is_judge)
        given = secrets_of(with_defaults(Variant(""), self.defaults))
        model.secrets = sorted({*given, *environment_secrets()}, key=len, reverse=True)
        return model

    def host_of(self, variant: Variant, is_judge: bool) -> Host:
        """Return what has been learnt of the server, which is kept for each set of settings."""
        place = [call_url(variant), variant.model, is_judge]
        request = [variant.reasoning_effort, variant.params, bool(variant.tools)]
        return self.hosts.setdefault(digest([place, request]), Host(variant))


def sleep(seconds: float, error: CallError) -> None:
    time.sleep(seconds)


def ask_with_retries(model: Model, case: Case, retries: int, wait: Wait = sleep) -> Reply:
    """Retry what may pass, after the server's own hint or else a doubling wait with jitter."""
    failures = 0
    while True:
        try:
            return model.answer(case)
        except CallError as error:
            if error.kind == "adapted":
                wait(0, error)
                continue
            if error.kind != "transient" or failures >= (retries or 0):
                raise
            backoff = 0.5 * 2 ** min(failures, 6) * random.uniform(0.75, 1)
            failures += 1
            wait(error.wait or backoff, error)


class Client:
    """The kit's client. It takes the settings of a prompt file; the environment fills the rest."""

    def __init__(
        self,
        model: str | None = None,
        base_url: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 4,
        **settings: object,
    ) -> None:
        self._models: Models = Models(model, settings | {"base_url": base_url}, timeout)
        check_number("retries", retries, 0)
        self._retries = retries

    def generate(self, prompt: str) -> str:
        """Return the reply's text. Raises CallError when there is none."""
        model = self._models.connect(self._models.complete(Variant("the client")))
        model.check()
        return ask_with_retries(model, Case("", {"input": prompt}), self._retries).text


def load_variants(prompts: Prompts) -> list[Variant]:
    """Load variants from a mapping of names to prompts, or from a list of prompts."""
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
    """Name a prompt that has no name of its own A, B, C and so on."""
    return chr(ord("A") + position) if position < 26 else f"P{position + 1}"


def located(prompt: str, folder: Path = Path()) -> str | Path | Committed:
    """Take a typed prompt for a file, unless it has a field in it or is a sentence."""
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
    """Build a variant. The files that it names are in `folder`, or beside its own file."""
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
    """Load a variant from a commit, with nothing taken from the working folder."""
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
    names = map(root_of, slots_in(variant.template))
    return not variant.code and not any(map(looks_like_field, names))
