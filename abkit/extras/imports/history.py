"""Several runs of one experiment in order of date, and where the verdict flipped."""

import os
from collections.abc import Callable, Iterator

from abkit.analysis.contest import Contrast
from abkit.analysis.findings import Decision, Findings
from abkit.analysis.gates import Gate
from abkit.analysis.summary import RunSummary
from abkit.base.jsontext import Json
from abkit.base.records import as_json, frozen, picked
from abkit.reports import phrases as say
from abkit.reports.document import Block, Table, Text
from abkit.reports.result import Result


@frozen
class Entry:
    """One comparison of one run."""

    run: RunSummary
    contrast: Contrast
    flipped_from: str | None

    def as_json(self) -> Json:
        figures = picked(self.contrast, "baseline variant verdict difference low high p pairs")
        place = {"date": self.run.date or "", "log": self.run.log}
        return place | figures | {"flipped_from": self.flipped_from}


@frozen
class History:
    """All but `runs` is of the latest run, and so a gate applies to that."""

    runs: list[Entry]
    comparisons: list[Decision]
    gates: list[Gate]
    incomplete: bool


def history(runs: list[Findings]) -> History:
    entries, last = [], dict[tuple[str, str], str]()
    for found in runs:
        for c in (decision.contrast for decision in found.comparisons):
            pair, before = (c.baseline, c.variant), c.verdict
            if c.verdict != "incomplete":  # An outage is no flip.
                before, last[pair] = last.get(pair, c.verdict), c.verdict
            entries.append(Entry(found.run, c, None if before == c.verdict else before))
    return History(entries, runs[-1].comparisons, runs[-1].gates, runs[-1].incomplete)


def history_report(history: History) -> Iterator[Block]:
    flips = [run for run in history.runs if run.flipped_from]
    for run in flips[-say.SHOWN :]:
        change = f"from {run.flipped_from} to {run.contrast.verdict} on {str(run.run.date)[:10]}"
        yield Text(
            f"The verdict on {run.contrast.variant} flipped {change}.",
            say.TONES.get(run.contrast.verdict, "undecided"),
        )
    if not flips:
        yield Text("No verdict flipped between these runs. Give one log for its full report.")
    yield from say.gate_texts(
        history.gates, history.incomplete, [d.contrast for d in history.comparisons]
    )
    yield Table(
        ["date (UTC)", "variant", "verdict", "points", "interval", ""],
        [
            [str(run.run.date)[:16].replace("T", " "), run.contrast.variant, run.contrast.verdict]
            + [
                say.points(run.contrast.difference),
                say.point_span(run.contrast),
                "flipped" * bool(run.flipped_from),
            ]
            for run in history.runs
        ],
        words=3,
    )
    yield Text("To compare the variants of these runs case by case, add --pair.", "aside")


def history_result(files: list[str], report: Callable[..., Result], options: Json) -> Result:
    runs = [report(file, **options)._found for file in sorted(files, key=os.path.getmtime)]
    found = history(sorted(runs, key=lambda run: run.run.date or ""))
    return Result(found, lambda: history_report(found), lambda: as_json(found.runs))
