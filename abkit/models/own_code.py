"""The user's own code, loaded, fingerprinted and run: as a variant, a model or a scorer."""

import atexit
import copy
import inspect
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.conversations import holds_media
from abkit.inputs.experiment import own_key
from abkit.inputs.variants import FUNCTION, Variant, messages_for
from abkit.jsondata import Json, amount, as_json, children, dig, unpacked
from abkit.models.fingerprint import import_roots, is_users, of_function, of_words
from abkit.models.model import MAX_REPLY_BYTES, CallError, Model, Reply, tool_calls
from abkit.redact import environment_secrets, redact
from abkit.running.logfile import OPENING, decode
from abkit.scoring.score import OTHERS, Attempt, Mark
from abkit.text import as_text, digest, find_name, listing, one_line, plain_name

ADDED: list[str] = []  # To sys.path, the latest first.
SAMPLING = ("temperature", "max_tokens", "reasoning_effort", "schema", "params", "tools")
USAGE = ("input_tokens", "output_tokens", "cost")
RUNNING: set["subprocess.Popen[bytes]"] = set()
STARTING = threading.Lock()  # Held for good at exit, so that no worker starts one more.
Function = Callable[[str, Json], Any]


def unseen_edits(variants: list[Variant], logs: list[Any]) -> list[str]:
    """A warning if a command's logged replies are reused, since what it loads cannot be seen."""
    logged = set()
    for path in filter(os.path.isfile, logs):
        with open(path, "rb") as lines:
            for header in (decode(line) for line in lines if line.startswith(OPENING)):
                logged |= {
                    as_text(dig(variant, "code")) for variant in children(dig(header, "variants"))
                }
    reused = [v.name for v in variants if v.command and v.code in logged and not v.version]
    fact = f"The logged replies of {listing(reused)} are reused, and the kit cannot see all that"
    fix = "If any of it has changed, raise version in the prompt's or experiment's file."
    return [f"{fact} they depend on. {fix}"] if reused else []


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
    beside, above, _ = roots = import_roots(Path(path))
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
    code = of_words(words, folder)
    return replace(variant, template="", code=code, function=loaded, folder=folder.absolute())


def describe_error(error: BaseException) -> str:
    return one_line(redact(f"{type(error).__name__}: {error}", environment_secrets()), 300)


class FunctionModel(Model):
    """A function from the prompt's text to the reply's."""

    def __init__(self, variant: Variant, function: Callable[[str], Any], judging: bool) -> None:
        super().__init__(variant)
        self.function = function
        if not judging and (lost := [key for key in SAMPLING if key in variant.settings()]):
            note(f"Warning: a function gets text alone; {variant.name} loses {', '.join(lost)}.")

    def identity(self, case: Case) -> str:
        if holds_media(messages_for(self.variant, case)):
            problem = (
                f"{case.place}: a function as the model gets text alone, not an image or a file"
            )
            raise InputError(f"{problem}; call a server, or make the function a variant")
        return super().identity(case)

    def ask(self, case: Case) -> Reply:
        turns = messages_for(self.variant, case)
        return reply_of(self.function, "\n\n".join(as_text(turn.get("content")) for turn in turns))


class Fields(dict[str, Any]):
    """A case as a function gets it: case["question"] also finds a column called Question."""

    def __missing__(self, name: Any) -> Any:
        if (column := find_name(self.keys(), str(name))) in (None, name):
            raise KeyError(name)
        return self[str(column)]


