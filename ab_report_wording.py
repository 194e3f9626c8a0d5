"""The sensitivity tester's result in words and tables for people."""

from collections.abc import Iterable, Iterator

from ab_console import count, one_line
from ab_document import Block, Cases, Chart, Intervals, Table, Text
from ab_input import Json
from ab_report import (
    SHOWN,
    TONES,
    confidence,
    cost_chart,
    estimate,
    footer,
    gate_texts,
    how_to_finish,
    p_value,
    percent,
    point_span,
    points,
    prompt_texts,
    rate_span,
    recording_notice,
    run_notes,
)

__all__: list[str] = []

FEW_CASES = 10
FEW_LABELS = 6
FAILURES = {"json_errors": "JSON that does not parse", "invalid_labels": "invalid labels"}
CURES = {
    "punctuation": "with a full stop or other marks (strip them in the parser)",
    "code_fence": "in a code fence (unwrap it, or send a schema)",
    "inside_text": "with a label inside other text (show the exact form of the reply)",
    "cut_off": "cut off (raise --max-tokens, or ask for less)",
}


def headlines(data: Json) -> Iterator[Block]:
    rows = data["rows"]
    if data["incomplete"]:
        missing = count(data["calls"]["missing"], "reply")
        text = f"Incomplete: {missing} missing, which could change the result."
        yield Text(text, "undecided", how_to_finish(data))
        return
    worst = min(rows, key=lambda row: row["valid_rate"]["mean"])
    if broken := worst["replies"] - worst["valid"]:
        text = (
            f"{worst['name']} breaks the parser on {broken:,} of {count(worst['replies'], 'reply')}"
        )
        others = [f"{r['replies'] - r['valid']:,} ({r['name']})" for r in rows if r is not worst]
        more = f"Invalid replies of the others: {one_line(', '.join(others), 150)}."
        yield Text(f"{text}.", "bad", more if others else "")
    else:
        floor = percent(min(row["valid_rate"]["low"] for row in rows))
        yield Text(f"Every reply was valid. The true rate could be as low as {floor}.", "good")
    if data["spread"]:
        yield from spread_texts(data)
        return
    for measure, key in (("valid rate", "comparisons"), ("accuracy", "accuracy_comparisons")):
        for c in data[key]:
            if c["verdict"] in TONES:
                side = "above" if c["verdict"] == "better" else "below"
                claim = f"In {measure}, {c['variant']} is {side} {c['baseline']}"
                yield Text(f"{claim}: {estimate(c, data)}.")


def spread_texts(data: Json) -> Iterator[Block]:
    edits = {row["name"]: row["edit"] or "the original" for row in data["rows"]}
    for measure, spread in (("valid rate", data["spread"]), ("accuracy", data["accuracy_spread"])):
        if not spread:
            continue
        real = spread["p"] < data["rules"]["alpha"]
        text = (
            f"Wording {'moves' if real else 'is not shown to move'} the {measure}: the spread is "
            f"{spread['observed'] * 100:.1f} points, where noise alone gives "
            f"{spread['noise'] * 100:.1f} ({p_value(spread['p'])})."
        )
        if spread["observed"]:
            best, worst = spread["best"], spread["worst"]
            text += f" Best: {best} ({edits[best]}). Worst: {worst} ({edits[worst]})."
        yield Text(text + " Confirm the best on fresh cases." * real)


def collapses(rows: list[Json]) -> Iterator[Block]:
    """Valid is not right: a wording can push a model to one label whatever the input."""
    stuck = [
        f"{row['name']} {label!r}"
        for row in rows
        for label, times in row["label_counts"].items()
        if row["accuracy"] and times >= max(20, 0.9 * row["replies"]) and row["correct"] < times / 2
    ]
    if stuck:
        names = one_line(", ".join(stuck), 120)
        yield Text(f"Nearly always the same label, and mostly wrong: {names}.", "warning")


def first_failures(data: Json) -> Iterator[Block]:
    """For each prompt of a sweep, the temperature at which each kind of failure starts."""
    sweeps: dict[str, list[Json]] = {}
    for row in data["rows"]:
        sweeps.setdefault(row["variant"], []).append(row)
    if len(sweeps) == len(data["rows"]):
        return
    table = []
    for prompt, rows in sweeps.items():
        first = next((row for row in rows if any(row[kind] for kind in FAILURES)), None)
        if first is None:
            table.append([prompt, "none", "-"])
        else:
            kinds = " and ".join(f"{text} ({first[k]})" for k, text in FAILURES.items() if first[k])
            table.append([prompt, kinds, f"{first['temperature']:g}"])
    yield Table(["", "first failure", "at temperature"], table, words=2)
    series = [
        (prompt, [(r["temperature"], r["valid_rate"]["mean"]) for r in rows if r["replies"]])
        for prompt, rows in sweeps.items()
    ]
    yield Chart("Valid replies as the temperature rises", "temperature", "valid rate", series)


