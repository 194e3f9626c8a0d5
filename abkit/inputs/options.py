"""An option is declared once, as a field of the record that uses it.

Its flag, its key in an experiment file, its Python keyword and its checks all come from that.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from abkit.errors import InputError
from abkit.jsondata import Record

T = TypeVar("T")
TEXT_TYPES = (str, str | None, str | Path | None)


class Option(Record):
    """A whole `low` asks for a whole number, any other `low` for a number."""

    takes: str | tuple[str, ...]  # A placeholder, the choices, or nothing for a switch.
    help: str
    low: float | None = None
    high: float = math.inf
    default: Any = None
    many: bool = False  # The flag may be repeated.
    text: bool = False  # Python and TOML may give no list, table or object in its place.

    def check(self, name: str, value: Any) -> None:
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
        elif self.text and not (isinstance(value, str) or hasattr(value, "__fspath__")):
            raise InputError(f"{name} must be text in quotes")


def option(*details: Any, **named: Any) -> Any:
    declared = Option(*details, **named)
    return field(default=declared.default, metadata={"option": declared})


@cache
def options_of(record: Any) -> dict[str, Option]:
    declared = (f for f in fields(record) if f.metadata)
    return {f.name: replace(f.metadata["option"], text=f.type in TEXT_TYPES) for f in declared}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_options(record: Any) -> None:
    for name, declared in options_of(record.__class__).items():
        declared.check(flag(name), getattr(record, name))


def take(record: type[T], options: dict[str, Any]) -> T:
    """Make a checked record of the options that it declares, and remove those from `options`."""
    check_options(made := record(**{name: options.pop(name) for name in own(record, options)}))
    return made


def own(record: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    return {f.name: options[f.name] for f in fields(record) if f.name in options}


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    whole = isinstance(low, int)
    numeric = type(value) is int or (isinstance(value, float) and not whole)
    if value is None or (numeric and low <= value <= high and value != math.inf):
        return
    kind = "a whole number" if whole else "a number"
    span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
    quoted = "the text " if isinstance(value, str) else ""
    raise InputError(f"{name} must be {kind} {span}, not {quoted}{value!r}")


def comma_list(given: Any) -> list[str]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    items = given if is_list else str(given).split(",")
    return [str(item).strip() for item in items if str(item).strip()]


def named_values(name: str, given: Any, form: str) -> dict[str, Any]:
    """What a repeated NAME=VALUE flag gives, or a table that says the same."""
    if isinstance(given, Mapping):
        return dict(given)
    items = given if isinstance(given, list | tuple) else [given]
    pairs = [str(item).partition("=") for item in items]
    named = {key.strip(): value for key, equals, value in pairs if equals and key.strip()}
    if len(named) < len(pairs):
        raise InputError(f"{name} takes {form}, and each name once")
    return named
