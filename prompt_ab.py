#!/usr/bin/env python3
"""Does the reply still parse when the wording of the prompt changes?

  python prompt_ab.py                             the built-in example
  python prompt_ab.py --temperatures 0,0.7,1.2    which failure comes first
  python prompt_ab.py --reword 8                  how much mere layout matters
  python prompt_ab.py cases.csv a.txt b.txt --labels positive,negative,neutral

A prompt is a contract with the code that reads its reply. This holds the inputs
still, changes the wording, and counts how often the contract breaks.
CASES is CSV, TSV, JSON Lines or JSON; its columns fill each {field}.
A PROMPT is a text file, a .toml file, or the template itself.
"""

# Part of prompt-ab. MIT licence.

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ab_cases import CaseSource, load_cases, source_name
from ab_cli import CALL_GROUPS, FIXTURES, Command, Parser, example_options
from ab_client import Models
from ab_dispatch import CallOptions
from ab_input import InputError, Json, as_text, check_number, fold, parse_json
from ab_labels import answers_of, choose_labels, with_json_keys
from ab_output import Result
from ab_plan import outlook
from ab_prompts import Prompts, Variant, confound_warnings, load_variants
from ab_report_wording import FEW_CASES, wording_report
from ab_results import result_rows
from ab_reword import rewordings
from ab_run import Run, inputs_of, plan_calls, split_options, start_run
from ab_runlog import Planned
from ab_scorers import contains, json_field, without_thinking
from ab_scoring import NO_REPLY, SCORABLE, Trial, unscored
from ab_stats import TIE, Level, wording_spread
from ab_tally import (
    browsable_cases,
    case_input,
    is_incomplete,
    outcomes_of,
    rate,
    run_tally,
    variant_tally,
)
from ab_verdict import Contest, Rules, filled_mean, gates
from ab_wire import Reply

__all__ = ["main", "measure"]


@dataclass(frozen=True)
class Sweep:
    temperatures: str | Sequence[float] | None = None
    reword: int | None = None
    min_valid: float | None = None
    expected: str = "expected"
    json_key: str | None = None


@dataclass(frozen=True)
class Condition:
    """One row of the result: a wording at a temperature."""

    prompt: str
    variant: Variant
    edit: str | None


def measure(
    cases: CaseSource,
    prompts: Prompts,
    labels: str | Path | Sequence[str] | None = None,
    model: Any = None,
    **options: Any,
) -> Result:
    """Count how often each prompt's reply is one of the labels. The options are the flags."""
    calls, rules, sweep, settings = split_options(options, CallOptions, Rules, Sweep)
    if rules != Rules(rules.alpha, rules.margin, fail_if=rules.fail_if):
        raise InputError("of the harness's ways to decide, this takes alpha, margin and fail_if")
    check_number("--reword", sweep.reword, 1)
    check_number("--min-valid", sweep.min_valid, 0.0, 100)
    models = Models(model, settings, calls.timeout)
    variants = [models.complete(variant) for variant in load_variants(prompts)]
    loaded = load_cases(cases, [sweep.expected, *inputs_of(variants)], calls.encoding)
    if sweep.expected != "expected":
        loaded[0].need(sweep.expected, "name the column of answers with --expected")
    valid, warnings = choose_labels(labels, loaded, sweep.expected)
    variants = with_json_keys(variants, valid, sweep.json_key)
    conditions = make_conditions(variants, valid, sweep, calls.seed)
    if rules.fail_if == "no-ship" or (rules.fail_if and len(variants) == 1 and not sweep.reword):
        raise InputError("--fail-if takes worse or unproven, and two prompts; or use --min-valid")

    asked = [condition.variant for condition in conditions]
    planned = plan_calls(loaded, asked, calls)
    header = {
        "tool": "prompt_ab",
        "labels": valid,
        "source": source_name(cases),
        "rules": asdict(rules),
        "scoring": {"blend": [(1, "exact")], "expected": sweep.expected, "extract": None},
        "warnings": warnings + confound_warnings(variants[0], variants),
    }
    hope = outlook(len(planned), len(pairs_of(conditions)), rules)
    hope += "".join(f"; {v.name} is read as JSON at {v.json_key!r}" for v in variants if v.json_key)
    with start_run(planned, asked, models, calls, header, hope) as run:
        readings = [read_case(run, item, asked, valid, sweep.expected) for item in run.cases()]

    validity, accuracy = [v for v, _ in readings], [a for _, a in readings if a]
    data = tally(run, validity, accuracy, conditions, rules, sweep)
    data |= {"labels": valid, "labels_given": labels is not None}
    pairs = pairs_of(conditions)
    return Result(
        data,
        lambda: wording_report(data, browsable_cases(run, validity, pairs, sweep.expected)),
        lambda: result_rows(run, validity, asked, data["rules"]),
    )


