"""The harness's commands other than `run` and `blame`."""

import atexit
import shutil
import tempfile
import zipapp
import zipfile
from collections.abc import Callable
from pathlib import Path

from abkit.cli.command import Command, Parser
from abkit.console import HOME, note, write_safely
from abkit.errors import InputError
from abkit.history import History
from abkit.holds.decision import Result
from abkit.inputs.options import (
    CallOptions,
    Option,
    Output,
    Rules,
    check_number,
    comma_list,
    flags_of,
    only,
    record_from,
    without,
)
from abkit.inputs.settings import MODEL_FLAGS
from abkit.jsondata import Json
from abkit.judge.rating import Rater
from abkit.pipeline.request import CALLS, REPORT_FLAGS, RULES, read_options
from abkit.pipeline.reread import are_logs, reread
from abkit.plan import Pilot, PlanOptions, PlanReport, pilot_from, plan_for
from abkit.reports.report import Report, check_target, replacing
from abkit.running.dispatch import Run
from abkit.running.log import RunLog
from abkit.scoring.table import Scorer

Weigh = Callable[[Run, Scorer], Result]

ABOUT_REPORT = """Weigh results again. Nothing is called, unless you name a judge.

  report runs/LOG.jsonl -o report.html
  report results.json      from another tool
  report runs/*.jsonl      one dated line a run
  report runs/*.jsonl --pair

It reads logs, the files or folders of promptfoo, Inspect and
lm-evaluation-harness, and tables of id, variant, and either score or output and
expected. A log's own settings, bar its gates, hold unless a flag replaces them."""

ABOUT_BLAME = """Which edit did it?

  blame cases.csv old.txt new.txt
  blame cases.csv git:main:prompt.txt prompt.txt

It compares the two prompts, and then puts mixes of their edits to the cases
whose score changed. With the --log of a run, it pays only for the mixes."""

ABOUT_PLAN = """How many cases does it take, and how many calls and days?

  plan --effect 10
  plan --cases 50
  plan --effect 5 --pilot runs/LOG.jsonl
  plan --fail-if unproven  to pass a gate unchanged
  plan --goal cost         to switch to an equal model"""
PLAN_FLAGS = {
    "the question": flags_of(PlanOptions),
    "the run": only(RULES, "alpha", "stop_early", "pick_best", "fail_if", "goal", "margin", "unit")
    | only(CALLS, "concurrency", "rpm")
    | only(MODEL_FLAGS, "price"),
    "output": without(flags_of(Output), "details"),
}

ABOUT_RATE = """Rate pairs whose replies differ, blind. `report` then gives people's verdict.

  rate runs/LOG.jsonl
  rate runs/LOG.jsonl --page rate.html
  rate runs/LOG.jsonl --from ratings.csv

Each rating is saved at once, so you can quit and come back."""
RATING = {
    "page": Option("FILE.html", "write a page on which someone else can rate"),
    "from": Option("FILE.csv", "read that page's download"),
    "correct": Option("", "let the download replace earlier ratings"),
    "limit": Option("N", "how many pairs to rate in all (30)", 1),
    "judge_sees": Option("A,B", "the columns to show (those that the judge sees)"),
}

NAME = "prompt-ab.pyz"
MODULES = "paired_harness prompt_ab ab_client ab_input ab_live"
ABOUT_BUNDLE = f"""Write the whole kit as {NAME}, in the current folder.

  python {NAME} run cases.csv old.txt new.txt   the harness
  python {NAME} wording cases.csv a.txt b.txt   the tester
  python {NAME} live runs/live-greeting.jsonl   the live report"""
# Not zipapp's own, which drops the exit status.
MAIN = """\
import importlib
import sys

script = {"wording": "prompt_ab", "live": "ab_live"}.get("".join(sys.argv[1:2]))
module = importlib.import_module(script or "paired_harness")
sys.exit(module.main(sys.argv[2:] if script else sys.argv[1:]))
"""


def weighed(file: str, flags: Json, weigh: Weigh) -> Result:
    with reread([file], read_options(flags, REPORT_FLAGS)) as (run, scorer):
        return weigh(run, scorer)


