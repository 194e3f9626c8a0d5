"""Loading the user's code, and fingerprinting it, so that a log lends no replies of older code."""

import ast
import dis
import hashlib
import inspect
import os
import re
import runpy
import sys
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any, cast

from abkit.base.console import HOME
from abkit.base.errors import InputError
from abkit.base.records import children, dig
from abkit.base.secrets import environment_secrets, redact
from abkit.base.text import as_text, digest, listing, one_line
from abkit.inputs.variants import FUNCTION, Variant
from abkit.running.logfile import OPENING, decode

ADDED: list[str] = []  # To sys.path, the latest first.


class Fingerprint(str):
    """`older` are those by which earlier releases knew the same code, without its imports."""

    older: Sequence[str] = ()
    whole = True  # It covers all of the user's code that makes the reply.


def fingerprint(parts: Any, modules: Iterable[Path] | None, older: Iterable[Any]) -> Fingerprint:
    """There are no `modules` for a command, whose imports cannot be seen."""
    imported = sorted(content(path, b"\n") for path in modules or ())
    mark = Fingerprint(digest([parts, imported] if imported else parts))
    mark.older, mark.whole = list(map(digest, older)), modules is not None
    return mark


def of_files(words: Sequence[str], folder: Path, modules: Iterable[Path] | None) -> Fingerprint:
    """A file counts by its content, so that editing it calls again and moving it does not."""

    def parts(line_end: bytes | None) -> list[str]:
        return [content(folder / w, line_end) if os.path.isfile(folder / w) else w for w in words]

    return fingerprint(parts(b"\n"), modules, map(parts, (None, b"\n", b"\r\n")))


def of_function(function: Any) -> Fingerprint:
    used: set[Path] = set()
    parts = essence(function, used, portable=True)
    older = [essence(function, set(), portable=False)]
    return fingerprint(parts, used.union(*map(imported_by, used)), older)


def content(path: Path, line_end: bytes | None) -> str:
    with open(path, "rb") as file:
        if line_end is None or path.stat().st_size > 2**23:  # No source file is so large.
            return hashlib.file_digest(file, "sha256").hexdigest()
        return hashlib.sha256(re.sub(rb"\r?\n", line_end, file.read())).hexdigest()


def roots_of(path: Path) -> list[Path]:
    """Where a file's imports are found: beside it, above its package, and in the current folder."""
    folders = path.absolute().parents
    return [folders[0], next(f for f in folders if not (f / "__init__.py").exists()), Path.cwd()]


def imported_by(path: Path) -> set[Path]:
    """The user's modules that a file can import, at any depth, also those that it imports late."""
    found, waiting = {path.resolve()}, [path.resolve()]
    while waiting:
        with suppress(OSError, SyntaxError, ValueError):
            file = waiting.pop()
            new = modules_named(ast.parse(file.read_bytes()), file, roots_of(path)) - found
            found, waiting = found | new, waiting + list(new)
    return found - {path.resolve()}


def modules_named(tree: ast.AST, file: Path, roots: list[Path]) -> set[Path]:
    places: list[Path] = []
    for node in ast.walk(tree):
        names, level = [], getattr(node, "level", 0)
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', None) or ''}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            names = [str(arg.value) for arg in node.args if isinstance(arg, ast.Constant)]
        for root, name in product(file.parents[level - 1 : level] if level else roots, names):
            places += accumulate(name.strip(".").split("."), Path.joinpath, initial=root)
    files = (Path(f"{place}{end}") for place in places for end in (".py", "/__init__.py"))
    return {one.resolve() for one in files if is_users(one)}


def is_users(path: Path) -> bool:
    others = [sysconfig.get_path("stdlib"), "site-packages", "dist-packages", str(HOME / "abkit")]
    return os.path.isfile(path) and not any(part in str(path.resolve()) for part in others)


def source_of(code: CodeType) -> Any:
    """Unlike its bytecode, the same in every Python. Lambdas on a line differ by their ends."""
    try:
        ends = [(line or 0, column or 0) for _, line, _, column in code.co_positions()]
        return [inspect.getsource(code).strip(), max(ends)[1] if code.co_name == "<lambda>" else 0]
    except OSError:
        return None


def resumed(variants: list[Variant], logs: list[Any]) -> tuple[list[Variant], list[str]]:
    """The variants as these logs know them, and a warning where an edit could go unnoticed."""
    known = set()
    for path in filter(os.path.isfile, logs):
        with open(path, "rb") as lines:
            headers = [decode(line) for line in lines if line.startswith(OPENING)]
        logged = (v for header in headers for v in children(dig(header, "variants")))
        known |= {as_text([dig(v, "code"), dig(v, "version")]) for v in logged}
    found, blind = [], []
    for v in variants:
        marks = [v.code, *v.code.older] if isinstance(v.code, Fingerprint) else []
        code = next((mark for mark in marks if as_text([mark, v.version]) in known), None)
        found.append(replace(v, code=code) if code else v)
        blind += [v.name] if code and not getattr(code, "whole", False) else []
    fact = f"The logged replies of {listing(blind)} are reused, and the kit cannot see all that"
    fix = "If any of it has changed, raise version in the prompt's or experiment's file."
    return found, [f"{fact} they depend on. {fix}"] if blind else []


