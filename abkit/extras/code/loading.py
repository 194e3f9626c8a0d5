"""Loading a function that the user names, and noticing when it has been edited."""

import dis
import hashlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from abkit.base.errors import InputError
from abkit.base.secrets import describe_error
from abkit.base.text import digest, listing
from abkit.inputs.prompts import FUNCTION
from abkit.inputs.variants import Variant


def load_function(spec: str, arguments: str) -> Callable[..., Any]:
    """FILE.py:FUNCTION. `arguments` are those that it will be called with."""

    path, _, name = spec.rpartition(":")
    sys.path.append(os.path.dirname(os.path.abspath(path)))  # It may import its neighbours.
    try:
        function: Callable[..., Any] | None = runpy.run_path(path).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {path}: {describe_error(error)}") from None
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}; add def {name}({arguments})")
    try:
        with suppress(ValueError):  # A built-in function may not tell its arguments.
            inspect.signature(function).bind(*arguments.split(","))
    except TypeError:
        raise InputError(f"{path}: write the function as def {name}({arguments})") from None
    return function


def essence(value: Any, seen: frozenset[int] = frozenset()) -> Any:
    """A function's code, with the constants and the functions of its own file that it uses.

    Lists, dicts and other objects are left out: they change as a program runs.
    """
    inner = partial(essence, seen=seen | {id(value)})
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, tuple):
        return list(map(inner, value))
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, partial):
        return inner((value.func, value.args, tuple(value.keywords.items())))
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
    if isinstance(value, MethodType):
        return inner(value.__func__)
    if not isinstance(value, FunctionType):
        call = vars(type(value)).get("__call__")
        return inner(call) if isinstance(call, FunctionType) else type(value).__name__
    if id(value) in seen:
        return value.__name__
    cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    outer = value.__globals__ | {name: cell.cell_contents for name, cell in cells}
    names = (name for name in sorted(names_read(value.__code__)) if name in outer)
    local = tuple(
        outer[name]
        for name in names
        if name in value.__code__.co_freevars
        or getattr(outer[name], "__globals__", value.__globals__) is value.__globals__
    )
    defaults = (value.__defaults__, tuple((value.__kwdefaults__ or {}).items()))
    return inner((value.__code__, defaults, local))


def names_read(code: CodeType) -> set[str]:
    """The outer names that code reads. One that it also sets is a counter, not a constant."""
    steps = list(dis.get_instructions(code))
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    read = read.union(*(names_read(c) for c in code.co_consts if isinstance(c, CodeType)))
    return read - {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}


def code_variant(variant: Variant, function: Any, where: str, folder: Path) -> Variant:
    """A variant that is a function, FILE.py:FUNCTION or a command."""
    if unused := set(variant.settings()) - {"template", "command", "version", "price", "json_key"}:
        raise InputError(f"{where}your own code makes its own calls; remove {listing(unused)}")
    if callable(function):
        return replace(variant, template="", code=digest(essence(function)), function=function)
    words = variant.command or str(function).rpartition(":")[::2]
    if function and not FUNCTION.fullmatch(str(function)):
        raise InputError(f"{where}function must be FILE.py:FUNCTION")
    loaded = load_function(str(folder / function), "case") if function else None
    # A file counts by its content, so that editing it calls again and moving it does not.
    code = digest([content(folder / w) if os.path.isfile(folder / w) else w for w in words])
    return replace(variant, template="", code=code, function=loaded, folder=folder)


def content(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
