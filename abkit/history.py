"""The report of several runs: what changed between those of one experiment."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from abkit.history_falls import falls_in
from abkit.history_nights import Entry, entries_in, linked
from abkit.holds.decision import Result, exit_status
from abkit.jsondata import Json
from abkit.reports.as_json import decision_json, difference_json, gate_json
from abkit.reports.document import Blocks, Lines, Table, Text
from abkit.reports.frame import gate_texts
from abkit.reports.phrases import TONES, confidence, how_to_finish, percent, point_span, points
from abkit.reports.report import Report
from abkit.running.log import RunLog
from abkit.stats import Level
from abkit.text import rounded

Alarm = tuple[Entry, Text]
RUN_KEYS = ("baseline", "variant", "verdict", "difference", "low", "high", "p", "pairs")


class History(Report):
    """The comparisons and the gates are those of the latest run."""

    def __init__(self, files: list[str], weigh: Callable[[str], Result]) -> None:
        files = sorted(files, key=os.path.getmtime)
        started = [file for file in files if RunLog(Path(file), write=False).runs.latest] or files
        self._warnings = [f"{f} holds no run, and is left out." for f in files if f not in started]
        entries: list[Entry] = []
        for file in started:
            result = weigh(file)
            new = entries_in(result)
            if all(entry.night.date <= new[0].night.date for entry in entries):
                self._latest = result
            entries += new
        self._entries = linked(sorted(entries, key=lambda entry: entry.night.date), len(started))
        never_began = bool(self._latest.gates) and files[-1] not in started
        self._incomplete = self._latest.incomplete or never_began

    def exit_status(self) -> int:
        return exit_status(self._latest.gates, self._incomplete)

    def to_dict(self) -> Json:
        return {
            "runs": list(self._rows()),
            "comparisons": [decision_json(decision) for decision in self._latest.decisions],
            "gates": [gate_json(gate, self._latest.rules) for gate in self._latest.gates],
            "incomplete": self._incomplete,
            "warnings": self._warnings,
        }

    def _rows(self) -> Iterable[Json]:
        return map(entry_json, self._entries)

    def _blocks(self, full: bool) -> Blocks:
        entries, calls = self._entries, self._latest.run.calls
        if self._latest.incomplete or calls.missing > calls.needed / 10:
            last = entries[-1].night
            missing = f"{calls.missing:,} of its {calls.needed:,} scores are missing"
            text = f"The latest run, on {last.date[:10]}, is incomplete: {missing}."
            yield Text(text, "undecided", how_to_finish(last.log))
        alarms = alarms_of(entries)
        yield from [text for _, text in alarms[:5]] or [calm(entries)]
        yield from gate_texts(self._latest, self._incomplete)
        for warning in self._warnings:
            yield Text(warning, "warning")
        for experiment in dict.fromkeys(entry.experiment for entry in entries):
            yield from experiment_table(
                [one for one in entries if one.experiment == experiment],
                [entry for entry, _ in alarms],
            )
        yield Text(
            "Give one log for its full report, or add --pair to compare across them.", "aside"
        )


def entry_json(entry: Entry) -> Json:
    figures = dict.fromkeys(RUN_KEYS) | {"variant": entry.variants[-1].name}
    if len(entry.variants) > 1:
        whole = difference_json(entry.difference)
        figures = {key: whole[key] for key in RUN_KEYS}
    place = {"date": entry.night.date, "log": entry.night.log}
    return place | figures | {"flipped_from": entry.flipped_from, "ship": entry.ship}


def alarms_of(entries: list[Entry]) -> list[Alarm]:
    """What changed by more than chance explains over so many nights, the latest first."""
    alarms = {
        text.text: (entry, text) for entry, text in [*fall_alarms(entries), *flip_alarms(entries)]
    }
    return sorted(alarms.values(), key=lambda alarm: alarm[0].night.date, reverse=True)


def when(entry: Entry) -> str:
    """Several runs can have one day."""
    return f"{entry.night.date[:10]}, in {entry.night.log}"


def fall_alarms(entries: list[Entry]) -> Iterator[Alarm]:
    series: dict[tuple[int, int], list[tuple[Entry, str]]] = {}
    for entry in entries:
        for side, variant in enumerate(entry.variants):
            series.setdefault((entry.experiment, side), []).append((entry, variant.name))
    looks = sum(len(nights) - 1 for nights in series.values())
    for nights in series.values():
        rules = nights[-1][0].night.rules
        scores = [entry.night.scores[name] for entry, name in nights]
        for fall in falls_in(scores, Level(rules.alpha, max(1, looks)), rules.margin / 100):
            entry, name = nights[fall.night]
            before, after = rounded(fall.before, fall.after)
            interval = (
                f"{confidence(rules.alpha)} interval {point_span(fall.low, fall.high)} points"
            )
            time = f"on {when(entry)}"
            if fall.since < fall.night - 1:
                time = f"between {nights[fall.since][0].night.date[:10]} and {when(entry)}"
            text = f"{name} fell from {before} to {after} {time} ({interval})."
            yield entry, Text(text, "bad")


def flip_alarms(entries: list[Entry]) -> Iterator[Alarm]:
    for entry in entries:
        if entry.is_news:
            held, name = bool(entry.holds), entry.variants[-1].name
            text = f"The verdict on {name} flipped from {entry.flipped_from} to {entry.verdict}"
            text += f" on {when(entry)}."
            if held:
                text += f" But it is held: {' '.join(entry.holds)}"
            tone = "undecided" if held else TONES.get(entry.verdict, "undecided")
            yield entry, Text(text, tone)


def calm(runs: list[Entry]) -> Text:
    if len({run.experiment for run in runs}) == len(runs) > 1:
        return Text("No verdict flipped, since no two of these runs are of one experiment.")
    if any(run.flipped_from for run in runs):
        return Text("No score is shown to have fallen, and chance explains the flips of verdict.")
    return Text("No verdict flipped and no score is shown to have fallen between these runs.")


def experiment_table(entries: list[Entry], alarming: list[Entry]) -> Blocks:
    names, source = [variant.name for variant in entries[-1].variants], entries[-1].night.source
    yield Text(f"{' against '.join(names[::-1])}, on {source or 'its cases'}", "heading")
    header = ["date (UTC)", "decision", "verdict", *names, "points", "interval", "log"]
    rows = [history_row(entry, any(entry is other for other in alarming)) for entry in entries]
    yield Table(header, rows, words=3).without_blanks()
    yield Lines(
        [f"{one.night.log} is held: {' '.join(one.holds)}" for one in entries[-5:] if one.holds]
    )


def history_row(entry: Entry, has_alarm: bool) -> list[str]:
    one = entry.difference
    verdict = f"{one.verdict}, flipped" if entry.flipped_from else one.verdict
    if has_alarm:
        verdict = f"{verdict}, see above".removeprefix("-, ")
    rates = [percent(variant.rate.mean) for variant in entry.variants]
    figures = [*rates, points(one.estimate), point_span(one.low, one.high), entry.night.log]
    return [entry.night.date[:16].replace("T", " "), action_of(entry), verdict, *figures]


def action_of(entry: Entry) -> str:
    if len(entry.variants) == 1:
        return "-"
    if entry.holds:
        return "hold"
    return "ship" if entry.ship else "keep"
