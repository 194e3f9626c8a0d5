#!/usr/bin/env python3
"""Is the new prompt really better, and should it ship?

  python paired_harness.py                              the built-in example
  python paired_harness.py run cases.csv old.txt new.txt
  python paired_harness.py run cases.csv 'Q: {question}' 'Be brief: {question}'
  python paired_harness.py run fixtures/extractor.toml  an experiment file
  python paired_harness.py report runs/LOG.jsonl        weigh results again
  python paired_harness.py rate runs/LOG.jsonl          rate replies, blind
  python paired_harness.py plan --effect 10             how many cases it takes

Every prompt answers the same cases, in random order. The first is the baseline.
CASES is CSV, TSV, JSON Lines or JSON; its columns fill each {field}.
A PROMPT is a text file, a .toml file, the template itself, or FILE.py:FUNCTION.
"""

# Part of prompt-ab. MIT licence.

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abkit.analysis.contest import Contest
from abkit.analysis.findings import Findings, conclude
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.stopping import policy_for
from abkit.analysis.views import case_view
from abkit.base.jsontext import Json
from abkit.base.options import take
from abkit.base.records import as_json
from abkit.base.seams import extra
from abkit.calls.client import Models
from abkit.cli.command import Command, example
from abkit.cli.flags import MODEL_FLAGS, Output, Parser, flags_of, keywords
from abkit.cli.launch import launch
from abkit.cli.reporting import report_command
from abkit.inputs.cases import CaseSource
from abkit.inputs.prompts import Prompts, load_variants
from abkit.inputs.variants import Variant
from abkit.reports.comparison import comparison_report
from abkit.reports.result import Result
from abkit.running.prepare import cases_for, confounds, prepare, rule_checks
from abkit.running.rules import CallOptions, Rules
from abkit.running.run import Run, answers
from abkit.scoring import marking as scoring
from abkit.scoring.marking import JudgeOptions, ScoreOptions
from abkit.scoring.parts import JUDGED
from abkit.scoring.scorer import Scorer

__all__ = ["Comparison", "compare", "main", "report"]


def compare(
    cases: CaseSource, variants: Prompts, model: Any = None, score: Any = None, **options: Any
) -> "Comparison":
    """Run every variant on the same cases, and compare each with the baseline.

    `model` is a Client, a model's name, a function from prompt to text, or an object with
    `generate(prompt)`. `score` is "exact" unless given. The options are the flags of `run`, with
    underscores.
    """
    options = keywords(options | {"score": score}, CallOptions, Rules, ScoreOptions, JudgeOptions)
    calls, rules = take(CallOptions, options), take(Rules, options)
    marking, functions = scoring.marking_for(take(ScoreOptions, options))
    judge_options, judge = take(JudgeOptions, options), None

    # 1. Read. Everything that can be wrong with the input is found before the first paid call.
    models = Models(model, options, calls.timeout)
    prompts = [models.complete(variant) for variant in load_variants(variants)]
    names = [prompt.name for prompt in prompts]
    baseline = prompts[names.index(rules.baseline_among(names))]
    checks = [*scoring.answer_checks(marking, prompts), *rule_checks(rules)]
    loaded = cases_for(cases, prompts, marking.expected, calls.encoding, checks)
    marking = scoring.with_labels(marking, loaded, prompts)
    if marking.uses(*JUDGED):
        from abkit.extras.judge.setup import with_judge

        marking, judge = with_judge(marking, judge_options, prompts, loaded[0], models)
    else:
        judge_options.refuse_any()

    # 2. Pair and shuffle. Each case gets a call for each variant, and they go back to back.
    warnings = [*confounds(baseline, prompts), *scoring.answer_warnings(marking, loaded, prompts)]
    design = (prompts, models, calls, rules, marking, warnings)
    spec, answering = prepare("paired_harness", cases, loaded, *design)
    scorer = Scorer(spec, functions, judge)

    # 3. Run, and weigh each case as it comes in.
    with launch(spec, [answers(answering), *scorer.sources()], calls) as run:
        card, contests = weigh(run, scorer)

    # 4. Decide.
    return comparison(conclude(run, card, contests), card)