# 1. What to ask


def make_conditions(
    variants: list[Variant], labels: list[str], sweep: Sweep, seed: int
) -> list[Condition]:
    wordings = [Condition(variant.name, variant, None) for variant in variants]
    if sweep.reword:
        if len(variants) > 1 or sweep.temperatures is not None:
            raise InputError("--reword takes one prompt at one temperature; vary one thing")
        original = variants[0]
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
        values = {float(t) for t in (given.split(",") if isinstance(given, str) else given)}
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


# 2. Reading a reply as strictly as a program would


def read_label(reply: Reply, json_key: str | None) -> tuple[str | None, str | None]:
    """The label that a parser would find, or else what stops it. Nothing is repaired."""
    text = without_thinking(reply.text)
    if reply.kind not in SCORABLE:
        return None, "json_error" if reply.kind == "failed_json" else "invalid_label"
    if not json_key:
        return fold(text), None
    try:
        return fold(as_text(json_field(parse_json(text), json_key))), None
    except ValueError:
        return None, "json_error"
    except KeyError:
        return None, "invalid_label"


def read_case(
    run: Run, item: Planned, variants: list[Variant], labels: list[str], column: str
) -> tuple[Trial, Trial | None]:
    """One case scored twice: is each reply valid, and, if there is an answer, is it right?"""
    valid, right = set(map(fold, labels)), set(map(fold, answers_of(item.case, column)))
    validity, accuracy = Trial(item.case, {}), Trial(item.case, {})
    for variant in variants:
        for key in item.keys[variant.name]:
            reply = run.log.reply(key)
            outcome = correct = unscored(key, reply)
            if reply.kind not in NO_REPLY:
                label, problem = read_label(reply, variant.json_key)
                outcome.label, outcome.score = label and label[:100], float(label in valid)
                outcome.problem = None if label in valid else problem or "invalid_label"
                correct = replace(outcome, score=float(label in valid and label in right))
            validity.outcomes.setdefault(variant.name, []).append(outcome)
            accuracy.outcomes.setdefault(variant.name, []).append(correct)
    return validity, accuracy if right else None


def near_miss(reply: Reply, json_key: str | None, labels: list[str]) -> str | None:
    """How an invalid reply just missed, if it did. Each way has its own cure."""
    text = without_thinking(reply.text)
    label = read_label(reply, json_key)[0] or fold(text)
    if reply.kind == "cut_off":
        return "cut_off"
    if text.startswith("```"):
        return "code_fence"
    if any(label.strip(".!\u3002\"'*` ") == fold(valid) != label for valid in labels):
        return "punctuation"
    return "inside_text" if any(contains(text, valid) for valid in labels) else None


# 3. Counting


def tally(
    run: Run,
    validity: list[Trial],
    accuracy: list[Trial],
    conditions: list[Condition],
    rules: Rules,
    sweep: Sweep,
) -> Json:
    rows = [row_for(run, validity, accuracy, c, rules.alpha, sweep.expected) for c in conditions]
    pairs, names = pairs_of(conditions), [c.variant.name for c in conditions]
    comparisons = changes(validity, pairs, rules)
    data: Json = {
        "rows": rows,
        "comparisons": comparisons,
        "accuracy_comparisons": changes(accuracy, pairs, rules) if accuracy else [],
        "spread": spread(validity, names) if sweep.reword else None,
        "accuracy_spread": spread(accuracy, names) if sweep.reword else None,
        "rules": asdict(rules),
        "gates": gates(rules, comparisons),
        **run_tally(run, validity),
    }
    undecided = not all(row["replies"] for row in rows)
    if sweep.min_valid is not None:
        # Missing replies could be valid or not: the gate needs the same answer either way.
        floor = (sweep.min_valid / 100 - TIE) * len(validity)

        def below(fill: float) -> list[str]:
            return [
                n for n in names if sum(filled_mean(t.scores(n), fill) for t in validity) < floor
            ]

        data["gates"].append({"condition": f"{sweep.min_valid:g}% valid", "failing": below(1)})
        undecided |= bool(below(0)) and not below(1)
    data["incomplete"] = undecided or is_incomplete(data)
    return data


