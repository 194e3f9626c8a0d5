#!/usr/bin/env python3
"""Is the new prompt really better, and should it ship?

  run cases.csv old.txt new.txt    compare prompts; the first is the baseline
  run experiment.toml              the same, from one file
  blame cases.csv old.txt new.txt  which edit did the harm
  report runs/LOG.jsonl            decide again, with no calls
  rate runs/LOG.jsonl              rate replies yourself, blind
  plan --effect 10                 how many cases it takes
  bundle                           write the kit as one file

With no arguments it shows an example. A prompt is a file or a template, and the
columns of the cases fill each {field} in it.
"""

# Part of prompt-ab. MIT licence.

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from abkit.analysis.difference import Pairings, Rate, difference_from
from abkit.analysis.failures import case_view
from abkit.blame.edits import edits_in, fault_with
from abkit.blame.effects import blamed
from abkit.blame.report import Keeper, blame_blocks, edits_json, offer_of_blame, what_was_kept
from abkit.cli.command import Command, Parser, as_words
from abkit.cli.subcommands import (
    ABOUT_BLAME,
    bundle_command,
    example_file,
    plan_command,
    rate_command,
    report_command,
)
from abkit.console import kit_command
from abkit.holds.decision import Result, decide, find_holds, result_of
from abkit.holds.hold import Hold, claim_of
from abkit.inputs.cases import CaseSource, shuffled
from abkit.inputs.options import Sweep
from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.models.client import Prompt, Prompts
from abkit.pipeline.launch import keeper_for, launch, result_without_calls, with_mixes
from abkit.pipeline.load import load_comparison, paired
from abkit.pipeline.request import (
    BLAME_FLAGS,
    HARNESS_FLAGS,
    REPORT_FLAGS,
    Request,
    read_options,
    request_for,
)
from abkit.pipeline.reread import BLAME, on_every_case, reread
from abkit.reports.as_json import as_json, case_json, comparison_json
from abkit.reports.comparison import comparison_blocks
from abkit.reports.document import Blocks
from abkit.reports.report import Report, RunReport, target_of, write_report
from abkit.running.dispatch import Run
from abkit.scoring.table import Scorer, ScoreTable, swap_for_own_scorer
from abkit.stats import mean, paired_interval, paired_t, wilson

__all__ = ["Comparison", "blame", "compare", "main", "report"]


def compare(
    cases: CaseSource,
    variants: Prompts | None = None,
    model: object = None,
    score: object = None,
    **options: object,
) -> "Comparison":
    """Run every variant on the same cases, and compare each with the baseline.

    `model` is a Client, a model's name, a function from prompt to text, or an object with
    `generate(prompt)`. `score` is "exact" unless given. The options are the flags of `run`, with
    underscores. With no variants, `cases` is an experiment file.
    """
    # 1. Read. Everything that can be wrong with the input is found before the first paid call.
    request = request_for(
        cases, variants, options | {"model": model, "score": score}, HARNESS_FLAGS
    )
    chosen = read_options(request.given, HARNESS_FLAGS)
    draft = load_comparison(request, chosen)

    # 2. Shuffle, so that wherever the run stops, the cases so far are a fair sample.
    order = shuffled(
        draft.experiment.cases, chosen.calls.seed, chosen.rules.unit, chosen.calls.limit
    )

    # 3. Pair. Every variant answers every case, so that a hard case is hard for them all.
    job = paired(draft, order)

    # 4. Call. The calls go on in other threads, and each reply goes to the log.
    result = result_without_calls(job)
    if result is None:
        with launch(job, chosen) as (run, scorer):
            result = weigh(run, scorer)
    comparison = Comparison(result)
    write_report(comparison, request.output)
    return comparison


