"""Load, call and fingerprint the user's own code, which is a function or a command."""

import ast
import atexit
import copy
import hashlib
import inspect
import json
import marshal
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import chdir, suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from tempfile import TemporaryFile
from types import CodeType, FunctionType
from typing import IO, Any

from abkit.console import HOME, note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.templates import holds_media
from abkit.inputs.variants import Variant, messages_for
from abkit.jsondata import Json, amount, children, dig, unpacked
from abkit.models.reply import MAX_REPLY_BYTES, CallError, Reply, tool_calls
from abkit.models.server import Model
from abkit.redact import environment_secrets, redact
from abkit.text import as_text, digest, find_name, listing, one_line

FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
SETTINGS_OF_CODE = {"template", "command", "version", "price", "json_key"}
ADDED: list[str] = []  # To sys.path, the latest first.
Function = Callable[..., object]

SAMPLING = ("temperature", "max_tokens", "reasoning_effort", "schema", "params", "tools")
REPORT_KEYS = {"text", "tool_calls", "input_tokens", "output_tokens", "cost"}

RUNNING: set[subprocess.Popen[bytes]] = set()
STARTING = threading.Lock()  # Held for good at exit, so that no worker starts one more.

LARGEST_SOURCE = 2**23  # Bytes. A larger file is data, whose line ends are left alone.
DEEPEST = 12  # Of the values that a function holds.
UNSURE = "?"  # It starts the fingerprint of a function that holds what cannot be described.
PLAIN = (str, bytes, int, float, type(None), PurePath, Enum, Decimal, date, range)


def code_variant(variant: Variant, function: object, where: str, folder: Path) -> Variant:
    """Return a variant that is a function, FILE.py:FUNCTION or a command."""
    unused = set(variant.settings()) - SETTINGS_OF_CODE
    if unused:
        raise InputError(f"{where}your own code makes its own calls; remove {listing(unused)}")
    if callable(function):
        return replace(variant, template="", code=of_function(function), function=function)
    words, loaded = variant.command or [], None
    if function:
        named = FUNCTION.fullmatch(str(function))
        if not named:
            raise InputError(f"{where}function must be FILE.py:FUNCTION")
        words, loaded = named.groups(), load_function(str(folder / str(function)), "case")
    code = of_words(words, folder)
    return replace(variant, template="", code=code, function=loaded, folder=folder.absolute())


def load_function(file_and_name: str, arguments: str) -> Function:
    """Load FILE.py:FUNCTION, which will be called with these `arguments`."""
    path, _, name = file_and_name.rpartition(":")
    function, folder = run_file(Path(path), name)
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}; add def {name}({arguments})")
    try:
        inspect.signature(function).bind(*arguments.split(","))
    except TypeError:
        raise InputError(f"{path}: write the function as def {name}({arguments})") from None
    except ValueError:
        pass  # A built-in function may not tell its arguments.

    def in_its_folder(*given: object) -> object:
        os.chdir(folder)
        return function(*given)

    return function if folder == os.getcwd() else in_its_folder


def run_file(path: Path, name: str) -> tuple[object, str]:
    """Run a file, and return what it calls by this name and the folder that it ends in."""
    roots = import_roots(path)
    import_from(roots)
    beside, above_package, _ = roots
    module = ".".join([*beside.relative_to(above_package).parts, "<run_path>"])
    try:
        with chdir(os.curdir):  # Our own paths must keep their meaning.
            return runpy.run_path(os.path.abspath(path), run_name=module).get(name), os.getcwd()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise InputError(f"cannot load {path}: {describe_error(error)}") from None


def import_from(roots: list[Path]) -> None:
    """Let a file import its own package and its neighbours, as under `python -m`.

    v1/app.py and v2/app.py may each have a helper.py, so the other's is forgotten first.
    """
    others = [folder for folder in sys.path if folder not in ADDED]
    ours = [str(root) for root in roots if str(root) not in others]
    ADDED[:] = dict.fromkeys([*ours, *ADDED])
    sys.path[:] = [*others, *ADDED]
    for name, module in list(sys.modules.items()):
        if is_anothers(name, str(getattr(module, "__file__", "")), roots):
            del sys.modules[name]


