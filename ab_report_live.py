"""A live experiment's result in words and tables for people."""

from collections.abc import Iterator

from ab_document import Block, Intervals, Table, Text
from ab_input import Json
from ab_report import (
    confidence,
    cost_chart,
    decision,
    figure,
    money,
    percent,
    prompt_texts,
    rate_span,
)

__all__: list[str] = []


def live_report(data: Json) -> Iterator[Block]:
    variants, comparisons = data["variants"], data["comparisons"]
    for c in comparisons:
        if c["withheld"]:
            text = f"No verdict on {c['variant']} against {c['baseline']}: {c['withheld']}."
            yield Text(text, "undecided")
        else:
            yield decision(c, data, undecided="Keep it running.")
    decided = [(c["variant"], c) for c in comparisons if not c["withheld"]]
    yield Intervals(decided, data["rules"]["margin"] / 100)
    for warning in data["warnings"]:
        yield Text(warning, "warning")
    yield Table(
        ["", "users", "with outcome", "mean", f"{confidence(data)} Wilson"],
        [
            [v["name"], f"{v['users']:,}", f"{v['users_with_outcome']:,}"]
            + [percent(v["mean"]), rate_span(v)]
            for v in variants
        ],
    )
    yield Intervals([(v["name"], v) for v in variants if v["mean"] is not None])
    yield Table(
        ["", "requests", "with outcome", "errors", "mean s", "tokens", "cost"],
        [
            [v["name"], f"{v['requests']:,}", percent(v["outcome_share"]), f"{v['errors']:,}"]
            + [figure(v["latency_mean"], ".2f"), figure(v["tokens"]), money(v["cost"])]
            for v in variants
        ],
    )
    for c in comparisons:
        if c["t"] is not None:
            yield Text(
                f"{c['variant']}: Welch t = {c['t']:.2f} on {c['df']:.0f} degrees of freedom."
            )
    yield from cost_chart(variants, "mean outcome")
    yield from prompt_texts([variant["settings"] for variant in variants])
    yield Text(
        f"Experiment {data['experiment']}, planned for {data['planned_users']:,} users. The "
        "interval on the difference allows any number of looks; t and the Wilson intervals do not.",
        "aside",
    )