def row_for(
    run: Run,
    validity: list[Trial],
    accuracy: list[Trial],
    condition: Condition,
    alpha: float,
    column: str,
) -> Json:
    variant, name = condition.variant, condition.variant.name
    valid = variant_tally(validity, variant, alpha)
    correct = variant_tally(accuracy, variant, alpha)
    outcomes = outcomes_of(validity, name)
    problems = Counter(outcome.problem for outcome in outcomes)
    given = Counter(outcome.label for outcome in outcomes if outcome.score)
    firsts = (trial.outcomes[name][0] for trial in validity)
    in_a_row = [outcome.label or f"({outcome.problem or outcome.reply.kind})" for outcome in firsts]
    replied = ([o for o in trial.outcomes[name] if o.score is not None] for trial in validity)
    parsed = [
        sum(o.problem != "json_error" for o in calls) / len(calls) for calls in replied if calls
    ]

    def interval(figures: Json) -> Json:
        return {key: figures[key] for key in ("mean", "low", "high")}

    return {
        "variant": condition.prompt,
        "name": name,
        "temperature": variant.temperature or 0.0,
        "edit": condition.edit,
        "json_key": variant.json_key or None,
        "replies": valid["scored"],
        "valid": valid["passed"],
        "invalid_labels": problems["invalid_label"],
        "json_errors": problems["json_error"],
        "errors": valid["errors"],
        "correct": correct["passed"] if accuracy else None,
        "valid_rate": interval(valid),
        "json_rate": rate(parsed, alpha) if variant.json_key else None,
        "accuracy": interval(correct) if accuracy else None,
        "label_counts": {label: given[fold(label)[:100]] for label in run.header["labels"]},
        "labels": in_a_row if len(validity) <= FEW_CASES else None,
        **invalid_replies(run, validity, variant, column),
        **{
            key: valid[key]
            for key in ("refusals", "cut_off", "served", "tokens", "cost", "settings")
        },
    }


def invalid_replies(run: Run, validity: list[Trial], variant: Variant, column: str) -> Json:
    """The commonest invalid replies, and how many of all the invalid ones are near misses."""
    commonest: dict[str, Json] = {}
    misses: Counter[str | None] = Counter()
    for trial in validity:
        for outcome in trial.outcomes[variant.name]:
            if outcome.score == 0:
                reply = run.log.reply(outcome.key)
                text = without_thinking(reply.text)[:200] or f"({outcome.reply.kind})"
                miss = near_miss(reply, variant.json_key, run.header["labels"])
                first = {"reply": text, "count": 0, "example": case_input(trial, column)[:200]}
                commonest.setdefault(text, first | {"near_miss": miss})["count"] += 1
                misses[miss] += 1
    del misses[None]
    top = sorted(commonest.values(), key=lambda entry: -entry["count"])[:5]
    return {"commonest_invalid": top, "near_misses": dict(misses)}


def changes(trials: list[Trial], pairs: list[tuple[str, str]], rules: Rules) -> list[Json]:
    level = Level(rules.alpha, len(pairs))
    return [Contest(a, b, level, rules).settle(trials) for a, b in pairs]


def spread(trials: list[Trial], names: list[str]) -> Json | None:
    """Best minus worst wording, on the cases that every wording answered."""
    means = ([trial.mean(name) for name in names] for trial in trials)
    whole = [[mean or 0.0 for mean in row] for row in means if None not in row]
    if len(whole) < 2:
        return None
    totals = dict(zip(names, map(sum, zip(*whole, strict=True)), strict=True))
    ends = {"best": max(names, key=totals.__getitem__), "worst": min(names, key=totals.__getitem__)}
    return wording_spread(whole) | ends | {"cases": len(whole)}


# The command line


def measure_command(command: Command) -> Result:
    groups = {"the test": "labels temperatures reword expected encoding json-key"} | CALL_GROUPS
    groups |= {"deciding": "min-valid fail-if alpha margin", "output": "format"}
    parser = Parser("[CASES PROMPT...] [flags]", __doc__, groups)
    files, options = command.parse(parser)
    if files and files[0] in ("run", "report", "plan"):
        parser.error(f"leave out {files[0]!r}; to report again, repeat the command with its --log")
    if len(files) == 1:
        parser.error("give a case file and at least one prompt")
    if not files:
        names = ["reviews.csv", "A.txt"] + ["B.txt", "C.txt"] * ("reword" not in options)
        files = [str(FIXTURES / name) for name in names]
        labels = "positive,negative,neutral"
        options = example_options(options, "reviews.jsonl", labels=labels, max_tokens=24)
    return measure(files[0], files[1:], **command.logged(options, "wording"))


def main(argv: list[str] | None = None) -> int:
    return Command(argv).run(measure_command)


if __name__ == "__main__":
    sys.exit(main())
