"""The harness's commands that make no run of their own: report, rate and plan."""

from collections.abc import Callable
from pathlib import Path

from abkit.analysis.contest import Contest
from abkit.analysis.scorecard import Scorecard
from abkit.base.console import write_safely
from abkit.base.options import Option, check_number, comma_list, take
from abkit.base.records import as_json
from abkit.cli.command import Command, check_target
from abkit.cli.flags import MODEL_FLAGS, Output, Parser, flags_of
from abkit.cli.reread import are_logs, reread
from abkit.extras.imports.history import history
from abkit.extras.plan import Question, plan
from abkit.reports.planning import history_report, plan_report
from abkit.reports.result import Result
from abkit.running.log import RunLog
from abkit.running.rules import CallOptions, Rules
from abkit.running.run import Run
from abkit.scoring.marking import JudgeOptions, ScoreOptions
from abkit.scoring.scorer import Scorer

# The script hands in its own `report` and `weigh`.
Report = Callable[..., Result]
Weigh = Callable[[Run, Scorer], tuple[Scorecard, list[Contest]]]

REPORT = """Weigh results again. Nothing is called, unless you name a judge.

  python paired_harness.py report runs/LOG.jsonl -o report.html
  python paired_harness.py report results.json      from another tool
  python paired_harness.py report runs/*.jsonl      one dated line a run
  python paired_harness.py report runs/*.jsonl --pair

It reads logs, the files or folders of promptfoo, Inspect and
lm-evaluation-harness, and tables of id, variant, and either score or output and
expected. A log's own settings, bar its gates, hold unless a flag replaces them."""
RATE = """Rate a random sample of pairs, blind. `report` then gives people's verdict.

  python paired_harness.py rate runs/LOG.jsonl
  python paired_harness.py rate runs/LOG.jsonl --page rate.html
  python paired_harness.py rate runs/LOG.jsonl --from ratings.csv

Each rating is saved at once, so you can quit and come back."""
PLAN = """How many cases does it take, and how many calls and days?

  python paired_harness.py plan --effect 10
  python paired_harness.py plan --cases 50
  python paired_harness.py plan --effect 5 --pilot runs/LOG.jsonl
  python paired_harness.py plan --fail-if unproven  to pass a gate unchanged"""
READING = {"pair": Option(False, "", "compare the variants of all these logs, case by case")}
RATING = {
    "page": Option(None, "FILE.html", "write a page on which someone else can rate"),
    "from": Option(None, "FILE.csv", "read that page's download"),
    "limit": Option(None, "N", "how many pairs to rate in all (30)", 1),
    "judge_sees": Option(None, "A,B", "the columns to show (those that the judge sees)"),
}


def report_command(report: Report, command: Command) -> Result:
    groups = {
        "reading": READING | flags_of(CallOptions, only="encoding seed"),
        "scoring": flags_of(ScoreOptions)
        | {name: MODEL_FLAGS[name] for name in ("json_key", "price")},
        "deciding": flags_of(Rules),
        "judging": flags_of(JudgeOptions)
        | {name: MODEL_FLAGS[name] for name in ("model", "base_url", "header")},
        "the judge's calls": flags_of(
            CallOptions, only="concurrency timeout retries rpm max_calls log"
        ),
        "output": flags_of(Output),
    }
    parser = Parser("report FILE... [flags]", REPORT, groups, "output baseline score check pair")
    files, options = command.parse(parser, skip=1)
    if not files:
        parser.error("report takes a run log or another tool's results")
    if len(files) == 1 or options.get("pair") or not are_logs(list(map(Path, files))):
        return report(files, **options)
    runs = [
        report(file, **options)._found
        for file in sorted(files, key=lambda f: Path(f).stat().st_mtime)
    ]
    found = history(sorted(runs, key=lambda run: run.run.date or ""))
    return Result(found, lambda: history_report(found), lambda: as_json(found.runs))


def rate_command(weigh: Weigh, command: Command) -> None:
    from abkit.extras.judge.rating import Ratings

    groups = {
        "rating": RATING,
        "the pairs": flags_of(Rules, CallOptions, only="baseline unit encoding"),
    }
    files, options = command.parse(parser := Parser("rate LOG [flags]", RATE, groups), skip=1)
    page, download, size, sees = (options.pop(name, None) for name in RATING)
    if not files or (page and download) or (len(files) > 1 and are_logs(list(map(Path, files)))):
        parser.error("rate takes one log or table, and at most one of --page and --from")
    check_number("--limit", size, 1)
    if page:
        check_target(page, (".html", ".htm"), files)
    with reread(files, options, rating=True) as (run, scorer):
        assert isinstance(run.store, RunLog)
        ratings = Ratings(*weigh(run, scorer), run.store, sees and comma_list(sees))
        if page:
            return ratings.write_page(size, page)
        ratings.read_download(download) if download else ratings.ask(size, command.stdout)
        write_safely(ratings.progress(), command.stdout)


def plan_command(report: Report, command: Command) -> Result:
    groups = {
        "the question": flags_of(Question),
        "the run": flags_of(
            Rules,
            CallOptions,
            only="alpha stop_early pick_best fail_if margin unit concurrency rpm",
        )
        | {"price": MODEL_FLAGS["price"]},
        "output": flags_of(Output),
    }
    files, options = command.parse(parser := Parser("plan [flags]", PLAN, groups), skip=1)
    if len(files) + ("pilot" in options) > 1:
        parser.error("plan takes one pilot log")
    question, rules, pace = (
        take(Question, options),
        take(Rules, options),
        take(CallOptions, options),
    )
    log = question.pilot or next(iter(files), None)
    found = plan(
        question, rules, pace, report(log, unit=rules.unit, **options)._found if log else None
    )
    return Result(found, lambda: plan_report(found), lambda: [as_json(found)])
