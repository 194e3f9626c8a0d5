"""Parse a command's flags, run it, and end with a report or one line, and an exit status."""

import argparse
import io
import os
import re
import signal
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import NoReturn

from abkit import VERSION
from abkit.console import note, shell_words, visible, write_safely
from abkit.errors import InputError
from abkit.inputs.options import Flags, Option, Output, flag, given_for
from abkit.jsondata import Json
from abkit.models.reply import CallError
from abkit.pipeline.launch import DryRun
from abkit.pipeline.request import Groups, Request, all_flags, read_experiment
from abkit.redact import environment_secrets, public_url, redact
from abkit.reports.report import Report, target_of, write_report
from abkit.running.log import RunLog
from abkit.text import nearest

HELP_AT = 22  # The column where the words about a flag start.
ABOUT = """about:
  --help              the common flags
  --help-all          this page
  --version           the kit's version"""
EXIT_STATUSES = """exit status: 0 done, 1 a gate failed, 2 bad usage, input or settings,
3 incomplete, 130 interrupted"""

STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


class Parser(argparse.ArgumentParser):
    """Flags that were not given are left out, so defaults live with the code that uses them."""

    def __init__(self, usage: str, about: str | None, groups: Groups, common: str = "") -> None:
        super().__init__(
            usage=f"%(prog)s {usage}",
            description=about,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # Or --api-key would pass for --api-key-env.
            add_help=False,
        )
        self.declared = all_flags(groups)
        self.add_argument("files", nargs="*", default=[], help=argparse.SUPPRESS)
        self.groups, self.common = groups, common.split() or list(self.declared)
        for name, declared in self.declared.items():
            self.add_argument(*spellings(name), **argument(declared))
        self.add_argument("--version", action="version", version=f"prompt-ab {VERSION}")

    def help_page(self, in_full: bool) -> str:
        """Return the flags that most people need, on one screen, or all of them by group."""
        lines = [self.format_usage().rstrip(), "", (self.description or "").rstrip(), ""]
        if not in_full:
            lines += [
                line for name in self.common for line in flag_lines(name, self.declared[name])
            ]
            return "\n".join([*lines, "", "--help-all lists every flag, and the exit statuses."])
        for title, flags in self.groups.items():
            lines.append(f"{title}:")
            lines += [line for name in flags for line in flag_lines(name, flags[name])] + [""]
        return "\n".join([*lines, ABOUT, "", EXIT_STATUSES])

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")

    def options(self, argv: list[str]) -> tuple[list[str], Json]:
        """Split the arguments into files and flags."""
        if {"-h", "--help", "--help-all"}.intersection(argv):
            print(self.help_page(in_full="--help-all" in argv))
            self.exit()
        if "--version" in argv and len(argv) > 1:  # It would end a gate with 0, and run nothing.
            self.error("--version prints the kit's; set your code's as version = 2 in a TOML file")
        known, unknown = self.parse_known_intermixed_args(argv)
        if unknown:  # Only the flag is repeated: what follows it may be a key.
            wrong = next((word for word in unknown if word.startswith("-")), "").partition("=")[0]
            hint = nearest(wrong, map(flag, self.declared))
            hint = "keys are never flags" if "key" in wrong else hint
            self.error(f"unknown flag {wrong} ({hint})")
        given = vars(known)
        files = given.pop("files")
        for name, values in given.items():
            if self.declared[name].takes and not self.declared[name].many:
                given[name] = last_of(name, values)
        return files, given


def last_of(name: str, values: Sequence[object]) -> object:
    """Return the last value of a flag that takes one, and warn if it was given several."""
    if len(set(values)) > 1 and name != "base_url":  # A URL may hold a key.
        more = " For more than one score, use --check NAME=HOW." if name == "score" else ""
        last = "" if "key_env" in name else f", {values[-1]},"
        note(f"Warning: {flag(name)} was given more than once; the last{last} holds.{more}")
    return values[-1]


def spellings(name: str) -> list[str]:
    return ["-o", flag(name)] if name == "output" else [flag(name)]


def argument(declared: Option) -> Json:
    if not declared.takes:
        return {"action": "store_true"}
    if isinstance(declared.takes, tuple):
        return {"action": "append", "choices": declared.takes}
    return {"action": "append", "type": str if declared.low is None else type(declared.low)}


def flag_lines(name: str, declared: Option) -> list[str]:
    takes = "|".join(declared.takes) if isinstance(declared.takes, tuple) else declared.takes
    typed = f"  {', '.join(spellings(name))} {takes}".rstrip()
    default = f" ({declared.default})".replace(".0)", ")") if declared.default else ""
    lines = [" " * HELP_AT + line for line in textwrap.wrap(declared.help + default, 80 - HELP_AT)]
    if len(typed) + 2 > HELP_AT:
        return [typed, *lines]
    return [typed + lines[0][len(typed) :], *lines[1:]]


def as_words(given: Json, declared: Flags) -> list[str] | None:
    """Spell options as flags again, or return None if only an experiment file can hold them."""
    words = []
    for name, value in given.items():
        values = value if isinstance(value, list) else [value]
        if name not in declared or any(isinstance(item, dict) for item in values):
            return None
        if not declared[name].takes:
            words += [flag(name)] if value else []
            continue
        if not declared[name].many or any(isinstance(item, int | float) for item in values):
            values = [",".join(map(str, values))]
        for item in map(str, values):
            words += [f"{flag(name)}={item}"] if item.startswith("-") else [flag(name), item]
    return words


