"""Report on several runs in order of date: where a score fell, or a verdict flipped."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from abkit.analysis.difference import Difference
from abkit.analysis.summary import VariantSummary
from abkit.holds.decision import Result, exit_status
from abkit.inputs.cases import content_id
from abkit.inputs.options import Rules
from abkit.inputs.variants import text_of
from abkit.jsondata import Json
from abkit.reports.as_json import decision_json, difference_json, gate_json
from abkit.reports.comparison import gate_texts
from abkit.reports.document import (
    TONES,
    Blocks,
    Lines,
    Table,
    Text,
    confidence,
    how_to_finish,
    percent,
    point_span,
    points,
)
from abkit.reports.report import Report
from abkit.running.log import RunLog
from abkit.scoring.table import primary
from abkit.stats import Level, Sums, known_mean, paired_interval, paired_side, paired_z
from abkit.text import count, rounded

NightScores = Mapping[str, float]  # One night's, by case.
RUN_KEYS = ("baseline", "variant", "verdict", "difference", "low", "high", "p", "pairs")


@dataclass(frozen=True)
class Fall:
    """The scores were still high on the night `since`, and had fallen by the night `night`."""

    since: int
    night: int
    before: float
    after: float
    low: float  # The interval is of the change.
    high: float


@dataclass(frozen=True)
class Drop:
    """Some nights against some later ones, on the cases that both have."""

    earlier: range
    later: range
    before: float
    sums: Sums


def falls_in(nights: Sequence[NightScores], level: Level, margin: float) -> list[Fall]:
    """Find each fall once, with the nights between which it came."""
    falls = []
    spans = [range(len(nights))]
    while spans:
        span = spans.pop()
        steps = clear_falls(nights, span, level, margin)
        if not steps:
            continue
        step = min(steps, key=lambda step: paired_z(step.sums))
        # Any night that parts the high scores from the low nearly as well could be the one.
        starts = [one.later[0] for one in steps if paired_z(one.sums) < paired_z(step.sums) + 0.5]
        since, night = min(starts) - 1, max(starts)
        overnight = step_between(nights, step.earlier[-1:], step.later[:1])
        whole = step_between(nights, span[:1], span[-1:])
        is_abrupt = overnight and whole and overnight.sums.mean < whole.sums.mean / 2
        if whole and whole.sums.mean < step.sums.mean and not is_abrupt:
            step, since, night = whole, span[0], span[-1]  # It slid, so no one night is to blame.
        elif night == since + 1:
            spans += [step.earlier, step.later, range(step.later.stop, span.stop)]
        else:  # The nights on either side may be the same slope.
            spans.append(range(step.later.stop, span.stop))
        after = step.before + step.sums.mean
        falls.append(Fall(since, night, step.before, after, *paired_interval(step.sums, level)))
    return falls


def clear_falls(
    nights: Sequence[NightScores], span: range, level: Level, margin: float
) -> list[Drop]:
    """List the steps down that chance does not explain. A fall may last, or be over in days."""
    found = []
    for night in span[1:]:
        for end in {min(night + length, span.stop) for length in (1, 2, 3, len(span))}:
            step = step_between(nights, range(span.start, night), range(night, end))
            if step and step.sums.mean <= -margin and paired_side(step.sums, level):
                found.append(step)
    return found


def step_between(nights: Sequence[NightScores], earlier: range, later: range) -> Drop | None:
    old, new = mean_scores(nights, earlier), mean_scores(nights, later)
    shared = [case for case in old if case in new]
    if not shared:
        return None
    sums = Sums.of(new[case] - old[case] for case in shared)
    return Drop(earlier, later, fmean(old[case] for case in shared), sums)


def mean_scores(nights: Sequence[NightScores], some: range) -> dict[str, float]:
    scores: dict[str, list[float]] = {}
    for night in some:
        for case, score in nights[night].items():
            scores.setdefault(case, []).append(score)
    return {case: fmean(values) for case, values in scores.items()}


@dataclass(frozen=True)
class Night:
    """What a history keeps of one run."""

    date: str  # When it began: a later resume does not move it.
    log: str
    source: str | None
    scorer: str
    rules: Rules
    scores: dict[str, dict[str, float]]  # Each variant's, by what its cases hold.


@dataclass(frozen=True)
class Entry:
    """One comparison of one run, or its one prompt."""

    night: Night
    variants: list[VariantSummary]  # The baseline first.
    difference: Difference
    ship: bool = False
    holds: tuple[str, ...] = ()  # What happened, in words.
    experiment: int = 0
    flipped_from: str | None = None
    is_news: bool = False  # The difference moved by more than chance explains.

    @property
    def verdict(self) -> str:
        return self.difference.verdict

    def leads(self) -> dict[str, float]:
        """Return the variant's score less the baseline's, on each case."""
        old, new = (self.night.scores[variant.name] for variant in self.variants)
        return {case: new[case] - old[case] for case in old if case in new}


def night_of(result: Result) -> Night:
    table, experiment = result.table, result.experiment
    headers = table.store.runs.headers if isinstance(table.store, RunLog) else []
    dates = (header.get("date") for header in headers if header.get("plan") == experiment.plan)
    contents = [content_id(case.fields) for case in table.cases]
    scores = {}
    for name, column in table.columns.items():
        means = zip(contents, (known_mean(primary(made)) for made in column), strict=False)
        scores[name] = {content: score for content, score in means if score is not None}
    date, log = str(next(dates, experiment.date)), str(table.store.path)
    return Night(date, log, experiment.source, table.marking.name, result.rules, scores)


def entries_in(result: Result) -> list[Entry]:
    """Sum up a run's comparisons. The table is not kept, so a year of runs fits in memory."""
    night, entries = night_of(result), []
    for decision in result.decisions:
        variants = [result.summary(name) for name in decision.claim.names]
        holds = tuple(hold.facts for hold in decision.holds)
        entries.append(Entry(night, variants, decision.difference, decision.ship, holds))
    return entries or [Entry(night, result.variants, Difference("", result.variants[0].name, "-"))]


