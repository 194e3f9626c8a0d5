"""Several runs in order of date, and what changed between those of one experiment."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from abkit.analysis.doubt import Gate
from abkit.analysis.pairing import Contrast
from abkit.analysis.result import Decision, Findings
from abkit.analysis.summary import VariantSummary
from abkit.history.falls import falls_in
from abkit.inputs.cases import content_id
from abkit.inputs.variants import text_of
from abkit.jsondata import Json, Private, Record, as_json, picked
from abkit.reports import phrases as say
from abkit.reports.document import Blocks, Table, Text
from abkit.reports.report import Result
from abkit.running.log import RunLog
from abkit.scoring.table import Scorecard, known_mean, primary
from abkit.stats import Level, Sums, paired_side


class Night(Record):
    """What a history keeps of one run."""

    found: Findings
    date: str  # When it began: a later resume does not move it.
    scores: dict[str, dict[str, float]]  # Each variant's, by what its cases hold.


class Entry(Record):
    """One comparison of one run, or its one prompt."""

    night: Night
    variants: list[VariantSummary]  # The baseline first.
    decision: Decision | None
    experiment: int = 0
    flipped_from: str | None = None
    is_news: bool = False  # The difference moved by more than chance explains.

    @property
    def action(self) -> str:
        d = self.decision
        return "-" if not d else "ship" if d.ship else "hold" if d.holds else "keep"

    @property
    def verdict(self) -> str:
        return self.decision.contrast.verdict if self.decision else "-"

    def leads(self) -> dict[str, float]:
        """The variant's score less the baseline's, on each case."""
        old, new = (self.night.scores[variant.name] for variant in self.variants)
        return {case: new[case] - old[case] for case in old if case in new}

    def as_json(self) -> Json:
        names = "baseline variant verdict difference low high p pairs"
        figures = dict.fromkeys(names.split()) | {"variant": self.variants[-1].name}
        figures = picked(self.decision.contrast, names) if self.decision else figures
        place = {"date": self.night.date, "log": self.night.found.run.log}
        return place | figures | {"flipped_from": self.flipped_from, "ship": self.action == "ship"}


class History(Record):
    """All but `runs` is of the latest run, and so a gate applies to that."""

    runs: list[Entry]
    comparisons: list[Decision]
    gates: list[Gate]
    incomplete: bool
    warnings: list[str]
    alarms: Private[list[Text]]  # The latest first.


def night_of(result: Result) -> Night:
    card = cast(Scorecard, result._rows)
    dates = (h.get("date") for h in card.store.headers if h.get("plan") == card.spec.plan)
    marks = [content_id(case.fields) for case in card.cases]
    scores = {}
    for name, column in card.outcomes.items():
        means = zip(marks, (known_mean(primary(made)) for made in column), strict=False)
        scores[name] = {mark: score for mark, score in means if score is not None}
    return Night(result._found, str(next(dates, card.spec.date)), scores)


def is_same_prompt(a: VariantSummary, b: VariantSummary) -> bool:
    """It may have been renamed or edited, but not both. A letter is only a position."""
    texts = [(text_of(v.settings), v.settings.code, v.settings.model) for v in (a, b)]
    is_edited = a.name == b.name and (len(a.name) > 1 or texts[0][:2] == texts[1][:2])
    return is_edited or texts[0] == texts[1]


def continues(earlier: Entry, entry: Entry) -> bool:
    a, b = earlier.night, entry.night
    if a is b or a.found.scorer != b.found.scorer or len(earlier.variants) != len(entry.variants):
        return False
    old, new = (e.night.scores[e.variants[0].name].keys() for e in (earlier, entry))
    same_cases = 2 * len(old & new) >= min(len(old), len(new))
    return same_cases and all(map(is_same_prompt, earlier.variants, entry.variants))


def entries_of(nights: list[Night]) -> list[Entry]:
    """Each comparison of each night, with the number of the experiment that it continues."""
    entries: list[Entry] = []
    latest: list[Entry] = []  # Of each experiment, the latest that had a result.
    for night in nights:
        by_name = {variant.name: variant for variant in night.found.variants}
        decisions: Sequence[Decision | None] = night.found.comparisons
        for decision in decisions or [None]:
            names = [decision.contrast.baseline, decision.contrast.variant] if decision else by_name
            entry = Entry(night, [by_name[name] for name in names], decision, len(latest))
            earlier = next((other for other in latest if continues(other, entry)), None)
            if earlier is None:
                latest.append(entry)
            else:
                entry = after(earlier, entry, len(nights))
                if entry.verdict != "incomplete":
                    latest[entry.experiment] = entry
            entries.append(entry)
    return entries


def after(earlier: Entry, entry: Entry, nights: int) -> Entry:
    """An outage is no flip. Nor is every flip news: a verdict near the line flips by chance."""
    entry = replace(entry, experiment=earlier.experiment)
    if "incomplete" in (earlier.verdict, entry.verdict) or earlier.verdict == entry.verdict:
        return entry
    old, new = earlier.leads(), entry.leads()
    sums = Sums.of((new[case] - old[case]) / 2 for case in old if case in new)
    level = Level(entry.night.found.rules.alpha, 2 * (nights - 1))
    is_news = not sums.n or paired_side(sums, level) != 0
    return replace(entry, flipped_from=earlier.verdict, is_news=is_news)


def alarms_of(entries: list[Entry]) -> list[Text]:
    """What changed by more than chance explains over so many nights, the latest first."""
    dated = [*fall_alarms(entries), *flip_alarms(entries)]
    dated.sort(key=lambda item: item[0], reverse=True)
    return list({text.text: text for _, text in dated}.values())


def fall_alarms(entries: list[Entry]) -> Iterator[tuple[str, Text]]:
    series: dict[tuple[int, int], list[tuple[Entry, str]]] = {}
    for entry in entries:
        for side, variant in enumerate(entry.variants):
            series.setdefault((entry.experiment, side), []).append((entry, variant.name))
    looks = sum(len(nights) - 1 for nights in series.values())
    for nights in series.values():
        rules = nights[-1][0].night.found.rules
        scores = [entry.night.scores[name] for entry, name in nights]
        for fall in falls_in(scores, Level(rules.alpha, max(1, looks)), rules.margin / 100):
            entry, name = nights[fall.night]
            before, after = say.rounded(fall.before, fall.after)
            interval = f"{say.confidence(rules.alpha)} interval {say.point_span(fall)} points"
            text = f"{name} fell from {before} to {after} on {entry.night.date[:10]} ({interval})."
            yield entry.night.date, Text(text, "bad")


def flip_alarms(entries: list[Entry]) -> Iterator[tuple[str, Text]]:
    for entry in entries:
        if entry.is_news:
            held, name = entry.action == "hold", entry.variants[-1].name
            text = f"The verdict on {name} flipped from {entry.flipped_from} to {entry.verdict}"
            text += f" on {entry.night.date[:10]}{', but it is held' if held else ''}."
            tone = "undecided" if held else say.TONES.get(entry.verdict, "undecided")
            yield entry.night.date, Text(text, tone)


def calm(runs: list[Entry]) -> Text:
    if len({run.experiment for run in runs}) == len(runs) > 1:
        return Text("No verdict flipped, since no two of these runs are of one experiment.")
    if any(run.flipped_from for run in runs):
        return Text("No score is shown to have fallen, and chance explains the flips of verdict.")
    return Text("No verdict flipped and no score is shown to have fallen between these runs.")


def history_report(history: History) -> Blocks:
    runs, last = history.runs, history.runs[-1].night
    calls = last.found.run.calls
    if last.found.incomplete or calls.missing > calls.needed / 10:
        missing = f"{calls.missing:,} of its {calls.needed:,} scores are missing"
        text = f"The latest run, on {last.date[:10]}, is incomplete: {missing}."
        yield Text(text, "undecided", say.how_to_finish(last.found.run))
    yield from history.alarms[:5] or [calm(runs)]
    yield from say.gate_texts(history)
    yield from (Text(warning, "warning") for warning in history.warnings)
    for experiment in dict.fromkeys(run.experiment for run in runs):
        own = [run for run in runs if run.experiment == experiment]
        names, source = [v.name for v in own[-1].variants], own[-1].night.found.run.source
        yield Text(f"{' against '.join(names[::-1])}, on {source or 'its cases'}", "heading")
        header = ["date (UTC)", "decision", "verdict", *names, "points", "interval", "log"]
        yield Table(header, list(map(history_row, own)), words=3).without_blanks()
    yield Text("Give one log for its full report, or add --pair to compare across them.", "aside")


def history_row(run: Entry) -> list[str]:
    c = run.decision.contrast if run.decision else Contrast("", "", "-")
    verdict = c.verdict + (", flipped" if run.flipped_from else "")
    rates = [say.percent(v.rate.mean) for v in run.variants]
    figures = [*rates, say.points(c.difference), say.point_span(c), run.night.found.run.log or ""]
    return [run.night.date[:16].replace("T", " "), run.action, verdict, *figures]


def history_result(files: list[str], report: Callable[..., Result], options: Json) -> Result:
    files = sorted(files, key=os.path.getmtime)
    started = [file for file in files if RunLog(Path(file), write=False).latest] or files
    warnings = [f"{file} holds no run, and is left out." for file in files if file not in started]
    nights = [night_of(report(file, **options)) for file in started]
    nights.sort(key=lambda night: night.date)
    last = nights[-1].found
    incomplete = last.incomplete or bool(last.gates and files[-1] not in started)
    entries = entries_of(nights)
    found = History(entries, last.comparisons, last.gates, incomplete, warnings, alarms_of(entries))
    return Result(found, lambda full: history_report(found), lambda: as_json(found.runs))