def rate_blocks(data: Json, title: str, key: str, changes: list[Json]) -> Iterator[Block]:
    rows = [row for row in data["rows"] if row[key]]
    if not rows:
        return
    change = {c["variant"]: c for c in changes if c["verdict"] != "incomplete"}
    table = [[row["name"], percent(row[key]["mean"]), rate_span(row[key])] for row in rows]
    header = ["", "rate", f"{confidence(data)} Wilson"]
    if change:
        header += ["change", "paired interval"]
        for cells in table:
            c = change.get(cells[0])
            cells += [points(c["difference"]), point_span(c)] if c else ["", ""]
    yield Text(title, "heading")
    yield Table(header, table)
    yield Intervals([(row["name"], row[key]) for row in rows if row[key]["mean"] is not None])
    if key == "valid_rate":
        yield Intervals(list(change.items()), data["rules"]["margin"] / 100)


def invalid_blocks(row: Json) -> Iterator[Block]:
    invalid, misses = row["replies"] - row["valid"], row["near_misses"]
    yield Text(f"Invalid replies of {row['name']} ({invalid:,})", "heading")
    yield Table(
        ["reply", "example input", "times"],
        [
            [one_line(entry["reply"], 70), one_line(entry["example"], 70), str(entry["count"])]
            for entry in row["commonest_invalid"][:SHOWN]
        ],
        words=2,
    )
    cures = "; ".join(f"{misses[kind]:,} {cure}" for kind, cure in CURES.items() if kind in misses)
    yield Text(f"Near misses: {cures or 'none'}.")


def wording_report(data: Json, cases: Iterable[tuple[list[str], Json]]) -> Iterator[Block]:
    rows = data["rows"]
    yield from recording_notice(data)
    yield from headlines(data)
    yield from gate_texts(data)
    yield from run_notes(data)
    yield from collapses(rows)
    counts = ("replies", "valid", "invalid_labels", "json_errors", "errors")
    yield Table(
        ["", "replies", "valid", "invalid label", "bad JSON", "call errors"],
        [[row["name"], *(str(row[key]) for key in counts)] for row in rows],
    )
    if data["cases"] <= FEW_CASES:
        yield Text(f"With {count(data['cases'], 'case')} this is a hint, not a result.", "warning")
        for row in rows:
            labels = ", ".join(one_line(label, 24) for label in row["labels"])
            yield Text(f"{row['name']}: {labels} ({row['valid']}/{row['replies']} valid)")
    elif len(data["labels"]) <= FEW_LABELS:  # A wording can stay valid and yet shift its answers.
        spread = [[row["name"], *map(str, row["label_counts"].values())] for row in rows]
        yield Table(["label given", *data["labels"]], spread)
    yield from first_failures(data)
    if edits := [[row["name"], row["edit"]] for row in rows if row["edit"]]:
        yield Table(["", "edit"], edits, words=2)
    yield from rate_blocks(data, "Valid labels", "valid_rate", data["comparisons"])
    yield from rate_blocks(data, "JSON that parses", "json_rate", [])
    yield from rate_blocks(data, "Accuracy", "accuracy", data["accuracy_comparisons"])
    if len(data["comparisons"]) > 1:
        comparisons = len(data["comparisons"])
        yield Text(
            f"Changes are from the first prompt, corrected for {comparisons} of them.", "aside"
        )
    failing = [row for row in rows if row["valid"] < row["replies"]]
    for row in sorted(failing, key=lambda row: row["valid_rate"]["mean"])[:SHOWN]:
        yield from invalid_blocks(row)
    yield from cost_chart([row | row["valid_rate"] for row in rows], "valid rate")
    prompts = {row["variant"]: row["settings"] for row in reversed(rows)}
    yield from prompt_texts([prompts[name] for name in dict.fromkeys(r["variant"] for r in rows)])
    yield Cases(cases)
    source = "" if data["labels_given"] else " (the distinct expected answers)"
    labels = (
        f"{count(len(data['labels']), 'label')}{source}: {one_line(', '.join(data['labels']), 70)}"
    )
    keys = {
        f"{row['variant']} read as JSON at {row['json_key']!r}" for row in rows if row["json_key"]
    }
    yield footer(data, labels, *sorted(keys)[:SHOWN])
