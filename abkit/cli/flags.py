"""The declared options as command-line flags, and as Python keywords."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from abkit import VERSION
from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.options import Option, flag, option, options_of, take
from abkit.inputs.rules import CallOptions, Rules
from abkit.inputs.variants import SETTINGS, Variant, read_price
from abkit.jsondata import Json, Record
from abkit.pipeline.choose_scorers import JudgeOptions, ScoreOptions
from abkit.reports.report import FORMATS
from abkit.text import nearest

Flags = Mapping[str, Option]
Groups = Mapping[str, Flags]  # Under their titles in --help.

EXIT_STATUSES = """exit status: 0 done, 1 a gate failed, 2 bad usage, input or settings,
3 incomplete, 130 interrupted"""


class Output(Record):
    """Where the report goes."""

    output: str | None = option("FILE", "also write the report: .html, .md, .json or .csv")
    format: str = option(FORMATS, "what to print", default="text")
    details: bool = option("", "print the full text report", default=False)


def flags_of(*records: Any, only: str = "", without: str = "") -> dict[str, Option]:
    declared = {name: o for record in records for name, o in options_of(record).items()}
    return {key: declared[key] for key in only.split() or declared if key not in without.split()}


def all_flags(groups: Groups) -> dict[str, Option]:
    return {name: declared for flags in groups.values() for name, declared in flags.items()}


MODEL_FLAGS = flags_of(Variant, without="system reasoning_effort replace_system")
PAIR = Option("", "compare the variants of all these logs, case by case", default=False)
HARNESS_FLAGS = {
    "model": MODEL_FLAGS,
    "calls": flags_of(CallOptions),
    "scoring": flags_of(ScoreOptions),
    "deciding": flags_of(Rules),
    "judging": flags_of(JudgeOptions),
    "output": flags_of(Output),
}
REPORT_FLAGS = {
    "reading": {"pair": PAIR} | flags_of(CallOptions, only="encoding seed"),
    "scoring": flags_of(ScoreOptions) | flags_of(Variant, only="json_key price"),
    "deciding": flags_of(Rules, without="split"),
    "judging": flags_of(JudgeOptions) | flags_of(Variant, only="model base_url header"),
    "its calls": flags_of(CallOptions, only="concurrency timeout retries rpm max_calls log"),
    "output": flags_of(Output),
}


class Options(Record):
    """A command's flags, or a function's keywords, sorted and checked."""

    calls: CallOptions
    rules: Rules
    scoring: ScoreOptions
    opinions: JudgeOptions
    model: Any
    settings: Json  # Those that every prompt shares.
    prices: Json  # By model.
    given: Json  # All that was not left to its default.


def prices_in(given: Any) -> Json:
    """Each model's price. The one for any model has no name."""
    items = given if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, str) and re.search("[=,]", item) for item in items):
        given = dict(item.rpartition("=")[::2] for item in items)
    named = given if isinstance(given, Mapping) else {"": given}
    return {model.strip(): read_price(price, "price", Path()) for model, price in named.items()}


def read_options(options: Mapping[str, Any], groups: Groups) -> Options:
    known = [*all_flags(groups), *SETTINGS, "recording", "prove", "race_on"]
    given = {"check" if k == "checks" else k: v for k, v in options.items() if v is not None}
    given = {k: v for k, v in given.items() if k not in ("format", "details")}  # For printing only.
    for name in given.keys() - known:
        raise InputError(f"unknown option {name!r}; {nearest(name, known)}")
    prices = prices_in(given.get("price", {}))
    left = given | {"price": prices.pop("", None)}
    calls, rules = take(CallOptions, left), take(Rules, left)
    scoring, opinions = take(ScoreOptions, left), take(JudgeOptions, left)
    return Options(calls, rules, scoring, opinions, left.pop("model", None), left, prices, given)


class Parser(argparse.ArgumentParser):
    """Flags that were not given are left out, so defaults live with the code that uses them."""

    def __init__(self, usage: str, about: str | None, groups: Groups, common: str = "") -> None:
        super().__init__(
            usage=f"%(prog)s {usage}",
            description=about,
            epilog=EXIT_STATUSES,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 29, 80),
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # Or --api-key would pass for --api-key-env.
            add_help=False,
        )
        self.declared = all_flags(groups)
        self.add_argument("files", nargs="*", default=[], help=argparse.SUPPRESS)
        left = dict(self.declared)
        for title, names in [("common flags", common.split()), *groups.items()]:
            group = self.add_argument_group(title)
            for name in (name for name in names if name in left):
                spellings = ["-o", flag(name)] if name == "output" else [flag(name)]
                group.add_argument(*spellings, **argument(left.pop(name)))
        group = self.add_argument_group("about")
        group.add_argument("--version", action="version", version=f"prompt-ab {VERSION}")
        group.add_argument("-h", "--help", action="help", help="show this page")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")

    def options(self, argv: list[str]) -> tuple[list[str], Json]:
        if "--version" in argv and len(argv) > 1:  # It would end a gate with 0, and run nothing.
            self.error("--version prints the kit's; set your code's as version = 2 in a TOML file")
        known, unknown = self.parse_known_intermixed_args(argv)
        if unknown:  # Only the flag is repeated: what follows it may be a key.
            wrong = next((word for word in unknown if word.startswith("-")), "").partition("=")[0]
            hint = nearest(wrong, map(flag, self.declared))
            hint = "keys are never flags" if "key" in wrong else hint
            self.error(f"unknown flag {wrong} ({hint})")
        given = vars(known)
        files = given.pop("files")
        return files, {name: self.settled(name, values) for name, values in given.items()}

    def settled(self, name: str, values: Any) -> Any:
        if values is True or self.declared[name].many:
            return values
        if len(set(values)) > 1 and name != "base_url":  # A URL may hold a key.
            more = " To compare models, use --models A,B." if name == "model" else ""
            if name in ("score", "json_key", "extract", "expected"):
                more = " For more than one score, use --check NAME=HOW."
            last = "" if "key_env" in name else f", {values[-1]},"
            note(f"Warning: {flag(name)} was given more than once; the last{last} holds.{more}")
        return values[-1]


def argument(declared: Option) -> Json:
    if not declared.takes:
        return {"action": "store_true", "help": declared.help}
    default = (
        f" ({declared.default})".replace(".0)", ")")
        if declared.default not in (None, (), 0, "{input}")
        else ""
    )
    how: Json = {"action": "append", "help": declared.help + default}
    if isinstance(declared.takes, tuple):
        return how | {"choices": declared.takes}
    kind = str if declared.low is None else type(declared.low)
    return how | {"metavar": declared.takes, "type": kind}
