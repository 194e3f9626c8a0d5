"""Counting up a run: each variant's rates, kinds of reply, time, tokens and cost."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from abkit.analysis.pairing import Contest, Rate
from abkit.analysis.recount import timed_apart
from abkit.inputs.variants import Price, Variant
from abkit.jsondata import Inline, Private, Record, picked
from abkit.models.cost import cost_of, price_ends, tokens_in
from abkit.models.model import NO_REPLY
from abkit.models.request import public
from abkit.scoring.expected import LABEL_SCORERS
from abkit.scoring.score import UNRATED, Outcome
from abkit.scoring.table import Scorecard, check, known_mean, primary
from abkit.stats import Sums, paired_t
from abkit.text import as_text, count, fold

Figure = Callable[[Outcome, Price], float | None]
REFUSALS = ("refusal", "refusal_in_text", "filtered")
NO_LABEL = "(other)"


class Usage(Record):
    """Unknown is never zero: one unknown part makes a sum unknown."""

    served: int
    latency_median: float | None
    latency_p95: float | None
    seconds: float | None
    input_tokens: float | None
    output_tokens: float | None
    tokens: float | None
    cost: float | None


class VariantSummary(Record):
    """One variant by itself."""

    name: str
    rate: Inline[Rate]
    cases: int
    scored: int
    passed: int | None  # None if the scores are graded.
    errors: int
    refusals: int
    cut_off: int
    kinds: dict[str, int]
    unstable: list[str]
    usage: Inline[Usage]
    settings: Variant
    checks: dict[str, float | None]
    confusion: dict[str, dict[str, int]] | None
    groups: dict[str, float | None]
    unstable_titles: Private[list[str]]


class Change(Record):
    """The paired change for each call in cost, tokens or latency, with its t interval."""

    baseline: float
    difference: float
    relative: float | None
    low: float | None
    high: float | None
    pairs: int


class Calls(Record):
    """Calls already in flight at a stop were paid for, so they are not counted as saved."""

    made: int
    reused: int
    missing: int
    not_made: int
    planned: int
    needed: int
    saved: int
    saved_in_replay: bool


class Failure(Record):
    """One error message, and where it first came."""

    message: str
    count: int
    case: str
    variant: str
    title: Private[str]


class RunSummary(Record):
    """What both scripts say about the run as a whole."""

    date: str | None
    recorded: str | None
    source: str | None
    log: str | None
    models: list[str]
    seed: int
    repeats: int
    cases: int
    units: int
    calls: Calls
    reused_dates: list[str]
    stopped: str | None
    failures: list[Failure]
    warnings: list[str]


def tokens_of(outcome: Outcome, price: Price = None) -> float | None:
    sent, received = tokens_in(outcome), outcome.output_tokens
    return None if sent is None or received is None else sent + received


FIGURES: dict[str, Figure] = {
    "cost": cost_of,
    "tokens": tokens_of,
    "latency": lambda o, _: o.latency,
}


def total(values: Iterable[float | None]) -> float | None:
    parts = list(values)
    return None if not parts or None in parts else sum(filter(None, parts))


def usage(outcomes: Iterable[Outcome], price: Price) -> Usage:
    # A request that the server turned down has no usage to report, and is not billed.
    turned_down = (*NO_REPLY, "too_long", "failed_json", "filtered")
    served = [o for o in outcomes if o.input_tokens or o.kind not in turned_down]
    times = sorted(outcome.latency for outcome in served if outcome.latency is not None)
    middle = len(times) // 2
    median = (times[middle] + times[~middle]) / 2 if times else None
    p95 = times[math.ceil(0.95 * len(times)) - 1] if times else None
    sent, received = total(map(tokens_in, served)), total(o.output_tokens for o in served)
    tokens, paid = total([sent, received]), total(cost_of(outcome, price) for outcome in served)
    return Usage(len(served), median, p95, total(times), sent, received, tokens, paid)


def groups_of(card: Scorecard, reached: int) -> dict[str, list[int]]:
    """The positions of the cases that have each value of the --by column."""
    groups: dict[str, list[int]] = {}
    spelt: dict[str, str] = {}
    for position in range(reached) if (column := card.rules.by) else ():
        value = as_text(card.cases[position].get(column or "")).strip()
        groups.setdefault(spelt.setdefault(fold(value), value), []).append(position)
    return groups


def confusion(card: Scorecard, variant: Variant) -> dict[str, dict[str, int]] | None:
    marking = card.marking
    if not marking.labels or marking.name not in LABEL_SCORERS or marking.lists == "all":
        return None
    spelt, counts = {fold(label): label for label in marking.labels}, dict[str, Counter[str]]()
    both = zip(card.answers_by_case(variant.json_key), card.outcomes[variant.name], strict=False)
    scored = (("".join(a[:1]), o) for a, made in both for o in made if o.score is not None)
    alike = Counter((answer, bool(o.score), o.label) for answer, o in scored)
    for (answer, passed, label), times in alike.items():
        wanted = label if passed else spelt.get(fold(answer))
        counts.setdefault(wanted or answer, Counter())[label or NO_LABEL] += times
    return {label: dict(counts[label].most_common()) for label in sorted(counts)}


def of_variant(card: Scorecard, variant: Variant, rate: Rate) -> VariantSummary:
    name, column = variant.name, card.outcomes[variant.name]
    scores = [outcome.score for outcome in card.all(name) if outcome.score is not None]
    kinds = Counter(outcome.kind for outcome in card.all(name))
    kinds.update(outcome.problem for outcome in card.all(name) if outcome.problem)
    repeated = zip(card.cases, column, strict=False) if card.spec.repeats > 1 else ()
    unstable = [case for case, made in repeated if len({*primary(made)} - {None}) > 1]
    groups = () if kinds[UNRATED] else groups_of(card, len(column)).items()
    return VariantSummary(
        name=name,
        rate=Rate() if kinds[UNRATED] else rate,  # The rated pairs and the ties are no fair sample.
        cases=sum(primary(made).count(None) < len(made) for made in column),
        scored=len(scores),
        passed=scores.count(1) if set(scores) <= {0, 1} else None,
        errors=sum(o.missing and o.kind != "not_called" for o in card.all(name)),
        refusals=sum(kinds[kind] for kind in REFUSALS),
        cut_off=kinds["cut_off"],
        kinds=dict(sorted(kinds.items())),
        unstable=[case.id for case in unstable],
        usage=usage(card.all(name), variant.price),
        settings=public(variant),
        checks={key: known_mean(card.means(name, check(key))) for key in card.check_names(name)},
        confusion=confusion(card, variant),
        groups={group: known_mean(card.means(name, among=among)) for group, among in groups},
        unstable_titles=[case.title for case in unstable],
    )


def changes_of(contest: Contest, value: Figure) -> list[Change]:
    """The change at each end of what is unknown of the prices, the least favourable first."""
    old, new = map(contest.card.spec.variant, contest.names)
    prices = list(zip(price_ends(old.price), price_ends(new.price), strict=True))
    if (old.model, old.price) != (new.model, new.price):  # Each cache has a price of its own.
        prices = list(product(price_ends(old.price), price_ends(new.price)))
    outcomes = (outcome for name in contest.names for outcome in contest.card.all(name))
    if value is not cost_of or not any(outcome.cached_tokens for outcome in outcomes):
        prices = prices[:1]
    found = [change for pair in prices if (change := change_at(contest, value, *pair))]
    return sorted(found, key=rise_of, reverse=True)


def rise_of(change: Change) -> float:
    """As a share of the baseline's figure."""
    if change.relative is None:
        return math.inf if change.difference > 0 else 0.0
    return change.relative