def essence(value: Any, used: set[Path], portable: bool, seen: frozenset[int] = frozenset()) -> Any:
    """A function's code, with the constants and the functions of its own file that it uses.

    Lists, dicts and other objects are left out: they change as a program runs. The files of the
    user's other modules that it reads are added to `used`.
    """
    inner = partial(essence, used=used, portable=portable, seen=seen | {id(value)})
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, tuple):
        return list(map(inner, value))
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, partial):
        return inner((value.func, value.args, tuple(value.keywords.items())))
    if isinstance(value, CodeType):
        source = source_of(value) if portable else None
        return source or [value.co_code.hex(), value.co_names, inner(value.co_consts)]
    if isinstance(value, MethodType):
        return inner(value.__func__)
    if not isinstance(value, FunctionType):
        call = vars(type(value)).get("__call__")
        return inner(call) if isinstance(call, FunctionType) else type(value).__name__
    if id(value) in seen:
        return value.__name__
    cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    outer = value.__globals__ | {name: cell.cell_contents for name, cell in cells}
    names = [name for name in sorted(names_read(value.__code__)) if name in outer]
    modules = (inspect.getmodule(outer[name]) for name in names)
    files = {getattr(module, "__file__", None) for module in modules} - {outer.get("__file__")}
    used.update(Path(file).resolve() for file in files if file and is_users(Path(file)))
    home, enclosed = value.__globals__, value.__code__.co_freevars
    own = (n for n in names if n in enclosed or getattr(outer[n], "__globals__", home) is home)
    local = tuple(outer[name] for name in own)
    defaults = (value.__defaults__, tuple((value.__kwdefaults__ or {}).items()))
    return inner((value.__code__, defaults, local))


def names_read(code: CodeType) -> set[str]:
    """The outer names that code reads. One that it also sets is a counter, not a constant."""
    steps = list(dis.get_instructions(code))
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    read = read.union(*(names_read(c) for c in code.co_consts if isinstance(c, CodeType)))
    return read - {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}


def import_from(roots: list[Path]) -> None:
    """As under `python -m`, a file imports its own package and neighbours.

    v1/app.py and v2/app.py may each have a helper.py, so the other's is forgotten first.
    """
    others = [folder for folder in sys.path if folder not in ADDED]
    ADDED[:] = dict.fromkeys([*(str(root) for root in roots if str(root) not in others), *ADDED])
    sys.path[:] = [*others, *ADDED]
    for name, module in list(sys.modules.items()):
        file, top = str(getattr(module, "__file__", "")), name.partition(".")[0]
        places = (root / f"{top}{end}" for root in roots for end in (".py", ""))
        if file.startswith(tuple(ADDED)) and is_users(Path(file)):
            own = next(filter(Path.exists, places), None)
            if own and not Path(file).is_relative_to(own):
                del sys.modules[name]


def load_function(spec: str, arguments: str) -> Callable[..., Any]:
    """FILE.py:FUNCTION. `arguments` are those that it will be called with."""
    path, _, name = spec.rpartition(":")
    beside, above, _ = roots = roots_of(Path(path))
    import_from(roots)
    module = ".".join([*beside.relative_to(above).parts, "<run_path>"])
    try:
        with chdir(os.curdir):  # Our own paths must keep their meaning.
            function = runpy.run_path(os.path.abspath(path), run_name=module).get(name)
            folder = os.getcwd()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise InputError(f"cannot load {path}: {describe_error(error)}") from None
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}; add def {name}({arguments})")
    try:
        with suppress(ValueError):  # A built-in function may not tell its arguments.
            inspect.signature(function).bind(*arguments.split(","))
    except TypeError:
        raise InputError(f"{path}: write the function as def {name}({arguments})") from None

    def in_its_folder(*given: Any) -> Any:
        os.chdir(folder)
        return function(*given)

    return cast(Callable[..., Any], function) if folder == os.getcwd() else in_its_folder


def code_variant(variant: Variant, function: Any, where: str, folder: Path) -> Variant:
    """A variant that is a function, FILE.py:FUNCTION or a command."""
    if unused := set(variant.settings()) - {"template", "command", "version", "price", "json_key"}:
        raise InputError(f"{where}your own code makes its own calls; remove {listing(unused)}")
    if callable(function):
        return replace(variant, template="", code=of_function(function), function=function)
    words = variant.command or str(function).rpartition(":")[::2]
    if function and not FUNCTION.fullmatch(str(function)):
        raise InputError(f"{where}function must be FILE.py:FUNCTION")
    loaded = load_function(str(folder / function), "case") if function else None
    code = of_files(words, folder, imported_by(folder / words[0]) if function else None)
    return replace(variant, template="", code=code, function=loaded, folder=folder.absolute())


def describe_error(error: BaseException) -> str:
    return one_line(redact(f"{type(error).__name__}: {error}", environment_secrets()), 300)
