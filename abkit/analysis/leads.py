"""A variant's lead over its baseline, on one unit and on every case."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from abkit.inputs.experiment import Names
from abkit.scoring.table import Measure, ScoreTable, Unit, Values, filled_mean, primary
from abkit.stats import Sums, mean

Leads = Sequence[float | None]  # The lead on each case; None unless the pair is whole.


@dataclass(frozen=True)
class Lead:
    """The least and the most that a lead can be, whatever the missing scores are."""

    worst: float
    best: float
    whole: bool = True  # Nothing is missing, so the two are the same.
    baseline: float = 0.0  # The baseline's own score.


def case_lead(old: Values, new: Values) -> Lead:
    return Lead(
        worst=filled_mean(new, 0) - filled_mean(old, 1),
        best=filled_mean(new, 1) - filled_mean(old, 0),
        whole=None not in old and None not in new,
        baseline=filled_mean(old, 0),
    )


def share_lead(won: Values) -> Lead:
    """Where a score is the share of its pair that the variant won, the baseline has the rest."""
    least, most = filled_mean(won, 0), filled_mean(won, 1)
    return Lead(least - (1 - least), most - (1 - most), whole=None not in won, baseline=1 - most)


def lead_on(table: ScoreTable, names: Names, unit: Unit, measure: Measure = primary) -> Lead | None:
    """Repeats are averaged within a case, and cases within a unit."""
    leads = []
    for position in unit:
        old, new = (measure(table.columns[name][position]) for name in names)
        if old and new:
            is_share = table.relative and measure is primary
            leads.append(share_lead(new) if is_share else case_lead(old, new))
    if len(leads) < 2:
        return leads[0] if leads else None
    return Lead(
        worst=mean([lead.worst for lead in leads]),
        best=mean([lead.best for lead in leads]),
        whole=all(lead.whole for lead in leads),
        baseline=mean([lead.baseline for lead in leads]),
    )


def leads_of(table: ScoreTable, names: Names, measure: Measure = primary) -> Leads:
    """Case by case, so that some can be left out."""
    leads = (lead_on(table, names, [n], measure) for n in range(table.reached(*names)))
    return [round(lead.worst, 11) if lead and lead.whole else None for lead in leads]


def sums_of(table: ScoreTable, leads: Leads, without: Container[int] = ()) -> Sums:
    """The paired test's sums, with related cases averaged."""
    kept = {n: lead for n, lead in enumerate(leads) if lead is not None and n not in without}
    units = table.units(table.experiment.baseline, among=kept)
    return Sums.of(mean([kept[position] for position in unit]) for unit in units)
