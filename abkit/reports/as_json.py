"""The JSON of both scripts, key by key. Programs rely on these names; the manual lists them."""

from abkit.analysis.decision import Decision, Gate
from abkit.analysis.examples import (
    EXAMPLES,
    CaseView,
    ReplyView,
    case_input,
    example,
    failed_examples,
)
from abkit.analysis.failures import Failures
from abkit.analysis.opinion import Opinion
from abkit.analysis.pairing import Difference, Rate
from abkit.analysis.result import Result
from abkit.analysis.sensitivity import Row, Sensitivity
from abkit.analysis.spending import Change, Saving, Usage
from abkit.analysis.spread import Spread
from abkit.analysis.summary import Calls, VariantSummary, judge_use
from abkit.inputs.options import flags_of
from abkit.inputs.rules import Rules
from abkit.jsondata import Json
from abkit.reports.frame import gate_name, models_of
from abkit.reports.notes import warnings_of
from abkit.reports.wording import heat_of
from abkit.stats import is_known


def figure(value: float | None) -> float | None:
    """What is unknown is null."""
    return value if is_known(value) else None


def rate_json(rate: Rate) -> Json:
    """A mean with its interval."""
    return {"mean": figure(rate.mean), "low": figure(rate.low), "high": figure(rate.high)}


def comparison_json(result: Result) -> Json:
    """The harness's report."""
    table, judge = result.table, None
    if use := judge_use(table):
        judge = {"model": use.model, "calls": use.calls, "errors": use.errors}
        judge |= usage_json(use.usage)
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
        "calls": calls_json(run.calls),
        "reused_dates": run.reused_dates,
        "stopped": run.stopped,
        "failures": [
            {"message": e.message, "count": e.count, "case": e.case.id, "variant": e.variant}
            for e in run.errors
        ],
        "warnings": warnings_of(result),
        "rules": rules_json(result.rules),
        "gates": [gate_json(gate, result.rules) for gate in result.gates],
        "incomplete": result.incomplete,
        "best": result.best,
    }


def rules_json(rules: Rules) -> Json:
    """Each under the name of its flag."""
    return {name: getattr(rules, name) for name in flags_of(Rules)} | {"accept": list(rules.accept)}


def gate_json(gate: Gate, rules: Rules) -> Json:
    """One gate, and who fails it."""
    return {"condition": gate_name(gate, rules), "failing": gate.failing}


def calls_json(calls: Calls) -> Json:
    return {
        "made": calls.made,
        "reused": calls.reused,
        "missing": calls.missing,
        "not_made": calls.not_made,
        "planned": calls.planned,
        "needed": calls.needed,
        "saved": calls.saved,
        "saved_in_replay": calls.saved_in_replay,
    }


def failures_json(failures: Failures) -> list[Json]:
    cases = failures.table.cases
    return [
        {"kind": kind.kind, "count": kind.count, "example": cases[kind.position].id}
        for kind in failures.counts
    ]


def variant_json(variant: VariantSummary, failures: Failures) -> Json:
    return {
        "name": variant.name,
        **rate_json(variant.rate),
        "cases": variant.cases,
        "scored": variant.scored,
        "passed": variant.passed,
        "errors": variant.errors,
        "refusals": variant.refusals,
        "cut_off": variant.cut_off,
        "failures": failures_json(failures),
        "kinds": dict(sorted(variant.kinds.items())),
        "unstable": [case.id for case in variant.unstable],
        **usage_json(variant.usage),
        "settings": variant.settings.as_json(),
        "checks": variant.checks,
        "confusion": variant.confusion,
        "groups": variant.groups,
    }


def usage_json(usage: Usage) -> Json:
    return {
        "served": usage.served,
        "latency_median": usage.latency_median,
        "latency_p95": usage.latency_p95,
        "seconds": usage.seconds,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "tokens": usage.tokens,
        "cost": usage.cost,
    }


def difference_json(one: Difference) -> Json:
    """The paired figures."""
    return {
        "baseline": one.baseline,
        "variant": one.variant,
        "verdict": one.verdict,
        "pairs": one.pairs,
        "left_out": one.left_out,
        "wins": one.wins,
        "losses": one.losses,
        "ties": one.ties,
        "stopped": one.stopped,
        "difference": figure(one.estimate),
        "low": figure(one.low),
        "high": figure(one.high),
        "p": figure(one.p),
        "t": one.t,
        "t_p": one.t_p,
        "worst_low": figure(one.worst_low),
        "mean_square": figure(one.mean_square),
        "graded": one.graded,
        "win_share": rate_json(one.win_share) if one.win_share else None,
        "small": one.small,
        "cases_to_settle": one.cases_to_settle,
        "baseline_mean": figure(one.baseline_mean),
        "variant_mean": figure(one.variant_mean),
    }


def held_json(decision: Decision) -> Json:
    return {
        **difference_json(decision.difference),
        "holds": [str(hold) for hold in decision.holds],
        "hold_names": [hold.name for hold in decision.holds],
        "accepted": [hold.name for hold in decision.doubts.accepted],
    }


