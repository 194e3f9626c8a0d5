"""What the commands share: their arguments or experiment file, the report, and how they end."""

import gc
import io
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import chdir, redirect_stdout, suppress
from glob import glob
from pathlib import Path
from typing import Any

from abkit.cli.flags import Flags, Groups, Output, Parser, all_flags
from abkit.console import HOME, note, shell_words, visible, write_safely
from abkit.errors import InputError, Problems, extra
from abkit.inputs.options import named_values, own
from abkit.inputs.tables import read_toml
from abkit.inputs.variants import WORDING, Prompt, Prompts, located, make_variant, read_wording
from abkit.jsondata import Json, children, picked
from abkit.models.model import CallError
from abkit.models.request import FAMILIES, is_configured
from abkit.pipeline.launch import DryRun
from abkit.redact import environment_secrets, public_url, redact, variable
from abkit.reports.report import Result, target_of, writer, written
from abkit.running.log import RunLog
from abkit.scoring.expected import NO_KEY
from abkit.text import nearest, plain_name

# Beside the flags: what all the prompts share, and a log to replay if no model is configured.
OTHER_KEYS = "cases prompts system replace_system reasoning_effort schema params version recording"
PATHS = ("cases", "log", "reuse", "output", "recording")
PATHS_OR_TEXT = ("rubric", "labels", "tools", "schema")
Experiment = tuple[Any, Any, Json]  # The cases, the prompts and the options.
STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


def read_experiment(path: Path, declared: Flags, flags: Json) -> Experiment:
    """The flags win over the file."""
    options: Json = {}
    known = [*declared, *OTHER_KEYS.split(), *(["checks"] if "check" in declared else [])]

    def read(key: str, value: Any) -> None:
        if key not in known:
            raise InputError(f"{path}: unknown key {key!r}; {nearest(key, known)}")
        if key in declared:
            declared[key].check(f"{path}: {key}", value)
        if key in ("check", "checks"):
            checks = named_values(f"{path}: {key}", value, "NAME=HOW")
            key, value = "check", options.get("check", {}) | checks
        options[key] = value

    bad, given = Problems(), read_toml(path)
    # In TOML, a line at the end of the file belongs to the last table.
    tables = [given.get("prompts"), *children(given.get("checks"))]
    for key in (key for table in tables if isinstance(table, dict) for key in table):
        if key in declared and key not in ("score", "expected", "extract", "json_key", "baseline"):
            bad.add(f"{path}: {key} stands inside a [table]; move it above the first one")
    for key, value in given.items():
        bad.attempt(read, plain_name(key), value)
    if not bad.lines and not (isinstance(options.get("cases"), str) and options.get("prompts")):
        bad.add(f'{path}: an experiment needs cases = "cases.csv" and prompts = ["a.txt", "b.txt"]')
    bad.raise_any()
    options = {key: beside(path.parent, key, value) for key, value in options.items()}
    if "check" in flags and "check" in options:
        flags["check"] = options["check"] | named_values("--check", flags["check"], "NAME=HOW")
    return options.pop("cases"), prompts_in(path, options.pop("prompts")), options | flags


def beside(folder: Path, key: str, value: Any) -> Any:
    """The value, with each path in it taken from the experiment's folder."""
    if key == "check":
        checks = {name: c if isinstance(c, dict) else {"score": c} for name, c in value.items()}
        return {name: {k: beside(folder, k, v) for k, v in c.items()} for name, c in checks.items()}
    if key in PATHS:
        many = isinstance(value, list) and key == "reuse"
        return [folder / str(item) for item in value] if many else folder / str(value)
    if not isinstance(value, str):
        return value
    if key in WORDING:
        return read_wording(value, key, folder)
    if key in ("score", "how") and not value.startswith(("matches:", "lacks:")):
        return re.sub(r"[^*+]+\.py(?=:\w)", lambda file: str(folder / file[0].strip()), value)
    return str(folder / value) if key in PATHS_OR_TEXT and os.path.isfile(folder / value) else value


