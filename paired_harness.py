#!/usr/bin/env python3
"""Is the new prompt really better, and should it ship?

  python paired_harness.py                              the built-in example
  python paired_harness.py run cases.csv old.txt new.txt
  python paired_harness.py run cases.csv 'Q: {question}' 'Be brief: {question}'
  python paired_harness.py report runs/LOG.jsonl --score contains
  python paired_harness.py plan --effect 10             how many cases it takes

Every prompt answers the same cases, in random order. The first is the baseline.
CASES is CSV, TSV, JSON Lines or JSON; its columns fill each {field}.
A PROMPT is a text file, a .toml file, or the template itself.
"""

# Part of prompt-ab. MIT licence.

import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ab_cases import Case, CaseSource, load_cases, source_name
from ab_cli import CALL_GROUPS, FIXTURES, Command, Parser, example_options
from ab_client import Models
from ab_dispatch import CallOptions
from ab_input import InputError, Json
from ab_output import Result
from ab_plan import Question, outlook, plan, plan_report
from ab_prompts import Prompts, Variant, checked_settings, confound_warnings, load_variants
from ab_report import comparison_report, history_report
from ab_results import read_results, result_rows
from ab_run import Run, inputs_of, plan_calls, read_run, split_options, start_run
from ab_runlog import log_kind
from ab_scoring import ScoreOptions, Scorer, Trial, logged_scorer, new_scorer
from ab_tally import browsable_cases, case_view, harness_tally
from ab_verdict import Contest, Rules

__all__ = ["Comparison", "compare", "main", "report"]


def compare(
    cases: CaseSource, variants: Prompts, model: Any = None, score: Any = "exact", **options: Any
) -> "Comparison":
    """Run every variant on the same cases, and compare each with the baseline.

    `model` is a Client, a model's name, a function from prompt to text, or an object with
    `generate(prompt)`. The options are the flags of `run`, with underscores.
    """
    calls, rules, scoring, settings = split_options(
        options | {"score": score}, CallOptions, Rules, ScoreOptions
    )
    # Everything that can be wrong with the input is found before the first paid call.
    models = Models(model, settings, calls.timeout)
    prompts = [models.complete(variant) for variant in load_variants(variants)]
    baseline = rules.baseline_among([variant.name for variant in prompts])
    scorer = new_scorer(scoring, prompts, models)
    loaded = load_cases(cases, [scoring.expected, *inputs_of(prompts)], calls.encoding)
    check_cases(loaded, scorer, rules)
    planned = plan_calls(loaded, prompts, calls)

    first = next(variant for variant in prompts if variant.name == baseline)
    header = {
        "tool": "paired_harness",
        "source": source_name(cases),
        "rules": asdict(rules),
        "scoring": scorer.settings,
        "warnings": confound_warnings(first, prompts),
    }
    hope = outlook(len(planned), len(prompts) - 1, rules)
    with start_run(planned, prompts, models, calls, header, hope, scorer.judge) as run:
        trials, contests = weigh(run, scorer, rules)
    return conclude(run, trials, contests, scorer, prompts)


def check_cases(cases: list[Case], scorer: Scorer, rules: Rules) -> None:
    scorer.check(cases)
    for case in cases if rules.by else []:
        case.need(rules.by or "", "name one of them with --by")


def weigh(run: Run, scorer: Scorer, rules: Rules) -> tuple[list[Trial], list[Contest]]:
    """Score the cases in their shuffled order, until they or the open questions run out.

    A run being made and a log being read both pass through here, so they cannot disagree.
    """
    names = [variant.name for variant in run.variants]
    baseline = rules.baseline_among(names)
    level = rules.level(comparisons=len(names) - 1, cases=len(run.plan))
    contests = [Contest(baseline, name, level, rules) for name in names if name != baseline]
    trials = []
    for item in run.cases():
        outcomes = {
            name: [scorer.outcome(run.log, item.case, name, key) for key in item.keys[name]]
            for name in names
        }
        trials.append(trial := Trial(item.case, outcomes))
        for contest in (contest for contest in contests if not contest.stopped):
            contest.add(trial.scores(baseline), trial.scores(contest.variant))
            if contest.look():  # This variant is decided; the others go on without it.
                names.remove(contest.variant)
                run.drop(contest.variant)
        if names == [baseline]:
            break
    return trials, contests


def conclude(
    run: Run, trials: list[Trial], contests: list[Contest], scorer: Scorer, variants: list[Variant]
) -> "Comparison":
    data = harness_tally(run, trials, contests, scorer, variants)
    pairs = [(contest.baseline, contest.variant) for contest in contests]
    return Comparison(
        data,
        lambda: comparison_report(data, browsable_cases(run, trials, pairs, scorer.column)),
        lambda: result_rows(run, trials, variants, data["rules"]),
        lambda: (case_view(run, trial, scorer.column) for trial in trials),
        variants,
    )


@dataclass(repr=False)
class Comparison(Result):
    _views: Callable[[], Iterator[Json]]
    _variants: list[Variant]

    def winner(self) -> str | None:
        """The variant shown to gain most, or the baseline if all others are shown to be worse."""
        comparisons = self._data["comparisons"]
        if better := [c for c in comparisons if c["verdict"] == "better"]:
            return str(max(better, key=lambda c: c["difference"])["variant"])
        beaten = all(c["verdict"] == "worse" for c in comparisons)
        return comparisons[0]["baseline"] if beaten else None

    def winning_variant(self) -> Variant | None:
        return next((variant for variant in self._variants if variant.name == self.winner()), None)

    def all_scores(self) -> dict[str, float | None]:
        """Each variant's mean score."""
        return {variant["name"]: variant["mean"] for variant in self._data["variants"]}

    def cases(self) -> list[Json]:
        """Each case with its scores, its replies and its best variant."""
        return list(self._views())


