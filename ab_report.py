"""A comparison in words and tables for people, and the phrases that all reports share."""

from collections.abc import Iterable, Iterator

from ab_console import count
from ab_document import Block, Cases, Chart, Examples, Intervals, Prompts, Table, Text
from ab_input import Json, as_text

__all__: list[str] = []

TONES = {"better": "good", "worse": "bad"}
SHOWN = 3  # Example cases of each kind.
MOST_ROWS = 40
GUARDRAIL_UNITS = {
    "cost": ("cost of 1,000 calls", 1000, "+.4f"),
    "tokens": ("tokens a call", 1, "+.1f"),
    "latency": ("seconds a call", 1, "+.3f"),
}
KINDS = {
    "empty": "empty",
    "no_answer": "with nothing to extract",
    "filtered": "blocked by a content filter",
    "failed_json": "failed in the provider's JSON mode",
    "too_long": "too long for the model's context",
    "judge_error": "without a usable rating from the judge",
    "scorer_error": "on which the scorer failed",
    "not_called": "not called yet",
}


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def points(value: float | None) -> str:
    return "-" if value is None else f"{value * 100:+.1f}"


def rate_span(row: Json) -> str:
    return "-" if row["low"] is None else f"{row['low'] * 100:.1f} to {row['high'] * 100:.1f}"


def point_span(row: Json) -> str:
    return "-" if row["low"] is None else f"{points(row['low'])} to {points(row['high'])}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def figure(value: float | None, form: str = ",.0f") -> str:
    return "unknown" if value is None else format(value, form)


def money(value: float | None) -> str:
    return figure(value, ",.2f" if abs(value or 0) >= 1 else ".6f")


def confidence(data: Json) -> str:
    return f"{100 - data['rules']['alpha'] * 100:g}%"


def estimate(comparison: Json, data: Json) -> str:
    interval = f"{confidence(data)} interval {point_span(comparison)}"
    return f"{points(comparison['difference'])} points ({interval}, {p_value(comparison['p'])})"


def decision(comparison: Json, data: Json, undecided: str) -> Text:
    """The verdict in one sentence, and what to do."""
    a, b, verdict = comparison["baseline"], comparison["variant"], comparison["verdict"]
    claim = {
        "better": f"{b} is better than {a}",
        "worse": f"{b} is worse than {a}",
        "equivalent": f"{b} and {a} are equivalent, within {data['rules']['margin']:g} points",
        "inconclusive": f"Inconclusive between {b} and {a}",
    }[verdict]
    text = f"{claim}: {estimate(comparison, data)}."
    if comparison["holds"]:
        return Text(text, "undecided", f"Hold: {'; '.join(comparison['holds'])}.")
    advice = {"better": "Ship it.", "inconclusive": undecided}.get(verdict, f"Keep {a}.")
    return Text(text, TONES.get(verdict, "undecided"), advice)


def how_to_finish(data: Json) -> str:
    return f"To finish it, repeat the run with --log {data['log']}" if data["log"] else ""


def verdict_text(comparison: Json, data: Json) -> Text:
    c = comparison
    if c["verdict"] == "incomplete":
        text = (
            f"Incomplete: no verdict on {c['variant']} against {c['baseline']}. "
            f"{c['left_out']:,} of {count(c['pairs'] + c['left_out'], 'pair')} lack a score, "
            "and could change it."
        )
        return Text(text, "undecided", how_to_finish(data))
    return decision(c, data, undecided=f"Keep {c['baseline']} for now.")


def caveats(comparison: Json, data: Json) -> Iterator[str]:
    c, rules = comparison, data["rules"]
    if c["verdict"] == "incomplete":
        return
    if c["verdict"] == "inconclusive":
        yield (
            f"The data rule out a loss of more than {-c['low'] * 100:.1f} points and a gain of "
            f"more than {c['high'] * 100:.1f}."
        )
        if needed := c["cases_to_settle"]:
            yield f"If the estimate holds, about {needed:,} new cases would settle it."
    if c["small"]:
        yield f"The difference is real but small: it lies within {rules['margin']:g} points."
    if c["ship"] and not c["ship_proven"]:
        yield f"The gain may be less than the {rules['ship_at']:g} points asked for."
    if c["assumes_no_rare_failures"]:
        yield "This assumes no rare large failures: the result does not survive strict mode."
    if c["left_out"]:
        yield f"Left out for a missing score: {count(c['left_out'], 'pair')}; the verdict holds."
    if c["stopped"]:
        why = "the verdict was clear" if c["stopped"] == "verdict" else "a verdict was unlikely"
        yield f"Stopped after {c['pairs'] + c['left_out']:,} of {data['cases']:,} cases: {why}."
    for group in c["groups"]:
        if group["verdict"] == "worse" != c["verdict"]:
            where = f"{rules['by']} is {group['group']}"
            yield f"But it is worse where {where}: {estimate(group, data)}."