def report_command(command: Command, report: Callable[..., Report], weigh: Weigh) -> Report:
    """Run `report`. Several logs give a history, unless they are to be paired."""
    common = "output baseline score check pair"
    parser = Parser("report FILE... [flags]", ABOUT_REPORT, REPORT_FLAGS, common)
    files, flags = command.parse(parser, skip=1, globs=True)
    if len(files) < 2 or flags.get("pair") or not are_logs(list(map(Path, files))):
        return report(files, **flags)
    return History(files, lambda file: weighed(file, flags, weigh))


def plan_command(command: Command, weigh: Weigh) -> Report:
    common = "effect cases power variants pilot max_calls stop_early"
    parser = Parser("plan [flags]", ABOUT_PLAN, PLAN_FLAGS, common)
    files, flags = command.parse(parser, skip=1)
    logs = [*files, flags["pilot"]] if "pilot" in flags else files
    if len(logs) > 1:
        parser.error("plan takes one pilot log")
    for name in ("power", "disagreement"):
        if 1 < flags.get(name, 0) <= 100:
            flags[name] /= 100
    question, pace = record_from(PlanOptions, flags), record_from(CallOptions, flags)
    rules, pilot = record_from(Rules, flags), Pilot()
    if logs:
        about_the_pilot = {"unit": flags.get("unit"), "price": flags.get("price")}
        pilot = pilot_from(weighed(logs[0], about_the_pilot, weigh))
    return PlanReport(plan_for(question, rules, pace, pilot))


def rate_command(command: Command, weigh: Weigh) -> None:
    pairs = only(RULES, "baseline", "unit") | only(CALLS, "encoding")
    parser = Parser("rate LOG [flags]", ABOUT_RATE, {"rating": RATING, "the pairs": pairs})
    files, flags = command.parse(parser, skip=1)
    page, download, corrects, size, sees = (flags.pop(name, None) for name in RATING)
    if not files or (page and download) or (len(files) > 1 and are_logs(list(map(Path, files)))):
        parser.error("rate takes one log or table, and at most one of --page and --from")
    check_number("--limit", size, 1)
    if page:
        check_target(page, (".html", ".htm"), files)
    with reread(files, read_options(flags, REPORT_FLAGS), to_rate=True) as (run, scorer):
        assert isinstance(run.store, RunLog)
        rater = Rater(weigh(run, scorer), run.store, comma_list(sees or ""))
        if page:
            rater.write_page(size, page)
            return
        if download:
            rater.read_download(download, bool(corrects))
        else:
            rater.ask(size, command.stdout)
        write_safely(rater.progress(), command.stdout)


def bundle_command(command: Command) -> None:
    parser = Parser("bundle", ABOUT_BUNDLE, {})
    files, _ = command.parse(parser, skip=1)
    if files or HOME.is_file():
        parser.error("bundle takes no arguments, and runs from a clone or an install")
    clutter = shutil.ignore_patterns("__pycache__", ".*", "runs")
    fixtures = example_file("classifier.toml").parent
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HOME / "abkit", Path(folder, "abkit"), ignore=clutter)
        shutil.copytree(fixtures, Path(folder, "fixtures"), ignore=clutter)
        for module in MODULES.split():
            shutil.copy(HOME / f"{module}.py", folder)
        Path(folder, "docs").mkdir()
        for name in ("LICENSE", "docs/one_page.py"):  # An install keeps these with its fixtures.
            shutil.copy(
                fixtures / name if (fixtures / name).exists() else HOME / name, Path(folder, name)
            )
        Path(folder, "__main__.py").write_text(MAIN, encoding="utf-8")
        with replacing(NAME) as draft:
            zipapp.create_archive(folder, draft, "/usr/bin/env python3", compressed=True)
    note(f"Wrote {NAME}. Copy it anywhere, and run: python {NAME}")


def example_file(name: str) -> Path:
    """Find one of the built-in examples, wherever this copy of the kit has them."""
    if HOME.is_file():
        return unpacked_fixtures() / name
    # An install renames the folder, so that nothing generic lands in site-packages.
    for folder in (HOME / "prompt_ab_fixtures", HOME / "fixtures"):
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"the built-in example needs {folder}; copy it beside the scripts")


def unpacked_fixtures() -> Path:
    """Take the built-in examples out of the bundle, since they are read as files."""
    folder = tempfile.mkdtemp(prefix="prompt-ab-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(HOME) as archive:
        archive.extractall(folder, [n for n in archive.namelist() if n.startswith("fixtures/")])
    return Path(folder, "fixtures")