def guarded_changes(contest: Contest) -> dict[str, Change | None]:
    """Latency is compared only within one run."""
    changes = {name: next(iter(changes_of(contest, one)), None) for name, one in FIGURES.items()}
    return changes | {"latency": None} if timed_apart(contest.card, *contest.names) else changes


def change_at(contest: Contest, value: Figure, old_price: Price, new_price: Price) -> Change | None:
    card, (old, new) = contest.card, contest.names
    if all(value(outcome, old_price) is None for outcome in card.all(old)):
        return None
    sums, before = Sums(), 0.0
    for unit in card.units(old, new):
        a: list[Any] = [value(o, old_price) for n in unit for o in card.outcomes[old][n]]
        b: list[Any] = [value(o, new_price) for n in unit for o in card.outcomes[new][n]]
        if a and b and None not in a and None not in b:
            before += (baseline := sum(a) / len(a))
            sums.add(sum(b) / len(b) - baseline)
    if not sums.n:
        return None
    test, before = paired_t(sums, contest.rules.alpha), before / sums.n
    relative = sums.mean / before if before else None
    return Change(before, sums.mean, relative, test.low, test.high, sums.n)


def of_run(card: Scorecard, notes: Iterable[str]) -> RunSummary:
    run, spec, store = card.run, card.spec, card.store
    errors: Counter[str] = Counter()
    first: dict[str, tuple[str, str, str]] = {}
    origins: Counter[str | None] = Counter()
    models: dict[tuple[str | None, str | None], Counter[str | None]] = {}
    needed = missing = not_made = 0
    for variant in spec.variants:
        served = models.setdefault((variant.base_url, variant.model), Counter())
        for case, repeats in zip(card.cases, card.outcomes[variant.name], strict=False):
            for outcome in repeats:
                needed, missing = needed + 1, missing + outcome.missing
                served[outcome.served_by[0]] += 1
                if outcome.error:
                    errors[outcome.error] += 1
                    first.setdefault(outcome.error, (case.id, variant.name, case.title))
                for call in (outcome, *outcome.calls):
                    not_made += call.kind == "not_called"
                    origins[call.served_by[2]] += call.kind not in NO_REPLY
    if store.origin:
        del origins[store.origin]
    warnings = [*spec.warnings, *store.notes]
    for served in models.values():
        if len(seen := [f"{m} ({count(n, 'reply')})" for m, n in served.most_common(5) if m]) > 1:
            fact = f"The server reported more than one model during the run: {', '.join(seen)}."
            warnings.append(f"{fact} So the prompt may not be the only difference.")
    if store.damaged:
        warnings.append(f"Skipped {count(store.damaged, 'damaged line')} of the log.")

    planned = sum(1 for _ in spec.all_keys())
    paid = sum(map(store.holds, spec.all_keys())) if spec.rules.adaptive else 0
    real = spec.rules.adaptive and not spec.recorded and not spec.ran_in_full
    made, saved = run.dispatcher.made if run.dispatcher else 0, planned - max(needed, paid * real)
    return RunSummary(
        **picked(spec, "date recorded source seed repeats units"),
        log=str(store.path) if store.path else None,
        models=sorted({model for _, model in models if model}),
        cases=len(spec.cases),
        calls=Calls(made, origins.total(), missing, not_made, planned, needed, saved, not real),
        reused_dates=sorted({origin[:10] for origin, times in origins.items() if origin and times}),
        stopped=run.stopped if missing or not_made else None,
        failures=[Failure(text, times, *first[text]) for text, times in errors.most_common()],
        warnings=[*warnings, *notes],
    )
