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
from dataclasses import replace
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any

from abkit.analysis.pairing import Rate
from abkit.analysis.result import conclude
from abkit.analysis.sensitivity import Condition, sensitivity
from abkit.analysis.stopping import weigh
from abkit.cli.command import Command, arguments_of, example_file
from abkit.cli.flags import MODEL_FLAGS, Output, Parser, flags_of, read_options
from abkit.errors import InputError, extra
from abkit.inputs.cases import Case, CaseSource, shuffled
from abkit.inputs.experiment import Marking, RunSpec
from abkit.inputs.options import comma_list, option, take
from abkit.inputs.rules import CallOptions, Rules, check_floor
from abkit.inputs.variants import Prompts, Variant, confounds
from abkit.jsondata import Record
from abkit.pipeline.choose_scorers import ScoreOptions
from abkit.pipeline.launch import launch
from abkit.pipeline.load import cases_for, paired
from abkit.pipeline.reread import read_prompts
from abkit.reports.report import Result, written
from abkit.reports.wording import wording_report
from abkit.scoring.labels import choose_labels, with_json_keys
from abkit.scoring.scorers import LABEL
from abkit.scoring.table import mean
from abkit.stats import paired_interval, paired_t, wilson

__all__ = ["main", "measure"]


class Sweep(Record):
    """What to vary, and what a valid reply is."""

    labels: Any = option("A,B,C", "the valid labels, or a file of them (the expected answers)")
    temperatures: str | Sequence[float] | None = option("T,T", "run each prompt at each of these")
    reword: int | None = option("N", "add N rewordings of the one prompt", 1)
    json_key: str | None = option("KEY", "the field of a JSON reply that holds the label")
    min_valid: float | None = option("PCT", "exit with 1 if a valid rate is lower", 0.0, 100)
    fail_if: str | None = option(("worse", "unproven"), "exit with 1 if a valid rate is so")


TESTER_FLAGS = {
    "model": MODEL_FLAGS,
    "calls": flags_of(CallOptions),
    "reading": flags_of(Sweep) | flags_of(ScoreOptions, only="expected"),
    "deciding": flags_of(Rules, only="alpha margin unit pick_best accept"),
    "output": flags_of(Output),
}


def measure(
    cases: CaseSource,
    prompts: "Prompts | None" = None,
    labels: str | Path | Sequence[str] | None = None,
    model: Any = None,
    **options: Any,
) -> Result:
    """Count how often each prompt's reply is one of the labels. The options are the flags."""
    # 1. Read the cases, settle what a valid reply is, and vary the wording and the temperature.
    options |= {"labels": labels, "model": model}
    cases, prompts, options = arguments_of(cases, prompts, options, TESTER_FLAGS)
    output, sweep = options.pop("output"), take(Sweep, options)
    check_floor("--min-valid", sweep.min_valid)
    given = read_options(options, TESTER_FLAGS)
    spec, models = read_prompts(cases, prompts, given)
    spec, conditions = swept(spec, cases_for(cases, spec, given.calls.encoding), sweep)

    # 2. Shuffle, and pair: every condition answers the same cases.
    order = shuffled(spec.cases, spec.seed, spec.rules.unit, given.calls.limit)
    spec, answering = paired(spec, order, models)

    # 3. Call, and score each reply as strictly as a program would read it.
    with launch(spec, [answering], given.calls) as run:
        weighing = weigh(run)

    # 4. Each condition's valid rate, with Wilson's interval.
    card, rates, contrasts = weighing.card, {}, []
    for name in spec.names:
        valid = card.means(name)
        if valid:
            rates[name] = Rate(mean(valid), *wilson(sum(valid), len(valid), spec.rules.alpha))

    # 5. Each wording against the first: the paired interval of the difference, and t.
    for contest in weighing.contests:
        interval, t_test = paired_interval(contest.whole, contest.level), paired_t(contest.whole)
        contrasts.append(contest.contrast_from(interval, t_test))

    # 6. Decide, by the harness's holds and gates.
    decided = conclude(weighing, rates, contrasts, (sweep.min_valid, "valid"))
    found = sensitivity(decided, weighing, conditions, labels_given=sweep.labels is not None)
    return written(Result(found, partial(wording_report, found, card), card), output)


