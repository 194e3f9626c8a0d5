"""The judge's and people's view of a comparison: its contrast, its doubts and its sentences."""

import math
from collections.abc import Iterator
from dataclasses import replace

from abkit.analysis.contest import Contest, Contrast, agreed
from abkit.analysis.doubt import EVERY_GATE, REGRESSION_GATES, Doubt, remark
from abkit.analysis.findings import SecondOpinion
from abkit.analysis.scorecard import Scorecard, known_mean, mean
from abkit.base.console import kit_command
from abkit.base.stats import wilson
from abkit.base.text import count
from abkit.calls.reply import NO_REPLY
from abkit.extras.judge.preference import RATINGS, Opinion, Preference, corrected
from abkit.reports.document import Block, Table, Text
from abkit.reports.phrases import point_span, points


def longer_wins(card: Scorecard, *names: str) -> tuple[int, int]:
    """Judges are known to favour long replies: how often the longer won, of how many pairs."""
    won = []
    for n in range(len(card.outcomes[names[1]])):
        a, b = (sum(outcome.length for outcome in card.outcomes[name][n]) for name in names)
        if a != b and (lead := card.difference(names[0], names[1], n)):
            won.append((lead > 0) == (b > a))
    return sum(won), len(won)


def with_preference(
    card: Scorecard, contest: Contest, judged: Contrast
) -> tuple[Contrast, Preference]:
    """The contrast that decides: the corrected one, once there are enough ratings."""
    spec, store, names = card.spec, card.store, (contest.baseline, contest.variant)
    has_judge = card.relative and spec.scoring.name != "people" and judged.pairs > 0
    rated, unrated, unreplied = [], [], 0
    for unit in card.units(*names):
        lead = card.lead(*names, unit)
        value = (lead.worst + lead.best) / 2 if lead and has_judge else 0.0
        pairs = [
            p for n in unit for p in zip(*(spec.keys[name][n] for name in names), strict=False)
        ]
        choices = [
            store.ratings[key] for pair in pairs if (key := frozenset(pair)) in store.ratings
        ]
        votes = [0 if c is None else 1 if any(c == b for _, b in pairs) else -1 for c in choices]
        if votes:
            rated.append((value, mean(votes)))
        elif any(
            o.kind in NO_REPLY for n in unit for name in names for o in card.outcomes[name][n]
        ):
            unreplied += 1
        elif pairs:
            unrated.append(value)
    sizes = [sample.size for sample in store.samples if sample.plan == spec.plan]
    first_look = sizes[0] if sizes else len(rated) if rated and not store.samples else RATINGS
    first_look = max(1, min(first_look, len(rated) + len(unrated)))
    orders = [
        o.calls for o in card.all(contest.variant) if len(o.calls) == 2 and o.score is not None
    ]
    wins, untied = longer_wins(card, *names) if has_judge else (0, 0)
    alike = [float((j > 0) - (j < 0) == (y > 0) - (y < 0)) for j, y in rated]
    enough = len(rated) >= first_look
    preference = Preference(
        Opinion(judged.difference, judged.low, judged.high, judged.verdict) if has_judge else None,
        len(rated),
        max(0, first_look - len(rated)),
        known_mean(alike) if has_judge and enough else None,
        known_mean(float(a.score != b.score) for a, b in orders) if has_judge else None,
        wins / untied if untied else None,
    )
    if not enough:
        waiting = card.relative and not has_judge
        return Contrast(
            *names, "incomplete", left_out=judged.left_out
        ) if waiting else judged, preference

    level, margin = contest.level, contest.rules.margin / 100
    result = corrected(rated, unrated, level.alpha / level.comparisons, first_look)
    # A pair that lacks a reply cannot be rated, and might have gone either way.
    gap = unreplied / (unreplied + len(rated) + len(unrated))
    ends = [(result.low * (1 - gap) + fill, result.high * (1 - gap) + fill) for fill in (-gap, gap)]

    tally = [sum(math.copysign(1, y) == side for _, y in rated if y) for side in (1, -1)]
    contrast = Contrast(
        *names,
        agreed([(result.low, result.high), *ends], margin),
        pairs=len(rated) + len(unrated),
        left_out=unreplied,
        wins=tally[0],
        losses=tally[1],
        ties=len(rated) - sum(tally),
        stopped=judged.stopped,
        difference=result.estimate,
        low=result.low,
        high=result.high,
        p=min(1.0, result.p * level.comparisons),
        worst_low=min(result.low, ends[0][0]),
        mean_square=mean([y * y for _, y in rated]),
    )
    return contrast, replace(preference, worth=result.worth)


