"""Signs of trouble that are worth a note, and that could not overturn a result by themselves."""

from collections import Counter
from dataclasses import dataclass

from abkit.analysis.leads import leads_of
from abkit.analysis.summary import VariantSummary
from abkit.inputs.experiment import Names
from abkit.scoring.table import ScoreTable
from abkit.stats import wilson
from abkit.text import fold


@dataclass(frozen=True)
class Stuck:
    """A variant that nearly always gives one label, where only `due` replies should have it."""

    variant: VariantSummary
    label: str
    times: int
    due: int


@dataclass(frozen=True)
class LabelChange:
    """One label's replies, and its rate under a first variant and the worst of some others."""

    label: str
    replies: int
    before: float
    after: float


def answer_counts(table: ScoreTable) -> Counter[str]:
    """How many of the cases so far have each answer."""
    keys = [variant.json_key for variant in table.experiment.variants if variant.json_key]
    answers = (table.answers(n, keys[0] if keys else None) for n in range(table.length))
    return Counter(fold(some[0]) for some in answers if some)


def stuck_on_one_label(table: ScoreTable, variants: list[VariantSummary]) -> list[Stuck]:
    """Valid is not right: a wording can push a model to one label whatever the input."""
    answers = answer_counts(table)
    stuck = []
    for variant in variants:
        labels = Counter(score.label for score in table.all(variant.name))
        for label, times in labels.most_common(1):
            if answers and label and times >= max(8, 0.9 * variant.scored):
                due = round(answers[fold(label)] * variant.scored / table.length)
                if due < 0.9 * times:
                    stuck.append(Stuck(variant, label, times, due))
    return stuck


def label_changes(first: VariantSummary, others: list[VariantSummary]) -> list[LabelChange]:
    """The label that lost most comes first."""

    def rate(counts: dict[str, int], label: str) -> float:
        return counts.get(label, 0) / sum(counts.values())

    changes = []
    tables = [other.confusion or {} for other in others]
    for label, counts in (first.confusion or {}).items():
        before = rate(counts, label)
        after = min((rate(one[label], label) for one in tables if label in one), default=before)
        changes.append(LabelChange(label, sum(counts.values()), before, after))
    return sorted(changes, key=lambda c: (round((c.after - c.before) * c.replies**0.5, 9), c.after))


def models_served(table: ScoreTable) -> list[Counter[str]]:
    """For each model that was asked for, the replies under each name that the server reported."""
    served: dict[tuple[str | None, str | None], Counter[str]] = {}
    for variant in table.experiment.variants:
        names = served.setdefault((variant.base_url, variant.model), Counter())
        names.update(score.model for score in table.all(variant.name) if score.model)
    return list(served.values())


def judge_says(table: ScoreTable, *names: str) -> list[float]:
    """Each verdict of a judge on these variants' replies."""
    calls = (call for score in table.all(*names) for call in score.calls)
    return [call.value for call in calls if call.value is not None]


def judge_is_constant(table: ScoreTable, *names: str) -> bool:
    """Between two replies, only always saying "tie" is no opinion."""
    said = set(judge_says(table, *names))
    return len(said) == 1 and (said == {0.5} or not table.relative)


def longer_wins(table: ScoreTable, names: Names) -> tuple[int, int]:
    """Judges are known to favour long replies: how often the longer won, of how many pairs."""
    won = []
    for position, lead in enumerate(leads_of(table, names)):
        old, new = (sum(score.length for score in table.columns[n][position]) for n in names)
        if old != new and lead:
            won.append((lead > 0) == (new > old))
    return sum(won), len(won)


def favours_length(wins: int, pairs: int) -> bool:
    """Whether the longer reply won often, and more than chance explains."""
    return pairs > 0 and wins >= 0.7 * pairs and wilson(wins, pairs)[0] > 0.5
