"""Several runs in order of date, and which of them continue one experiment."""

from dataclasses import dataclass, replace

from abkit.analysis.difference import Difference
from abkit.analysis.summary import VariantSummary
from abkit.holds.decision import Result
from abkit.inputs.cases import content_id
from abkit.inputs.rules import Rules
from abkit.inputs.variants import text_of
from abkit.running.log import RunLog
from abkit.scoring.table import primary
from abkit.stats import Level, Sums, known_mean, paired_side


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
        """The variant's score less the baseline's, on each case."""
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
    """They keep nothing of the run's table, so a year of runs fits in memory."""
    night, entries = night_of(result), []
    for decision in result.decisions:
        variants = [result.summary(name) for name in decision.claim.names]
        holds = tuple(hold.facts for hold in decision.holds)
        entries.append(Entry(night, variants, decision.difference, decision.ship, holds))
    return entries or [Entry(night, result.variants, Difference("", result.variants[0].name, "-"))]


def is_same_prompt(a: VariantSummary, b: VariantSummary) -> bool:
    """It may have been renamed or edited, but not both. A letter is only a position."""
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
    """Each with the number of the experiment that it continues."""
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
    """An outage is no flip. Nor is every flip news: a verdict near the line flips by chance."""
    entry = replace(entry, experiment=earlier.experiment)
    if "incomplete" in (earlier.verdict, entry.verdict) or earlier.verdict == entry.verdict:
        return entry
    old, new = earlier.leads(), entry.leads()
    sums = Sums.of((new[case] - old[case]) / 2 for case in old if case in new)
    level = Level(entry.night.rules.alpha, 2 * (nights - 1))
    is_news = not sums.n or paired_side(sums, level) != 0
    return replace(entry, flipped_from=earlier.verdict, is_news=is_news)
