"""The `report` command."""

from collections.abc import Callable
from pathlib import Path

from abkit.base.options import Option
from abkit.base.seams import extra
from abkit.cli.command import Command
from abkit.cli.flags import MODEL_FLAGS, Output, Parser, flags_of
from abkit.cli.reread import are_logs
from abkit.reports.result import Result
from abkit.running.rules import CallOptions, Rules
from abkit.scoring.marking import JudgeOptions, ScoreOptions

# The script hands in its own `report`.
Report = Callable[..., Result]

REPORT = """Weigh results again. Nothing is called, unless you name a judge.

  python paired_harness.py report runs/LOG.jsonl -o report.html
  python paired_harness.py report results.json      from another tool
  python paired_harness.py report runs/*.jsonl      one dated line a run
  python paired_harness.py report runs/*.jsonl --pair

It reads logs, the files or folders of promptfoo, Inspect and
lm-evaluation-harness, and tables of id, variant, and either score or output and
expected. A log's own settings, bar its gates, hold unless a flag replaces them."""
READING = {"pair": Option(False, "", "compare the variants of all these logs, case by case")}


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
    history: Result = extra("imports.history", "a report on several logs")(files, report, options)
    return history
