"""The declared options as command-line flags."""

import argparse
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from abkit import VERSION
from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.options import Flags, Option, flag
from abkit.jsondata import Json
from abkit.pipeline.options import Groups, all_flags
from abkit.text import nearest

HELP_AT = 22  # The column where the words about a flag start.
ABOUT = """about:
  --help              the common flags
  --help-all          this page
  --version           the kit's version"""
EXIT_STATUSES = """exit status: 0 done, 1 a gate failed, 2 bad usage, input or settings,
3 incomplete, 130 interrupted"""


class Parser(argparse.ArgumentParser):
    """Flags that were not given are left out, so defaults live with the code that uses them."""

    def __init__(self, usage: str, about: str | None, groups: Groups, common: str = "") -> None:
        super().__init__(
            usage=f"%(prog)s {usage}",
            description=about,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # Or --api-key would pass for --api-key-env.
            add_help=False,
        )
        self.declared = all_flags(groups)
        self.add_argument("files", nargs="*", default=[], help=argparse.SUPPRESS)
        self.groups, self.common = groups, common.split() or list(self.declared)
        for name, declared in self.declared.items():
            self.add_argument(*spellings(name), **argument(declared))
        self.add_argument("--version", action="version", version=f"prompt-ab {VERSION}")

    def help_page(self, in_full: bool) -> str:
        """The flags that most people need, on one screen, or all of them by group."""
        lines = [self.format_usage().rstrip(), "", (self.description or "").rstrip(), ""]
        if not in_full:
            lines += [
                line for name in self.common for line in flag_lines(name, self.declared[name])
            ]
            return "\n".join([*lines, "", "--help-all lists every flag, and the exit statuses."])
        for title, flags in self.groups.items():
            lines.append(f"{title}:")
            lines += [line for name in flags for line in flag_lines(name, flags[name])] + [""]
        return "\n".join([*lines, ABOUT, "", EXIT_STATUSES])

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")

    def options(self, argv: list[str]) -> tuple[list[str], Json]:
        """The files and the flags."""
        if {"-h", "--help", "--help-all"}.intersection(argv):
            print(self.help_page(in_full="--help-all" in argv))
            self.exit()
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
        for name, values in given.items():
            if self.declared[name].takes and not self.declared[name].many:
                given[name] = last_of(name, values)
        return files, given


def last_of(name: str, values: Sequence[object]) -> object:
    """Of a flag that takes one value."""
    if len(set(values)) > 1 and name != "base_url":  # A URL may hold a key.
        more = " To compare models, use --models A,B." if name == "model" else ""
        if name in ("score", "json_key", "extract", "expected"):
            more = " For more than one score, use --check NAME=HOW."
        last = "" if "key_env" in name else f", {values[-1]},"
        note(f"Warning: {flag(name)} was given more than once; the last{last} holds.{more}")
    return values[-1]


def spellings(name: str) -> list[str]:
    return ["-o", flag(name)] if name == "output" else [flag(name)]


def argument(declared: Option) -> Json:
    if not declared.takes:
        return {"action": "store_true"}
    if isinstance(declared.takes, tuple):
        return {"action": "append", "choices": declared.takes}
    return {"action": "append", "type": str if declared.low is None else type(declared.low)}


def flag_lines(name: str, declared: Option) -> list[str]:
    takes = "|".join(declared.takes) if isinstance(declared.takes, tuple) else declared.takes
    typed = f"  {', '.join(spellings(name))} {takes}".rstrip()
    default = f" ({declared.default})".replace(".0)", ")") if declared.default else ""
    lines = [" " * HELP_AT + line for line in textwrap.wrap(declared.help + default, 80 - HELP_AT)]
    if len(typed) + 2 > HELP_AT:
        return [typed, *lines]
    return [typed + lines[0][len(typed) :], *lines[1:]]


def as_words(given: Json, declared: Flags) -> list[str] | None:
    """Spell options as flags again, or return None if only an experiment file can hold them."""
    words = []
    for name, value in given.items():
        values = value if isinstance(value, list) else [value]
        if name not in declared or any(isinstance(item, dict) for item in values):
            return None
        if not declared[name].takes:
            words += [flag(name)] if value else []
            continue
        if not declared[name].many or any(isinstance(item, int | float) for item in values):
            values = [",".join(map(str, values))]
        for item in map(str, values):
            words += [f"{flag(name)}={item}"] if item.startswith("-") else [flag(name), item]
    return words
