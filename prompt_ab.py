#!/usr/bin/env python3
"""Does the reply still parse when the wording of the prompt changes?

  python prompt_ab.py                             the built-in example
  python prompt_ab.py --temperatures 0,0.7,1.2    which failure comes first
  python prompt_ab.py --reword 8                  how much mere layout matters
  python prompt_ab.py cases.csv a.txt b.txt --labels positive,negative,neutral
  python prompt_ab.py fixtures/wording.toml       an experiment file

A prompt is a contract with the code that reads its reply. This holds the inputs
still, changes the wording, and counts how often the contract breaks.
CASES is CSV, TSV, JSON Lines or JSON; its columns fill each {field}.
A PROMPT is a text file, a .toml file, or the template itself.
"""

# Part of prompt-ab. MIT licence.

import sys
from collections.abc import Sequence
from pathlib import Path

from abkit.cli.command import Command, Parser
from abkit.cli.subcommands import example_file
from abkit.inputs.cases import CaseSource, shuffled
from abkit.inputs.options import Sweep, flags_of, record_from
from abkit.jsondata import Json
from abkit.models.client import Prompts
from abkit.pipeline.launch import launch
from abkit.pipeline.load import load_sweep, paired
from abkit.pipeline.request import TESTER_FLAGS, read_options, request_for
from abkit.reports.document import Blocks
from abkit.reports.report import Report, RunReport, write_report
from abkit.tester.report import Sensitivity, sensitivity_json, sensitivity_of, wording_blocks
from paired_harness import weigh

__all__ = ["main", "measure"]


def measure(
    cases: CaseSource,
    prompts: Prompts | None = None,
    labels: str | Path | Sequence[str] | None = None,
    model: object = None,
    **options: object,
) -> Report:
    """Count how often each prompt's reply is one of the labels. The options are the flags."""
    # 1. Read the cases, settle what a valid reply is, and vary the wording and the temperature.
    request = request_for(
        cases, prompts, options | {"labels": labels, "model": model}, TESTER_FLAGS
    )
    sweep = record_from(Sweep, request.given)
    others = {name: value for name, value in request.given.items() if name not in flags_of(Sweep)}
    chosen = read_options(others, TESTER_FLAGS)
    draft, conditions = load_sweep(request, chosen, sweep)

    # 2. Shuffle, and pair: every condition answers the same cases.
    order = shuffled(
        draft.experiment.cases, chosen.calls.seed, chosen.rules.unit, chosen.calls.limit
    )
    job = paired(draft, order)

    # 3. Call, score each reply as strictly as a program would read it, and weigh each wording
    # against the first, in the same steps as the harness.
    with launch(job, chosen) as (run, scorer):
        result = weigh(run, scorer, sweep)
    report = Measurement(sensitivity_of(result, conditions, labels_given=sweep.labels is not None))
    write_report(report, request.output)
    return report


class Measurement(RunReport):
    """The report that `measure` returns."""

    def __init__(self, found: Sensitivity) -> None:
        super().__init__(found.result)
        self._found = found

    def to_dict(self) -> Json:
        """Return what --format json prints."""
        return sensitivity_json(self._found)

    def _blocks(self, full: bool) -> Blocks:
        return wording_blocks(self._found, full)


# The command line


def measure_command(command: Command) -> Report:
    common = "model base_url labels temperatures reword max_tokens limit min_valid output dry_run"
    parser = Parser("[CASES PROMPT...] [flags]", __doc__, TESTER_FLAGS, common)
    files, flags = command.parse(parser)
    if files and files[0] in ("run", "report", "plan"):
        parser.error(f"leave out {files[0]!r}; to report again, repeat the command with its --log")
    given = files or [str(example_file("wording.toml"))]
    request = command.request(parser, given, flags, "wording")
    prompts = request.prompts
    if not files and "reword" in flags and isinstance(prompts, list):
        prompts = prompts[:1]  # The built-in example rewords its first prompt.
    return measure(request.cases, prompts, **request.given)


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return Command("prompt_ab.py", argv).run(measure_command)


if __name__ == "__main__":
    sys.exit(main())