def recording_notice(data: Json) -> Iterator[Block]:
    if data["recorded"]:
        model = ", ".join(data["models"]) or "a real model"
        yield Text(f"Replaying a recording of {model}, made on {data['recorded'][:10]}.", "aside")


def gate_texts(data: Json) -> Iterator[Block]:
    for gate in data["gates"]:
        name = f"Gate ({gate['condition']})"
        if data["incomplete"]:
            yield Text(f"{name} not passed: the run is incomplete.", "undecided")
        elif gate["failing"]:
            yield Text(f"{name} failed for {', '.join(gate['failing'])}.", "bad")
        else:
            text = f"{name} passed."
            if gate["condition"] == "worse":
                drop = -min(comparison["worst_low"] for comparison in data["comparisons"])
                missed = f" A drop of up to {drop * 100:.1f} points could have been missed."
                text += missed if drop > 0 else " The data rule out any drop."
            yield Text(text, "good")


def run_notes(data: Json) -> Iterator[Block]:
    """What went wrong in the run, or weakens it."""
    if data["stopped"]:
        yield Text(f"The run stopped: {data['stopped']}.", "warning")
    for failure in data["failures"][:SHOWN]:
        where = f"first at case {failure['case']}, {failure['variant']}"
        yield Text(f"{count(failure['count'], 'error')} ({where}): {failure['message']}", "warning")
    for warning in data["warnings"]:
        yield Text(warning, "warning")


def footer(data: Json, *facts: str) -> Text:
    calls = data["calls"]
    source = f" from {data['source']}" if data["source"] else ""
    parts = [count(data["cases"], "case") + source, *facts]
    parts += [count(data["repeats"], "repeat")] * (data["repeats"] > 1)
    if data["date"]:  # A table from another tool has no calls to speak of.
        parts += [*data["models"], data["date"][:10], f"seed {data['seed']}"]
        parts.append(f"{count(calls['made'], 'call')} made, {calls['reused']:,} reused")
    return Text("; ".join(parts) + (f". Log: {data['log']}" if data["log"] else "."), "aside")


def prompt_texts(settings: list[Json]) -> Iterator[Block]:
    def whole(variant: Json) -> str:
        other = (item for item in variant.items() if item[0] not in ("name", "template"))
        return "\n".join([variant["template"], "", *(f"{k} = {as_text(v)}" for k, v in other)])

    if any(variant["template"] for variant in settings):
        yield Prompts([(variant["name"], whole(variant)) for variant in settings])


def variant_tables(data: Json) -> Iterator[Block]:
    variants = data["variants"]
    graded = any(variant["passed"] is None for variant in variants)
    titles = ["scored", "mean"] if graded else ["passed", "rate"]
    yield Table(
        ["", *titles, f"{confidence(data)} Wilson", "errors", "refusals", "cut off"],
        [
            [v["name"], f"{v['passed']}/" * (not graded) + str(v["scored"]), percent(v["mean"])]
            + [rate_span(v), *(str(v[key]) for key in ("errors", "refusals", "cut_off"))]
            for v in variants
        ],
    )
    yield Intervals([(v["name"], v) for v in variants if v["mean"] is not None])
    if any(v[key] is not None for v in variants for key in ("latency_median", "tokens", "cost")):
        judge = [data["judge"] | {"name": "(judge)"}] if data["judge"] else []
        yield Table(
            ["", "median s", "p95 s", "tokens in", "tokens out", "cost"],
            [
                [v["name"], figure(v["latency_median"], ".2f"), figure(v["latency_p95"], ".2f")]
                + [figure(v["input_tokens"]), figure(v["output_tokens"]), money(v["cost"])]
                for v in variants + judge
            ],
        )
    for v in variants:
        kinds = [f"{n:,} {KINDS[kind]}" for kind, n in v["kinds"].items() if kind in KINDS]
        if unstable := v["unstable"]:
            some = ", ".join(unstable[:SHOWN]) + ", ..." * (len(unstable) > SHOWN)
            kinds.append(f"{count(len(unstable), 'case')} unstable across repeats ({some})")
        if kinds:
            yield Text(f"{v['name']}: {'; '.join(kinds)}.")
    if judge_use := data["judge"]:
        calls = count(judge_use["calls"], "call")
        yield Text(f"The judge ({judge_use['model']}) failed on {judge_use['errors']} of {calls}.")