def weigh(run: Run, scorer: Scorer, sweep: Sweep | None = None) -> Result:
    """Go from replies to a decision, whether they are being made or read from a log."""
    table = ScoreTable(scorer)
    pairings = Pairings(table)
    alpha = table.rules.alpha
    floor = sweep.min_valid if sweep else table.rules.min_score  # Only the tester has a sweep.

    # 5. Score each case as its replies come in, and add its difference to the sums.
    for unit in run.in_shuffled_order():
        table.add(unit, run.active)
        pairings.add(unit)
        run.drop(pairings.variants_to_stop())
    ending = run.finish()
    swap_for_own_scorer(table)

    # 6. Each variant's own rate, with Wilson's interval.
    rates = {}
    for name in table.columns:
        scores = table.means(name)
        rates[name] = (
            Rate(mean(scores), *wilson(sum(scores), len(scores), alpha)) if scores else Rate()
        )

    decisions = []
    for pairing in pairings.all:
        # 7. Each variant against the baseline. The verdict is read from this interval.
        interval = paired_interval(pairing.whole, pairing.level)
        difference = difference_from(pairing, interval, paired_t(pairing.whole))

        # 8. Decide. A variant ships if its interval lies above zero, and no doubt holds it.
        claim = claim_of(pairing, difference, floor)
        decisions.append(decide(claim, find_holds(claim)))
    return result_of(pairings, rates, decisions, ending, floor, on_every_prompt=bool(sweep))


def blame(
    cases: CaseSource, old: Prompt | None = None, new: Prompt | None = None, **options: object
) -> "Comparison":
    """Compare two prompts, and find which of the edits between them harm and which help.

    The options are those of `compare`, and `keep`: a file for the new prompt without its harmful
    edits. With no prompts, `cases` is an experiment file. `to_dict()` has the `edits`.
    """
    prompts = [prompt for prompt in (old, new) if prompt is not None]
    return blame_for(request_for(cases, prompts or None, options, BLAME_FLAGS))


def blame_for(request: Request) -> "Blame":
    chosen = on_every_case(read_options(request.given, BLAME_FLAGS))
    draft = load_comparison(request, chosen, for_blame=True)
    edits, keeper = edits_in(draft.experiment), keeper_for(request, chosen)
    order = shuffled(
        draft.experiment.cases, chosen.calls.seed, chosen.rules.unit, chosen.calls.limit
    )
    with launch(with_mixes(paired(draft, order), edits, draft.models), chosen) as (run, scorer):
        found = Blame(weigh(run, scorer), keeper)
    write_report(found, request.output)
    return found


def report(file: str | Path | Sequence[str | Path], **options: object) -> "Comparison":
    """Weigh a run log again, or several with `pair=True`, or another tool's results.

    The log's own settings, bar its gates, hold unless an option replaces them. Nothing is
    called, unless the options name a judge.
    """
    files = [file] if isinstance(file, str | Path) else list(file)
    chosen = read_options(options, HARNESS_FLAGS | REPORT_FLAGS)
    others = {name: value for name, value in chosen.named.items() if name != "output"}
    output = target_of(chosen.named.get("output"), [files, others])
    with reread(files, chosen) as (run, scorer):
        result = weigh(run, scorer)
        is_blame = result.experiment.tool == BLAME and not fault_with(result.experiment)
        comparison = Blame(result) if is_blame else Comparison(result)
    write_report(comparison, output)
    return comparison


class Comparison(RunReport):
    """The report that `compare` and `report` return."""

    # These are as the user would type them. Only the command line knows that.
    _next_command = _report_command = ""

    def _report_words(self) -> list[str]:
        """Return the arguments that weigh the same replies again, if they are in a log."""
        log, rules = self._result.table.store.path, self._result.rules
        gates = ["--fail-if", rules.fail_if] if rules.fail_if else []
        gates += ["--min-score", f"{rules.min_score:g}"] if rules.min_score else []
        return ["report", str(log), *gates] if log else []

    def winner(self) -> str | None:
        """Name the variant shown to gain most, or the baseline if all others are shown worse.

        With a goal it is the one that ships and saves most. If a hold doubts the scores, there
        is no winner. Whether to ship is `ship`, in each of the `comparisons` of `to_dict()`.
        """
        return self._result.winner()

    def winning_variant(self) -> Variant | None:
        """Return the winner, with its prompt and its settings."""
        name = self.winner()
        return self._result.experiment.variant(name) if name else None

    def all_scores(self) -> dict[str, float | None]:
        """Return each variant's mean score."""
        return {variant.name: as_json(variant.rate)["mean"] for variant in self._result.variants}

    def cases(self) -> list[Json]:
        """Return each case with its scores, its replies and its best variant."""
        table = self._result.table
        return [case_json(case_view(table, position)) for position in range(table.length)]

    def to_dict(self) -> Json:
        """Return what --format json prints."""
        return comparison_json(self._result)

    def _blocks(self, full: bool) -> Blocks:
        words = self._report_words()
        again = self._report_command or (kit_command(*words) if words else "")
        for block in comparison_blocks(self._result, full):
            yield block.with_command(again) if isinstance(block, Hold) else block
        log = (
            ["--reuse", str(self._result.table.store.path)] if self._result.table.store.path else []
        )
        generic = kit_command("blame", "CASES", "OLD", "NEW", *log)
        yield offer_of_blame(self._result, self._next_command or generic)


