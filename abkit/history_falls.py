"""Where a series of nights fell. Every night is a further look, so α is shared among them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from abkit.stats import Level, Sums, paired_interval, paired_side, paired_z

NightScores = Mapping[str, float]  # One night's, by case.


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