def prompts_in(path: Path, given: Any) -> Prompts:
    """A list, or a table by name. Each is a file, a template or a table of settings."""

    def one(name: str, prompt: Any) -> Prompt:
        if isinstance(prompt, dict):
            return make_variant(str(prompt.pop("name", name)), prompt, path.parent)
        if not isinstance(prompt, str):
            raise InputError("each prompt is a file, a template or a table of settings")
        return located(prompt, path.parent)

    try:
        if isinstance(given, Mapping):
            return {name: one(name, prompt) for name, prompt in given.items()}
        listed = given if isinstance(given, list) else [given]
        return [one(chr(ord("A") + n % 26), prompt) for n, prompt in enumerate(listed)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def replayed(options: Json) -> Json:
    """An experiment with a recording calls a model if one is named, and else replays that."""
    recording = options.pop("recording", None)
    if not recording or is_configured(options):
        return options
    for url, model, _ in (family for family in FAMILIES if variable(family[0])):
        note(f"To use your own model at {url}, set {model} or pass --model NAME.")
    variant = RunLog(recording, write=False).spec().variants[0]
    return options | picked(variant, "model base_url") | {"recording": recording}


def arguments_of(cases: Any, prompts: Prompts | None, options: Json, groups: Groups) -> Experiment:
    """A Python call's cases, prompts and options, which an experiment file may give."""
    inputs = [cases if isinstance(cases, str | Path) else None, prompts]
    options = {"check" if k == "checks" else k: v for k, v in options.items() if v is not None}
    if prompts is None:
        if not str(cases).lower().endswith(".toml"):
            raise InputError("give the cases and the prompts, or an experiment file")
        cases, prompts, options = read_experiment(Path(cases), all_flags(groups), options)
        options = replayed(options)
    return cases, prompts, options | {"output": target_of(options, inputs)}


def example_file(name: str) -> Path:
    if HOME.is_file():
        return Path(extra("bundle", "the example").unpacked_fixtures(), name)
    # An install renames the folder, so that nothing generic lands in site-packages.
    for folder in (HOME / "prompt_ab_fixtures", HOME / "fixtures"):
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"the built-in example needs {folder}; copy it beside the scripts")


def as_typed(argv: list[str], flag: str, value: str) -> str:
    """The user's command without its keys, and with this flag. A log that it names stays."""
    start = len(sys.orig_argv) - len(argv)  # What came before: Python, its flags and the script.
    program = sys.orig_argv[:start] if sys.orig_argv[start:] == argv else sys.argv[:1]
    words = [public_url(w) if re.match(r"(--[\w-]+=)?https?://\S+$", w) else w for w in argv]
    if flag != "--log" or not any(word.partition("=")[0] == flag for word in argv):
        words += [flag, value]
    # The variables of --api-key-env and --header.
    named = [os.environ.get(word.rpartition("=")[2], "") for word in argv]
    keys = environment_secrets() + [key for key in named if len(key) >= 8]
    return redact(shell_words(program + words), keys)


