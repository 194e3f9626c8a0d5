"""An option is declared once, as a field of the record that uses it.

Its flag, its key in an experiment file, its Python keyword and its checks all come from that.
"""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from abkit.errors import InputError
from abkit.jsondata import Json

T = TypeVar("T")
TEXT_TYPES = (str, str | None, str | Path | None)


@dataclass(frozen=True)
class Option:
    """A whole `low` asks for a whole number, and any other `low` for a number."""

    takes: str | tuple[str, ...]  # A placeholder, the choices, or nothing for a switch.
    help: str
    low: float | None = None
    high: float = math.inf
    default: object = None
    many: bool = False  # The flag may be repeated.
    text: bool = False  # Python and TOML may give no list, table or object in its place.

    def check(self, name: str, value: object) -> None:
        if value is None:
            return
        if self.low is not None:
            check_number(name, value, self.low, self.high)
        elif isinstance(self.takes, tuple):
            if value not in self.takes:
                raise InputError(f"{name} must be one of {', '.join(self.takes)}")
        elif not self.takes:
            if value not in (True, False):
                raise InputError(f"{name} must be true or false, not {value!r}")
        elif self.text and not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be text in quotes")


Flags = Mapping[str, Option]


def option(
    takes: str | tuple[str, ...],
    help: str,
    low: float | None = None,
    high: float = math.inf,
    default: object = None,
    many: bool = False,
) -> Any:
    """A field of a dataclass that is also an option."""
    declared = Option(takes, help, low, high, default, many)
    return field(default=default, metadata={"option": declared})


def flags_of(record: type) -> dict[str, Option]:
    """The options that a dataclass declares, by name."""
    declared = [one for one in fields(record) if one.metadata]
    return {f.name: replace(f.metadata["option"], text=f.type in TEXT_TYPES) for f in declared}


def only(flags: Flags, *names: str) -> dict[str, Option]:
    """Some of the flags, in this order."""
    return {name: flags[name] for name in names}


def without(flags: Flags, *names: str) -> dict[str, Option]:
    """All of the flags but these."""
    return {name: declared for name, declared in flags.items() if name not in names}


def flag(name: str) -> str:
    """An option's name as it is typed."""
    return "--" + name.replace("_", "-")


def check_options(record: object) -> None:
    """Raises InputError for the first option that has a value which it does not take."""
    for name, declared in flags_of(type(record)).items():
        declared.check(flag(name), getattr(record, name))


def given_for(record: type, given: Mapping[str, object]) -> Json:
    """Those of the given options that this dataclass declares."""
    return {name: given[name] for name in flags_of(record) if name in given}


def record_from(record: type[T], given: Mapping[str, object]) -> T:
    """A checked record of the options that it declares."""
    made = record(**given_for(record, given))
    check_options(made)
    return made


def check_number(name: str, value: object, low: float, high: float = math.inf) -> None:
    """A whole `low` asks for a whole number."""
    is_whole = isinstance(low, int)
    if value is None:
        return
    if type(value) is int or (isinstance(value, float) and not is_whole):
        if low <= value <= high and value != math.inf:
            return
    kind = "a whole number" if is_whole else "a number"
    span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
    quoted = "the text " if isinstance(value, str) else ""
    raise InputError(f"{name} must be {kind} {span}, not {quoted}{value!r}")


def comma_list(given: object) -> list[str]:
    """What a list gives, or a text with commas that says the same."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        items = [str(item).strip() for item in given]
    else:
        items = [item.strip() for item in str(given).split(",")]
    return [item for item in items if item]


def named_values(name: str, given: object, form: str) -> Json:
    """What a repeated NAME=VALUE flag gives, or a table that says the same."""
    if isinstance(given, Mapping):
        return dict(given)
    named: Json = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        key, equals, value = str(item).partition("=")
        if not equals or not key.strip() or key.strip() in named:
            raise InputError(f"{name} takes {form}, and each name once")
        named[key.strip()] = value
    return named
