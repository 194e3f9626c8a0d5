"""Which options each command takes, and the one place where they are sorted and checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from abkit.analysis.holds.find import HOLD_NAMES
from abkit.errors import InputError
from abkit.inputs.marking import JudgeOptions, ScoreOptions
from abkit.inputs.options import Flags, Option, flags_of, given_for, only, record_from, without
from abkit.inputs.rules import CallOptions, Output, Rules, Sweep
from abkit.inputs.settings import MODEL_FLAGS, read_price
from abkit.inputs.variants import SETTINGS
from abkit.jsondata import Json
from abkit.text import nearest

Groups = Mapping[str, Flags]  # Under their titles in --help.
CALLS, RULES, SCORING = flags_of(CallOptions), flags_of(Rules), flags_of(ScoreOptions)
PAIR = Option("", "compare the variants of all these logs, case by case", default=False)
HARNESS_FLAGS = {
    "model": MODEL_FLAGS,
    "calls": CALLS,
    "scoring": SCORING,
    "deciding": RULES,
    "judging": flags_of(JudgeOptions),
    "output": flags_of(Output),
}
KEEP = Option("FILE", "write the new prompt without its harmful edits", text=True)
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
    """Those of every group."""
    return {name: declared for flags in groups.values() for name, declared in flags.items()}


def read_options(given: Mapping[str, object], groups: Groups) -> Options:
    """None is the same as not given."""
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
    """Each model's price. The one for any model has no name."""
    items = given if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, str) and re.search("[=,]", item) for item in items):
        given = dict(str(item).rpartition("=")[::2] for item in items)
    named = given if isinstance(given, Mapping) else {"": given}
    return {model.strip(): read_price(price, "price", Path()) for model, price in named.items()}
