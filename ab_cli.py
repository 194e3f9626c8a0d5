"""What the commands share: flags, the built-in examples' set-up, stopping and exit statuses."""

import argparse
import io
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ab_console import note, visible, write_safely
from ab_endpoint import environment_secrets, is_configured, public_url, redact
from ab_input import InputError, Json
from ab_output import FORMATS, Result
from ab_run import DryRun, recorded_settings
from ab_runlog import VERSION, RunLog, new_log_path
from ab_verdict import GATES
from ab_wire import CallError

__all__: list[str] = []

# An install renames the folder, so that nothing generic lands in site-packages.
INSTALLED_FIXTURES = Path(__file__).with_name("prompt_ab_fixtures")
FIXTURES = (
    INSTALLED_FIXTURES if INSTALLED_FIXTURES.is_dir() else Path(__file__).with_name("fixtures")
)

# Each flag: its type or its choices, its placeholder, and its line of help.
FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "base-url": (str, "URL", "the server; else LLM_ENDPOINT, MC_BASE_URL or OPENAI_BASE_URL"),
    "model": (str, "NAME", "the model; else LLM_MODEL, MC_MODEL or OPENAI_MODEL"),
    "api-key-env": (str, "NAME", "the variable with the key (with --base-url: LLM_API_KEY)"),
    "api-key-header": (str, "NAME", "the header for the key, if the server has its own"),
    "api": (("chat", "responses"), None, "which API to call (chat)"),
    "temperature": (float, "T", "the sampling temperature (0)"),
    "max-tokens": (int, "N", "the longest reply"),
    "price": (str, "IN,OUT", "the price of a million tokens"),
    "concurrency": (int, "N", "calls in flight (4)"),
    "repeats": (int, "N", "calls for each case and prompt (1)"),
    "seed": (int, "N", "the seed of the shuffle (0)"),
    "limit": (int, "N", "use a random N of the cases"),
    "timeout": (float, "SECONDS", "the longest that one call may take (120)"),
    "retries": (int, "N", "further tries of a call that fails (4)"),
    "rpm": (float, "N", "the most requests a minute"),
    "max-calls": (int, "N", "stop, ready to resume, within N requests"),
    "log": (str, "FILE", "the log; calls already in it are reused (a new file in runs/)"),
    "dry-run": (bool, None, "show one filled prompt for each variant, and stop"),
    "expected": (str, "COLUMN", "the column of right answers (expected)"),
    "encoding": (str, "NAME", "the encoding of the table (UTF-8)"),
    "score": (str, "HOW", "exact (the default), contains, number, regex, json, f1, judge, "
              "FILE.py:FUNCTION, or a blend such as '0.7*judge+0.3*f1'"),
    "extract": (str, "REGEX", "score only group 1 of the last match"),
    "json-key": (str, "KEY", "score only this field of a JSON reply"),
    "criteria": (str, "A,B", "what is rated (relevance,clarity,completeness,tone)"),
    "rubric": (str, "TEXT", "guidance for the judge, or a file of it"),
    "judge-model": (str, "NAME", "the judge (the model under test)"),
    "judge-base-url": (str, "URL", "the judge's own server"),
    "judge-api-key-env": (str, "NAME", "the variable with the judge's key"),
    "judge-max-tokens": (int, "N", "the judge's longest reply"),
    "judge-price": (str, "IN,OUT", "the price of a million of the judge's tokens"),
    "alpha": (float, "A", "the accepted chance of a false verdict (0.05)"),
    "margin": (float, "POINTS", "differences within this do not matter (5)"),
    "ship-at": (float, "POINTS", "the smallest gain worth shipping (5)"),
    "stop-early": (bool, None, "stop as soon as the answer is clear"),
    "fail-if": (GATES, None, "exit with 1 in this case"),
    "baseline": (str, "NAME", "the variant to compare with (the first)"),
    "by": (str, "COLUMN", "also compare within each group of cases"),
    "max-cost-increase": (float, "PCT", "hold a win that raises cost by more"),
    "max-tokens-increase": (float, "PCT", "hold a win that raises tokens by more"),
    "max-latency-increase": (float, "PCT", "hold a win that raises latency by more"),
    "effect": (float, "POINTS", "the difference to detect"),
    "cases": (int, "N", "or the reverse: what this many cases can detect"),
    "power": (float, "P", "the chance of detecting it (0.8)"),
    "variants": (int, "N", "prompts besides the baseline (1)"),
    "disagreement": (float, "SHARE", "cases that one prompt passes and the other fails (0.2)"),
    "pilot": (str, "LOG", "take disagreement, cost and time from this run"),
    "labels": (str, "A,B,C", "the valid labels, or a file of them (the expected answers)"),
    "temperatures": (str, "T,T", "run each prompt at each of these"),
    "reword": (int, "N", "add N rewordings of the one prompt"),
    "min-valid": (float, "PCT", "exit with 1 if a prompt's valid rate is lower"),
    "experiment": (str, "NAME", "which one, if the logs hold several"),
    "format": (FORMATS, None, "what to print (text)"),
}  # fmt: skip
CALL_GROUPS = {
    "model": "base-url model api-key-env api-key-header api temperature max-tokens price",
    "calls": "concurrency repeats seed limit timeout retries rpm max-calls log dry-run",
}
EXIT_STATUSES = """exit status: 0 done, 1 a gate failed, 2 bad usage, input or settings,
3 incomplete, 130 interrupted"""