class Command:
    """Runs a command, and turns each way that it can end into a line and an exit status."""

    def __init__(self, argv: list[str] | None) -> None:
        self.argv = sys.argv[1:] if argv is None else argv
        if argv is None:  # We are the program, so nothing that is loaded by now will be garbage.
            gc.freeze()
        self.stdout = sys.stdout
        self.wishes: Json = {}  # The options that are about the report.
        self.log: str | None = None
        self.target: Path | None = None
        self.interrupted = self.ending = False

    def parse(self, parser: Parser, skip: int = 0, globs: bool = False) -> tuple[list[str], Json]:
        with redirect_stdout(self.stdout):
            files, options = parser.options(self.argv[skip:])
        if globs:  # Windows leaves runs/*.jsonl to us.
            files = [n for f in files for n in (not os.path.exists(f) and sorted(glob(f))) or [f]]
        return files, self.for_work(options, files)

    def for_work(self, options: Json, inputs: list[Any]) -> Json:
        """Take the options that are about the report, and leave the rest."""
        self.wishes = {name: options.pop(name) for name in own(Output, options)} | self.wishes
        self.target = target_of(options | self.wishes, inputs)
        writer(self.wishes.get("format", "text"), self.wishes.get("details"))
        return options

    def experiment(self, parser: Parser, files: list[str], flags: Json, tool: str) -> Experiment:
        """The cases, prompts and options of a run, from its arguments or its experiment file."""
        prompts: Any = files[1:]
        cases, options = files[0], flags
        if cases.lower().endswith(".toml"):
            if prompts:
                parser.error(f"{cases} names its own prompts; add others to it, not after it")
            cases, prompts, options = read_experiment(Path(cases), parser.declared, flags)
            options = self.for_work(options, files)
        elif not prompts:
            parser.error("give a case file and at least one prompt, or an experiment file")
        if "recording" in (options := replayed(options)):
            if self.wishes.get("format") in ("json", "csv"):  # The others say so in their text.
                note("Replaying a recording of a real model, since none is configured.")
        elif not options.get("dry_run"):  # Named now, so that any stop can say how to continue.
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{tool}-{os.urandom(2).hex()}.jsonl"
            self.log = str(options.setdefault("log", Path("runs", name)))
        return cases, prompts, options

    def run(self, action: Callable[["Command"], Result | None]) -> int:
        # One that is ignored, as under nohup, stays so. Only the main thread may listen.
        heard = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        heard = heard if threading.current_thread() is threading.main_thread() else []
        previous = {number: signal.signal(number, self.interrupt) for number in heard}
        thresholds = gc.get_threshold()
        gc.set_threshold(10_000)  # A run keeps most of what it makes, so collecting often is waste.
        try:
            # What the user's code prints is no part of the report, and it may change the folder.
            with redirect_stdout(sys.stderr), chdir(os.curdir):
                result = action(self)
            return self.show(result) if result else 0
        except BaseException as error:
            self.ending = True
            return self.failed(KeyboardInterrupt() if self.interrupted else error)
        finally:
            gc.set_threshold(*thresholds)
            for number, handler in previous.items():
                signal.signal(number, handler)

    def interrupt(self, *_: object) -> None:
        """It can land inside a lock's own code and come out as another error, so it is noted."""
        self.interrupted = True
        if not self.ending:
            raise KeyboardInterrupt

    def failed(self, error: BaseException) -> int:
        match error:
            case DryRun():
                write_safely(visible(f"{error}\n"), sys.stdout)
                return 0
            case InputError():
                way_in = as_typed(self.argv, "--score", "people")
                for line in str(error).split("\n"):
                    note(f"error: {line}: {way_in}" if line.endswith(NO_KEY) else f"error: {line}")
                return 2
            case CallError():
                path = Path(self.log or "")
                log = RunLog(path, write=False) if path.is_file() else None
                if not log or len(log.places) == len(log.failed):
                    self.log = None  # There is nothing to continue.
                return self.stopped(f"error: {error}.", 2)
            case BrokenPipeError():  # The reader, such as `head`, has seen enough.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return 141
            case OSError(filename=None):
                return self.stopped(f"Stopped: cannot write ({error.strerror}); make room.", 3)
            case OSError():
                return self.stopped(f"error: {error.filename}: {error.strerror}.", 2)
            case MemoryError():
                fix = "use fewer cases, or lower --concurrency"
                return self.stopped(f"error: there is not enough memory; {fix}.", 2)
            case KeyboardInterrupt():
                return self.stopped("Interrupted.", 130)
        raise error

    def show(self, result: Result) -> int:
        wishes = Output(**self.wishes)
        written(result, self.target)
        if wishes.format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # These are files, not screens.
        result.print_report(wishes.format, details=wishes.details)
        if wishes.output:
            note(f"Wrote {wishes.output}.")
        if self.log and ((run := result._found.run).calls.missing or run.stopped):
            missing = f"Scores missing: {run.calls.missing:,}."
            self.stopped(f"Stopped: {run.stopped}." if run.stopped else missing, 3)
        return result.exit_status()

    def stopped(self, message: str, status: int) -> int:
        message = visible(message).replace("\n", " ")
        if self.log:
            message += f" To continue: {visible(as_typed(self.argv, '--log', self.log))}"
        with suppress(OSError):  # The terminal may be gone.
            print(message, file=sys.stderr)
        return status