def expanded(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else sorted(glob(pattern)) or [pattern]


class Command:
    """Runs a command, and turns each way that it can end into a line and an exit status."""

    def __init__(self, script: str, argv: list[str] | None) -> None:
        self.script = script
        self.argv = sys.argv[1:] if argv is None else argv
        self.stdout = sys.stdout
        self.wishes: Json = {}  # The options that are about the report.
        self.log: str | None = None
        self.target: Path | None = None
        self.interrupted = self.ending = False

    def parse(self, parser: Parser, skip: int = 0, globs: bool = False) -> tuple[list[str], Json]:
        """Return the files and the flags, after the first `skip` words."""
        with redirect_stdout(self.stdout):
            files, flags = parser.options(self.argv[skip:])
        if globs:  # Windows leaves runs/*.jsonl to us.
            files = [name for pattern in files for name in expanded(pattern)]
        return files, self.for_work(flags, files)

    def for_work(self, given: Json, inputs: list[str]) -> Json:
        """Keep the options that are about the report, and give back the rest."""
        self.wishes = given_for(Output, given) | self.wishes
        rest = {name: value for name, value in given.items() if name not in self.wishes}
        self.target = target_of(self.wishes.get("output"), [inputs, rest])
        return rest

    def request(self, parser: Parser, files: list[str], flags: Json, tool: str) -> Request:
        """Gather a run's cases, prompts and options from its arguments or its experiment file."""
        request = Request(files[0], files[1:], flags)
        if files[0].lower().endswith(".toml"):
            if files[1:]:
                parser.error(f"{files[0]} names its own prompts; add others to it, not after it")
            request = read_experiment(Path(files[0]), parser.declared, flags)
        elif not files[1:]:
            parser.error("give a case file and at least one prompt, or an experiment file")
        given = self.for_work(request.given, files)
        if "recording" in given:
            if self.wishes.get("format") in ("json", "csv"):  # The others say so in their text.
                note("Replaying a recording of a real model, since none is configured.")
        elif not given.get("dry_run"):  # Named now, so that any stop can say how to continue.
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{tool}-{os.urandom(2).hex()}.jsonl"
            self.log = str(given.setdefault("log", Path("runs", name)))
        return replace(request, given=given)

    def spell(self, words: list[str]) -> str:
        """Spell a command of this program as the user started it, with no key in it."""
        start = len(sys.orig_argv) - len(self.argv)  # Before it: Python, its flags and the script.
        is_as_typed = sys.orig_argv[start:] == self.argv
        program = sys.orig_argv[:start] if is_as_typed else ["python", self.script]
        words = [public_url(w) if re.match(r"(--[\w-]+=)?https?://\S+$", w) else w for w in words]
        # The variables of --api-key-env and --header.
        named = [os.environ.get(word.rpartition("=")[2], "") for word in self.argv]
        keys = environment_secrets() + [key for key in named if len(key) >= 8]
        return redact(shell_words(program + words), keys)

    def with_same_log(self, words: list[str]) -> str:
        """Spell another command, which pays for no call that this one has made."""
        names_a_log = any(word.partition("=")[0] == "--log" for word in words)
        return self.spell(words if names_a_log else [*words, "--log", self.log or ""])

    def run(self, action: Callable[["Command"], Report | None]) -> int:
        """Run the action, show its report, and return the exit status."""
        # One that is ignored, as under nohup, stays so. Only the main thread may listen.
        heard = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        heard = heard if threading.current_thread() is threading.main_thread() else []
        previous = {number: signal.signal(number, self.interrupt) for number in heard}
        try:
            # What the user's code prints is no part of the report, and it may change the folder.
            with redirect_stdout(sys.stderr), chdir(os.curdir):
                report = action(self)
            return self.show(report) if report else 0
        except BaseException as error:
            self.ending = True
            return self.failed(KeyboardInterrupt() if self.interrupted else error)
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def interrupt(self, *_: object) -> None:
        """Note a signal, since inside a lock's own code it can come out as another error."""
        self.interrupted = True
        if not self.ending:
            raise KeyboardInterrupt

    def failed(self, error: BaseException) -> int:
        match error:
            case DryRun():
                write_safely(visible(f"{error}\n"), sys.stdout)
                return 0
            case InputError():
                for line in str(error).split("\n"):
                    note(f"error: {line}")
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

    def show(self, report: Report) -> int:
        wishes = Output(**self.wishes)
        write_report(report, self.target)
        if wishes.format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # These are files, not screens.
        report.print_report(wishes.format, details=wishes.details)
        if wishes.output:
            note(f"Wrote {wishes.output}.")
        if self.log and (unfinished := report._unfinished()):
            self.stopped(unfinished, 3)
        return report.exit_status()

    def stopped(self, message: str, status: int) -> int:
        message = visible(message).replace("\n", " ")
        if self.log:
            message += f" To continue: {visible(self.with_same_log(self.argv))}"
        with suppress(OSError):  # The terminal may be gone.
            print(message, file=sys.stderr)
        return status
