"""What the commands share: naming the log, writing the report, stopping and exit statuses."""

import io
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from abkit.base.console import HOME, note, shell_words, visible, write_safely
from abkit.base.errors import InputError
from abkit.base.jsontext import Json
from abkit.base.options import own
from abkit.base.seams import extra
from abkit.base.secrets import environment_secrets, public_url, redact
from abkit.calls.endpoint import is_configured
from abkit.calls.reply import CallError
from abkit.cli.flags import Output, Parser
from abkit.cli.launch import DryRun
from abkit.reports.result import Result, writer
from abkit.running.log import RunLog
from abkit.running.logfile import log_kind, new_log_path

EXTENSIONS = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".json": "json",
    ".csv": "csv",
    ".txt": "text",
}


def example_file(name: str) -> Path:
    # An install renames the folder, so that nothing generic lands in site-packages.
    folders = [HOME / "prompt_ab_fixtures", HOME / "fixtures"]
    for folder in [extra("bundle.fixtures", "the example")()] if HOME.is_file() else folders:
        if (folder / name).is_file():
            return Path(folder, name)
    raise InputError(f"the built-in example needs {folders[1]}; copy it beside the scripts")


def resume_command(argv: list[str], log: str) -> str:
    start = len(sys.orig_argv) - len(argv)  # What came before: Python, its flags and the script.
    program = sys.orig_argv[:start] if sys.orig_argv[start:] == argv else sys.argv[:1]
    words = [public_url(w) if re.match(r"(--[\w-]+=)?https?://\S+$", w) else w for w in argv]
    if not any(word.partition("=")[0] == "--log" for word in argv):
        words += ["--log", log]
    named = [
        os.environ.get(word.rpartition("=")[2], "") for word in argv
    ]  # --api-key-env, --header
    keys = environment_secrets() + [key for key in named if len(key) >= 8]
    return redact(shell_words(program + words), keys)


def check_target(target: str | Path, kinds: Any, inputs: list[Any]) -> None:
    """A file that we are to write. It is checked before the run, so that no work is lost."""
    path = Path(target)
    if path.suffix.lower() not in kinds:
        raise InputError(f"{path}: the extension sets the format; use {', '.join(kinds)}")
    if any(
        os.path.realpath(path) == os.path.realpath(i) for i in inputs if isinstance(i, str | Path)
    ):
        raise InputError(f"{path} is an input of this command; name another file to write")
    if (
        path.is_dir()
        or not os.access(path if path.exists() else path.parent, os.W_OK)
        or not path.parent.is_dir()
    ):
        raise InputError(f"cannot write {path}; name a file in a folder that exists")
    if path.exists() and log_kind(path) in ("run", "live"):
        raise InputError(f"{path} is a log; name another file to write")


class Command:
    """Runs a command, and turns each way that it can end into a line and an exit status."""

    def __init__(self, argv: list[str] | None) -> None:
        self.argv = sys.argv[1:] if argv is None else argv
        self.stdout = sys.stdout
        self.wishes: Json = {}  # The options that are about the report.
        self.log: str | None = None

    def parse(self, parser: Parser, skip: int = 0) -> tuple[list[str], Json]:
        with redirect_stdout(self.stdout):
            files, options = parser.options(self.argv[skip:])
        return files, self.for_work(options, files)

    def for_work(self, options: Json, inputs: list[Any]) -> Json:
        """Take the options that are about the report, and leave the rest."""
        self.wishes = {name: options.pop(name) for name in own(Output, options)} | self.wishes
        if output := self.wishes.get("output"):
            check_target(output, EXTENSIONS, [*inputs, *options.values()])
            writer(EXTENSIONS[Path(output).suffix.lower()])
        writer(self.wishes.get("format", "text"))
        return options

    def experiment(
        self, parser: Parser, files: list[str], flags: Json, tool: str
    ) -> tuple[Any, Any, Json]:
        """The cases, prompts and options of a run, from its arguments or its experiment file."""
        prompts: Any = files[1:]
        cases, options = files[0], flags
        if cases.lower().endswith(".toml"):
            from abkit.cli.experiment import read_experiment

            if prompts:
                parser.error(f"{cases} names its own prompts; add others to it, not after it")
            cases, prompts, options = read_experiment(Path(cases), parser.declared, flags)
            options = self.for_work(
                options, [cases, *(prompts.values() if isinstance(prompts, dict) else prompts)]
            )
        elif not prompts:
            parser.error("give a case file and at least one prompt, or an experiment file")
        # A built-in example calls a model if one is configured, and else replays its recording.
        if (recording := options.pop("recording", None)) and not is_configured(options):
            variant = RunLog(recording, write=False).spec().variants[0]
            options |= {
                "model": variant.model,
                "base_url": variant.base_url,
                "recording": recording,
            }
            if self.wishes.get("format") in (
                "json",
                "csv",
            ):  # The other formats say so in their first line.
                note("Replaying a recording of a real model, since none is configured.")
        elif not options.get("dry_run"):  # Named now, so that any stop can say how to continue.
            self.log = str(options.setdefault("log", new_log_path(tool)))
        return cases, prompts, options

    def run(self, action: Callable[["Command"], Result | None]) -> int:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with redirect_stdout(
                sys.stderr
            ):  # What the user's code prints is no part of the report.
                result = action(self)
            return self.show(result) if result else 0
        except DryRun as dry_run:
            write_safely(visible(f"{dry_run}\n"), sys.stdout)
            return 0
        except InputError as error:
            for line in str(error).split("\n"):
                note(f"error: {line}")
            return 2
        except CallError as error:
            if self.log and not (
                os.path.exists(self.log) and RunLog(Path(self.log), write=False).has_replies
            ):
                self.log = None  # There is nothing to continue.
            return self.stopped(f"error: {error}.", 2)
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except OSError as error:
            if error.filename:
                return self.stopped(f"error: {error.filename}: {error.strerror}.", 2)
            return self.stopped(f"Stopped: cannot write ({error.strerror}); make room.", 3)
        except KeyboardInterrupt:
            return self.stopped("Interrupted.", 130)
        finally:
            signal.signal(signal.SIGTERM, previous)

    def show(self, result: Result) -> int:
        wishes = Output(**self.wishes)
        if wishes.output:
            with open(wishes.output, "w", encoding="utf-8", newline="") as file:
                result.print_report(EXTENSIONS[Path(wishes.output).suffix.lower()], file)
        if wishes.format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # These are files, not screens.
        result.print_report(wishes.format)
        if self.log and ((run := result._found.run).calls.missing or run.stopped):
            why = (
                f"Stopped: {run.stopped}."
                if run.stopped
                else f"Scores missing: {run.calls.missing:,}."
            )
            self.stopped(why, 3)
        return result.exit_status()

    def stopped(self, message: str, status: int) -> int:
        message = visible(message).replace("\n", " ")
        if self.log:
            message += f" To continue: {visible(resume_command(self.argv, self.log))}"
        print(message, file=sys.stderr)
        return status
