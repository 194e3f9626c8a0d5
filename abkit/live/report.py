"""A live experiment's result in words and tables for people, and the command that prints it."""

from pathlib import Path

from abkit.cli.command import Command
from abkit.cli.flags import Output, Parser, flags_of
from abkit.errors import InputError
from abkit.inputs.options import Option
from abkit.inputs.rules import Rules
from abkit.jsondata import Json
from abkit.live.store import Traffic
from abkit.live.verdict import LiveContrast, LiveFindings, weigh_users
from abkit.reports import phrases as say
from abkit.reports.document import Appendix, Bar, Blocks, Intervals, Table, Text
from abkit.reports.report import Result
from abkit.text import listing

ABOUT = """Does the prompt that won offline also win with real users?

  python ab_live.py runs/live-greeting.jsonl
  python ab_live.py host1.jsonl host2.jsonl -o report.html

Reports on the logs that ab_live.PromptExperiment writes. Logs of several hosts
merge. The verdict is per user, and stays valid however often you look."""


def live_result(
    paths: list[Path], name: str | None, rules: Rules, own: Json | None = None
) -> Result:
    traffic = Traffic(paths)
    if own:
        traffic.add({"type": "live", **own})
    names = sorted({experiment for experiment, _ in traffic.setups})
    if name not in names and (name or len(names) != 1):
        held = listing(names) or "nothing yet"
        raise InputError(f"name one experiment with --experiment; these logs hold {held}")
    name = name or names[0]
    query = "SELECT setup FROM request WHERE experiment = ? GROUP BY setup ORDER BY min(time)"
    used = [setup for (setup,) in traffic.db.execute(query, [name])]
    known = {setup.setup: setup for setup in traffic.setups.values() if setup.experiment == name}
    # A process that only records outcomes may have other settings; it served nobody.
    setups = [known[setup] for setup in used if setup in known] or list(known.values())[-1:]
    found = weigh_users(traffic, name, setups, rules)
    return Result(found, lambda full: live_report(found, rules), lambda: traffic.rows(name, setups))


def overall(found: LiveFindings) -> Text:
    """One answer for all the variants."""
    baseline = found.variants[0].name
    if winners := [c for c in found.comparisons if c.ship]:
        best = max(winners, key=lambda c: c.difference).variant
        lead = f" Of the {len(winners)} that do, it gains most so far." if winners[1:] else ""
        return Text(f"{best} beats {baseline}.{lead}", "good", "Ship it.")
    if all(c.verdict in ("worse", "equivalent") for c in found.comparisons):
        return Text(f"No variant beats {baseline}.", "bad", f"Keep {baseline}.")
    return Text("No variant is ready to ship yet.", "undecided", f"Keep {baseline} for now.")


def verdict_text(c: LiveContrast, found: LiveFindings, rules: Rules) -> Text:
    if c.withheld:
        text = f"No verdict on {c.variant} against {c.baseline}: {c.withheld}."
        return Text(text, "undecided", "Keep it running." if c.will_pass else "")
    before = found.variants[0].rate.mean
    claim = say.claim(c.baseline, c.variant, c.verdict, rules.margin)
    text = f"{claim}: {say.estimate(c, c.p, rules.alpha)}. "
    text += say.plain_rates(c.variant, "scores", before, before + c.difference)
    return say.advised(text, f"Keep {c.baseline}", c.verdict, c.holds, "Keep it running.")


def live_report(found: LiveFindings, rules: Rules) -> Blocks:
    variants, comparisons = found.variants, found.comparisons
    yield Text(f"Experiment {found.experiment}", "title")
    if len(comparisons) > 1:
        yield overall(found)
    for c in comparisons:
        block = verdict_text(c, found, rules)
        yield Text(block.text, "", "" if c.ship else block.advice) if comparisons[1:] else block
    users = sum(variant.users_with_outcome for variant in variants)
    dates = f"From {found.first_request} to {found.last_request} (UTC): "
    dates = dates if found.first_request else ""
    planned = f"{found.planned_users:,} planned users ({users / found.planned_users:.0%})"
    yield Text(f"{dates}{users:,} of the {planned} have an outcome.")
    tones = ((c, "held" if c.holds else c.verdict) for c in comparisons if not c.withheld)
    bars = [Bar(c.variant, c.difference, c.low, c.high, tone) for c, tone in tones]
    yield Intervals(bars, rules.margin / 100)
    yield from (Text(warning, "warning") for warning in found.warnings)
    rates, usage = [], []
    for v in variants:
        rate = [say.percent(v.rate.mean), say.rate_span(v.rate)]
        rates.append([v.name, f"{v.users:,}", f"{v.users_with_outcome:,}", *rate])
        used = [say.figure(v.latency_mean, ".2f"), say.figure(v.tokens), say.money(v.cost)]
        counts = [f"{v.requests:,}", say.percent(v.outcome_share), f"{v.errors:,}"]
        usage.append([v.name, *counts, *used])
    wilson = f"{say.confidence(rules.alpha)} Wilson"
    yield Table(["", "users", "with outcome", "mean", wilson], rates)
    yield say.rate_bars((v.name, v.rate) for v in variants)
    yield Table(["", "requests", "with outcome", "errors", "mean s", "tokens", "cost"], usage)
    for c in comparisons:
        if c.t is not None:
            yield Text(f"{c.variant}: Welch t = {c.t:.2f} on {c.df:.0f} degrees of freedom.")
    spent = [(v.name, v.rate.mean, v) for v in variants]
    yield Appendix(spent, "mean outcome", [v.settings for v in variants])
    looks = "allows any number of looks; t and the Wilson intervals do not"
    yield Text(f"The interval on the difference {looks}.", "aside")


def report_command(command: Command) -> Result:
    files_flags = {"experiment": Option("NAME", "which one, if the logs hold several")}
    groups = {"reading and writing": files_flags | flags_of(Output, without="details")}
    groups["deciding"] = flags_of(Rules, only="alpha margin ship_at")
    files, options = command.parse(parser := Parser("LOG... [flags]", ABOUT, groups), globs=True)
    if not files:
        parser.error("give at least one log")
    name = options.pop("experiment", None)
    return live_result([Path(file) for file in files], name, Rules(**options))


def main(argv: list[str] | None = None) -> int:
    return Command(argv).run(report_command)
