"""A variant: a prompt with its settings, as a file, a template, a dict or flags give it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

from abkit.errors import InputError, MissingColumn, Problems, extra
from abkit.inputs import templates
from abkit.inputs.cases import Case, root_of
from abkit.inputs.cells import cell_value
from abkit.inputs.conversations import Messages, conversation, role_of, turn_fault
from abkit.inputs.options import named_values, option, options_of
from abkit.inputs.tables import read_text, read_toml
from abkit.inputs.templates import fill, fill_text, slots_in
from abkit.jsondata import Json, dig, parse_json
from abkit.redact import holds_a_key
from abkit.text import as_text, find_name, listing, nearest, plain_name

ENDPOINT_SETTINGS = ("base_url", "api_key_env", "api_key_header", "header")
Price = Sequence[float] | None  # Of a million tokens in, out, and perhaps cached.
Headers = Mapping[str, str]  # Each header's name, and the variable that holds its value.
WORDING = ("template", "system")
FILE_NAME = re.compile(r"\S+\.[a-zA-Z]\w{0,7}|\S*[/\\]\S+|(\S+ ){1,2}\S+\.(txt|md|toml|json|j2)")
MEDIA_COLUMNS = ("images", "image", "videos", "video", "audios", "audio")
SYSTEM_ROLES = ("system", "developer")
FUNCTION = re.compile(r"(.+\.py):(\w+)")
KEYLESS = ("model", "api_key_header", "params", "command", "version", "json_key")
INCIDENTAL = ("api_key_env", "api_key_header", "header", "price", "json_key", "replace_system")


@dataclass(frozen=True)
class Variant:
    """A prompt with its settings, or the user's own code. None means that nobody chose a value."""

    name: str
    template: str = option("TEXT", "the user message for prompts with no field", default="{input}")
    system: str | None = option("TEXT", "the system message")
    model: str | None = option("NAME", "the model; else LLM_MODEL, MC_MODEL or OPENAI_MODEL")
    base_url: str | None = option("URL", "else LLM_ENDPOINT, MC_BASE_URL or OPENAI_BASE_URL")
    api_key_env: str | None = option("NAME", "the key's variable (with --base-url: LLM_API_KEY)")
    api_key_header: str | None = option("NAME", "the key's header, if the server has its own")
    api: str | None = option(("chat", "responses"), "which API to call (chat)")
    temperature: float | None = option("T", "the sampling temperature (0)", 0.0)
    max_tokens: int | None = option("N", "the longest reply", 1)
    reasoning_effort: str | None = option("LEVEL", "how long the model may think")
    schema: Json | None = None
    json_key: str | None = option("KEY", "score only this field of a JSON reply")
    price: Price = option("[MODEL=]IN,OUT[,CACHED]", "for a million tokens", many=True)
    params: Json | None = None
    header: Headers | None = option("NAME=VARIABLE", "a header from the environment", many=True)
    # The tools, or the column that holds each case's.
    tools: str | list[Json] | None = option("FILE_OR_COLUMN", "tools to offer; they are never run")
    command: Sequence[str] | None = None
    version: str | None = None  # Of whatever the reply depends on that the kit cannot see.
    code: str | None = None  # The fingerprint of a function or a command.
    function: Callable[[Json], Any] | None = field(default=None, compare=False)  # Never logged.
    folder: Path | None = field(default=None, compare=False)  # Where a command runs.
    replace_system: bool | None = option("", "drop the system message of a conversation")

    def settings(self) -> Json:
        """The chosen settings, as a prompt file would hold them."""
        return {key: getattr(self, key) for key in SETTINGS if getattr(self, key) is not None}

    def as_json(self) -> Json:
        return {"name": self.name, **self.settings()}

    def inputs(self) -> list[str]:
        """The names of the fields that the prompt asks for."""
        return list(dict.fromkeys(filter(templates.looks_like_field, slots_of(self))))

    def format(self, **values: Any) -> str:
        """The template, filled."""
        return fill(self.template, Case("", values, "format()"), self.name)

    def messages(self, values: Json, place: str = "messages()") -> Messages:
        """The chat messages for one case."""
        return messages_for(self, Case("", values, place))


SETTINGS = [f.name for f in fields(Variant) if f.compare and f.name != "name"]
Prompt = str | Path | Mapping[str, Any] | Variant | Callable[[Json], Any]
Prompts = Mapping[str, Prompt] | Sequence[Prompt]


def text_of(variant: Variant) -> str:
    return f"{variant.system or ''}\n{variant.template}"