def judge_doubts(card: Scorecard, *names: str) -> Iterator[Doubt]:
    said = [c.score for n in names for o in card.all(n) for c in o.calls if c.score is not None]
    if len(set(said)) == 1 and (said[0] == 0.5 or not card.relative):
        text = "the judge said the same of every reply: use another judge"
        yield (
            Doubt("opinion", text, EVERY_GATE)
            if len(said) >= 20
            else remark(f"{text.capitalize()}.")
        )
    wins, pairs = longer_wins(card, *names) if said and len(names) > 1 else (0, 0)
    if pairs and wins >= 0.7 * pairs and wilson(wins, pairs)[0] > 0.5:
        yield remark(
            f"The longer reply scored higher in {wins} of {pairs} untied pairs of {names[1]} and "
            f"{names[0]}. The judge may be rewarding length; read a few."
        )


def second_opinion(card: Scorecard, contest: Contest, judged: Contrast) -> SecondOpinion:
    c, liking = with_preference(card, contest, judged)
    opinion = SecondOpinion(c, blocks=list(preference_blocks(c, liking)), preference=liking)
    command = kit_command("rate", str(card.store.path or "FILE"))
    if not liking.to_rate:
        closing = f"That is people's preference, from {count(liking.rated, 'rating')}."
        return replace(opinion, leads=[0] * card.length, closing=closing)
    if not liking.judge:
        waiting = card.relative and not c.left_out
        step = f"Rate {count(liking.to_rate, 'pair')} with {command}" if waiting else ""
        return replace(opinion, next_step=step)
    doubts, step = [], f"To check the judge: {command}"
    if (changes := liking.order_changes or 0) >= 0.9:
        fault = f"the order of the replies changed the judge's verdict in {changes:.0%} of pairs"
        fix = "so it goes by position: use another judge, or rate them yourself"
        doubts.append(Doubt("opinion", f"{fault}, {fix}", REGRESSION_GATES))
    elif c.verdict == "better":
        fix, step = f"rate {liking.to_rate} pairs with {command}", ""
        doubts.append(Doubt("opinion", f"people often disagree with a judge: {fix}", lasting=False))
    tally = f"{c.variant} in {c.wins:,} and {c.baseline} in {c.losses:,}"
    closing = f"It prefers {tally} of {count(c.pairs, 'pair')}."
    opening = "In the judge's opinion only: "
    return replace(opinion, doubts=doubts, opening=opening, closing=closing, next_step=step)


def preference_blocks(c: Contrast, liking: Preference) -> Iterator[Block]:
    rows = [["people", c.verdict, points(c.difference), point_span(c)]] * (not liking.to_rate)
    if judge := liking.judge:
        rows.append(["the judge alone", judge.verdict, points(judge.difference), point_span(judge)])
    if rows:
        yield Table([f"preference for {c.variant}", "verdict", "points", "interval"], rows, words=2)
    facts = [
        f"People have rated {liking.rated:,} of the {liking.rated + liking.to_rate:,} pairs "
        "that it takes to use their ratings."
    ]
    if not liking.to_rate:
        facts = [
            f"People chose {c.variant} in {c.wins:,}, {c.baseline} in {c.losses:,} and "
            f"neither in {c.ties:,}."
        ]
    for share, words in (
        (liking.agreement, "The judge agreed with them in {:.0%} of those."),
        (
            liking.order_changes,
            "The order of the replies changed the judge's verdict in {:.0%} of pairs.",
        ),
        (
            liking.longer_won,
            "It preferred the longer reply in {:.0%} of the pairs that it decided.",
        ),
    ):
        facts += [] if share is None else [words.format(share)]
    yield Text(" ".join(facts))
