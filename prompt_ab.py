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
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from abkit.analysis import gates
from abkit.analysis.contest import Contest, Rate, rate
from abkit.analysis.holds import nothing_scored
from abkit.analysis.scorecard import Scorecard, check
from abkit.analysis.sensitivity import FEW_CASES, Row, Sensitivity, misses
from abkit.analysis.stopping import best_of, course_of
from abkit.analysis.summary import run_summary, variant_summary
from abkit.base.errors import InputError
from abkit.base.options import check_options, comma_list, option, take
from abkit.base.records import frozen
from abkit.base.seams import extra
from abkit.base.text import fold
from abkit.calls.client import Models
from abkit.cli.command import Command, example
from abkit.cli.flags import MODEL_FLAGS, Output, Parser, flags_of, keywords
from abkit.cli.launch import launch
from abkit.inputs.cases import CaseSource
from abkit.inputs.prompts import Prompts, load_variants
from abkit.inputs.variants import Variant
from abkit.reports.result import Result
from abkit.reports.wording import wording_report
from abkit.running.prepare import cases_for, confounds, prepare, rule_checks
from abkit.running.rules import CallOptions, Rules, check_floor
from abkit.running.run import Run, answers
from abkit.running.spec import Marking
from abkit.scoring.labels import choose_labels, with_json_keys
from abkit.scoring.parts import LABEL
from abkit.scoring.scorer import Scorer

__all__ = ["main", "measure"]

DECIDING = "alpha margin unit pick_best"  # Of the harness's rules, those that apply here.


@frozen
class Sweep:
    """What to vary, and what a valid reply is."""

    labels: str | Path | Sequence[str] | None = option(
        None, "A,B,C", "the valid labels, or a file of them (the expected answers)", text=False
    )
    temperatures: str | Sequence[float] | None = option(
        None, "T,T", "run each prompt at each of these", text=False
    )
    reword: int | None = option(None, "N", "add N rewordings of the one prompt", 1)
    expected: str = option("expected", "COLUMN", "the column of right answers")
    json_key: str | None = option(None, "KEY", "the field of a JSON reply that holds the label")
    min_valid: float | None = option(
        None, "PCT", "exit with 1 if a prompt's valid rate is lower", 0.0, 100
    )
    fail_if: str | None = option(None, ("worse", "unproven"), "exit with 1 if a valid rate is so")

    def __post_init__(self) -> None:
        check_options(self)
        check_floor("--min-valid", self.min_valid)


@frozen
class Condition:
    """One row of the result: a wording at a temperature."""

    prompt: str
    variant: Variant
    edit: str | None = None


def measure(
    cases: CaseSource,
    prompts: Prompts,
    labels: str | Path | Sequence[str] | None = None,
    model: Any = None,
    **options: Any,
) -> Result:
    """Count how often each prompt's reply is one of the labels. The options are the flags."""
    options = keywords(options | {"labels": labels}, CallOptions, Rules, Sweep)
    calls, sweep, rules = take(CallOptions, options), take(Sweep, options), take(Rules, options)
    if rules != Rules(**{name: getattr(rules, name) for name in DECIDING.split()}):
        raise InputError(
            "of the harness's rules, this takes alpha, margin, unit, pick_best and fail_if"
        )

    # 1. Read the cases, and settle the contract: the labels, and which replies are JSON.
    models = Models(model, options, calls.timeout)
    variants = [models.complete(variant) for variant in load_variants(prompts)]
    loaded = cases_for(cases, variants, sweep.expected, calls.encoding, rule_checks(rules))
    if sweep.expected != "expected":
        loaded[0].need(sweep.expected, "name the column of answers with --expected")
    valid, warnings = choose_labels(labels, loaded, variants, sweep.expected, sweep.json_key)
    variants = with_json_keys(variants, valid, sweep.json_key)

    # 2. Vary the wording and the temperature.
    conditions = make_conditions(variants, valid, sweep, calls.seed)
    pairs, asked = pairs_of(conditions), [condition.variant for condition in conditions]
    if (sweep.fail_if or rules.pick_best) and not pairs:
        raise InputError(
            "--fail-if and --pick-best take two prompts, or --reword; or use --min-valid"
        )
    if rules.pick_best and sweep.temperatures is not None:
        raise InputError("--pick-best races wordings at one temperature; drop --temperatures")
    answered = rules.pick_best and any(case.get(sweep.expected) for case in loaded)
    rules = replace(rules, fail_if=sweep.fail_if, race_on="accuracy" if answered else None)

    # 3. Run every condition on the same cases, and read each reply as strictly as a program would.
    marking = Marking([(1.0, LABEL)], sweep.expected, chosen=True, labels=valid)
    warnings += confounds(variants[0], variants)
    spec, answering = prepare(
        "prompt_ab", cases, loaded, asked, models, calls, rules, marking, warnings
    )
    keys = "".join(f"; {v.name} is read as JSON at {v.json_key!r}" for v in variants if v.json_key)
    spec = replace(spec, chosen_pairs=pairs)
    with launch(spec, [answers(answering)], calls, keys) as run:
        card, contests = read_replies(run, Scorer(spec, {}), pairs)

    # 4. Count.
    found = tally(run, card, contests, conditions, sweep)
    return Result(found, lambda: wording_report(found, card), card)


def make_conditions(
    variants: list[Variant], labels: list[str], sweep: Sweep, seed: int
) -> list[Condition]:
    wordings = [Condition(variant.name, variant) for variant in variants]
    if sweep.reword:
        if len(variants) > 1 or sweep.temperatures is not None:
            raise InputError("--reword takes one prompt at one temperature; vary one thing")
        original = variants[0]
        rewordings = extra("reword.rewordings", "--reword")
        for n, (text, edit) in enumerate(rewordings(original.template, labels, sweep.reword, seed)):
            name = f"{original.name}.{n + 1}"
            wordings.append(Condition(name, replace(original, name=name, template=text), edit))
    if sweep.temperatures is None:
        return wordings
    return [
        replace(c, variant=replace(c.variant, name=f"{c.prompt} at {t:g}", temperature=t))
        for c in wordings
        for t in parse_temperatures(sweep.temperatures)
    ]


