"""The judge's and people's view of a comparison: its contrast, its doubts and its sentences."""

from dataclasses import replace

from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubt import EVERY_GATE, FLOOR, REGRESSION_GATES, Doubt, Doubts, remark
from abkit.analysis.findings import SecondOpinion
from abkit.analysis.holds import passes
from abkit.analysis.scorecard import Leads, Scorecard, known_mean, mean
from abkit.base.console import HOME, shell_words
from abkit.base.records import picked
from abkit.base.stats import wilson
from abkit.base.text import count
from abkit.extras.judge.differences import (
    Changes,
    Differ,
    change_blocks,
    changes_between,
    draws_from_all,
    hollow_agreement,
    vote_on,
)
from abkit.extras.judge.preference import (
    Opinion,
    Preference,
    rated_contrast,
    ratings_to_settle,
    tally_of_all,
    tally_of_differences,
    unrated_contrast,
)
from abkit.reports.document import Blocks, Table, Text
from abkit.reports.phrases import confidence, point_span, points
from abkit.running.rules import Rules

SHARES = {
    "agreement": "The judge agreed with them in {:.0%} of those.",
    "order_changes": "The order of the replies changed the judge's verdict in {:.0%} of pairs.",
    "longer_won": "It preferred the longer reply in {:.0%} of the pairs that it decided.",
}


def longer_wins(card: Scorecard, *names: str) -> tuple[int, int]:
    """Judges are known to favour long replies: how often the longer won, of how many pairs."""
    won = []
    for n, lead in enumerate(card.leads((names[0], names[1]))):
        a, b = (sum(outcome.length for outcome in card.outcomes[name][n]) for name in names)
        if a != b and lead:
            won.append((lead > 0) == (b > a))
    return sum(won), len(won)


def with_preference(
    card: Scorecard, contest: Contest, judged: Contrast, changes: Changes
) -> tuple[Contrast, Preference]:
    """The contrast that decides: people's, once there are enough ratings."""
    names = contest.names
    has_judge = card.relative and card.marking.name != "people" and judged.pairs > 0
    count_up = tally_of_all if draws_from_all(card.store) else tally_of_differences
    tally = count_up(card, names, changes, has_judge)
    orders = [o.calls for o in card.all(names[1]) if len(o.calls) == 2 and o.score is not None]
    wins, untied = longer_wins(card, *names) if has_judge else (0, 0)
    alike = [float((j > 0) - (j < 0) == (y > 0) - (y < 0)) for j, y in tally.rated]
    preference = Preference(
        judge=Opinion(**picked(judged, "difference low high verdict")) if has_judge else None,
        rated=tally.ratings,
        to_rate=tally.to_rate,
        agreement=known_mean(alike) if has_judge and not tally.to_rate else None,
        order_changes=known_mean(float(a.score != b.score) for a, b in orders)
        if has_judge
        else None,
        longer_won=wins / untied if untied else None,
    )
    if tally.to_rate:
        waiting = card.relative and not has_judge
        return unrated_contrast(tally, contest) if waiting else judged, preference
    contrast, worth = rated_contrast(tally, contest)
    is_open = contrast.verdict == "inconclusive" and tally.unrated
    to_settle = ratings_to_settle(tally, contest) if is_open else None
    return contrast, replace(preference, worth=worth, to_settle=to_settle)


def peoples_leads(card: Scorecard, changes: Changes, unrated: float | None) -> Leads:
    """If only some differences count, so does that share of the ties, or they would be too many."""
    leads: dict[int, list[float | None]] = {}
    for d in changes.differences:
        vote = vote_on(card.store, *d.keys)
        leads.setdefault(d.position, []).append(unrated if vote is None else vote)
    means = {n: known_mean(votes) for n, votes in leads.items()}
    share = mean([lead is not None for lead in means.values()] or [1])
    whole = [n for unit in card.units(card.spec.baseline) if unit[0] in changes.pairs for n in unit]
    ties = [n for n in whole if n not in means]
    means |= dict.fromkeys(ties[: round(share * len(ties))], 0)  # They are in random order.
    return [means.get(n) for n in range(max(whole, default=0) + 1)]


def judge_doubts(card: Scorecard, *names: str) -> Doubts:
    if card.relative and len(names) == 1:
        yield Doubt("no-answer", "a preference takes two prompts: add another", EVERY_GATE)
    said = [c.score for n in names for o in card.all(n) for c in o.calls if c.score is not None]
    if len(set(said)) == 1 and (said[0] == 0.5 or not card.relative):
        text = "the judge said the same of every reply: use another judge"
        is_sure = len(said) >= 20
        yield Doubt("opinion", text, EVERY_GATE) if is_sure else remark(f"{text.capitalize()}.")
    wins, pairs = longer_wins(card, *names) if said and len(names) > 1 else (0, 0)
    if pairs and wins >= 0.7 * pairs and wilson(wins, pairs)[0] > 0.5:
        yield remark(
            f"The longer reply scored higher in {wins} of {pairs} untied pairs of {names[1]} and "
            f"{names[0]}. The judge may be rewarding length; read a few."
        )


