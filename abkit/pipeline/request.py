"""Gather and check what the user asked for, from flags, keywords or an experiment file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from abkit.console import note
from abkit.errors import InputError, Problems
from abkit.holds.decision import HOLD_NAMES
from abkit.inputs.cases import CaseSource
from abkit.inputs.options import (
    CallOptions,
    Flags,
    JudgeOptions,
    Option,
    Output,
    Rules,
    ScoreOptions,
    Sweep,
    flags_of,
    given_for,
    named_values,
    only,
    record_from,
    without,
)
from abkit.inputs.settings import MODEL_FLAGS, WORDING, read_price, read_wording
from abkit.inputs.tables import read_toml
from abkit.inputs.variants import SETTINGS
from abkit.jsondata import Json, children
from abkit.models.client import Prompt, Prompts, located, make_variant, name_by_position
from abkit.models.server import FAMILIES, is_configured
from abkit.redact import variable
from abkit.reports.report import target_of
from abkit.running.log import RunLog
from abkit.text import nearest, plain_name

Groups = Mapping[str, Flags]  # Under their titles in --help.
PAIR = Option("", "compare the variants of all these logs, case by case", default=False)
KEEP = Option("FILE", "write the new prompt without its harmful edits", text=True)

# Beside the flags: what all the prompts share, and a log to replay if no model is configured.
OTHER_KEYS = "cases prompts system replace_system reasoning_effort schema params version recording"
PATHS = ("cases", "log", "reuse", "output", "recording", "keep")
PATHS_OR_TEXT = ("rubric", "labels", "tools", "schema")
# These may stand inside a table, as a key of a check or as the name of a prompt.
IN_TABLES = ("score", "expected", "extract", "json_key", "baseline")
CALLS, RULES, SCORING = flags_of(CallOptions), flags_of(Rules), flags_of(ScoreOptions)
HARNESS_FLAGS = {
    "model": MODEL_FLAGS,
    "calls": CALLS,
    "scoring": SCORING,
    "deciding": RULES,
    "judging": flags_of(JudgeOptions),
    "output": flags_of(Output),
}
BLAME_FLAGS = {"blaming": {"keep": KEEP}} | HARNESS_FLAGS
REPORT_FLAGS = {
    "reading": {"pair": PAIR} | only(CALLS, "encoding", "seed"),
    "scoring": SCORING | only(MODEL_FLAGS, "json_key", "price"),
    "deciding": without(RULES, "split"),
    "judging": flags_of(JudgeOptions) | only(MODEL_FLAGS, "model", "base_url", "header"),
    "its calls": only(CALLS, "concurrency", "timeout", "retries", "rpm", "max_calls", "log"),
    "output": flags_of(Output),
}
TESTER_FLAGS = {
    "model": MODEL_FLAGS,
    "calls": CALLS,
    "reading": flags_of(Sweep) | only(SCORING, "expected"),
    "deciding": only(RULES, "alpha", "margin", "unit", "pick_best", "accept"),
    "output": flags_of(Output),
}


@dataclass(frozen=True)
class Options:
    """A command's flags, or a function's keywords, sorted and checked."""

    calls: CallOptions
    rules: Rules
    scoring: ScoreOptions
    judge: JudgeOptions
    model: object
    settings: Json  # Those that every prompt shares.
    prices: dict[str, list[float]]  # By model.
    recording: Path | None  # A log to replay in place of any call.
    named: Json  # All that was not left to its default.


def all_flags(groups: Groups) -> dict[str, Option]:
    return {name: declared for flags in groups.values() for name, declared in flags.items()}


def read_options(given: Mapping[str, object], groups: Groups) -> Options:
    """Sort and check the options. A value of None is the same as none given."""
    named: Json = {name: value for name, value in given.items() if value is not None}
    known = [*all_flags(groups), *SETTINGS, "recording"]
    unknown = [name for name in named if name not in known]
    if unknown:
        raise InputError(f"unknown option {unknown[0]!r}; {nearest(unknown[0], known)}")
    prices = prices_in(named.get("price", {}))
    settings = {name: named[name] for name in SETTINGS if name in named and name != "model"}
    return Options(
        calls=record_from(CallOptions, named),
        rules=rules_from(named),
        scoring=record_from(ScoreOptions, named),
        judge=record_from(JudgeOptions, named),
        model=named.get("model"),
        settings=settings | {"price": prices.pop("", None)},
        prices=prices,
        recording=named.get("recording"),
        named=named,
    )


def rules_from(named: Json) -> Rules:
    rules = Rules(**given_for(Rules, named))
    unknown = [name for name in rules.accept if name not in HOLD_NAMES]
    if unknown:
        hint = nearest(unknown[0], HOLD_NAMES)
        raise InputError(f"--accept: no hold {unknown[0]!r}; {hint}")
    return rules


def prices_in(given: object) -> dict[str, list[float]]:
    """Return each model's price. The one for any model has no name."""
    items = given if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, str) and re.search("[=,]", item) for item in items):
        given = dict(str(item).rpartition("=")[::2] for item in items)
    named = given if isinstance(given, Mapping) else {"": given}
    return {model.strip(): read_price(price, "price", Path()) for model, price in named.items()}