def report(file: str | Path, **options: Any) -> Comparison:
    """Weigh a run log, or another tool's results table, with no calls.

    The log's own settings, bar its gate, hold unless an option replaces them.
    """
    path = Path(file)
    kind = log_kind(path)
    if kind == "live":
        raise InputError(f"{path} holds a live experiment; report on it with ab_live.py")
    run = read_run(path) if kind == "run" else read_results(path, options)
    if run.header.get("tool") == "prompt_ab" and len(run.variants) < 2:
        raise InputError(f"{path} holds one prompt; run prompt_ab.py again with it as --log")
    calls, rules, _, settings = split_options(
        run.header["rules"] | {"fail_if": None} | options, CallOptions, Rules, ScoreOptions
    )
    if kind == "run" and "seed" in options and calls.seed != run.header["seed"]:
        raise InputError("a log keeps the order in which it ran; --seed shuffles tables only")
    variants = [replace(variant, **checked_settings(settings)) for variant in run.variants]
    scorer = logged_scorer(run.header, variants, options)
    check_cases([item.case for item in run.plan], scorer, rules)
    return conclude(run, *weigh(run, scorer, rules), scorer, variants)


def history(files: list[str], options: Json) -> Result:
    """One line for each run and variant, oldest first. A gate applies to the latest run."""
    reports = []
    for file in files:
        data = report(file, **options).to_dict()
        if not data["date"]:
            raise InputError(f"{file} is a table and has no date; report on it alone")
        reports.append((data["date"], Path(file).stat().st_mtime, data))
    runs: list[Json] = []
    last: dict[tuple[str, str], str] = {}
    for date, _, data in sorted(reports, key=lambda dated: dated[:2]):
        for c in data["comparisons"]:
            pair, verdict = (c["baseline"], c["variant"]), c["verdict"]
            before = verdict
            if verdict != "incomplete":  # An outage is no flip.
                before, last[pair] = last.get(pair, verdict), verdict
            keys = ("baseline", "variant", "verdict", "difference", "low", "high", "p", "pairs")
            flip = {"flipped_from": None if before == verdict else before}
            runs.append({"date": date, "log": data["log"]} | {key: c[key] for key in keys} | flip)
    latest = {key: data[key] for key in ("comparisons", "gates", "incomplete")}
    summary = {"runs": runs} | latest
    return Result(summary, lambda: history_report(summary), lambda: runs)


# The command line

SCORING = "expected encoding score extract json-key"
JUDGING = (
    "criteria rubric judge-model judge-base-url judge-api-key-env judge-max-tokens judge-price"
)
DECIDING = (
    "alpha margin ship-at stop-early fail-if baseline by "
    "max-cost-increase max-tokens-increase max-latency-increase"
)
REPORT_HELP = """Weigh results again, with no calls.

  python paired_harness.py report runs/LOG.jsonl --format html > report.html
  python paired_harness.py report results.csv       from any other tool
  python paired_harness.py report runs/*.jsonl      one dated line a run

A table needs the columns id, variant, and either score or output and expected.
A log's own settings, bar its gate, hold unless a flag replaces them."""
PLAN_HELP = """How many cases does it take?

  python paired_harness.py plan --effect 10
  python paired_harness.py plan --cases 50
  python paired_harness.py plan --effect 5 --pilot runs/LOG.jsonl
  python paired_harness.py plan --fail-if unproven  to pass a gate unchanged"""


def run_command(command: Command) -> Result:
    groups = CALL_GROUPS | {
        "scoring": SCORING,
        "judging": JUDGING,
        "deciding": DECIDING,
        "output": "format",
    }
    parser = Parser("[run CASES PROMPT... | report FILE... | plan] [flags]", __doc__, groups)
    own_files = command.argv[:1] == ["run"]
    files, options = command.parse(parser, skip=own_files)
    if own_files and len(files) < 3:
        parser.error("run takes a case file and at least two prompts")
    if not own_files:
        if files:
            parser.error(f"unknown command {files[0]!r}: start with run, report or plan")
        files = [str(FIXTURES / name) for name in ("quiz.csv", "plain.txt", "examples.txt")]
        options = example_options(options, "quiz.jsonl", max_tokens=24)
    with redirect_stdout(sys.stderr):  # What a scorer prints is no part of the report.
        return compare(files[0], files[1:], **command.logged(options, "harness"))


def report_command(command: Command) -> Result:
    groups = {"scoring": f"{SCORING} price", "deciding": f"{DECIDING} seed", "output": "format"}
    parser = Parser("report FILE... [flags]", REPORT_HELP, groups)
    files, options = command.parse(parser, skip=1)
    if not files:
        parser.error("report takes a run log or a results table")
    with redirect_stdout(sys.stderr):
        return report(files[0], **options) if len(files) == 1 else history(files, options)


def plan_command(command: Command) -> Result:
    groups = {
        "the question": "effect cases power variants disagreement",
        "the run": "alpha stop-early fail-if margin pilot price concurrency rpm",
        "output": "format",
    }
    parser = Parser("plan [flags]", PLAN_HELP, groups)
    files, options = command.parse(parser, skip=1)
    if len(files) + ("pilot" in options) > 1:
        parser.error("plan takes one pilot log")
    log = options.pop("pilot", files[0] if files else None)
    question, rules, settings = split_options(options, Question, Rules)
    data = plan(question, rules, report(log, **settings).to_dict() if log else None)
    return Result(data, lambda: plan_report(data), lambda: [data])


def main(argv: list[str] | None = None) -> int:
    command = Command(argv)
    commands = {"report": report_command, "plan": plan_command}
    return command.run(commands.get("".join(command.argv[:1]), run_command))


if __name__ == "__main__":
    sys.exit(main())
