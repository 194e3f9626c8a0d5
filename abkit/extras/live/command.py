"""Does the prompt that won offline also win with real users?

  python ab_live.py runs/live-greeting.jsonl
  python ab_live.py host1.jsonl host2.jsonl -o report.html

Reports on the logs that ab_live.PromptExperiment writes. Logs of several hosts
merge. The verdict is per user, and stays valid however often you look.
"""

from pathlib import Path

from abkit.base.options import option
from abkit.base.records import frozen
from abkit.cli.command import Command
from abkit.cli.flags import Output, Parser, flags_of
from abkit.extras.live.report import live_result
from abkit.reports.result import Result
from abkit.running.rules import Rules


@frozen
class Choice:
    """Which experiment to report on."""

    experiment: str | None = option("NAME", "which one, if the logs hold several")


def report_command(command: Command) -> Result:
    deciding = flags_of(Rules, only="alpha margin ship_at")
    files_flags = flags_of(Choice, Output, without="details")
    groups = {"reading and writing": files_flags, "deciding": deciding}
    files, options = command.parse(parser := Parser("LOG... [flags]", __doc__, groups), globs=True)
    if not files:
        parser.error("give at least one log")
    name = options.pop("experiment", None)
    return live_result([Path(file) for file in files], name, Rules(**options))


def main(argv: list[str] | None = None) -> int:
    return Command(argv).run(report_command)
