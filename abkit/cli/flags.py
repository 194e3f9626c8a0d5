"""The declared options as command-line flags."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from abkit import VERSION
from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.options import Option, flag
from abkit.jsondata import Json
from abkit.pipeline.options import Groups, all_flags
from abkit.text import nearest

EXIT_STATUSES = """exit status: 0 done, 1 a gate failed, 2 bad usage, input or settings,
3 incomplete, 130 interrupted"""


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


def argument(declared: Option) -> Json:
    if not declared.takes:
        return {"action": "store_true", "help": declared.help}
    how: Json = {"action": "append", "help": declared.help}
    if declared.default:
        how["help"] += f" ({declared.default})".replace(".0)", ")")
    if isinstance(declared.takes, tuple):
        return how | {"choices": declared.takes}
    kind = str if declared.low is None else type(declared.low)
    return how | {"metavar": declared.takes, "type": kind}
