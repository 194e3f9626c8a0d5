"""Several runs in order of date, and what changed between those of one experiment."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from abkit.analysis.contest import Contrast
from abkit.analysis.doubt import Gate
from abkit.analysis.findings import Decision, Findings
from abkit.analysis.scorecard import Scorecard, known_mean, primary
from abkit.analysis.summary import VariantSummary
from abkit.base.records import Json, Record, as_json, picked
from abkit.base.stats import Level, Sums, paired_side
from abkit.inputs.cases import content_id
from abkit.inputs.variants import text_of
from abkit.reports import phrases as say
from abkit.reports.document import Blocks, Table, Text
from abkit.reports.result import Result
from abkit.running.log import RunLog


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
    fallen: Sequence[str] = ()  # A sentence for each variant that scores less than it did.

    @property
    def action(self) -> str:
        d = self.decision
        return "-" if not d else "ship" if d.ship else "hold" if d.holds else "keep"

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


def falls(earlier: Entry, entry: Entry) -> Iterator[str]:
    for a, b in zip(earlier.variants, entry.variants, strict=True):
        old, new = earlier.night.scores[a.name], entry.night.scores[b.name]
        sums, rules = Sums.of(new[c] - old[c] for c in old if c in new), entry.night.found.rules
        if sums.n and sums.mean <= -rules.margin / 100 and paired_side(sums, Level(rules.alpha)):
            before, after = say.rounded(a.rate.mean, b.rate.mean)
            yield f"{b.name} fell from {before} to {after} on {entry.night.date[:10]}."


def entries_of(nights: list[Night]) -> list[Entry]:
    entries: list[Entry] = []
    latest: list[Entry] = []  # Of each experiment, the latest that had a result.
    for night in nights:
        by_name = {v.name: v for v in night.found.variants}
        decisions: Sequence[Decision | None] = night.found.comparisons
        for d in decisions or [None]:
            names = [d.contrast.baseline, d.contrast.variant] if d else by_name
            entry = Entry(night, [by_name[name] for name in names], d, len(latest))
            earlier = next((e for e in latest if continues(e, entry)), entry)
            verdicts = [e.decision.contrast.verdict for e in (earlier, entry) if e.decision]
            entry = replace(entry, experiment=earlier.experiment)
            if "incomplete" not in verdicts:  # An outage is no flip.
                before = verdicts[0] if len(set(verdicts)) > 1 else None
                # A slow fall shows only against the first run.
                first = next((e for e in entries if e.experiment == entry.experiment), entry)
                fallen = list(falls(earlier, entry)) or list(falls(first, entry))
                entry = replace(entry, flipped_from=before, fallen=fallen)
            if "incomplete" not in verdicts[-1:] or entry.experiment == len(latest):
                latest[entry.experiment : entry.experiment + 1] = [entry]
            entries.append(entry)
    return entries


def history_report(history: History) -> Blocks:
    news, runs = list[Text](), history.runs
    for run in runs:
        if run.flipped_from and run.decision:
            c, held = run.decision.contrast, run.action == "hold"
            text = f"The verdict on {c.variant} flipped from {run.flipped_from} to {c.verdict}"
            text += f" on {run.night.date[:10]}{', but it is held' if held else ''}."
            news.append(Text(text, "undecided" if held else say.TONES.get(c.verdict, "undecided")))
        news += (Text(sentence, "bad") for sentence in run.fallen)
    calm = "No verdict flipped and no score is shown to have fallen between these runs."
    if len({run.experiment for run in runs}) == len(runs) > 1:
        calm = "No verdict flipped, since no two of these runs are of one experiment."
    yield from news[::-1][:5] or [Text(calm)]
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
    found = History(entries_of(nights), last.comparisons, last.gates, incomplete, warnings)
    return Result(found, lambda full: history_report(found), lambda: as_json(found.runs))