@dataclass(frozen=True)
class Request:
    """What the user gave, before any of it is read."""

    cases: CaseSource
    prompts: Prompts
    given: Json
    output: Path | None = None
    inputs: object = None  # The arguments that may name files, which are never written to.


def request_for(cases: CaseSource, prompts: Prompts | None, given: Json, groups: Groups) -> Request:
    """Gather the arguments of a Python call. With no prompts, `cases` is an experiment file."""
    given = {name: value for name, value in given.items() if value is not None}
    inputs = [cases if isinstance(cases, str | Path) else None, prompts]
    if prompts is not None:
        request = Request(cases, prompts, given)
    elif str(cases).lower().endswith(".toml"):
        request = read_experiment(Path(str(cases)), all_flags(groups), given)
    else:
        raise InputError("give the cases and the prompts, or an experiment file")
    others = {name: value for name, value in request.given.items() if name != "output"}
    output = target_of(request.given.get("output"), [inputs, others])
    return replace(request, given=others, output=output, inputs=inputs)


def read_experiment(path: Path, declared: Flags, flags: Json) -> Request:
    """Read an experiment file. The flags win over it."""
    options = {
        key: beside(path.parent, key, value) for key, value in keys_in(path, declared).items()
    }
    cases, prompts = options.pop("cases"), prompts_in(path, options.pop("prompts"))
    given = options | flags
    if "check" in flags and "check" in options:
        given["check"] = options["check"] | named_values("--check", flags["check"], "NAME=HOW")
    return Request(cases, prompts, replayed(given))


def keys_in(path: Path, declared: Flags) -> Json:
    written, problems = read_toml(path), Problems()
    for key in misplaced_keys(written, declared):
        problems.add(f"{path}: {key} stands inside a [table]; move it above the first one")
    options: Json = {}
    for key, value in written.items():
        with problems.gathering():
            add_key(options, plain_name(key), value, declared, path)
    problems.raise_any()
    if not isinstance(options.get("cases"), str) or not options.get("prompts"):
        needs = 'cases = "cases.csv" and prompts = ["a.txt", "b.txt"]'
        raise InputError(f"{path}: an experiment needs {needs}")
    return options


def misplaced_keys(written: Json, declared: Flags) -> list[str]:
    """Find settings that fell into a table, as a line at the end of a TOML file does."""
    tables = [written.get("prompts"), *children(written.get("checks"))]
    keys = [key for table in tables if isinstance(table, dict) for key in table]
    return [key for key in keys if key in declared and key not in IN_TABLES]


def add_key(options: Json, key: str, value: object, declared: Flags, path: Path) -> None:
    known = [*declared, *OTHER_KEYS.split(), *(["checks"] if "check" in declared else [])]
    if key not in known:
        raise InputError(f"{path}: unknown key {key!r}; {nearest(key, known)}")
    if key in declared:
        declared[key].check(f"{path}: {key}", value)
    if key in ("check", "checks"):
        checks = named_values(f"{path}: {key}", value, "NAME=HOW")
        options["check"] = options.get("check", {}) | checks
    else:
        options[key] = value


def beside(folder: Path, key: str, value: object) -> Any:
    """Return a setting with each path in it taken from the experiment's folder."""
    if key == "check" and isinstance(value, dict):
        checks = {}
        for name, check in value.items():
            table = check if isinstance(check, dict) else {"score": check}
            checks[name] = {part: beside(folder, part, given) for part, given in table.items()}
        return checks
    if key == "reuse" and isinstance(value, list):
        return [folder / str(item) for item in value]
    if key in PATHS:
        return folder / str(value)
    if not isinstance(value, str):
        return value
    if key in WORDING:
        return read_wording(value, key, folder)
    if key == "score" and not value.startswith(("matches:", "lacks:")):
        return re.sub(r"[^*+]+\.py(?=:\w)", lambda file: str(folder / file[0].strip()), value)
    return str(folder / value) if key in PATHS_OR_TEXT and os.path.isfile(folder / value) else value


def prompts_in(path: Path, given: object) -> Prompts:
    """Read an experiment's prompts. Each is a file, a template or a table of settings."""

    def one(name: str, prompt: object) -> Prompt:
        if isinstance(prompt, dict):
            return make_variant(str(prompt.pop("name", name)), prompt, path.parent)
        if not isinstance(prompt, str):
            raise InputError("each prompt is a file, a template or a table of settings")
        return located(prompt, path.parent)

    try:
        if isinstance(given, Mapping):
            return {name: one(name, prompt) for name, prompt in given.items()}
        listed = given if isinstance(given, list) else [given]
        return [one(name_by_position(n), prompt) for n, prompt in enumerate(listed)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def replayed(given: Json) -> Json:
    """An experiment with a recording calls a model if one is named, and else replays that."""
    if not given.get("recording") or is_configured(given):
        return {name: value for name, value in given.items() if name != "recording"}
    for family in FAMILIES:
        if variable(family.url):
            note(f"To use your own model at {family.url}, set {family.model} or pass --model NAME.")
    variant = RunLog(given["recording"], write=False).experiment().variants[0]
    return given | {"model": variant.model, "base_url": variant.base_url}