def is_anothers(name: str, file: str, roots: list[Path]) -> bool:
    """Say whether a loaded module of the user's has a namesake under these roots."""
    if not file.startswith(tuple(ADDED)) or not is_users(Path(file)):
        return False
    top = name.partition(".")[0]
    places = [root / f"{top}{ending}" for root in roots for ending in (".py", "")]
    own = next(filter(Path.exists, places), None)
    return own is not None and not Path(file).is_relative_to(own)


def describe_error(error: BaseException) -> str:
    """Describe an exception of the user's code, on one line and with no key in it."""
    return one_line(redact(f"{type(error).__name__}: {error}", environment_secrets()), 300)


class FunctionModel(Model):
    """A function from the prompt's text to the reply's."""

    def __init__(self, variant: Variant, function: Function, is_judge: bool) -> None:
        super().__init__(variant)
        self.function = function
        lost = [key for key in SAMPLING if key in variant.settings()]
        if lost and not is_judge:
            note(f"Warning: a function gets text alone; {variant.name} loses {', '.join(lost)}.")

    def identity(self, case: Case, with_order: bool = True) -> str:
        if holds_media(messages_for(self.variant, case)):
            problem = "a function as the model gets text alone, not an image or a file"
            fix = "call a server, or make the function a variant"
            raise InputError(f"{case.place}: {problem}; {fix}")
        return super().identity(case, with_order=False)  # It is given no schema or tools.

    def ask(self, case: Case) -> Reply:
        texts = [as_text(turn.get("content")) for turn in messages_for(self.variant, case)]
        return timed_reply(lambda: self.function("\n\n".join(texts)))


class Fields(dict[str, Any]):
    """A case as a function gets it: case["question"] also finds a column called Question."""

    def __missing__(self, name: object) -> Any:
        column = find_name(self.keys(), str(name))
        if column is None or column == name:
            raise KeyError(name)
        return self[column]


class CodeModel(Model):
    """A function or a command that takes the case itself, without its `hidden` columns."""

    def __init__(self, variant: Variant, hidden: Collection[str], timeout: float) -> None:
        super().__init__(variant)
        self.hidden = hidden
        self.timeout = timeout

    def identity(self, case: Case, with_order: bool = True) -> str:
        return digest([self.variant.code, self.variant.version, case.without(self.hidden)])

    def check(self) -> None:
        if self.variant.command and not program_of(self.variant):
            problem = f"prompt {self.variant.name}: cannot run {self.variant.command[0]!r}"
            fix = "check the first word of its command, and give each word its own quotes"
            raise InputError(f"{problem}; {fix}")

    def ask(self, case: Case) -> Reply:
        fields = Fields(copy.deepcopy(case.without(self.hidden)))
        function = self.variant.function or self.run_command
        return timed_reply(lambda: function(fields))

    def run_command(self, fields: Json) -> object:
        """Run the command. JSON that it prints is the reply, unless it is text with usage."""
        text = output_of(self.variant, fields, self.timeout, self.secrets)
        value = unpacked(text)
        is_report = isinstance(value, dict) and {"text"} < value.keys() <= REPORT_KEYS
        return value if is_report else text.rstrip("\r\n")


def timed_reply(call: Callable[[], object]) -> Reply:
    """Time the user's code, which gives text, or a dict of `text` and other REPORT_KEYS."""
    started = time.monotonic()
    result = outcome_of(call)
    if said := dig(result, "error"):
        raise CallError("failed", as_text(said))
    text = result if isinstance(result, str) else dig(result, "text")
    if not isinstance(text, str):
        fix = 'return a string, or {"text": ..., "input_tokens": ..., "output_tokens": ...}'
        raise CallError("failed", f"the function returned {type(result).__name__}, not text", fix)
    calls = [dig(one, "function") or one for one in children(dig(result, "tool_calls"))]
    return Reply(
        text=text,
        latency=round(time.monotonic() - started, 4),
        input_tokens=amount(dig(result, "input_tokens")),
        output_tokens=amount(dig(result, "output_tokens")),
        cost=amount(dig(result, "cost")),
        tool_calls=tool_calls(calls),
    )


