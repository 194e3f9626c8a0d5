"""What the commands share: naming the log, writing the report, stopping and exit statuses."""

import gc
import io
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from abkit.base.console import HOME, note, shell_words, visible, write_safely
from abkit.base.errors import InputError, extra
from abkit.base.options import own
from abkit.base.records import Json
from abkit.base.secrets import environment_secrets, public_url, redact
from abkit.calls.model import CallError
from abkit.cli.experiment import Experiment, read_experiment, replayed
from abkit.cli.flags import Output, Parser
from abkit.cli.launch import DryRun
from abkit.reports.result import Result, target_of, writer, written
from abkit.running.log import RunLog
from abkit.scoring.answers import NO_KEY

STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


def example_file(name: str) -> Path:
    # An install renames the folder, so that nothing generic lands in site-packages.
    folders = [HOME / "prompt_ab_fixtures", HOME / "fixtures"]
    for folder in [extra("bundle.fixtures", "the example")()] if HOME.is_file() else folders:
        if (folder / name).is_file():
            return Path(folder, name)
    raise InputError(f"the built-in example needs {folders[1]}; copy it beside the scripts")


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
        self.stdout = sys.stdout
        self.wishes: Json = {}  # The options that are about the report.
        self.log: str | None = None
        self.target: Path | None = None
        self.interrupted = self.ending = False

    def parse(self, parser: Parser, skip: int = 0, globs: bool = False) -> tuple[list[str], Json]:
        with redirect_stdout(self.stdout):
            files, options = parser.options(self.argv[skip:])
        if globs and not all(map(os.path.exists, files)):  # Windows leaves runs/*.jsonl to us.
            from glob import glob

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
        # One that is ignored, as under nohup, stays so.
        heard = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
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
                log = Path(self.log or "")
                if not (log.is_file() and RunLog(log, write=False).has_replies):
                    self.log = None  # There is nothing to continue.
                return self.stopped(f"error: {error}.", 2)
            case BrokenPipeError():  # The reader, such as `head`, has seen enough.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return 141
            case OSError(filename=None):
                return self.stopped(f"Stopped: cannot write ({error.strerror}); make room.", 3)
            case OSError():
                return self.stopped(f"error: {error.filename}: {error.strerror}.", 2)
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
