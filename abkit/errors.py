"""Mistakes that the user can put right. To use an extra that has been deleted is one."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

MOST_PROBLEMS = 10


class InputError(ValueError):
    """A mistake that the user can put right. Its text names the place and the fix."""


class MissingColumn(InputError):
    """If the first row lacks a column, they probably all do, and once is enough to say it."""


class Problems:
    """Gathers a file's mistakes, so that the user need not find them one run at a time."""

    def __init__(self) -> None:
        self.lines: dict[str, str] = {}

    def add(self, problem: object) -> None:
        gist = str(problem).partition(" in prompt ")[0]  # Several prompts may miss one column.
        if gist not in self.lines and len(self.lines) == MOST_PROBLEMS:
            self.raise_any(" (and more problems follow)")
        self.lines.setdefault(gist, str(problem).replace("\n", "\\n"))

    def attempt(self, check: Callable[..., object], *arguments: Any) -> InputError | None:
        try:
            check(*arguments)
        except InputError as error:
            self.add(error)
            return error
        return None

    def each(self, read: Callable[[Any], object], rows: Iterable[Any]) -> None:
        for row in rows:
            if isinstance(self.attempt(read, row), MissingColumn):
                break

    def raise_any(self, more: str = "") -> None:
        if self.lines:
            raise InputError("\n".join(self.lines.values()) + more)


@cache
def extra(name: str, use: str) -> Any:
    """What extras/__init__.py lists as EXTRA.PART. `use` is what the user asked for."""
    from pkgutil import resolve_name

    try:
        return resolve_name("abkit." + resolve_name("abkit.extras:PARTS")[name])
    except (ModuleNotFoundError, AttributeError):
        raise lacking(name.partition(".")[0], use) from None


def lacking(owner: str, use: str) -> InputError:
    return InputError(f"{use} needs the extra {owner!r}; put it back in abkit/extras/")