def outcome_of(call: Callable[[], object]) -> object:
    try:
        result = call()
        if isinstance(result, Coroutine):
            import asyncio  # It is slow to load, and few runs need it.

            return asyncio.run(result)
        return result
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Also SystemExit, and asyncio's CancelledError.
        is_ours = isinstance(error, CallError) and error.kind == "failed"
        raise CallError("failed", str(error) if is_ours else describe_error(error)) from None


def program_of(variant: Variant) -> str | None:
    """Find the command's whole path, since only then does Windows take npx.cmd for npx."""
    word = (variant.command or [""])[0]
    if os.path.dirname(word):
        word = os.path.join(variant.folder or "", word)
    return shutil.which(word)


def output_of(variant: Variant, fields: Json, timeout: float, secrets: Collection[str]) -> str:
    """Return what the command prints when it is given a case as JSON. Raises CallError."""
    command = [program_of(variant) or "", *(variant.command or [])[1:]]
    # Files, not pipes: a child that the program leaves behind could hold a pipe open.
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(json.dumps(fields, default=str).encode() + b"\n")
        given.seek(0)
        with STARTING:
            process = subprocess.Popen(
                command,
                stdin=given,
                stdout=out,
                stderr=err,
                cwd=variant.folder,
                start_new_session=True,
            )
            RUNNING.add(process)
        wait_for(process, [out, err], timeout)
        result = err if process.returncode else out
        result.seek(0)
        data = result.read()
    if process.returncode:
        said = one_line(redact(data.decode(errors="replace"), secrets))[-200:]
        raise CallError("failed", f"the command exited with {process.returncode}: {said}")
    try:
        return data.replace(b"\0", b"\xff").decode("utf-8-sig")  # UTF-16 would else pass.
    except UnicodeDecodeError:
        raise CallError("failed", "the command's output is not UTF-8", "make it so") from None


def wait_for(process: subprocess.Popen[bytes], outputs: list[IO[bytes]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    try:
        while process.returncode is None:
            if time.monotonic() > deadline:
                raise CallError("failed", f"no reply in {timeout:g} s", "raise --timeout")
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
            if any(os.fstat(output.fileno()).st_size > MAX_REPLY_BYTES for output in outputs):
                raise CallError("failed", "the command's output is over the limit of 8 MB")
    finally:
        end(process)


def end(process: subprocess.Popen[bytes]) -> None:
    """End a process, with all that it started where the system has process groups."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    RUNNING.discard(process)


@atexit.register
def end_all() -> None:
    STARTING.acquire(timeout=5)
    for process in RUNNING.copy():
        end(process)


def of_words(words: Sequence[str], folder: Path) -> str:
    """Fingerprint a command, or a file and a function. A file counts by its content."""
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
    """Return the user's files among these, and all of theirs that those import, early or late."""
    found = list(dict.fromkeys(file.resolve() for file in files if is_users(file)))
    roots = [root for file in found for root in import_roots(file)]
    roots += [Path(folder) for folder in sys.path if not is_library(folder)]
    for file in found:  # The list grows as it is read.
        for module in imported_by(file, list(dict.fromkeys(roots))):
            if module not in found:
                found.append(module)
    return found


def import_roots(path: Path) -> list[Path]:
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
        if not os.path.isdir(folder):
            return


def is_users(path: Path) -> bool:
    """Say whether it is a file of the user's own, and no part of Python, a library or this kit."""
    return os.path.isfile(path) and not is_library(str(path.resolve()))


def is_library(path: str) -> bool:
    places = [sysconfig.get_path("stdlib"), "site-packages", "dist-packages", "<frozen "]
    return any(place in path for place in [*places, str(HOME / "abkit")])