def fixed_text(variant: Variant) -> str:
    """All that a prompt sends whatever the case."""
    parts = [conversation(variant.template) or variant.template, variant.system, variant.tools]
    return as_text([*parts, variant.schema, variant.params]).replace("\\n", " ").replace("\\t", " ")


def slots_of(variant: Variant) -> tuple[str, ...]:
    return slots_in(variant.system or "") + slots_in(variant.template)


def messages_for(variant: Variant, case: Case) -> Messages:
    turns = templates.fill_turns(variant.template, case, variant.name)
    if not variant.system:
        return turns
    if variant.replace_system:
        turns = [turn for turn in turns if role_of(turn) not in SYSTEM_ROLES]
        if not turns:
            raise InputError(f"{case.place}: the conversation has no turn of the user's; add one")
    return [{"role": "system", "content": fill_text(variant.system, case, variant.name)}, *turns]


def columns_used(variants: Iterable[Variant], case: Case) -> list[str]:
    """The case's columns that are filled in, also those such as {Price (USD)} that are no name."""
    columns = (templates.column_for(name, case.fields) for v in variants for name in slots_of(v))
    return list(dict.fromkeys(filter(None, columns)))


def checked_settings(given: Mapping[str, Any], where: str = "", folder: Path = Path()) -> Json:
    """Settings from a file, a dict or flags, with every mistake caught before a call."""
    settings: Json = {}
    bad = Problems()
    for key, value in ((plain_name(k), v) for k, v in given.items() if v is not None):
        try:
            if key not in SETTINGS:
                raise InputError(f"{where}unknown setting {key!r}; {nearest(key, SETTINGS)}")
            if key in KEYLESS and holds_a_key(value):
                fix = "put it in an environment variable, and name that with api_key_env or header"
                raise InputError(f"{where}{key} seems to hold a key, which would be logged; {fix}")
            if key == "api_key_header" and re.search(r"\d.*\d|^sk-|.{40}", str(value)):
                raise InputError(f"{where}{key} takes a header's name, such as api-key, not a key")
            if declared := options_of(Variant).get(key):
                declared.check(where + key, value)
            settings[key] = READERS[key](value, where + key, folder) if key in READERS else value
        except InputError as error:
            bad.add(error)
    bad.raise_any()
    return settings


def read_wording(value: Any, name: str, folder: Path) -> str:
    """A system message or a template: the text itself, or the name of a file that holds it."""
    if isinstance(value, str) and not os.path.isfile(folder / value):
        if looks_like_a_file(value):
            raise InputError(f"{name} names {value!r}, and there is no such file; check the path")
        return value
    text = wording_in(folder / value)
    if name.endswith("system") and conversation(text):
        raise InputError(f"{folder / value} is a list of messages; give it as the template")
    return text


def looks_like_a_file(text: str) -> bool:
    return len(text) < 300 and "{" not in text and FILE_NAME.fullmatch(text.strip()) is not None


def read_price(value: Any, name: str, folder: Path) -> list[float]:
    try:
        price = [float(part) for part in (value.split(",") if isinstance(value, str) else value)]
    except (TypeError, ValueError):
        price = []
    if len(price) not in (2, 3) or not all(0 <= part < float("inf") for part in price):
        raise InputError(f"{name} must be IN,OUT or IN,OUT,CACHED for a million tokens: 0.15,0.60")
    return price


def read_json(value: Any, name: str, folder: Path) -> Any:
    """JSON that is given as it is, as text, or as the name of a file."""
    if not isinstance(value, str | Path):
        return value
    inline = str(value).lstrip().startswith(("{", "["))
    text = str(value) if inline else read_text(folder / value)
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(f"{name if inline else value} is not valid JSON: {error}") from None


def read_table(value: Any, name: str, folder: Path) -> Json:
    if not isinstance(value := read_json(value, name, folder), dict):
        raise InputError(f"{name} must be a table, or a JSON object")
    if value.get("stream"):
        raise InputError(f"{name}: replies are read whole; remove stream")
    return dict(value)


def read_headers(value: Any, name: str, folder: Path) -> dict[str, str]:
    headers = named_values(name, value, "NAME=VARIABLE")
    if not all(re.fullmatch(r"[\w-]+=\w+", f"{k}={v}", re.ASCII) for k, v in headers.items()):
        raise InputError(f"{name} takes NAME=VARIABLE: the value stays in the environment")
    return headers


