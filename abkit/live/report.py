"""A live experiment's result, for people and as JSON."""

from collections.abc import Iterable
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.rules import Rules
from abkit.jsondata import Json
from abkit.live.traffic import Traffic
from abkit.live.verdict import (
    MINIMUM_USERS,
    LiveDifference,
    LiveResult,
    LiveVariant,
    Withheld,
    weigh_users,
)
from abkit.reports.as_json import as_json
from abkit.reports.document import Appendix, Bar, Blocks, Intervals, Table, Text
from abkit.reports.phrases import (
    advised,
    confidence,
    estimate_text,
    money,
    number_text,
    percent,
    plain_rates,
    rate_span,
    verdict_sentence,
)
from abkit.reports.report import Report
from abkit.text import count, listing

UNEVEN = (
    "Its users give an outcome more or less often than the others. Record one for every request."
)


class LiveReport(Report):
    """`own` is the header of a process that has the experiment at hand."""

    def __init__(
        self, paths: list[Path], name: str | None, rules: Rules, own: Json | None = None
    ) -> None:
        self._traffic = Traffic(paths)
        if own:
            self._traffic.add({"type": "live", **own})
        names = self._traffic.experiments()
        if name not in names and (name or len(names) != 1):
            held = listing(names) or "nothing yet"
            raise InputError(f"name one experiment with --experiment; these logs hold {held}")
        self._result = weigh_users(self._traffic, name or names[0], rules)

    def _rows(self) -> Iterable[Json]:
        return self._traffic.rows(self._result.experiment)

    def to_dict(self) -> Json:
        result, rules = self._result, self._result.rules
        return {
            "experiment": result.experiment,
            "variants": [live_variant_json(variant) for variant in result.variants],
            "comparisons": [live_difference_json(one, result) for one in result.comparisons],
            "planned_users": result.planned_users,
            "sample_ratio_p": result.sample_ratio_p,
            "rules": {"alpha": rules.alpha, "margin": rules.margin, "ship_at": rules.ship_at},
            "warnings": live_warnings(result),
            "first_request": result.first_request,
            "last_request": result.last_request,
        }

    def _blocks(self, full: bool) -> Blocks:
        result = self._result
        yield Text(f"Experiment {result.experiment}", "title")
        yield from verdicts(result)
        yield progress(result)
        yield live_bars(result)
        for warning in live_warnings(result):
            yield Text(warning, "warning")
        yield from tables(result)
        for one in result.comparisons:
            if one.t is not None:
                yield Text(
                    f"{one.variant}: Welch t = {one.t:.2f} on {one.df:.0f} degrees of freedom."
                )
        yield Appendix([variant.settings for variant in result.variants])
        looks = "allows any number of looks; t and the Wilson intervals do not"
        yield Text(f"The interval on the difference {looks}.", "aside")


def live_variant_json(variant: LiveVariant) -> Json:
    figures = as_json(variant) | {"settings": variant.settings.as_json()}
    rate: Json = figures.pop("rate")
    return figures | rate


def live_difference_json(one: LiveDifference, result: LiveResult) -> Json:
    figures = as_json(one) | {"ship": one.ship, "holds": holds_of(one)}
    figures["difference"] = figures.pop("estimate")
    del figures["is_uneven"]
    return figures | {"withheld": why_withheld(one, result) if one.withheld else None}


def holds_of(one: LiveDifference) -> list[str]:
    return [*(hold.facts for hold in one.holds), *([UNEVEN] if one.is_uneven else [])]


def why_withheld(one: LiveDifference, result: LiveResult) -> str:
    by_name = {variant.name: variant for variant in result.variants}
    failed = "calls that failed gave no outcome, and could change it"
    match one.withheld:
        case Withheld.CHANGED:
            return f"settings changed midway ({', '.join(result.changes)}); start under a new name"
        case Withheld.MISMATCH:
            shares = result.weights.items()
            split = ", ".join(f"{v} {by_name[v].users:,} (planned {w:.0%})" for v, w in shares)
            return f"sample-ratio mismatch in users: {split}; look for lost logs or failed calls"
        case Withheld.TOO_FEW:
            old, new = (by_name[name].users_with_outcome for name in (one.baseline, one.variant))
            return (
                f"each variant needs {MINIMUM_USERS} users with an outcome ({old} and {new} so far)"
            )
        case Withheld.SOME_FAILURES:
            return f"{failed} for now"
    return f"{failed}; mend the failures, and start under a new name"