class Parser(argparse.ArgumentParser):
    """Flags that were not given are left out, so defaults live with the code that uses them."""

    def __init__(self, usage: str, about: str | None, groups: dict[str, str]) -> None:
        super().__init__(
            usage=f"%(prog)s {usage}",
            description=about,
            epilog=EXIT_STATUSES,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 29, 80),
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # Or --api-key would pass for --api-key-env.
        )
        self.add_argument("files", nargs="*", default=[], help=argparse.SUPPRESS)
        self.add_argument("--version", action="version", version=f"prompt-ab {VERSION}")
        for title, names in groups.items():
            group = self.add_argument_group(title)
            for name in names.split():
                kind, placeholder, line = FLAGS[name]
                how: Json = {"choices" if isinstance(kind, tuple) else "type": kind}
                how = {"action": "store_true"} if kind is bool else how | {"metavar": placeholder}
                group.add_argument(f"--{name}", help=line, **how)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")

    def options(self, argv: list[str]) -> Json:
        known, unknown = self.parse_known_intermixed_args(argv)
        if unknown:  # Only the flag is repeated: what follows it may be a key.
            flag = next((word for word in unknown if word.startswith("-")), "").partition("=")[0]
            self.error(f"unknown flag {flag}" + " (keys are never flags)" * ("key" in flag))
        return vars(known)


def example_options(options: Json, recording: str, **settings: Any) -> Json:
    """A built-in example calls a model if one is configured, and else replays its recording."""
    if not FIXTURES.is_dir():
        raise InputError(f"the built-in example needs {FIXTURES}; copy it beside the scripts")
    if is_configured(options):
        return settings | options
    path = FIXTURES / "recordings" / recording
    return settings | options | recorded_settings(path) | {"recording": path}


def resume_command(argv: list[str], log: str) -> str:
    program = [sys.orig_argv[0], sys.argv[0]] if sys.argv[0].endswith(".py") else sys.argv[:1]
    words = [public_url(w) if re.match(r"(--[\w-]+=)?https?://\S+$", w) else w for w in argv]
    if not any(word.partition("=")[0] == "--log" for word in argv):
        words += ["--log", log]
    named = [os.environ.get(word.rpartition("=")[2], "") for word in argv]  # --api-key-env
    keys = environment_secrets() + [key for key in named if len(key) >= 8]
    return redact(shlex.join(program + words), keys)


class Command:
    """Runs a command, and turns each way that it can end into a line and an exit status."""

    def __init__(self, argv: list[str] | None) -> None:
        self.argv = sys.argv[1:] if argv is None else argv
        self.format = "text"
        self.log: str | None = None

    def parse(self, parser: Parser, skip: int = 0) -> tuple[list[str], Json]:
        options = parser.options(self.argv[skip:])
        self.format = options.pop("format", "text")
        return options.pop("files"), options

    def logged(self, options: Json, tool: str) -> Json:
        """Name the log before the run starts, so that any stop can say how to continue."""
        if "recording" in options:
            if self.format in ("json", "csv"):  # The other formats say so in their first line.
                note("Replaying a recording of a real model, since none is configured.")
        elif not options.get("dry_run"):
            self.log = options.setdefault("log", str(new_log_path(tool)))
        return options

    def run(self, action: Callable[["Command"], Result]) -> int:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return self.show(action)
        except InputError as error:
            note(f"error: {error}")
            return 2
        except CallError as error:
            if self.log and not RunLog(Path(self.log), write=False).holds_replies():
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

    def show(self, action: Callable[["Command"], Result]) -> int:
        try:
            result = action(self)
        except DryRun as dry_run:
            write_safely(visible(f"{dry_run}\n"), sys.stdout)
            return 0
        if self.format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # These are files, not screens.
        result.print_report(self.format)
        data = result._data
        if self.log and data["calls"]["missing"]:
            why = data["stopped"] and f"Stopped: {data['stopped']}."
            self.stopped(why or f"Scores missing: {data['calls']['missing']:,}.", 3)
        return result.exit_status()

    def stopped(self, message: str, status: int) -> int:
        message = visible(message).replace("\n", " ")
        if self.log:
            message += f" To continue: {visible(resume_command(self.argv, self.log))}"
        print(message, file=sys.stderr)
        return status
