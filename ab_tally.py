"""Counting up a run: rates, kinds of reply, time, tokens, cost and example cases."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict

from ab_cases import is_blank
from ab_console import count
from ab_doubts import doubts
from ab_input import Json, as_text, plain_name
from ab_prompts import Variant
from ab_run import Run, describe, keys_of
from ab_scorers import without_thinking
from ab_scoring import NO_REPLY, Outcome, Scorer, Trial
from ab_stats import Sums, paired_t, wilson
from ab_verdict import (
    Contest,
    Rules,
    by_criterion,
    by_group,
    difference,
    filled_mean,
    gates,
    shipping,
)
from ab_wire import Reply

__all__: list[str] = []

EXAMPLES = 5
STANDINGS = ("broken", "errors", "fixed", "failed")
REFUSALS = ("refusal", "refusal_in_text", "filtered")


def rate(per_case: Sequence[float], alpha: float) -> Json:
    """The mean over cases with its Wilson interval. Repeats of a case are not more cases."""
    if not per_case:
        return {"mean": None, "low": None, "high": None}
    low, high = wilson(sum(per_case), len(per_case), alpha)
    return {"mean": sum(per_case) / len(per_case), "low": low, "high": high}


def tokens_of(reply: Reply) -> int | None:
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    return reply.input_tokens + reply.output_tokens


def cost_of(reply: Reply, price: Sequence[float] | None) -> float | None:
    if price is None or reply.input_tokens is None or reply.output_tokens is None:
        return reply.cost
    return (reply.input_tokens * price[0] + reply.output_tokens * price[1]) / 1e6


def total(values: Iterable[float | None]) -> float | None:
    """Unknown is never zero: one unknown part makes the sum unknown."""
    parts = list(values)
    return None if not parts or None in parts else sum(filter(None, parts))


def usage(replies: Iterable[Reply], price: Sequence[float] | None) -> Json:
    # A request that the server turned down has no usage to report, and is not billed.
    served = [r for r in replies if r.input_tokens or not (r.error or r.kind in NO_REPLY)]
    times = sorted(reply.latency for reply in served if reply.latency is not None)
    middle = len(times) // 2
    return {
        "served": len(served),
        "latency_median": (times[middle] + times[~middle]) / 2 if times else None,
        "latency_p95": times[math.ceil(0.95 * len(times)) - 1] if times else None,
        "seconds": total(times),
        "input_tokens": total(reply.input_tokens for reply in served),
        "output_tokens": total(reply.output_tokens for reply in served),
        "tokens": total(map(tokens_of, served)),
        "cost": total(cost_of(reply, price) for reply in served),
    }


def outcomes_of(trials: list[Trial], variant: str) -> list[Outcome]:
    return [outcome for trial in trials for outcome in trial.outcomes.get(variant, [])]


def variant_tally(trials: list[Trial], variant: Variant, alpha: float) -> Json:
    name = variant.name
    trials = [trial for trial in trials if name in trial.outcomes]
    outcomes = outcomes_of(trials, name)
    means = [mean for trial in trials if (mean := trial.mean(name)) is not None]
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    kinds = Counter(outcome.reply.kind for outcome in outcomes)
    kinds.update(outcome.problem for outcome in outcomes if outcome.problem)
    return {
        "name": name,
        **rate(means, alpha),
        "cases": len(means),
        "scored": len(scores),
        "passed": scores.count(1) if set(scores) <= {0, 1} else None,
        "errors": kinds["error"] + kinds["judge_error"] + kinds["scorer_error"],
        "refusals": sum(kinds[kind] for kind in REFUSALS),
        "cut_off": kinds["cut_off"],
        "kinds": dict(sorted(kinds.items())),
        "unstable": [t.case.id for t in trials if len(set(t.scores(name)) - {None}) > 1],
        **usage((outcome.reply for outcome in outcomes), variant.price),
        "settings": describe(variant),
    }


def guardrails(trials: list[Trial], pair: list[Variant], alpha: float) -> Json:
    """The paired change per call in cost, tokens and latency, with t intervals."""

    def change(figure: Callable[[Reply, Sequence[float] | None], float | None]) -> Json | None:
        sums, baseline = Sums(), 0.0
        for trial in trials:
            a, b = ([figure(o.reply, v.price) for o in trial.outcomes[v.name]] for v in pair)
            if None not in a and None not in b:
                baseline += (before := filled_mean(a, 0))
                sums.add(filled_mean(b, 0) - before)
        if not sums.n:
            return None
        test, baseline = paired_t(sums, alpha), baseline / sums.n
        relative = sums.mean / baseline if baseline else None
        figures = {"baseline": baseline, "difference": sums.mean, "relative": relative}
        return figures | {"low": test.low, "high": test.high, "pairs": sums.n}

    return {
        "cost": change(cost_of),
        "tokens": change(lambda reply, price: tokens_of(reply)),
        "latency": change(lambda reply, price: reply.latency),
    }


def case_view(run: Run, trial: Trial, column: str) -> Json:
    """One case with its replies, read back from the log."""

    def reply_view(outcome: Outcome) -> Json:
        text = run.log.reply(outcome.key).text
        status = outcome.problem or outcome.reply.kind
        return {"text": text, "score": outcome.score, "status": status, "error": outcome.error}

    scores = {name: trial.mean(name) for name in trial.outcomes}
    top = max((score for score in scores.values() if score is not None), default=None)
    leaders = [name for name, score in scores.items() if score == top]
    return {
        "id": trial.case.id,
        "fields": trial.case.fields,
        "input": case_input(trial, column),
        "expected": trial.case.get(column),
        "scores": scores,
        "best": leaders[0] if len(leaders) == 1 and None not in scores.values() else None,
        "replies": {name: list(map(reply_view, calls)) for name, calls in trial.outcomes.items()},
    }


def browsable_cases(
    run: Run, trials: list[Trial], pairs: list[tuple[str, str]], column: str
) -> Iterator[tuple[list[str], Json]]:
    """Every case with the filters that it falls under, regressions first."""

    def standing(trial: Trial) -> tuple[list[str], float]:
        leads = [difference(trial, a, b) or 0 for a, b in pairs if b in trial.outcomes] or [0]
        scores = [score for name in trial.outcomes for score in trial.scores(name)]
        holds = (min(leads) < 0, None in scores, max(leads) > 0, not all(scores))
        return [name for name, true in zip(STANDINGS, holds, strict=True) if true], min(leads)

    def rank(trial: Trial) -> tuple[int, float]:
        filters, lead = standing(trial)
        return STANDINGS.index(filters[0]) if filters else len(STANDINGS), lead

    for trial in sorted(trials, key=rank):
        yield standing(trial)[0], case_view(run, trial, column)


def case_input(trial: Trial, column: str) -> str:
    hidden = ("id", plain_name(column))
    shown = (value for name, value in trial.case.fields.items() if plain_name(name) not in hidden)
    return " | ".join(as_text(value) for value in shown if not is_blank(value))


def run_tally(run: Run, trials: list[Trial]) -> Json:
    """What both scripts say about the run as a whole."""
    log, header = run.log, run.header
    outcomes = [(t, name, o) for t in trials for name, calls in t.outcomes.items() for o in calls]
    sent = run.dispatcher.sent if run.dispatcher else set()
    calls = [(o.key, o.reply) for _, _, o in outcomes]
    calls += [(o.judge_key, o.judge) for _, _, o in outcomes if o.judge_key and o.judge]
    reused = sum(reply.kind not in NO_REPLY and key not in sent for key, reply in calls)
    not_made = sum(reply.kind == "not_called" for _, reply in calls)
    missing = sum(outcome.score is None for _, _, outcome in outcomes)

    failures: dict[str, Json] = {}
    models: dict[tuple[str | None, str | None], Counter[str]] = {}
    asked = {variant.name: (variant.base_url, variant.model) for variant in run.variants}
    for trial, name, outcome in outcomes:
        if outcome.error:
            first = {"message": outcome.error, "count": 0, "case": trial.case.id, "variant": name}
            failures.setdefault(outcome.error, first)["count"] += 1
        if outcome.reply.model:
            models.setdefault(asked[name], Counter())[outcome.reply.model] += 1
    warnings = [*header["warnings"], *log.notes]
    warnings += [
        "The server reported more than one model during the run: "
        + ", ".join(f"{model} ({count(calls, 'reply')})" for model, calls in seen.most_common(5))
        + ". The model changed, so the prompt may not be the only difference."
        for seen in models.values()
        if len(seen) > 1
    ]
    if log.damaged:
        warnings.append(f"Skipped {count(log.damaged, 'damaged line')} of the log.")
    return {
        "date": header["date"],
        "recorded": header.get("recorded"),
        "source": header.get("source"),
        "log": log.path and str(log.path),
        "models": sorted({model for _, model in asked.values() if model}),
        "seed": header["seed"],
        "repeats": header["repeats"],
        "cases": len(run.plan),
        "calls": {"made": len(sent), "reused": reused, "missing": missing, "not_made": not_made},
        "stopped": run.stopped if missing else None,
        "failures": sorted(failures.values(), key=lambda failure: -failure["count"]),
        "warnings": warnings,
    }


def is_incomplete(data: Json) -> bool:
    """A verdict can outlast missing scores, but no gate passes while calls remain unmade."""
    undecided = any(comparison["verdict"] == "incomplete" for comparison in data["comparisons"])
    return undecided or bool(data["stopped"] or (data["gates"] and data["calls"]["not_made"]))


def savings(run: Run, trials: list[Trial]) -> Json:
    """Calls already in flight at the stop were paid for, so they are not counted as saved."""
    planned = sum(1 for _ in keys_of(run.plan))
    needed = sum(len(calls) for trial in trials for calls in trial.outcomes.values())
    real = run.header["rules"].get("stop_early") and not run.header.get("recorded")
    paid = sum(key in run.log.spans for key in keys_of(run.plan)) if real else 0
    saved = planned - max(needed, paid)
    return {"planned": planned, "needed": needed, "saved": saved, "saved_in_replay": not real}


def comparison_tally(
    run: Run, trials: list[Trial], contest: Contest, scorer: Scorer, variants: list[Variant]
) -> Json:
    trials = trials[: contest.worst.n]
    names, rules = (contest.baseline, contest.variant), contest.rules
    pair = [next(v for v in variants if v.name == name) for name in names]
    result = contest.summary() | {"guardrails": guardrails(trials, pair, rules.alpha)}
    result |= shipping(contest, result)
    leads = [(lead, trial) for trial in trials if (lead := difference(trial, *names))]
    leads.sort(key=lambda item: -abs(item[0]))
    for title, sign in (("broken", -1), ("fixed", 1)):
        changed = [trial for lead, trial in leads if lead * sign > 0]
        result[title] = [trial.case.id for trial in changed]
        result[f"{title}_examples"] = [
            example(case_view(run, trial, scorer.column), *(names[::sign]))
            for trial in changed[:EXAMPLES]
        ]
    result["groups"] = by_group(contest, trials, rules.by) if rules.by else []
    result["criteria"] = (
        by_criterion(contest, trials, scorer.judge.criteria) if scorer.judge else []
    )
    return result


def example(view: Json, loser: str, winner: str) -> Json:
    """With repeats, show the two replies that differ most."""
    worst = min(view["replies"][loser], key=lambda reply: reply["score"])
    best = max(view["replies"][winner], key=lambda reply: reply["score"])
    picked = {loser: worst, winner: best}
    replies = {
        name: picked[name] | {"text": without_thinking(picked[name]["text"])}
        for name in view["replies"]
        if name in picked
    }
    return {key: view[key] for key in ("id", "input", "expected")} | {"replies": replies}


def harness_tally(
    run: Run, trials: list[Trial], contests: list[Contest], scorer: Scorer, variants: list[Variant]
) -> Json:
    rules: Rules = contests[0].rules
    comparisons = [comparison_tally(run, trials, c, scorer, variants) for c in contests]
    data = {
        "variants": [variant_tally(trials, variant, rules.alpha) for variant in variants],
        "comparisons": comparisons,
        **run_tally(run, trials),
        "scorer": scorer.name,
        "rules": asdict(rules),
        "gates": gates(rules, comparisons),
        "judge": None,
    }
    data["calls"] |= savings(run, trials)
    data["incomplete"] = is_incomplete(data)
    data["warnings"] += doubts(run.log, trials, contests, data["variants"], scorer)
    if scorer.judge:
        judge = scorer.judge.variant
        replies = [o.judge for v in variants for o in outcomes_of(trials, v.name) if o.judge]
        called = [reply for reply in replies if reply.kind != "not_called"]
        errors = sum(reply.kind == "error" for reply in called)
        counts = {"model": judge.model, "calls": len(called), "errors": errors}
        data["judge"] = counts | usage(called, judge.price)
    return data
