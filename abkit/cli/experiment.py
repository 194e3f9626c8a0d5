"""An experiment file: the cases, the prompts and any flag, with paths relative to itself."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from abkit.base.console import note
from abkit.base.errors import InputError, Problems
from abkit.base.options import named_values
from abkit.base.records import Json, children, picked
from abkit.base.secrets import variable
from abkit.base.text import nearest, plain_name
from abkit.calls.request import FAMILIES, is_configured
from abkit.cli.flags import Flags, Groups, all_flags
from abkit.inputs.tables import read_toml
from abkit.inputs.variants import Prompt, Prompts, located, make_variant
from abkit.reports.result import target_of
from abkit.running.log import RunLog

# Beside the flags: what all the prompts share, and a log to replay if no model is configured.
OTHER_KEYS = "cases prompts system replace_system reasoning_effort schema params version recording"
PATHS = ("cases", "log", "reuse", "output", "recording")
PATHS_OR_TEXT = ("rubric", "labels", "tools", "schema")
Experiment = tuple[Any, Any, Json]  # The cases, the prompts and the options.


def read_experiment(path: Path, declared: Flags, flags: Json) -> Experiment:
    """The flags win over the file."""
    options: Json = {}
    known = [*declared, *OTHER_KEYS.split(), *(["checks"] if "check" in declared else [])]

    def read(key: str, value: Any) -> None:
        if key not in known:
            raise InputError(f"{path}: unknown key {key!r}; {nearest(key, known)}")
        if key in declared:
            declared[key].check(f"{path}: {key}", value)
        if key in ("check", "checks"):
            checks = named_values(f"{path}: {key}", value, "NAME=HOW")
            key, value = "check", options.get("check", {}) | checks
        options[key] = value

    bad, given = Problems(), read_toml(path)
    # In TOML, a line at the end of the file belongs to the last table.
    tables = [given.get("prompts"), *children(given.get("checks"))]
    for key in (key for table in tables if isinstance(table, dict) for key in table):
        if key in declared and key not in ("score", "expected", "extract", "json_key", "baseline"):
            bad.add(f"{path}: {key} stands inside a [table]; move it above the first one")
    for key, value in given.items():
        bad.attempt(read, plain_name(key), value)
    if not bad.lines and not (isinstance(options.get("cases"), str) and options.get("prompts")):
        bad.add(f'{path}: an experiment needs cases = "cases.csv" and prompts = ["a.txt", "b.txt"]')
    bad.raise_any()
    options = {key: beside(path.parent, key, value) for key, value in options.items()}
    flags = {"check" if key == "checks" else key: value for key, value in flags.items()}
    if "check" in flags and "check" in options:
        flags["check"] = options["check"] | named_values("--check", flags["check"], "NAME=HOW")
    return options.pop("cases"), prompts_in(path, options.pop("prompts")), options | flags


def beside(folder: Path, key: str, value: Any) -> Any:
    """The value, with each path in it taken from the experiment's folder."""
    if key == "check":
        checks = {name: c if isinstance(c, dict) else {"score": c} for name, c in value.items()}
        return {name: {k: beside(folder, k, v) for k, v in c.items()} for name, c in checks.items()}
    if key in PATHS:
        many = isinstance(value, list)
        return [folder / str(item) for item in value] if many else folder / str(value)
    if not isinstance(value, str):
        return value
    if key in ("score", "how") and not value.startswith(("matches:", "lacks:")):
        return re.sub(r"[^*+]+\.py(?=:\w)", lambda file: str(folder / file[0].strip()), value)
    return str(folder / value) if key in PATHS_OR_TEXT and os.path.isfile(folder / value) else value


def prompts_in(path: Path, given: Any) -> Prompts:
    """A list, or a table by name. Each is a file, a template or a table of settings."""

    def one(name: str, prompt: Any) -> Prompt:
        if isinstance(prompt, dict):
            return make_variant(str(prompt.pop("name", name)), prompt, path.parent)
        if not isinstance(prompt, str):
            raise InputError("each prompt is a file, a template or a table of settings")
        return located(prompt, path.parent)

    try:
        if isinstance(given, Mapping):
            return {name: one(name, prompt) for name, prompt in given.items()}
        listed = given if isinstance(given, list) else [given]
        return [one(chr(ord("A") + n % 26), prompt) for n, prompt in enumerate(listed)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def replayed(options: Json) -> Json:
    """An experiment with a recording calls a model if one is named, and else replays that."""
    recording = options.pop("recording", None)
    if not recording or is_configured(options):
        return options
    for url, model, _ in (family for family in FAMILIES if variable(family[0])):
        note(f"To use your own model at {url}, set {model} or pass --model NAME.")
    variant = RunLog(recording, write=False).spec().variants[0]
    return options | picked(variant, "model base_url") | {"recording": recording}


def arguments_of(cases: Any, prompts: Prompts | None, options: Json, groups: Groups) -> Experiment:
    """A Python call's cases, prompts and options, which an experiment file may give."""
    inputs = [cases if isinstance(cases, str | Path) else None, prompts]
    options = {key: value for key, value in options.items() if value is not None}
    if prompts is None:
        if not str(cases).lower().endswith(".toml"):
            raise InputError("give the cases and the prompts, or an experiment file")
        cases, prompts, options = read_experiment(Path(cases), all_flags(groups), options)
        options = replayed(options)
    options = {key: value for key, value in options.items() if key not in ("format", "details")}
    return cases, prompts, options | {"output": target_of(options, inputs)}