class Blame(Comparison):
    """The report that `blame` returns."""

    _next_step = "To compare it, run"

    def __init__(self, result: Result, keeper: Keeper | None = None) -> None:
        super().__init__(result)
        self._found = blamed(result, edits_in(result.experiment))
        self._keeper = keeper
        if keeper and self._found.has_harm:
            keeper.write(self._found.edits, self._found.harmless)

    def exit_status(self) -> int:
        return 3 if self._found.is_incomplete else super().exit_status()

    def to_dict(self) -> Json:
        """Return what --format json prints."""
        incomplete = self._result.incomplete or self._found.is_incomplete
        return super().to_dict() | {"edits": edits_json(self._found), "incomplete": incomplete}

    def _blocks(self, full: bool) -> Blocks:
        step = what_was_kept(self._found, self._keeper, self._next_step, self._next_command)
        return blame_blocks(self._result, self._found, step)

    def _unfinished(self) -> str:
        left = self._found.not_made + self._found.failed
        return super()._unfinished() or (f"Scores of mixes missing: {left:,}." if left else "")


# The command line


def run_command(command: Command) -> Report:
    common = "template expected model base_url score max_tokens limit dry_run output details"
    parser = Parser("run CASES PROMPT... [flags]", __doc__, HARNESS_FLAGS, common)
    own_files = command.argv[:1] == ["run"]
    files, flags = command.parse(parser, skip=own_files)
    if files and not own_files:
        parser.error(
            f"unknown command {files[0]!r}: start with run, blame, report, rate, plan or bundle"
        )
    if own_files and not files:
        parser.error("run takes a case file and the prompts, or an experiment file")
    files = files or [str(example_file("classifier.toml"))]
    request = command.request(parser, files, flags, "harness")
    comparison = compare(request.cases, request.prompts, **request.given)
    if own_files and command.log:
        comparison._report_command = command.spell(comparison._report_words())
        words = as_words(flags, parser.declared) or []
        comparison._next_command = command.with_same_log(["blame", *files, *words])
    return comparison


def blame_command(command: Command) -> Report:
    common = "keep template expected model base_url score max_tokens log dry_run output"
    parser = Parser("blame CASES OLD NEW [flags]", ABOUT_BLAME, BLAME_FLAGS, common)
    files, flags = command.parse(parser, skip=1)
    if not files:
        parser.error("blame takes a case file and two prompts, or an experiment file")
    request = command.request(parser, files, flags, "harness")
    found = blame_for(replace(request, inputs=[files, command.target]))
    given = dict(request.given)
    flags.pop("keep", None)
    if kept := given.pop("keep", None):
        old, _ = (
            request.prompts.values() if isinstance(request.prompts, Mapping) else request.prompts
        )
        words = as_words(given, parser.declared)
        if words is None or isinstance(old, Variant):
            found._next_step = f"To compare it, make it the second prompt in {files[0]}, and run"
            words = ["run", files[0], *(as_words(flags, parser.declared) or [])]
        else:
            words = ["run", str(request.cases), str(old), str(kept), *words]
        found._next_command = command.with_same_log(words)
    return found


def any_command(command: Command) -> Report | None:
    match command.argv[:1]:
        case ["report"]:
            found = report_command(command, report, weigh)
            if isinstance(found, Comparison):
                found._report_command = command.spell(command.argv)
            return found
        case ["blame"]:
            return blame_command(command)
        case ["plan"]:
            return plan_command(command, weigh)
        case ["rate"]:
            rate_command(command, weigh)
        case ["bundle"]:
            bundle_command(command)
        case _:
            return run_command(command)
    return None


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return Command("paired_harness.py", argv).run(any_command)


if __name__ == "__main__":
    sys.exit(main())