def second_opinion(contest: Contest, judged: Contrast) -> SecondOpinion:
    card, names, rules = contest.card, contest.names, contest.rules
    changes = changes_between(card, *names)
    c, liking = with_preference(card, contest, judged, changes)
    has_text = all(outcome.kind != "scored" for outcome in card.all(names[0]))
    differ = changes.differ(rules.alpha) if has_text else None
    blocks = list(preference_blocks(c, liking))
    blocks += change_blocks(card, changes, *names) if differ else ()
    doubts = list(hollow_agreement(changes)) if differ else []
    opinion = SecondOpinion(c, doubts=doubts, blocks=blocks, preference=liking, differ=differ)
    if liking.rated and not liking.to_rate:
        return by_people(card, opinion, changes)
    if c is not judged:  # There is no score but people's, and they have not spoken.
        return before_ratings(card, opinion, changes)
    votes = sum(vote_on(card.store, *d.keys) or 0 for d in changes.differences)
    if votes < 0 and not draws_from_all(card.store):
        fix = f"rate {liking.to_rate} more with {rating_command(card)}"
        doubts.append(
            Doubt("ratings", f"the ratings so far are against it: {fix}", REGRESSION_GATES)
        )
    return by_the_judge(card, opinion) if liking.judge else opinion


def rating_command(card: Scorecard) -> str:
    words, rules = ["rate", str(card.store.path or "FILE")], card.rules
    words += ["--baseline", rules.baseline] if rules.baseline else []
    words += ["--unit", rules.unit] if rules.unit else []
    is_unlogged = card.spec.recorded and not card.store.path
    return kit_command(*words) + (" (run with --log FILE first)" if is_unlogged else "")


def before_ratings(card: Scorecard, opinion: SecondOpinion, changes: Changes) -> SecondOpinion:
    verdict, to_rate = opinion.contrast.verdict, opinion.preference.to_rate
    if opinion.differ:
        opinion = replace(opinion, closing=differ_text(opinion.differ, changes, card.rules))
    if verdict == "incomplete":
        step = f"Rate {count(to_rate, 'pair')} with {rating_command(card)}" if to_rate else ""
        return replace(opinion, next_step=step)
    step = (
        "Or change: that is safe, whatever a rating would say." if verdict == "equivalent" else ""
    )
    return replace(opinion, leads=peoples_leads(card, changes, -1), next_step=step)


def by_people(card: Scorecard, opinion: SecondOpinion, changes: Changes) -> SecondOpinion:
    liking, doubts, step = opinion.preference, list(opinion.doubts), ""
    has_floor = card.rules.min_score is not None  # It is on the judge's scores.
    if has_floor and liking.judge and opinion.contrast.verdict == "worse":
        doubts.append(Doubt("opinion", "people overrule the judge: drop the floor", [FLOOR]))
    if more := liking.to_settle:
        command = f"{rating_command(card)} --limit {liking.rated + more}"
        step = f"About {more} more ratings would settle it: {command}"
    elif more == 0:
        step = "Rating the other pairs would probably not settle it: add cases."
    closing = f"That is people's preference, from {count(liking.rated, 'rating')}."
    leads = peoples_leads(card, changes, None)
    return replace(opinion, leads=leads, doubts=doubts, closing=closing, next_step=step)


def by_the_judge(card: Scorecard, opinion: SecondOpinion) -> SecondOpinion:
    c, liking, doubts = opinion.contrast, opinion.preference, list(opinion.doubts)
    step = f"To check the judge: {rating_command(card)}"
    if (flips := liking.order_changes or 0) >= 0.9:
        fault = f"the order of the replies changed the judge's verdict in {flips:.0%} of pairs"
        fix = "so it goes by position: use another judge, or rate them yourself"
        doubts.append(Doubt("opinion", f"{fault}, {fix}", REGRESSION_GATES))
    elif passes(c, card.rules):
        fix, step = f"rate {liking.to_rate} pairs with {rating_command(card)}", ""
        doubts.append(Doubt("opinion", f"people often disagree with a judge: {fix}", lasting=False))
    tally = f"{c.variant} in {c.wins:,} and {c.baseline} in {c.losses:,}"
    opening = "In the judge's opinion only: "
    closing = f"It prefers {tally} of {count(c.pairs, 'pair')}."
    return replace(opinion, doubts=doubts, opening=opening, closing=closing, next_step=step)


def differ_text(differ: Differ, changes: Changes, rules: Rules) -> str:
    return (
        f"The replies differ in {differ.count:,} of {count(len(changes.pairs), 'pair')} "
        f"({differ.share:.1%}; {confidence(rules.alpha)} interval {differ.low * 100:.1f} to "
        f"{differ.high * 100:.1f}), so the change is at most {differ.high * 100:.1f} points."
    )


def preference_blocks(c: Contrast, liking: Preference) -> Blocks:
    rows = [["people", c.verdict, points(c.difference), point_span(c)]]
    if (judge := liking.judge) and liking.rated and not liking.to_rate:
        rows.append(["the judge alone", judge.verdict, points(judge.difference), point_span(judge)])
        yield Table([f"preference for {c.variant}", "verdict", "points", "interval"], rows, words=2)
    facts = []
    if liking.rated and liking.to_rate:
        facts.append(
            f"People have rated {liking.rated:,}, which count after {liking.to_rate:,} more."
        )
    elif liking.rated:
        facts.append(f"People chose {c.variant} in {c.wins:,} and {c.baseline} in {c.losses:,}.")
    for name, words in SHARES.items():
        facts += [] if (share := getattr(liking, name)) is None else [words.format(share)]
    if facts:
        yield Text(" ".join(facts))


def kit_command(*words: str) -> str:
    """A command of the harness, as the user of this copy would type it."""
    return shell_words(["python", str(HOME) if HOME.is_file() else "paired_harness.py", *words])