def read_command(value: Any, name: str, folder: Path) -> list[str]:
    words = list(value) if isinstance(value, list | tuple) else []
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise InputError(f'{name} must be a list of words, such as ["node", "app.js"]')
    return words


READERS: dict[str, Callable[[Any, str, Path], Any]] = {
    "template": read_wording,
    "system": read_wording,
    "price": read_price,
    "schema": read_table,
    "params": read_table,
    "tools": lambda *given: extra("tools", "--tools").read_tools(*given),
    "header": read_headers,
    "command": read_command,
    "version": lambda value, name, folder: str(value),
}


def with_own_answer(variants: Iterable[Variant], case: Case) -> Case:
    """With no column of answers, the assistant's turn that closes a conversation is the answer."""
    slots = () if find_name(case.fields, "expected") else chain(*map(slots_of, variants))
    for last in (turns[-1] for slot in slots if (turns := conversation(case.get(slot)))):
        if role_of(last) == "assistant":
            answer = last.get("tool_calls") or last.get("content")
            if not last.get("tool_calls") and isinstance(answer, list):
                answer = "".join(as_text(dig(part, "text") or "") for part in answer)
            return replace(case, fields=case.fields | {"expected": answer})
    return case


def load_variants(prompts: Prompts) -> list[Variant]:
    """Variants from a mapping of names to prompts, or from a list of files and templates."""
    if isinstance(prompts, Mapping):
        return [make_variant(str(name), prompt) for name, prompt in prompts.items()]
    variants: dict[str, Variant] = {}
    for position, prompt in enumerate([prompts] if isinstance(prompts, str) else prompts):
        name = chr(ord("A") + position) if position < 26 else f"P{position + 1}"
        prompt = located(prompt) if isinstance(prompt, str) else prompt
        own = prompt.name if isinstance(prompt, Variant) else getattr(prompt, "__name__", "")
        if isinstance(prompt, Path):
            own = code[2] if (code := FUNCTION.fullmatch(str(prompt))) else prompt.stem
        name = own if own.isidentifier() or isinstance(prompt, Path | Variant) else name
        while name in variants:
            name = f"{name}-{position + 1}"
        variants[name] = make_variant(name, prompt)
    return list(variants.values())


def located(prompt: str, folder: Path = Path()) -> str | Path:
    """A prompt as it is typed is a file, unless it has a field in it or is a sentence."""
    if os.path.exists(folder / prompt) or FUNCTION.fullmatch(prompt):
        return folder / prompt
    is_sentence = " " in prompt.strip() or not prompt.isascii()
    if not templates.SLOT.search(prompt) and (looks_like_a_file(prompt) or not is_sentence):
        fix = "check the path, put quotes around any name with spaces, or if that is the prompt"
        raise InputError(f"no prompt file {prompt[:200]!r}; {fix} itself, put a {{field}} in it")
    return prompt


def with_template(variants: list[Variant], template: str | None) -> list[Variant]:
    """Under --template, a prompt that has no field is a system prompt."""
    if template is None:
        return variants
    template = read_wording(template, "--template", Path())
    if all(v.code or (has_a_field(v.template) and not is_system_only(v)) for v in variants):
        raise InputError("every prompt has a field, so none would use --template; drop one of them")
    return [under_template(variant, template) for variant in variants]


def under_template(variant: Variant, template: str) -> Variant:
    if is_system_only(variant):
        return replace(variant, template=template)
    if variant.code or has_a_field(variant.template):
        return variant
    if turns := conversation(variant.template):
        return replace(variant, template=as_text([*turns, {"role": "user", "content": template}]))
    if variant.system:
        problem = f"prompt {variant.name} has a system message, and a template with no field"
        raise InputError(f"{problem}; remove one of them")
    return replace(variant, system=variant.template, template=template)


def is_system_only(variant: Variant) -> bool:
    return bool(variant.system) and variant.template == Variant.template


def has_a_field(template: str) -> bool:
    return any(templates.looks_like_field(root_of(name)) for name in slots_in(template))


def make_variant(name: str, prompt: Prompt, folder: Path = Path()) -> Variant:
    where = f"prompt {name}: "
    if isinstance(prompt, Variant) and prompt.code:
        return replace(prompt, name=name)
    if callable(prompt) or (isinstance(prompt, str | Path) and FUNCTION.fullmatch(str(prompt))):
        prompt = {"function": prompt}
    elif isinstance(prompt, Path):
        where, folder, prompt = f"{prompt}: ", prompt.parent, read_prompt_file(prompt)
    elif isinstance(prompt, Variant):
        prompt = prompt.settings()
    given: Json = dict(prompt) if isinstance(prompt, Mapping) else {"template": prompt}
    function = given.pop("function", None)
    variant = Variant(name, **checked_settings(given, where, folder))
    if function or variant.command:
        code = extra("code", f"{where}your own code")
        return cast(Variant, code.code_variant(variant, function, where, folder))
    return replace(variant, code=None)


