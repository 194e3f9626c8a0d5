"""The judge's and people's view of a comparison: its contrast, its doubts and its sentences."""

from dataclasses import replace

from abkit.analysis import disagreements as differences
from abkit.analysis import preference
from abkit.analysis.disagreements import Changes, Differ, draws_from_all, vote_on
from abkit.analysis.doubt import EVERY_GATE, FLOOR, REGRESSION_GATES, Doubt, Doubts, remark
from abkit.analysis.pairing import Contest, Contrast
from abkit.analysis.preference import Preference, longer_wins
from abkit.analysis.result import SecondOpinion
from abkit.console import HOME, shell_words
from abkit.reports.document import Blocks, Table, Text
from abkit.reports.phrases import confidence, point_span, points, rate_span
from abkit.scoring.table import Leads, Scorecard, known_mean, mean
from abkit.stats import wilson
from abkit.text import count

SHARES = {
    "agreement": "The judge agreed with them in {:.0%} of those.",
    "order_changes": "The order of the replies changed the judge's verdict in {:.0%} of pairs.",
    "longer_won": "It preferred the longer reply in {:.0%} of the pairs that it decided.",
}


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
    changes = differences.changes_between(card, *names)
    c, liking = preference.decided(contest, judged, changes)
    has_text = all(outcome.kind != "scored" for outcome in card.all(names[0]))
    times, n = len({d.unit for d in changes.differences}), len(changes.pairs)
    differ = Differ(times, times / n, *wilson(times, n, rules.alpha)) if has_text and n else None
    blocks = list(preference_blocks(c, liking))
    blocks += differences.change_blocks(card, changes, *names) if differ else ()
    doubts = list(differences.hollow_agreement(changes)) if differ else []
    opinion = SecondOpinion(c, doubts=doubts, blocks=blocks, preference=liking, differ=differ)
    if liking.rated and not liking.to_rate:
        return by_people(card, opinion, changes)
    if c is not judged:  # There is no score but people's, and they have not spoken.
        return before_ratings(card, opinion, changes)
    votes = sum(vote_on(card.store, *d.keys) or 0 for d in changes.differences)
    if votes < 0 and not draws_from_all(card.store):
        fact, fix = "the ratings so far are against it", f"rate {liking.to_rate} more with"
        doubts.append(Doubt("ratings", f"{fact}: {fix} {rating_command(card)}", REGRESSION_GATES))
    return by_the_judge(card, opinion) if liking.judge else opinion


def rating_command(card: Scorecard) -> str:
    words, rules = ["rate", str(card.store.path or "FILE")], card.rules
    words += ["--baseline", rules.baseline] if rules.baseline else []
    words += ["--unit", rules.unit] if rules.unit and not rules.unit_was_found else []
    words += ["--unit", "none"] if rules.singly else []
    is_unlogged = card.spec.recorded and not card.store.path
    return kit_command(*words) + (" (run with --log FILE first)" if is_unlogged else "")


def before_ratings(card: Scorecard, opinion: SecondOpinion, changes: Changes) -> SecondOpinion:
    verdict, to_rate = opinion.contrast.verdict, opinion.preference.to_rate
    if differ := opinion.differ:
        text = f"The replies differ in {differ.count:,} of {count(len(changes.pairs), 'pair')} "
        text += f"({differ.share:.1%}; {confidence(card.rules.alpha)} interval {rate_span(differ)})"
        text += f", so the change is at most {differ.high * 100:.1f} points."
        opinion = replace(opinion, closing=text)
    if verdict == "incomplete":
        step = f"Rate {count(to_rate, 'pair')} with {rating_command(card)}" if to_rate else ""
        return replace(opinion, next_step=step)
    step = "Or change: that is safe, whatever a rating would say."
    step = step if verdict == "equivalent" else ""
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
    elif c.passes(card.rules):
        fix, step = f"rate {liking.to_rate} pairs with {rating_command(card)}", ""
        doubts.append(Doubt("opinion", f"people often disagree with a judge: {fix}", lasting=False))
    tally = f"{c.variant} in {c.wins:,} and {c.baseline} in {c.losses:,}"
    opening = "In the judge's opinion only: "
    closing = f"It prefers {tally} of {count(c.pairs, 'pair')}."
    return replace(opinion, doubts=doubts, opening=opening, closing=closing, next_step=step)


def preference_blocks(c: Contrast, liking: Preference) -> Blocks:
    rows = [["people", c.verdict, points(c.difference), point_span(c)]]
    if (judge := liking.judge) and liking.rated and not liking.to_rate:
        rows.append(["the judge alone", judge.verdict, points(judge.difference), point_span(judge)])
        yield Table([f"preference for {c.variant}", "verdict", "points", "interval"], rows, words=2)
    facts = []
    if liking.rated and liking.to_rate:
        facts += [f"People have rated {liking.rated:,}, which count after {liking.to_rate:,} more."]
    elif liking.rated:
        facts.append(f"People chose {c.variant} in {c.wins:,} and {c.baseline} in {c.losses:,}.")
    for name, words in SHARES.items():
        facts += [] if (share := getattr(liking, name)) is None else [words.format(share)]
    if facts:
        yield Text(" ".join(facts))


def kit_command(*words: str) -> str:
    """A command of the harness, as the user of this copy would type it."""
    return shell_words(["python", str(HOME) if HOME.is_file() else "paired_harness.py", *words])