class CodeModel(Model):
    """A function or a command that takes the case itself."""

    def __init__(self, variant: Variant, hidden: Collection[str], timeout: float) -> None:
        super().__init__(variant)
        self.hidden, self.timeout = hidden, timeout

    def identity(self, case: Case) -> str:
        return digest([self.variant.code, self.variant.version, case.without(self.hidden)])

    def program(self) -> str | None:
        """Its whole path: Windows finds npx.cmd for npx only when it is looked up."""
        word = (self.variant.command or [""])[0]
        beside = os.path.join(self.variant.folder or "", word)
        return shutil.which(beside if os.path.dirname(word) else word)

    def check(self) -> None:
        if self.variant.command and not self.program():
            problem = f"prompt {self.variant.name}: cannot run {self.variant.command[0]!r}"
            fix = "check the first word of its command, and give each word its own quotes"
            raise InputError(f"{problem}; {fix}")

    def ask(self, case: Case) -> Reply:
        fields = Fields(copy.deepcopy(case.without(self.hidden)))
        return reply_of(self.variant.function or self.run, fields)

    def run(self, fields: Json) -> Any:
        # Files, not pipes: a child that the program leaves behind could hold a pipe open.
        file = tempfile.TemporaryFile
        with file() as given, file() as out, file() as err:
            given.write(json.dumps(fields, default=str).encode() + b"\n")
            given.seek(0)
            command = [self.program() or "", *(self.variant.command or [])[1:]]
            folder = self.variant.folder
            with STARTING:
                process = subprocess.Popen(
                    command, stdin=given, stdout=out, stderr=err, cwd=folder, start_new_session=True
                )
                RUNNING.add(process)
            self.wait(process, [out.fileno(), err.fileno()])
            result = err if process.returncode else out
            result.seek(0)
            data = result.read()
        if process.returncode:
            said = one_line(redact(data.decode(errors="replace"), self.secrets))[-200:]
            raise CallError("failed", f"the command exited with {process.returncode}: {said}")
        try:
            text = data.replace(b"\0", b"\xff").decode("utf-8-sig")  # UTF-16 would else pass.
        except UnicodeDecodeError:
            raise CallError("failed", "the command's output is not UTF-8", "make it so") from None
        # JSON is the reply itself, unless it is exactly a report of text and its usage.
        keys = set(value) if isinstance(value := unpacked(text), dict) else set()
        return value if {"text"} < keys <= {"text", "tool_calls", *USAGE} else text.rstrip("\r\n")

    def wait(self, process: "subprocess.Popen[bytes]", outputs: list[int]) -> None:
        deadline = time.monotonic() + self.timeout
        try:
            while process.returncode is None:
                if time.monotonic() > deadline:
                    raise CallError("failed", f"no reply in {self.timeout:g} s", "raise --timeout")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.02)
                if any(os.fstat(output).st_size > MAX_REPLY_BYTES for output in outputs):
                    raise CallError("failed", "the command's output is over the limit of 8 MB")
        finally:
            end(process)


def end(process: "subprocess.Popen[bytes]") -> None:
    """With all that it started, where the system has process groups."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
    process.wait()
    RUNNING.discard(process)


@atexit.register
def end_all() -> None:
    STARTING.acquire(timeout=5)
    for process in RUNNING.copy():
        end(process)


def reply_of(function: Callable[[Any], Any], argument: Any) -> Reply:
    """The function returns text, or a dict of `text` with any of USAGE and `tool_calls`."""
    started = time.monotonic()
    try:
        result = function(argument)
        if isinstance(result, Coroutine):
            import asyncio

            result = asyncio.run(result)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Also SystemExit, and asyncio's CancelledError.
        ours = isinstance(error, CallError) and error.kind == "failed"
        raise CallError("failed", str(error) if ours else describe_error(error)) from None
    if said := dig(result, "error"):
        raise CallError("failed", as_text(said))
    text = result if isinstance(result, str) else dig(result, "text")
    if not isinstance(text, str):
        fix = 'return a string, or {"text": ..., "input_tokens": ..., "output_tokens": ...}'
        raise CallError("failed", f"the function returned {type(result).__name__}, not text", fix)
    sent, received, cost = (amount(dig(result, key)) for key in USAGE)
    calls = tool_calls([dig(c, "function") or c for c in children(dig(result, "tool_calls"))])
    latency = round(time.monotonic() - started, 4)
    return Reply(text, "ok", None, latency, sent, received, cost, tool_calls=calls)


def own_score(name: str, function: Function | None, attempt: Attempt) -> Mark:
    """The user's function. Its results go in the log, so that `report` need not run it."""
    if attempt.answer is None:
        return Mark(0.0, "no_answer", checks={OTHERS: 0.0})
    key = digest([name, own_key(attempt.key), attempt.case.fields, attempt.answer])
    result = attempt.store.reply(key)
    if function:
        before, result = replace(result, origin=None), run_function(function, attempt)
        if as_json(result) != as_json(before):
            said = {"score": result.score, "checks": result.checks, "error": result.error}
            attempt.store.append({"type": "score", "key": key, **said})
    if result.score is None:
        error = result.error or f"the log has no score from {name}; name it again, as in the run"
        return Mark(None, "scorer_error", error, {OTHERS: None})
    return Mark(result.score, checks=result.checks)


def run_function(function: Function, attempt: Attempt) -> Reply:
    # Columns also go by their plain names, so that `Expected` is found as case["expected"].
    case = {plain_name(name): value for name, value in attempt.case.fields.items()}
    try:
        result = function(attempt.answer or "", case | attempt.case.fields)
        scores = dict(result) if isinstance(result, Mapping) and result else {OTHERS: result}
        if any(isinstance(score, str | None) or not 0 <= score <= 1 for score in scores.values()):
            raise ValueError(f"the scorer returned {result!r}, not a bool or a number from 0 to 1")
        checks = {str(name): float(score) for name, score in scores.items()}
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Reply(error=describe_error(error))
    return Reply(score=next(iter(checks.values())), checks=None if OTHERS in checks else checks)
