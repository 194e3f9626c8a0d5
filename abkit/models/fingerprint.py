"""What the user's own code is known by in a log, so that an edit to it calls it again."""

import ast
import hashlib
import inspect
import marshal
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType
from typing import Any

from abkit.console import HOME
from abkit.text import digest

LARGEST_SOURCE = 2**23  # Bytes. A larger file is data, whose line ends are left alone.
DEEPEST = 12  # Of the values that a function holds.
UNSURE = "?"  # It starts the fingerprint of a function that holds what cannot be described.
PLAIN = (str, bytes, int, float, type(None), PurePath, Enum, Decimal, date, range)


def of_words(words: Sequence[str], folder: Path) -> str:
    """A command, or FILE.py and FUNCTION. A file counts by its content, wherever it is."""
    parts: list[Any] = []
    for word in words:
        is_file = os.path.isfile(folder / word)
        parts.append(contents(with_imports([folder / word])) if is_file else word)
    return digest(parts)


def of_function(function: object) -> str:
    """Fingerprint the user's files behind a function, whole, and the values that it holds."""
    found = Description()
    fingerprint = digest([found.of(function, DEEPEST), contents(with_imports(found.files))])
    return fingerprint if found.is_whole else UNSURE + fingerprint


def version_for(fingerprint: str) -> str:
    """Return a version under which replies are reused only if all of the code was described."""
    return os.urandom(10).hex() if fingerprint.startswith(UNSURE) else fingerprint


class Description:
    """Turns a value into plain data, and notes the files of the user's code that are in it."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self.seen: list[object] = []
        self.is_whole = True

    def of(self, value: object, depth: int) -> object:
        if isinstance(value, PLAIN):
            return repr(value)
        parts = self.parts_of(value) if depth else None
        if parts is None:
            self.is_whole = False
        return [type(value).__qualname__, *(self.of(part, depth - 1) for part in parts or ())]

    def parts_of(self, value: object) -> Sequence[object] | None:
        """Return all that a value consists of, or None if that cannot be known."""
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if inspect.ismodule(value):
            self.files.append(Path(getattr(value, "__file__", None) or ""))
            return [value.__name__]
        if inspect.ismethod(value) or inspect.isbuiltin(value):
            return [getattr(value, "__func__", value.__name__), value.__self__]
        for number, earlier in enumerate(self.seen):  # Functions and objects can name each other.
            if earlier is value:
                return [number]
        self.seen.append(value)
        if isinstance(value, FunctionType):
            return self.parts_of_function(value)
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):  # As under @cache.
            return [wrapped]
        kind = value if isinstance(value, type) else type(value)
        methods = [one for one in vars(kind).values() if isinstance(one, FunctionType)]
        own = [self.place_of(m.__code__) for m in methods if not is_library(m.__code__.co_filename)]
        if kind is value or inspect.ismethoddescriptor(value):
            settings = [
                one for one in vars(kind).values() if own and isinstance(one, str | int | float)
            ]
            return [getattr(value, "__qualname__", ""), own, settings]
        # A library's object, such as a client or a connection, can keep its state anywhere.
        return [kind, vars(value)] if own and hasattr(value, "__dict__") else None

    def parts_of_function(self, function: FunctionType) -> list[object]:
        """Return its defaults, what it encloses, and the globals that it names."""
        code = function.__code__
        parts = [self.place_of(code), function.__defaults__, function.__kwdefaults__]
        if is_library(code.co_filename):
            return [parts[0], vars(function).get("__wrapped__")]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # A name that is not set yet.
                parts.append(cell.cell_contents)
        nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
        names = [name for part in (code, *nested) for name in part.co_names]
        return [*parts, *map(function.__globals__.get, names)]

    def place_of(self, code: CodeType) -> object:
        """Say where code stands in its file. Code in a notebook has none, so it counts whole."""
        if not os.path.isfile(code.co_filename) and not is_library(code.co_filename):
            return marshal.dumps(code.replace(co_filename=""), 2)
        self.files.append(Path(code.co_filename))
        # Two lambdas on one line differ only by their columns.
        return [code.co_qualname, code.co_firstlineno, max(p[2] or 0 for p in code.co_positions())]


def contents(paths: list[Path]) -> list[str]:
    hashes = []
    for path in paths:
        with open(path, "rb") as file:
            if path.stat().st_size > LARGEST_SOURCE:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
            else:
                hashes.append(hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest())
    return sorted(hashes)


def with_imports(files: list[Path]) -> list[Path]:
    """The user's files among these, and all of theirs that those import, early or late."""
    found = list(dict.fromkeys(file.resolve() for file in files if is_users(file)))
    roots = [root for file in found for root in import_roots(file)]
    roots += [Path(folder) for folder in sys.path if not is_library(folder)]
    for file in found:  # The list grows as it is read.
        for module in imported_by(file, list(dict.fromkeys(roots))):
            if module not in found:
                found.append(module)
    return found


def import_roots(path: Path) -> list[Path]:
    """Where a file's imports are found: beside it, above its package, and in the current folder."""
    folders = path.absolute().parents
    above_package = next(folder for folder in folders if not (folder / "__init__.py").exists())
    return [folders[0], above_package, Path.cwd()]


def imported_by(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        level = getattr(node, "level", 0)  # The dots of a relative import.
        for name in module_names(node):
            for root in file.parents[level - 1 : level] if level else roots:
                yield from files_of_module(root, name)


def module_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
    if isinstance(node, ast.Call) and "import" in ast.unparse(node.func):  # import_module("x")
        return [str(arg.value) for arg in node.args if isinstance(arg, ast.Constant)]
    return []


def files_of_module(folder: Path, name: str) -> Iterator[Path]:
    for part in ["", *name.split(".")]:
        folder /= part
        for file in (Path(f"{folder}.py"), folder / "__init__.py"):
            if is_users(file):
                yield file.resolve()


def is_users(path: Path) -> bool:
    """Whether it is a file of the user's own, and no part of Python, a library or this kit."""
    return os.path.isfile(path) and not is_library(str(path.resolve()))


def is_library(path: str) -> bool:
    places = [sysconfig.get_path("stdlib"), "site-packages", "dist-packages", "<frozen "]
    return any(place in path for place in [*places, str(HOME / "abkit")])