def parse_temperatures(given: str | Sequence[float]) -> list[float]:
    try:
        values = set(map(float, comma_list(given)))
    except ValueError:
        values = set()
    if not values or not all(0 <= value < 100 for value in values):
        raise InputError(f"--temperatures takes numbers such as 0,0.7,1.2, not {given!r}")
    return sorted(values)


def pairs_of(conditions: list[Condition]) -> list[tuple[str, str]]:
    """Each wording is compared with the first one, at the same temperature."""
    firsts = [c.variant.name for c in conditions if c.prompt == conditions[0].prompt]
    others = [c.variant.name for c in conditions[len(firsts) :]]
    return [(firsts[i % len(firsts)], name) for i, name in enumerate(others)]


def read_replies(
    run: Run, scorer: Scorer, pairs: list[tuple[str, str]]
) -> tuple[Scorecard, list[Contest]]:
    if run.spec.rules.pick_best:  # A race is the harness's experiment, so hand the wordings to it.
        from paired_harness import weigh

        return weigh(run, scorer)
    card, rules = Scorecard(run, scorer), run.spec.rules
    for trials in run.units():
        card.add(scorer.outcomes(run.store, trial) for trial in trials)
    level = rules.level(len(pairs), run.spec.units)
    return card, [Contest(first, other, level, rules).over(card) for first, other in pairs]


def tally(
    run: Run, card: Scorecard, contests: list[Contest], conditions: list[Condition], sweep: Sweep
) -> Sensitivity:
    spec, accuracy = run.spec, check("accuracy")
    changes = [contest.contrast() for contest in contests]
    has_answers = "accuracy" in card.check_names(*spec.names)
    held = [(c, list(nothing_scored(card, c.baseline, c.variant))) for c in changes]
    unread = {name: list(nothing_scored(card, name)) for name in spec.names}
    gated = gates.fail_if(spec.rules, held) + gates.floor(card, unread, sweep.min_valid, "valid")
    rows = [row_for(run, card, condition, has_answers) for condition in conditions]
    summary, edits = run_summary(run, card), {row.name: row.edit for row in rows}
    incomplete = gates.is_incomplete(summary, changes, gated) or not all(
        row.replies for row in rows
    )
    return Sensitivity(
        rows,
        changes,
        [contest.over(card, accuracy).contrast() for contest in contests if has_answers],
        sweep.reword and extra("reword.spread", "--reword")(card, None, edits),
        sweep.reword and extra("reword.spread", "--reword")(card, "accuracy", edits),
        spec.rules,
        gated,
        summary,
        incomplete,
        spec.scoring.labels or [],
        sweep.labels is not None,
        None if incomplete else best_of(card, contests),
        course_of(card),
    )


def row_for(run: Run, card: Scorecard, condition: Condition, has_answers: bool) -> Row:
    variant, name = condition.variant, condition.variant.name
    summary, outcomes = variant_summary(card, variant), list(card.all(name))
    given = Counter(outcome.label for outcome in outcomes if outcome.score)
    firsts = [repeats[0] for repeats in card.outcomes[name]]

    def rate_of(measured: str) -> Rate:
        return rate(card.means(name, check(measured)), run.spec.rules.alpha)

    return Row(
        variant=condition.prompt,
        name=name,
        temperature=variant.temperature or 0.0,
        edit=condition.edit,
        json_key=variant.json_key or None,
        replies=summary.scored,
        valid=summary.passed or 0,
        invalid_labels=summary.kinds.get("invalid_label", 0),
        json_errors=summary.kinds.get("json_error", 0),
        errors=summary.errors,
        correct=check("accuracy")(outcomes).count(1) if has_answers else None,
        valid_rate=summary.rate,
        json_rate=rate_of("json") if variant.json_key or variant.tools else None,
        accuracy=rate_of("accuracy") if has_answers else None,
        label_counts={label: given[label] for label in run.spec.scoring.labels or ()},
        labels=[fold(o.label or f"({o.status})") for o in firsts]
        if card.length <= FEW_CASES
        else None,
        misses=misses(card, run.store, variant),
        refusals=summary.refusals,
        cut_off=summary.cut_off,
        served=summary.usage.served,
        tokens=summary.usage.tokens,
        cost=summary.usage.cost,
        settings=summary.settings,
    )


# The command line


def measure_command(command: Command) -> Result:
    groups = {
        "model": MODEL_FLAGS,
        "calls": flags_of(CallOptions),
        "reading and deciding": flags_of(Sweep) | flags_of(Rules, only=DECIDING),
        "output": flags_of(Output),
    }
    common = "model base_url labels temperatures reword max_tokens limit min_valid output dry_run"
    parser = Parser("[CASES PROMPT...] [flags]", __doc__, groups, common)
    files, flags = command.parse(parser)
    if files and files[0] in ("run", "report", "plan"):
        parser.error(f"leave out {files[0]!r}; to report again, repeat the command with its --log")
    cases, prompts, options = command.experiment(
        parser, files or example("wording.toml"), flags, "wording"
    )
    # The built-in example rewords its first prompt.
    return measure(cases, prompts[:1] if "reword" in flags and not files else prompts, **options)


def main(argv: list[str] | None = None) -> int:
    return Command(argv).run(measure_command)


if __name__ == "__main__":
    sys.exit(main())