def paired_lines(comparison: Json, data: Json) -> Iterator[Block]:
    c, share = comparison, comparison["win_share"]
    t = "undefined (no spread)"
    if c["t"] is not None:
        t = f"= {c['t']:.2f} (t-test {p_value(c['t_p'])}, which decides nothing)"
    yield Text(
        f"{c['variant']} fixed {c['wins']:,}, broke {c['losses']:,}, tied {c['ties']:,}; paired "
        f"t {t}; win share {percent(share['mean'])} (Wilson {rate_span(share)})."
    )
    rows = []
    for name, (title, scale, form) in GUARDRAIL_UNITS.items():
        if change := c["guardrails"][name]:
            mean, low, high = (
                "-" if change[key] is None else format(change[key] * scale, form)
                for key in ("difference", "low", "high")
            )
            relative = "-" if change["relative"] is None else f"{change['relative']:+.0%}"
            rows.append([title, mean, "-" if low == "-" else f"{low} to {high}", relative])
    if rows:
        yield Table(["", "change", f"{confidence(data)} t interval", "relative"], rows)
    for parts, key, title in (
        (c["criteria"], "criterion", "criterion"),
        (c["groups"], "group", data["rules"]["by"]),
    ):
        if parts:
            yield Table(
                [title, "verdict", "pairs", "points", "interval"],
                [
                    [p[key], p["verdict"], str(p["pairs"]), points(p["difference"]), point_span(p)]
                    for p in parts[:MOST_ROWS]
                ],
                words=2,
            )
            shown = f" The {MOST_ROWS} lowest are shown." * (len(parts) > MOST_ROWS)
            yield Text(f"These intervals are widened for {len(parts)} comparisons.{shown}", "aside")


def example_cases(comparison: Json) -> Iterator[Block]:
    for kind in ("broken", "fixed"):
        items = []
        for case in comparison[f"{kind}_examples"][:SHOWN]:
            texts = [("expected", as_text(case["expected"]))] * (case["expected"] is not None)
            for name, reply in case["replies"].items():
                score = (
                    "" if reply["score"] in (0, 1) and reply["text"] else f"({reply['score']:.2f}) "
                )
                texts.append((name, score + reply["text"]))
            items.append((f"[{case['id']}] {case['input']}", texts))
        title = f"{kind.capitalize()} by {comparison['variant']}"
        yield Examples(f"{title} ({len(items)} of {len(comparison[kind]):,})", items)


def cost_chart(variants: list[Json], quality: str) -> Iterator[Block]:
    """Where a price is unknown, tokens stand in for it."""
    for key, unit, scale in (("cost", "cost of 1,000 calls", 1000), ("tokens", "tokens a call", 1)):
        if all(v[key] is not None and v["mean"] is not None for v in variants):
            series = [(v["name"], [(v[key] / v["served"] * scale, v["mean"])]) for v in variants]
            yield Chart("Cost against quality", unit, quality, series)
            return


def comparison_report(data: Json, cases: Iterable[tuple[list[str], Json]]) -> Iterator[Block]:
    comparisons, calls = data["comparisons"], data["calls"]
    yield from recording_notice(data)
    for comparison in comparisons:
        yield verdict_text(comparison, data)
        if text := " ".join(caveats(comparison, data)):
            yield Text(text)
    yield from gate_texts(data)
    yield from run_notes(data)
    decided = [c for c in comparisons if c["verdict"] != "incomplete"]
    yield Intervals([(c["variant"], c) for c in decided], data["rules"]["margin"] / 100)
    if len(comparisons) > 1:
        yield Text(
            f"Intervals and p-values are corrected for {len(comparisons)} variants. Beating the "
            "baseline does not rank them against each other.",
            "aside",
        )
    if data["rules"]["stop_early"]:
        saved = "would have saved" if calls["saved_in_replay"] else "saved"
        share = f"{calls['saved']:,} of {count(calls['planned'], 'call')}"
        yield Text(f"Stopping early {saved} {share}. The interval is widened to pay for it.")
    yield from variant_tables(data)
    for comparison in comparisons:
        if comparison["pairs"]:
            yield from paired_lines(comparison, data)
            yield from example_cases(comparison)
    yield from cost_chart(data["variants"], "mean score")
    baseline = comparisons[0]["baseline"]
    settings = [variant["settings"] for variant in data["variants"]]
    yield from prompt_texts(sorted(settings, key=lambda variant: variant["name"] != baseline))
    yield Cases(cases)
    yield footer(data, f"scorer {data['scorer']}")


def history_report(data: Json) -> Iterator[Block]:
    flips = [run for run in data["runs"] if run["flipped_from"]]
    for run in flips[-SHOWN:]:
        change = f"from {run['flipped_from']} to {run['verdict']}"
        text = f"The verdict on {run['variant']} flipped {change} on {run['date'][:10]}."
        yield Text(text, TONES.get(run["verdict"], "undecided"))
    if not flips:
        yield Text("No verdict flipped between these runs. Give one log for its full report.")
    yield from gate_texts(data)
    yield Table(
        ["date (UTC)", "variant", "verdict", "points", "interval", ""],
        [
            [run["date"][:16].replace("T", " "), run["variant"], run["verdict"]]
            + [points(run["difference"]), point_span(run), "flipped" * bool(run["flipped_from"])]
            for run in data["runs"]
        ],
        words=3,
    )