def decision_json(decision: Decision) -> Json:
    """One variant against its baseline."""
    claim, table = decision.claim, decision.claim.table
    criteria = [name for name in table.marking.judging.criteria if name in claim.checks]
    on_criteria = claim.pairing.on_checks(criteria)
    return {
        **held_json(decision),
        "guardrails": {name: change_json(change) for name, change in claim.changes.items()},
        "ship": decision.ship,
        "ship_proven": decision.ship_proven,
        "goal": claim.rules.goal,
        "saving": saving_json(decision.saving),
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
    loser, winner = decision.claim.names[::sign]
    some = [example(table, position, loser, winner) for position in positions[:EXAMPLES]]
    return {
        key: [table.cases[position].id for position in positions],
        f"{key}_examples": [example_json(view) for view in some],
    }


def change_json(change: Change | None) -> Json | None:
    if change is None:
        return None
    return {
        "baseline": change.baseline,
        "difference": change.difference,
        "relative": change.relative,
        "low": change.low,
        "high": change.high,
        "pairs": change.pairs,
    }


def saving_json(saving: Saving | None) -> Json | None:
    return {"relative": saving.relative, "low": saving.low, "high": saving.high} if saving else None


def opinion_json(opinion: Opinion | None) -> Json:
    if opinion is None:
        return {"preference": None, "differ": None}
    preference = dict.fromkeys(["judge", "agreement", "order_changes", "longer_won"])
    preference |= {"rated": opinion.rated, "to_rate": opinion.to_rate, "worth": opinion.worth}
    if judge := opinion.judge:
        own = difference_json(judge.difference)
        preference["judge"] = {key: own[key] for key in ("difference", "low", "high", "verdict")}
        preference["agreement"] = judge.agreement
        preference["order_changes"] = judge.order_changes
        preference["longer_won"] = judge.longer_won
    differ = None
    if share := opinion.differ:
        differ = {"count": share.count, "share": share.share, "low": share.low, "high": share.high}
    return {"preference": preference, "differ": differ}


def reply_json(reply: ReplyView) -> Json:
    return {
        "text": reply.text,
        "score": reply.score,
        "status": reply.status,
        "error": reply.error,
        "checks": dict(reply.checks),
        "read": reply.read,
    }


def example_json(view: CaseView) -> Json:
    replies = {name: reply_json(some[0]) for name, some in view.replies.items()}
    return {"id": view.case.id, "input": view.input, "expected": view.expected, "replies": replies}


def case_json(view: CaseView) -> Json:
    """For `Comparison.cases`."""
    return {
        "id": view.case.id,
        "fields": dict(view.case.fields),
        "input": view.input,
        "expected": view.expected,
        "scores": view.scores,
        "best": view.best,
        "replies": {name: list(map(reply_json, some)) for name, some in view.replies.items()},
    }


def sensitivity_json(found: Sensitivity) -> Json:
    """The tester's report."""
    result, marking = found.result, found.result.table.marking
    return {
        "rows": [row_json(row, result) for row in found.rows],
        "comparisons": [held_json(decision) for decision in result.decisions],
        "accuracy_comparisons": [difference_json(one) for one in found.accuracy],
        "spread": spread_json(found.spread),
        "accuracy_spread": spread_json(found.accuracy_spread),
        **run_json(result),
        "labels": marking.labels or [],
        "labels_given": found.labels_given,
    }


def row_json(row: Row, result: Result) -> Json:
    one, column = row.summary, result.table.marking.expected
    invalid = []
    for miss in row.commonest_invalid:
        asked = case_input(miss.case, column)[:200]
        invalid.append(
            {
                "reply": miss.reply,
                "count": miss.count,
                "example": asked,
                "near_miss": miss.near_miss,
            }
        )
    return {
        "variant": row.condition.prompt,
        "name": one.name,
        "edit": row.condition.edit,
        "temperature": heat_of(row),
        "json_key": row.condition.variant.json_key or None,
        "replies": one.scored,
        "valid": row.valid,
        "invalid_labels": one.kinds["invalid_label"],
        "json_errors": one.kinds["json_error"],
        "errors": one.errors,
        "correct": row.correct,
        "json_rate": rate_json(row.json_rate) if row.json_rate else None,
        "accuracy": rate_json(row.accuracy) if row.accuracy else None,
        "label_counts": row.label_counts,
        "labels": row.labels,
        "commonest_invalid": invalid,
        "failures": failures_json(result.failures[one.name]),
        "near_misses": dict(row.near_misses),
        "valid_rate": rate_json(one.rate),
        "refusals": one.refusals,
        "cut_off": one.cut_off,
        "settings": one.settings.as_json(),
        "served": one.usage.served,
        "tokens": one.usage.tokens,
        "cost": one.usage.cost,
    }


def spread_json(spread: Spread | None) -> Json | None:
    if spread is None:
        return None
    return {
        "observed": spread.observed,
        "noise": spread.noise,
        "p": spread.p,
        "wording_sd": spread.wording_sd,
        "best": spread.best,
        "worst": spread.worst,
        "cases": spread.cases,
    }
