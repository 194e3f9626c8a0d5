"""The JSON of a comparison, key by key. Programs rely on these names; the manual lists them."""

import math
from dataclasses import is_dataclass

from abkit.analysis.difference import Difference
from abkit.analysis.failures import (
    EXAMPLES,
    CaseView,
    Failures,
    failed_examples,
)
from abkit.analysis.preference import Opinion
from abkit.analysis.summary import VariantSummary, judge_use
from abkit.holds.decision import Decision, Gate, Result
from abkit.inputs.options import Rules, flags_of
from abkit.jsondata import Json
from abkit.reports.comparison import gate_name, models_of
from abkit.reports.verdicts import warnings_of


def as_json(record: object) -> Json:
    """Return a dataclass's fields under their own names. A figure that is unknown is null."""
    found: Json = {}
    for name, value in vars(record).items():
        if isinstance(value, float) and math.isnan(value):
            value = None
        found[name] = as_json(value) if is_dataclass(value) else value
    return found


def json_or_null(record: object) -> Json | None:
    return None if record is None else as_json(record)


def comparison_json(result: Result) -> Json:
    table, judge = result.table, None
    if use := judge_use(table):
        judge = {"model": use.model, "calls": use.calls, "errors": use.errors}
        judge |= as_json(use.usage)
    failed = [] if result.decisions else failed_examples(table)
    return {
        "variants": [variant_json(one, result.failures[one.name]) for one in result.variants],
        "comparisons": [decision_json(decision) for decision in result.decisions],
        **run_json(result),
        "scorer": table.marking.name,
        "judge": judge,
        "suspect_answers": [
            {"id": one.case.id, "expected": one.expected, "given": one.given}
            for one in result.suspect_answers
        ],
        "failed_examples": [example_json(view) for view in failed],
    }


def run_json(result: Result) -> Json:
    experiment, run, path = result.experiment, result.run, result.table.store.path
    return {
        "date": experiment.date,
        "recorded": experiment.past.recorded,
        "source": experiment.source,
        "log": str(path) if path else None,
        "models": models_of(result),
        "seed": experiment.seed,
        "repeats": experiment.repeats,
        "cases": len(experiment.cases),
        "units": experiment.units,
        "calls": as_json(run.calls),
        "reused_dates": run.reused_dates,
        "stopped": run.stopped,
        "failures": [
            {"message": e.message, "count": e.count, "case": e.case.id, "variant": e.variant}
            for e in run.errors
        ],
        "warnings": warnings_of(result),
        "rules": {name: getattr(result.rules, name) for name in flags_of(Rules)}
        | {"accept": list(result.rules.accept)},
        "gates": [gate_json(gate, result.rules) for gate in result.gates],
        "incomplete": result.incomplete,
        "best": result.best,
    }


def gate_json(gate: Gate, rules: Rules) -> Json:
    return {"condition": gate_name(gate, rules), "failing": gate.failing}


def failures_json(failures: Failures) -> list[Json]:
    cases = failures.table.cases
    return [
        {"kind": kind.kind, "count": kind.count, "example": cases[kind.positions[0]].id}
        for kind in failures.counts
    ]


def variant_json(variant: VariantSummary, failures: Failures) -> Json:
    return {
        "name": variant.name,
        **as_json(variant.rate),
        "cases": variant.cases,
        "scored": variant.scored,
        "passed": variant.passed,
        "errors": variant.errors,
        "refusals": variant.refusals,
        "cut_off": variant.cut_off,
        "failures": failures_json(failures),
        "kinds": dict(sorted(variant.kinds.items())),
        "unstable": [case.id for case in variant.unstable],
        **as_json(variant.usage),
        "settings": variant.settings.as_json(),
        "checks": variant.checks,
        "confusion": variant.confusion,
        "groups": variant.groups,
    }


def difference_json(difference: Difference) -> Json:
    figures = as_json(difference)
    figures["difference"] = figures.pop("estimate")
    return figures


def held_json(decision: Decision) -> Json:
    return {
        **difference_json(decision.difference),
        "holds": [str(hold) for hold in decision.holds],
        "hold_names": [hold.name for hold in decision.holds],
        "accepted": [hold.name for hold in decision.doubts.accepted],
    }


def decision_json(decision: Decision) -> Json:
    claim, table = decision.claim, decision.claim.table
    criteria = [name for name in table.marking.judging.criteria if name in claim.checks]
    on_criteria = claim.pairing.on_checks(criteria)
    return {
        **held_json(decision),
        "guardrails": {name: json_or_null(change) for name, change in claim.changes.items()},
        "ship": decision.ship,
        "ship_proven": decision.ship_proven,
        "goal": claim.rules.goal,
        "saving": json_or_null(decision.saving),
        "tries": len(table.experiment.past.all_tried) + 1,
        **moved_json(decision, "broken", -1),
        **moved_json(decision, "fixed", +1),
        "groups": parts_json("group", claim.groups),
        "criteria": parts_json("criterion", {n: p.difference() for n, p in on_criteria.items()}),
        "checks": parts_json("name", {n: p.difference() for n, p in claim.checks.items()}),
        **opinion_json(claim.opinion),
    }


def parts_json(key: str, parts: dict[str, Difference]) -> list[Json]:
    return [{key: name, **difference_json(one)} for name, one in parts.items()]


def moved_json(decision: Decision, key: str, sign: int) -> Json:
    table, positions = decision.claim.table, decision.moved(sign)
    some = decision.examples(positions[:EXAMPLES], sign)
    return {
        key: [table.cases[position].id for position in positions],
        f"{key}_examples": [example_json(view) for view in some],
    }


def opinion_json(opinion: Opinion | None) -> Json:
    if opinion is None:
        return {"preference": None, "differ": None}
    preference = dict.fromkeys(["judge", "agreement", "order_changes", "longer_won"])
    preference |= {"rated": opinion.rated, "to_rate": opinion.to_rate, "worth": opinion.worth}
    if opinion.judge:
        own = difference_json(opinion.judge.difference)
        preference |= vars(opinion.judge)
        preference["judge"] = {key: own[key] for key in ("difference", "low", "high", "verdict")}
        del preference["difference"]
    return {"preference": preference, "differ": json_or_null(opinion.differ)}


def example_json(view: CaseView) -> Json:
    replies = {name: as_json(some[0]) for name, some in view.replies.items()}
    return {"id": view.case.id, "input": view.input, "expected": view.expected, "replies": replies}


def case_json(view: CaseView) -> Json:
    return {
        "id": view.case.id,
        "fields": dict(view.case.fields),
        "input": view.input,
        "expected": view.expected,
        "scores": view.scores,
        "best": view.best,
        "replies": {name: list(map(as_json, some)) for name, some in view.replies.items()},
    }
