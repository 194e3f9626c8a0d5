"""How many cases an experiment needs, what a given number can find, and what that will take."""

from collections.abc import Callable
from dataclasses import replace

from abkit.analysis.result import Findings
from abkit.analysis.summary import total
from abkit.cli.command import Command
from abkit.cli.flags import Output, Parser, flags_of
from abkit.errors import InputError
from abkit.inputs.options import option, take
from abkit.inputs.rules import CallOptions, Rules
from abkit.inputs.variants import Variant
from abkit.jsondata import Inline, Record, as_json, picked
from abkit.pipeline.launch import ASSUMED_DISAGREEMENT, FREE_TIER, Forecast, forecast, forecast_text
from abkit.reports.document import Blocks, Text
from abkit.reports.report import Result
from abkit.stats import cases_needed, smallest_effect
from abkit.text import count


class Question(Record):
    """What `plan` is asked. For a chance or a share, 80 and 0.8 both mean 80%."""

    effect: float | None = option("POINTS", "the difference to detect", 0.0, 100)
    cases: int | None = option("N", "or the reverse: what this many cases can detect", 1)
    power: float = option("P", "the chance of detecting it", 0.5, 0.999, default=0.8)
    variants: int | None = option("N", "prompts besides the baseline (1)", 1, 1000)
    disagreement: float | None = option("SHARE", "cases that only one prompt passes (0.2)", 0.0, 1)
    pilot: str | None = option("LOG", "take disagreement, cost and time from this run")
    max_calls: int = option("N", "the daily quota", 1, default=FREE_TIER)


class Plan(Record):
    """With a pilot that used --unit, `cases` counts units."""

    cases: int
    effect: float | None
    forecast: Inline[Forecast]
    power: float
    variants: int
    disagreement: float
    graded: bool
    gate_margin: float | None
    stop_early: bool
    alpha: float
    pilot_pairs: int | None
    unit: str | None


def plan(question: Question, rules: Rules, pace: CallOptions, pilot: Findings | None) -> Plan:
    """With a pilot's report, its disagreement, cost and latency replace the assumptions."""
    gate = rules.margin / 100 if rules.prove else 0.0
    effect = (question.effect or 0) / 100
    asks_both = question.cases and question.effect is not None
    if asks_both or (not question.cases and effect + gate < 1e-5):
        raise InputError("give either --effect POINTS (above 0) or --cases N, as in --effect 10")
    compared = [d.contrast for d in pilot.comparisons if d.contrast.pairs] if pilot else []
    if pilot and not compared:
        raise InputError("the pilot has no whole pair; finish it first")
    variants, graded = question.variants or len(compared) or 1, any(c.graded for c in compared)
    if (spread := question.disagreement) is None:
        spread = max((c.mean_square for c in compared), default=ASSUMED_DISAGREEMENT)
    elif not graded and spread < effect:
        raise InputError("a gain needs that many cases to differ; raise --disagreement")
    critical = rules.level(variants, 1).critical(1)

    def needed(size: float) -> int:
        return cases_needed(size, spread, critical, question.power, graded, gate)

    cases = question.cases or needed(effect)
    found = smallest_effect(needed, cases) if question.cases else effect
    each = pilot.run.repeats * pilot.run.cases / pilot.run.units if pilot else 1
    calls = round(cases * (variants + 1) * each)
    cost, busy, requests = (scaled_up(calls, pilot, key) for key in ("cost", "seconds", "served"))
    times = [busy and busy / pace.concurrency, pace.rpm and (requests or calls) / pace.rpm * 60]
    ahead = forecast(calls, cost, variants + 1, rules, question.max_calls)
    return Plan(
        cases=cases,
        effect=found,
        forecast=replace(ahead, seconds=max(filter(None, times), default=None)),
        variants=variants,
        disagreement=spread if graded else max(spread, found or 0),
        graded=graded,
        gate_margin=gate or None,
        pilot_pairs=min((c.pairs for c in compared), default=None),
        unit=pilot.rules.unit if pilot else None,
        **picked(question, "power") | picked(rules, "stop_early alpha"),
    )


def scaled_up(calls: int, pilot: Findings | None, figure: str) -> float | None:
    """A pilot's figure for each reply, its judging included, scaled to the full run."""
    sources = [variant.usage for variant in pilot.variants] if pilot else []
    replies = sum(source.served for source in sources)
    sources += [pilot.judge.usage] if pilot and pilot.judge else []
    whole = total(getattr(source, figure) for source in sources)
    return None if not replies or whole is None else whole / replies * calls


def plan_report(plan: Plan) -> Blocks:
    cases = count(plan.cases, "unit" if plan.unit else "case")
    size = f"{cases} ({count(plan.forecast.calls, 'call')})"
    if plan.effect is None:
        yield Text(f"{size} are too few to detect any difference.")
        return
    effect, chance = f"{round(plan.effect * 100, 1):g} points", f"{plan.power:.0%} of the time"
    if plan.gate_margin:
        gate = f"a gate of {plan.gate_margin * 100:g} points"
        yield Text(f"{size} pass {gate} {chance}, if the true gain is {effect}.")
    else:
        yield Text(f"{size} detect a difference of {effect} {chance}.")
    spread = f"the prompts disagree on {plan.disagreement:.0%} of the cases"
    if plan.graded:
        spread = f"the mean squared difference is {plan.disagreement:.3g}"
    source = f" (from a pilot of {count(plan.pilot_pairs, 'pair')})" if plan.pilot_pairs else ""
    variants = f"{count(plan.variants, 'variant')} against the baseline"
    yield Text(f"This assumes that {spread}{source}, {variants} and alpha {plan.alpha:g}.")
    yield Text(forecast_text(plan.forecast, "--pilot and --price"))


PLAN = """How many cases does it take, and how many calls and days?

  python paired_harness.py plan --effect 10
  python paired_harness.py plan --cases 50
  python paired_harness.py plan --effect 5 --pilot runs/LOG.jsonl
  python paired_harness.py plan --fail-if unproven  to pass a gate unchanged
  python paired_harness.py plan --goal cost         to switch to an equal model"""


def plan_command(report: Callable[..., Result], command: Command) -> Result:
    weighed = "alpha stop_early pick_best fail_if goal margin unit concurrency rpm price"
    run = flags_of(Rules, CallOptions, Variant, only=weighed)
    output = flags_of(Output, without="details")
    groups = {"the question": flags_of(Question), "the run": run, "output": output}
    files, options = command.parse(parser := Parser("plan [flags]", PLAN, groups), skip=1)
    if len(files) + ("pilot" in options) > 1:
        parser.error("plan takes one pilot log")
    for name in ("power", "disagreement"):
        options |= {name: options[name] / 100} if 1 < options.get(name, 0) <= 100 else {}
    question, rules = take(Question, options), take(Rules, options)
    pace, log = take(CallOptions, options), question.pilot or next(iter(files), None)
    pilot = (
        report(log, unit="none" if rules.singly else rules.unit, **options)._found if log else None
    )
    found = plan(question, rules, pace, pilot)
    return Result(found, lambda full: plan_report(found), lambda: [as_json(found)])