def live_warnings(result: LiveResult) -> list[str]:
    warnings = []
    if result.is_uneven:
        fact = "Users of some variants give an outcome more often than others"
        warnings.append(f"{fact}, so the scores may compare different kinds of user.")
    if result.strays:
        warnings.append(
            f"No request found for {count(result.strays, 'outcome')}; is a host's log missing?"
        )
    if result.damaged:
        warnings.append(f"Skipped {count(result.damaged, 'damaged line')} of the logs.")
    return warnings


def verdicts(result: LiveResult) -> Blocks:
    if len(result.comparisons) == 1:
        yield live_verdict(result.comparisons[0], result)
        return
    yield overall(result)
    for one in result.comparisons:
        block = live_verdict(one, result)
        is_decided = one.verdict != "better" and overall(result).tone != "undecided"
        yield Text(block.text, "", "" if one.ship or is_decided else block.advice)


def overall(result: LiveResult) -> Text:
    """One answer for all the variants."""
    baseline = result.variants[0].name
    if winners := [one for one in result.comparisons if one.ship]:
        best = max(winners, key=lambda one: one.estimate).variant
        lead = f" Of the {len(winners)} that do, it gains most so far." if winners[1:] else ""
        return Text(f"{best} beats {baseline}.{lead}", "good", "Ship it.")
    if all(one.verdict in ("worse", "equivalent") for one in result.comparisons):
        return Text(f"No variant beats {baseline}.", "bad", f"Keep {baseline}.")
    return Text("No variant is ready to ship yet.", "undecided", f"Keep {baseline} for now.")


def live_verdict(one: LiveDifference, result: LiveResult) -> Text:
    if one.withheld:
        text = f"No verdict on {one.variant} against {one.baseline}: {why_withheld(one, result)}."
        will_pass = one.withheld in (Withheld.TOO_FEW, Withheld.SOME_FAILURES)
        return Text(text, "undecided", "Keep it running." if will_pass else "")
    before, rules = result.variants[0].rate.mean, result.rules
    claim = verdict_sentence(one.baseline, one.variant, one.verdict, rules.margin)
    text = f"{claim}: {estimate_text(one, rules.alpha)}. "
    text += plain_rates(one.variant, "scores", before, before + one.estimate)
    if holds := holds_of(one):
        return Text(text, "undecided", f"Keep {one.baseline} for now. Hold: {' '.join(holds)}")
    return advised(text, f"Keep {one.baseline}", one.verdict, "Keep it running.")


def progress(result: LiveResult) -> Text:
    users = sum(variant.users_with_outcome for variant in result.variants)
    planned = f"{result.planned_users:,} planned users ({users / result.planned_users:.0%})"
    text = f"{users:,} of the {planned} have an outcome."
    if result.first_request:
        text = f"From {result.first_request} to {result.last_request} (UTC): {text}"
    return Text(text)


def live_bars(result: LiveResult) -> Intervals:
    bars = []
    for one in result.comparisons:
        if not one.withheld:
            tone = "held" if holds_of(one) else one.verdict
            bars.append(Bar(one.variant, one.estimate, one.low, one.high, tone))
    return Intervals(bars, result.rules.margin / 100)


def tables(result: LiveResult) -> Blocks:
    rates, usage = [], []
    for one in result.variants:
        rate = [percent(one.rate.mean), rate_span(one.rate)]
        rates.append([one.name, f"{one.users:,}", f"{one.users_with_outcome:,}", *rate])
        used = [number_text(one.latency_mean, ".2f"), number_text(one.tokens), money(one.cost)]
        counts = [f"{one.requests:,}", percent(one.outcome_share), f"{one.errors:,}"]
        usage.append([one.name, *counts, *used])
    wilson = f"{confidence(result.rules.alpha)} Wilson"
    yield Table(["", "users", "with outcome", "mean", wilson], rates)
    yield Table(["", "requests", "with outcome", "errors", "mean s", "tokens", "cost"], usage)