def read_prompt_file(path: Path) -> Json:
    if path.suffix.lower() != ".toml":
        return {"template": wording_in(path)}
    settings = read_toml(path)
    if not {*WORDING, "command", "function"} & set(map(plain_name, settings)):
        raise InputError(f'{path}: no template; add a line such as template = "Label {{text}}"')
    return settings


def wording_in(path: Path) -> str:
    """The text of a file, unless it is something else that would be sent as text by mistake."""
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is a program; name its function, as in {path}:answer")
    # An editor's line ends, and its newline at the end of the file, are not wording.
    text = re.sub(r"\r\n?", "\n", read_text(path)).rstrip("\n")
    if not text.strip():
        raise InputError(f"{path} is empty; write the prompt in it, and save it")
    if re.match(r"""\s*(\[\s*\{\s*["']role\b|- role:|\{\\rtf)""", text) and not conversation(text):
        raise InputError(f"{path} is neither plain text nor a valid JSON list of messages")
    if looks_like_settings(text):
        fix = "give it as the prompt, with a name that ends in .toml"
        raise InputError(f"{path} holds a prompt's settings in TOML, not just its text; {fix}")
    return text


def looks_like_settings(text: str) -> bool:
    opens_with_a_setting = re.match(r"(?:\s*#.*\n)*\s*[\w.-]+ *=", text)
    names_a_prompt = re.search(r"""(?im)^ *(template|system|command|function) *= *["'\[]""", text)
    return bool(opens_with_a_setting and names_a_prompt)


def check_fills(variant: Variant, case: Case) -> None:
    """Whatever is wrong between a prompt and a case, before a call is paid for."""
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
    if variant.tools:
        extra("tools", "--tools").tools_for(variant.tools, case)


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
    for variant in (v for v in variants if not v.code and not baseline.code):
        settings = (key for key in SETTINGS if key not in INCIDENTAL)
        changed = [key for key in settings if getattr(variant, key) != getattr(baseline, key)]
        if len(changed) > 1:
            fact = f"{variant.name} differs from {baseline.name} in more than one thing"
            yield f"{fact} ({', '.join(changed)}), so the result cannot say which one mattered."


def prompt_slips(v: Variant, cases: list[Case], expected: str) -> Iterator[str]:
    """What a prompt probably does not mean to send."""
    if find_name(slots_of(v), expected):
        yield f"Prompt {v.name} contains {{{expected}}}, the expected answer."
    for stray in re.finditer(r"\$(\w+)|\{ *(\w+)", templates.SLOT.sub("", text_of(v))):
        if column := find_name(cases[0].fields, stray[1] or stray[2]):
            yield f"Prompt {v.name} sends {stray[0]} as it is; to fill it, write {{{column}}}."
    for name, whole in ((name, cell_value(cases[0].get(name))) for name in slots_of(v)):
        if isinstance(whole, dict) and len(whole) > 1 and conversation(whole.get("messages")):
            yield f"Prompt {v.name} sends {name} as JSON; as chat, write {{{name}.messages}}."
    turns = (turn for case in cases[:200] for turn in messages_for(v, case)[1:])
    if v.system and v.replace_system is None and any(role_of(t) in SYSTEM_ROLES for t in turns):
        fix = "to replace that, set replace_system = true in its file"
        yield f"Prompt {v.name} sends its system message and then the case's own; {fix}."
    is_chat = any(conversation(cases[0].get(name)) for name in slots_of(v))
    if is_chat and cases[0].get("system") and not v.system and not find_name(slots_of(v), "system"):
        fix = 'if it should, set system = "{system}"'
        yield f"Prompt {v.name} does not send the column system; {fix}."
    yield from extra("tools", "--tools").name_warnings(v, cases) if v.tools else ()
    parts = [frozenset(slots_in(part)) for part in re.split(r"(?m)^---$", v.template)]
    if len(parts) > 1 and len(set(parts)) == 1:  # As some tools keep several in one file.
        yield f"Prompt {v.name} looks like several joined by ---, and is sent as one."
