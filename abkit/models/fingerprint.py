"""What the user's own code is known by in a log, so that an edit to it calls it again."""

import ast
import hashlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from abkit.console import HOME
from abkit.text import digest

LARGEST_SOURCE = 2**23  # Bytes. A larger file is data, whose line ends are left alone.
DEEPEST = 6  # Of the values that a function holds.


def of_words(words: Sequence[str], folder: Path) -> str:
    """A command, or FILE.py and FUNCTION. A file counts by its content, wherever it is."""
    parts: list[Any] = []
    for word in words:
        is_file = os.path.isfile(folder / word)
        parts.append(contents(with_imports([folder / word])) if is_file else word)
    return digest(parts)


def of_function(function: Any) -> str:
    """The user's files behind a function, whole, and the values that it was given."""
    files: list[Path] = []
    described = describe(function, files, DEEPEST)
    return digest([described, contents(with_imports(files))])


def describe(value: Any, files: list[Path], depth: int) -> Any:
    """A value as plain data. The files of the user's code in it are added to `files`."""
    if isinstance(value, str | int | float | None):
        return value
    if depth == 0:
        return type(value).__name__
    inner = partial(describe, files=files, depth=depth - 1)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, dict):
        return [[inner(key), inner(item)] for key, item in value.items()]
    if isinstance(value, partial):
        return [inner(value.func), inner(value.args), inner(value.keywords)]
    if isinstance(value, MethodType):
        return [inner(value.__func__), inner(value.__self__)]
    if isinstance(value, FunctionType):
        return [code_of(value.__code__, files), inner(values_held_by(value))]
    return describe_object(value, files, depth)


def describe_object(value: Any, files: list[Path], depth: int) -> Any:
    """A module, a class or an instance. Those of libraries count by their name alone."""
    if wrapped := inspect.getattr_static(value, "__wrapped__", None):  # As under @cache.
        return describe(wrapped, files, depth - 1)
    if inspect.ismodule(value):
        files.append(Path(getattr(value, "__file__", None) or ""))
        return value.__name__
    kind = value if isinstance(value, type) else type(value)
    methods = [m.__code__ for m in vars(kind).values() if isinstance(m, FunctionType)]
    own = [code_of(method, files) for method in methods if not is_library(method.co_filename)]
    state = getattr(value, "__dict__", {}) if own and kind is not value else {}
    return [kind.__qualname__, own, describe(state, files, depth - 1)]


def code_of(code: CodeType, files: list[Path]) -> Any:
    """Where it stands in its file. Code in a notebook has no file, so there the code itself."""
    if os.path.isfile(code.co_filename) or is_library(code.co_filename):
        files.append(Path(code.co_filename))
        columns = [column or 0 for _, _, column, _ in code.co_positions()]
        # Two lambdas on one line differ only by their columns.
        return [code.co_qualname, code.co_firstlineno, max(columns) * (code.co_name == "<lambda>")]
    constants = [code_of(c, files) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def values_held_by(function: FunctionType) -> list[Any]:
    """Its defaults, what it encloses, and the globals that it names, such as a prompt read in."""
    if is_library(function.__code__.co_filename):
        return [vars(function).get("__wrapped__")]
    enclosed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A name that is not set yet.
            enclosed.append(cell.cell_contents)
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    return [function.__defaults__, function.__kwdefaults__, *enclosed, *named]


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