def is_same_prompt(a: VariantSummary, b: VariantSummary) -> bool:
    """Say whether two variants are one prompt, which may be renamed or edited but not both."""
    texts = [(text_of(v.settings), v.settings.code, v.settings.model) for v in (a, b)]
    is_edited = a.name == b.name and (len(a.name) > 1 or texts[0][:2] == texts[1][:2])
    return is_edited or texts[0] == texts[1]


def continues(earlier: Entry, entry: Entry) -> bool:
    a, b = earlier.night, entry.night
    if a is b or a.scorer != b.scorer or len(earlier.variants) != len(entry.variants):
        return False
    old, new = (e.night.scores[e.variants[0].name].keys() for e in (earlier, entry))
    same_cases = 2 * len(old & new) >= min(len(old), len(new))
    return same_cases and all(map(is_same_prompt, earlier.variants, entry.variants))


def linked(entries: list[Entry], nights: int) -> list[Entry]:
    """Give each entry the number of the experiment that it continues."""
    done: list[Entry] = []
    latest: list[Entry] = []  # Of each experiment, the latest that had a result.
    for entry in entries:
        earlier = next((other for other in latest if continues(other, entry)), None)
        if earlier is None:
            done.append(replace(entry, experiment=len(latest)))
            latest.append(done[-1])
        else:
            done.append(after(earlier, entry, nights))
            if entry.verdict != "incomplete":
                latest[earlier.experiment] = done[-1]
    return done


def after(earlier: Entry, entry: Entry, nights: int) -> Entry:
    """Note how a verdict changed since an earlier run, unless an outage or chance explains it."""
    entry = replace(entry, experiment=earlier.experiment)
    if "incomplete" in (earlier.verdict, entry.verdict) or earlier.verdict == entry.verdict:
        return entry
    old, new = earlier.leads(), entry.leads()
    sums = Sums.of((new[case] - old[case]) / 2 for case in old if case in new)
    level = Level(entry.night.rules.alpha, 2 * (nights - 1))
    is_news = not sums.n or paired_side(sums, level) != 0
    return replace(entry, flipped_from=earlier.verdict, is_news=is_news)


Alarm = tuple[Entry, Text]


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
        last, unfinished = entries[-1].night, []
        if self._latest.incomplete or calls.missing > calls.needed / 10:
            unfinished = [entry for entry in entries if entry.night is last]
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
                [entry for entry, _ in alarms] + unfinished,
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
    """List what chance does not explain. Bad news comes first, and otherwise the latest."""
    found = [*outage_alarms(entries), *fall_alarms(entries), *flip_alarms(entries)]
    alarms = {text.text: (entry, text) for entry, text in found}.values()
    return sorted(alarms, key=lambda a: (a[1].tone == "bad", a[0].night.date), reverse=True)


def outage_alarms(entries: list[Entry]) -> Iterator[Alarm]:
    """Name each earlier run in which many calls failed. The latest has a headline of its own."""
    for entry in entries:
        failed = sum(variant.errors for variant in entry.variants)
        calls = failed + sum(variant.scored for variant in entry.variants)
        if failed > calls / 10 and entry.night is not entries[-1].night:
            yield (
                entry,
                Text(f"{failed:,} of {count(calls, 'call')} failed on {when(entry)}.", "bad"),
            )


def when(entry: Entry) -> str:
    """Return an entry's date, and what tells it from other runs of that day."""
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
    marked = [n for n, entry in enumerate(entries) if any(entry is other for other in alarming)]
    rows = [history_row(entry, n in marked) for n, entry in enumerate(entries)]
    yield Table(header, rows, words=3, alarming=marked).without_blanks()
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
