"""Where a series of nights fell. Every night is a further look, so α is shared among them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from abkit.stats import Level, Sums, paired_interval, paired_side, paired_z

Scores = Mapping[str, float]  # One night's, by case.


@dataclass(frozen=True)
class Fall:
    """From the nights before `night` to those from it on. The interval is of the change."""

    night: int
    before: float
    after: float
    low: float
    high: float


@dataclass(frozen=True)
class Step:
    """Some nights against some later ones, on the cases that both have."""

    earlier: range
    later: range
    before: float
    sums: Sums


def falls_in(nights: Sequence[Scores], level: Level, margin: float) -> list[Fall]:
    """Each fall once, on the night that best parts the high scores from the low."""
    falls = []
    spans = [range(len(nights))]
    while spans:
        span = spans.pop()
        step = clearest_fall(nights, span, level, margin)
        if step is None:
            continue
        night = step.later[0]
        overnight = step_between(nights, step.earlier[-1:], step.later[:1])
        whole = step_between(nights, span[:1], span[-1:])
        if overnight and whole and whole.sums.mean < step.sums.mean < 2 * overnight.sums.mean:
            step, night = whole, span[-1]  # It slid, so no one night is to blame.
        else:
            spans += [step.earlier, range(night, span.stop)]
        after = step.before + step.sums.mean
        falls.append(Fall(night, step.before, after, *paired_interval(step.sums, level)))
    return falls


def clearest_fall(
    nights: Sequence[Scores], span: range, level: Level, margin: float
) -> Step | None:
    """A fall may last, or be over the next night."""
    found = []
    for night in span[1:]:
        for later in (range(night, span.stop), range(night, night + 1)):
            step = step_between(nights, range(span.start, night), later)
            if step and step.sums.mean <= -margin and paired_side(step.sums, level):
                found.append(step)
    return min(found, key=lambda step: paired_z(step.sums), default=None)


def step_between(nights: Sequence[Scores], earlier: range, later: range) -> Step | None:
    old, new = mean_scores(nights, earlier), mean_scores(nights, later)
    shared = [case for case in old if case in new]
    if not shared:
        return None
    sums = Sums.of(new[case] - old[case] for case in shared)
    return Step(earlier, later, fmean(old[case] for case in shared), sums)


def mean_scores(nights: Sequence[Scores], some: range) -> dict[str, float]:
    scores: dict[str, list[float]] = {}
    for night in some:
        for case, score in nights[night].items():
            scores.setdefault(case, []).append(score)
    return {case: fmean(values) for case, values in scores.items()}