def weigh(run: Run, scorer: Scorer) -> tuple[Scorecard, list[Contest]]:
    """Score the cases in their shuffled order, until they or the open questions run out.

    A run being made and a log being read both pass through here, so they cannot disagree.
    """
    spec, baseline = run.spec, run.spec.baseline
    level = spec.rules.level(comparisons=len(spec.names) - 1, units=spec.units)
    contests = [
        Contest(baseline, name, level, spec.rules) for name in spec.names if name != baseline
    ]
    card, running = Scorecard(run, scorer), list(contests)
    stops = policy_for(card)  # A full run, an early stop or a race.
    for trials in run.units():
        unit = card.add(scorer.outcomes(run.store, trial) for trial in trials)
        # The pairing: on one case, whatever makes it hard cancels out of the difference.
        for contest in running:
            contest.add(card.lead(baseline, contest.variant, unit))
        ended = stops(running, unit)
        for contest in [contest for contest in running if contest.variant in ended]:
            contest.stop(ended[contest.variant], spec.units)
            running.remove(contest)
            run.drop(contest.variant)  # The others go on without it.
        if contests and not running:
            break
    return card, contests


def report(file: str | Path | Sequence[str | Path], **options: Any) -> "Comparison":
    """Weigh a run log again, or several with `pair=True`, or another tool's results.

    The log's own settings, bar its gates, hold unless an option replaces them. Nothing is
    called, unless the options name a judge.
    """
    from abkit.cli.reread import reread

    with reread([file] if isinstance(file, str | Path) else file, options) as (run, scorer):
        card, contests = weigh(run, scorer)
    # Ratings decide, unless the user has just asked for some other score.
    found = conclude(run, card, contests, use_ratings=options.get("score") is None)
    card.spec = run.spec
    return comparison(found, card)


def comparison(found: Findings, card: Scorecard) -> "Comparison":
    return Comparison(found, lambda: comparison_report(found, card), card)


@dataclass(repr=False)
class Comparison(Result):
    """What `compare` and `report` return."""

    _rows: Scorecard

    def winner(self) -> str | None:
        """The variant shown to gain most, or the baseline if all others are shown to be worse.

        A result that is in doubt has no winner. Whether to ship is `ship`, in `to_dict()`.
        """
        found: Findings = self._found
        sound = [d.contrast for d in found.comparisons if not any(h.in_doubt for h in d.holds)]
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
    groups = {
        "model": MODEL_FLAGS,
        "calls": flags_of(CallOptions),
        "scoring": flags_of(ScoreOptions),
        "deciding": flags_of(Rules),
        "judging": flags_of(JudgeOptions),
        "output": flags_of(Output),
    }
    common = "model base_url expected score check max_tokens limit stop_early output dry_run"
    parser = Parser("run CASES PROMPT... [flags]", __doc__, groups, common)
    own_files = command.argv[:1] == ["run"]
    files, flags = command.parse(parser, skip=own_files)
    if files and not own_files:
        parser.error(f"unknown command {files[0]!r}: start with run, report, rate or plan")
    if own_files and not files:
        parser.error("run takes a case file and the prompts, or an experiment file")
    cases, prompts, options = command.experiment(
        parser, files or example("classifier.toml"), flags, "harness"
    )
    return compare(cases, prompts, **options)


def main(argv: list[str] | None = None) -> int:
    def chosen(command: Command) -> Any:
        name = "".join(command.argv[:1])
        if name == "rate":
            return extra("judge.rate", name)(weigh, command)
        if name == "plan":
            return extra("plan.plan", name)(report, command)
        if name == "report":
            return report_command(report, command)
        return run_command(command)

    return Command(argv).run(chosen)


if __name__ == "__main__":
    sys.exit(main())
