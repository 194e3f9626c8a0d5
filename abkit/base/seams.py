"""The one way from the core to an extra, any of which may have been deleted."""

import sys
from functools import cache
from typing import Any, NoReturn

from abkit.base.errors import InputError


@cache
def extra(name: str, use: str) -> Any:
    """What extras/__init__.py lists as EXTRA.PART. `use` is what the user asked for."""
    from pkgutil import resolve_name

    try:
        return resolve_name("abkit.extras." + resolve_name("abkit.extras:PARTS")[name])
    except (ModuleNotFoundError, AttributeError):
        raise lacking(name.partition(".")[0], use) from None


def lacking(owner: str, use: str) -> InputError:
    return InputError(f"{use} needs the extra {owner!r}; put it back in abkit/extras/")


def exit_without(owner: str, module: str) -> NoReturn:
    """For a public module that is only a way in to an extra."""
    if module != "__main__":
        raise ImportError(lacking(owner, module)) from None
    print(f"error: {lacking(owner, 'this command')}", file=sys.stderr)
    sys.exit(2)