def swept(spec: RunSpec, cases: list[Case], sweep: Sweep) -> tuple[RunSpec, list[Condition]]:
    """The run of every condition, under the contract: the labels, and which replies are JSON."""
    rules, column = spec.rules, spec.scoring.expected
    if column != "expected":
        cases[0].need(column, "name the column of answers with --expected")
    labels, warnings = choose_labels(sweep.labels, replace(spec, cases=cases), sweep.json_key)
    variants = with_json_keys(spec.variants, labels, sweep.json_key)
    conditions = varied(variants, labels, sweep, spec.seed)
    # Each wording is compared with the first one, at the same temperature.
    firsts = [c.variant.name for c in conditions if c.prompt == conditions[0].prompt]
    pairs = list(zip(cycle(firsts), (c.variant.name for c in conditions[len(firsts) :])))
    keys = {c.prompt: c.variant.json_key for c in conditions if c.variant.json_key}
    if not pairs and (sweep.fail_if or rules.pick_best):
        raise InputError("--fail-if and --pick-best take two prompts, or --reword; see --min-valid")
    if rules.pick_best and sweep.temperatures is not None:
        raise InputError("--pick-best races wordings at one temperature; drop --temperatures")
    answered = rules.pick_best and any(case.get(column) for case in cases)
    spec = replace(
        spec,
        tool="prompt_ab",
        variants=[condition.variant for condition in conditions],
        cases=cases,
        rules=replace(rules, fail_if=sweep.fail_if, race_on="accuracy" if answered else None),
        scoring=Marking([(1.0, LABEL)], column, chosen=True, labels=labels),
        warnings=[*spec.warnings, *warnings, *confounds(variants[0], variants)],
        chosen_pairs=pairs,
        remark="".join(f"; {name} is read as JSON at {key!r}" for name, key in keys.items()),
    )
    return spec, conditions


def varied(variants: list[Variant], labels: list[str], sweep: Sweep, seed: int) -> list[Condition]:
    wordings = [Condition(variant.name, variant) for variant in variants]
    if sweep.reword:
        if len(variants) > 1 or sweep.temperatures is not None:
            raise InputError("--reword takes one prompt at one temperature; vary one thing")
        original = variants[0]
        rewordings = extra("reword", "--reword").rewordings
        for n, (text, edit) in enumerate(rewordings(original.template, labels, sweep.reword, seed)):
            name = f"{original.name}.{n + 1}"
            wordings.append(Condition(name, replace(original, name=name, template=text), edit))
    given = sweep.temperatures
    if given is None:
        return wordings
    try:
        heats = sorted(set(map(float, comma_list(given))))
    except ValueError:
        heats = []
    if not heats or not all(0 <= heat < 100 for heat in heats):
        raise InputError(f"--temperatures takes numbers such as 0,0.7,1.2, not {given!r}")
    return [
        replace(c, variant=replace(c.variant, name=f"{c.prompt} at {t:g}", temperature=t))
        for c, t in product(wordings, heats)
    ]


# The command line


def measure_command(command: Command) -> Result:
    common = "model base_url labels temperatures reword max_tokens limit min_valid output dry_run"
    parser = Parser("[CASES PROMPT...] [flags]", __doc__, TESTER_FLAGS, common)
    files, flags = command.parse(parser)
    if files and files[0] in ("run", "report", "plan"):
        parser.error(f"leave out {files[0]!r}; to report again, repeat the command with its --log")
    given = files or [str(example_file("wording.toml"))]
    cases, prompts, options = command.experiment(parser, given, flags, "wording")
    # The built-in example rewords its first prompt.
    return measure(cases, prompts[:1] if "reword" in flags and not files else prompts, **options)


def main(argv: list[str] | None = None) -> int:
    return Command(argv).run(measure_command)


if __name__ == "__main__":
    sys.exit(main())
