#!/usr/bin/env python3
"""Is the new prompt really better, and should it ship?

  python paired_harness.py                              the built-in example
  python paired_harness.py run cases.csv old.txt new.txt
  python paired_harness.py run cases.csv 'Q: {question}' 'Be brief: {question}'
  python paired_harness.py run fixtures/extractor.toml  an experiment file
  python paired_harness.py report runs/LOG.jsonl        weigh results again
  python paired_harness.py rate runs/LOG.jsonl          rate replies, blind
  python paired_harness.py plan --effect 10             how many cases it takes
  python paired_harness.py bundle                       the kit as one file

Every prompt answers the same cases, in random order. The first is the baseline.
CASES is CSV, TSV, JSON Lines or JSON; its columns fill each {field}.
A PROMPT is a text file, a .toml file, the template itself, or FILE.py:FUNCTION.
"""

# Part of prompt-ab. MIT licence.

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from abkit.analysis.examples import case_view
from abkit.analysis.pairing import Rate
from abkit.analysis.result import Findings, chosen_among, conclude
from abkit.analysis.stopping import Weighing, weigh
from abkit.cli.command import Command, arguments_of, example_file
from abkit.cli.flags import HARNESS_FLAGS, Parser, read_options
from abkit.errors import extra
from abkit.inputs.cases import CaseSource, shuffled
from abkit.inputs.variants import Prompts, Variant
from abkit.jsondata import Json, as_json
from abkit.pipeline.launch import launch
from abkit.pipeline.load import paired
from abkit.pipeline.reread import read_run, report_command, reread
from abkit.reports.comparison import comparison_report
from abkit.reports.report import Result, target_of, written
from abkit.scoring.pipeline import Scorer
from abkit.scoring.table import Scorecard, mean
from abkit.stats import paired_interval, paired_t, wilson

__all__ = ["Comparison", "compare", "main", "report"]


def compare(
    cases: CaseSource,
    variants: "Prompts | None" = None,
    model: Any = None,
    score: Any = None,
    **options: Any,
) -> "Comparison":
    """Run every variant on the same cases, and compare each with the baseline.

    `model` is a Client, a model's name, a function from prompt to text, or an object with
    `generate(prompt)`. `score` is "exact" unless given. The options are the flags of `run`, with
    underscores. With no variants, `cases` is an experiment file.
    """
    # 1. Read. Everything that can be wrong with the input is found before the first paid call.
    options |= {"model": model, "score": score}
    cases, variants, options = arguments_of(cases, variants, options, HARNESS_FLAGS)
    output, given = options.pop("output"), read_options(options, HARNESS_FLAGS)
    spec, models = read_run(cases, variants, given)

    # 2. Shuffle, so that wherever the run stops, the cases so far are a fair sample.
    order = shuffled(spec.cases, spec.seed, spec.rules.unit, given.calls.limit)

    # 3. Pair. Every variant answers every case, so that a hard case is hard for them all.
    spec, answering = paired(spec, order, models)

    # 4. Call. The calls go on in other threads, and each reply goes to the log.
    # 5. Weigh. Each reply is scored, and each case's difference is added to the sums.
    with launch(spec, [answering, *Scorer(spec).sources], given.calls) as run:
        return written(decide(weigh(run)), output)


def decide(weighing: Weighing) -> "Comparison":
    card, rates, contrasts = weighing.card, {}, []

    # 6. Each variant's own rate, with Wilson's interval.
    for name in card.spec.names:
        scores = card.means(name)
        if scores:
            rates[name] = Rate(mean(scores), *wilson(sum(scores), len(scores), card.rules.alpha))

    # 7. Each variant against the baseline: the paired interval of the difference, and t.
    for contest in weighing.contests:
        interval, t_test = paired_interval(contest.whole, contest.level), paired_t(contest.whole)
        contrasts.append(contest.contrast_from(interval, t_test))

    # 8. Decide. A variant ships if its interval lies above zero, and no doubt holds it.
    found = conclude(weighing, rates, contrasts)
    return Comparison(found, partial(comparison_report, found, card), card)


def report(file: str | Path | Sequence[str | Path], **options: Any) -> "Comparison":
    """Weigh a run log again, or several with `pair=True`, or another tool's results.

    The log's own settings, bar its gates, hold unless an option replaces them. Nothing is
    called, unless the options name a judge.
    """
    files = [file] if isinstance(file, str | Path) else list(file)
    output = target_of(options, files)
    with reread(files, options) as run:
        return written(decide(weigh(run)), output)


@dataclass(repr=False)
class Comparison(Result):
    """What `compare` and `report` return."""

    _rows: Scorecard

    def winner(self) -> str | None:
        """The variant shown to gain most, or the baseline if all others are shown to be worse.

        With a goal it is the one that ships and saves most. A result that is in doubt has no
        winner. Whether to ship is `ship`, in `to_dict()`.
        """
        found: Findings = self._found
        if found.rules.saves:
            chosen = chosen_among(found.comparisons, None)
            return chosen.contrast.variant if chosen else None
        sound = [d.contrast for d in found.comparisons if not d.in_doubt]
        better = [c for c in sound if c.verdict == "better" and c.stopped != "dropped"]
        if better:
            return max(better, key=lambda c: (c.variant == found.best, c.difference)).variant
        beaten = [c for c in sound if c.verdict == "worse"]
        return beaten[0].baseline if beaten and len(beaten) == len(found.comparisons) else None

    def winning_variant(self) -> Variant | None:
        name = self.winner()
        return self._rows.spec.variant(name) if name else None

    def all_scores(self) -> dict[str, float | None]:
        """Each variant's mean score."""
        return {variant.name: as_json(variant.rate.mean) for variant in self._found.variants}

    def cases(self) -> list[Json]:
        """Each case with its scores, its replies and its best variant."""
        return [as_json(case_view(self._rows, n)) for n in range(self._rows.length)]


# The command line


def run_command(command: Command) -> Result:
    common = "model base_url expected score check max_tokens limit stop_early output details"
    common += " dry_run"
    parser = Parser("run CASES PROMPT... [flags]", __doc__, HARNESS_FLAGS, common)
    own_files = command.argv[:1] == ["run"]
    files, flags = command.parse(parser, skip=own_files)
    if files and not own_files:
        parser.error(f"unknown command {files[0]!r}: start with run, report, rate, plan or bundle")
    if own_files and not files:
        parser.error("run takes a case file and the prompts, or an experiment file")
    files = files or [str(example_file("classifier.toml"))]
    cases, prompts, options = command.experiment(parser, files, flags, "harness")
    return compare(cases, prompts, **options)


def main(argv: list[str] | None = None) -> int:
    def chosen(command: Command) -> Any:
        name = "".join(command.argv[:1])
        if name == "rate":
            return extra("judge.rate", name)(command)
        if name == "plan":
            return extra("plan", name).plan_command(report, command)
        if name == "bundle":
            return extra("bundle", name).bundle_command(command)
        return report_command(report, command) if name == "report" else run_command(command)

    return Command(argv).run(chosen)


if __name__ == "__main__":
    sys.exit(main())
