"""From a run's specification to its calls: forecast them, replay a recording, or execute them."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from abkit.analysis.suspects import was_picked
from abkit.console import note
from abkit.errors import InputError, extra
from abkit.inputs.experiment import RunSpec
from abkit.inputs.rules import CallOptions, Rules
from abkit.inputs.variants import messages_for
from abkit.jsondata import Record, dig
from abkit.models.request import request_body
from abkit.reports.phrases import money
from abkit.running import earlier
from abkit.running.dispatch import Dispatcher, Source
from abkit.running.log import RunLog
from abkit.running.run import Run
from abkit.scoring.table import mean
from abkit.stats import cases_needed, smallest_effect
from abkit.text import as_text, count, duration

ASSUMED_DISAGREEMENT = 0.2
FREE_TIER = 50  # Calls a day.
# Shares of the cases that a variant runs, on average, in `tests/simulations.py`.
RUN_IF_STOPPING = 0.69  # Under --stop-early, when the gain is the one planned for.
RUN_IF_RACING = 0.26  # In a race of equals, for each but the leader and the baseline.


class Forecast(Record):
    """`calls`, `cost` and `seconds` are those of a run that goes to its end."""

    calls: int
    cost: float | None
    expected_calls: int
    expected_cost: float | None
    daily_calls: int
    days: int
    seconds: float | None = None


def forecast(calls: int, cost: float | None, prompts: int, rules: Rules, quota: int) -> Forecast:
    share = RUN_IF_STOPPING if rules.stop_early else 1.0
    if rules.pick_best:
        share *= (2 + RUN_IF_RACING * (prompts - 2)) / prompts
    likely = math.ceil(calls * share)
    return Forecast(calls, cost, likely, cost and cost * share, quota, math.ceil(likely / quota))


def outlook(spec: RunSpec) -> str:
    size = count(spec.units, "unit" if spec.rules.unit else "case")
    if not spec.pairs:
        return size
    critical = spec.rules.level(len(spec.pairs), 1).critical(1)
    needed = partial(cases_needed, mean_square=ASSUMED_DISAGREEMENT, critical=critical)
    if spec.rules.saves and (proof := extra("switch", "--goal").outlook(needed, spec.rules)):
        return f"{size}; {proof}"
    if (effect := smallest_effect(needed, spec.units)) is None:
        return f"{size} cannot detect any difference"
    return f"{size} can detect a difference of about {effect * 100:.0f} points"


class DryRun(Exception):
    """Carries the filled prompts out of a run that is to make no calls."""


@contextmanager
def launch(spec: RunSpec, sources: list[Source], options: CallOptions) -> Iterator[Run]:
    """Check what can be checked, say what is about to happen, and start the calls."""
    per_case = sum(source.most(spec.trial(0, spec.keys)) for source in sources)
    if options.max_calls and options.max_calls < per_case:
        raise InputError(f"one case takes {per_case} calls; raise --max-calls to at least that")
    for model in (model for source in sources for model in source.models):
        if model.variant.model or not options.dry_run:
            model.check()
    lenders = [RunLog(path, write=False) for path in options.reused]
    path = Path(options.log) if options.log else None
    is_unwritten = options.dry_run and not (path and path.is_file())
    with closing(RunLog(None if is_unwritten else path, write=not options.dry_run)) as log:
        log.lenders = lenders
        recent = [] if options.recording else earlier.recent_logs(log)
        spec = with_past(spec, log, recent)
        to_make = sum(not log.is_done(key) for key in spec.all_keys())
        if options.recording and not options.dry_run:
            log.lenders.append(recording := RunLog(options.recording, write=False))
            if not all(map(recording.is_done, spec.all_keys())) or sources[1:]:
                fix = "drop the flags that change the calls, or give --model and --base-url"
                raise InputError(f"the recording has no replies for these settings; {fix}")
            spec = replace(spec, recorded=recording.latest["date"])
        else:
            more = "".join(f", and {source.about}" for source in sources[1:])
            hint = earlier.reuse_hint(log, spec, recent) if options.log and to_make else ""
            announce(spec, log, to_make, f"{more}; {outlook(spec)}{spec.remark}.{hint}")
        if options.dry_run:
            raise DryRun(preview(spec, to_make, per_case, options.max_calls or FREE_TIER))
        log.begin(spec)
        with closing(Dispatcher(spec, log, sources, options)) as calls:
            calls.progress.total = to_make * per_case // (len(spec.keys) * spec.repeats)
            yield Run(spec, log, calls)


def with_past(spec: RunSpec, log: RunLog, recent: list[tuple[float, str]]) -> RunSpec:
    """What earlier runs mean for this one goes in its log, so that a report needs no other."""
    tried, picked = set[str](), False
    logs = chain([log], log.lenders, earlier.related_logs(recent, spec))
    for source, other in earlier.earlier_runs(logs, spec) if spec.pairs else ():
        tried |= earlier.tries_in(source, other, spec)
        with suppress(InputError):  # Its scorer may be an extra that this copy lacks.
            picked = picked or was_picked(spec, source, other)
    warnings, header = list(spec.warnings), log.latest
    if dig(header, "rules", "stop_early") and (then := header.get("cases")) != len(spec.cases):
        fact = f"This log began with --stop-early on {then} cases and now has {len(spec.cases)}."
        risk = "Changing that number after a look makes a false verdict more likely."
        warnings.append(f"{fact} {risk}")
    return replace(spec, warnings=warnings, tried=sorted(tried), picked=picked)


def announce(spec: RunSpec, log: RunLog, to_make: int, more: str) -> None:
    for warning in spec.warnings:
        note(f"Warning: {warning}")
    if changes := ", ".join(earlier.changes_since(log, spec)):
        note(f"Changed since the last run in this log: {changes}.")
    text = count(to_make, "call")
    if done := sum(1 for _ in spec.all_keys()) - to_make:
        text += f" to make ({done:,} {'reused' if log.lenders else 'in the log'})"
    note(text + more)


def preview(spec: RunSpec, to_make: int, per_case: int, quota: int) -> str:
    case, lines, costs = spec.cases[0], [], []
    for v in spec.variants:
        lines.append(f"\n--- {v.name}, case {case.title}")
        given = {"role": "your code is given", "content": case.without(spec.scoring.answer_columns)}
        for turn in [given] if v.code else messages_for(v, case):
            said = turn.get("content") or turn.get("tool_calls") or turn
            lines += [f"[{turn.get('role', 'item')}]", as_text(said)]
        if v.price and not v.code:  # About four characters make a token.
            sent = mean([len(as_text(request_body(v, other))) / 4 for other in spec.cases[:200]])
            costs.append((sent * v.price[0] + (v.max_tokens or 200) * v.price[1]) / 1e6)
    replies = len(spec.variants)
    cost = mean(costs) * to_make if len(costs) == replies else None
    calls = to_make + (per_case - replies * spec.repeats) * len(spec.cases)
    text = forecast_text(forecast(calls, cost, replies, spec.rules, quota), "--price")
    basis = " That takes each reply as --max-tokens long (else 200), and leaves out the scoring."
    return "\n".join([*lines, "", text if cost is None else text + basis]).lstrip()


def forecast_text(forecast: Forecast, pricing: str) -> str:
    calls = count(forecast.expected_calls, "call")
    if forecast.expected_calls < forecast.calls:
        calls = f"about {calls} (at most {forecast.calls:,})"
    days = f"{count(forecast.days, 'day')} on a quota of {forecast.daily_calls:,} a day"
    cost = f"about {money(forecast.expected_cost)}"
    cost = f"unknown without {pricing}" if forecast.expected_cost is None else cost
    time = f" Time: up to {duration(forecast.seconds)}." if forecast.seconds else ""
    return f"Expect {calls}: {days} (--max-calls). Cost: {cost}.{time}"
