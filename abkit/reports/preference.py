"""A judge's and people's view of a comparison, in words."""

from abkit.analysis.claim import Claim
from abkit.analysis.difference import Difference
from abkit.analysis.disagreements import Disagreements, varies_by_itself
from abkit.analysis.examples import case_input
from abkit.analysis.opinion import JudgeView, Opinion, Source
from abkit.holds.opinion import rating_command
from abkit.reports.document import Blocks, Examples, Table, Text
from abkit.reports.examples import told_apart
from abkit.reports.phrases import confidence, point_span, points
from abkit.scoring.thinking import readable
from abkit.stats import mean
from abkit.text import count

FEW_REPLIES = 12  # So few different replies are labels.
MOST_MOVES = 5


def what_it_rests_on(claim: Claim) -> str:
    """In place of the plain rates. Empty where the scores decide."""
    opinion, one = claim.opinion, claim.difference
    if not opinion:
        return ""
    if opinion.source is Source.PEOPLE:
        return f"That is people's preference, from {count(opinion.rated, 'rating')}."
    if opinion.source is Source.JUDGE:
        tally = f"{one.variant} in {one.wins:,} and {one.baseline} in {one.losses:,}"
        return f"It prefers {tally} of {count(one.pairs, 'pair')}."
    if opinion.source is Source.NOBODY and (differ := opinion.differ):
        some = f"{differ.count:,} of {count(len(opinion.disagreements.pairs), 'pair')}"
        span = f"{differ.low * 100:.1f} to {differ.high * 100:.1f}"
        share = f"{differ.share:.1%}; {confidence(claim.rules.alpha)} interval {span}"
        most = f"the change is at most {differ.high * 100:.1f} points"
        return f"The replies differ in {some} ({share}), so {most}."
    return ""


def next_step(claim: Claim) -> str:
    """What a person could do to settle it."""
    opinion = claim.opinion
    if not opinion or opinion.source is Source.SCORES:
        return ""
    command = rating_command(claim.table)
    if opinion.source is Source.JUDGE:
        return "" if claim.passes else f"To check the judge: {command}"
    if opinion.source is Source.PEOPLE:
        return more_ratings(opinion, command)
    if claim.difference.verdict == "equivalent":
        return "Or change: that is safe, whatever a rating would say."
    is_waiting = opinion.to_rate and not claim.is_complete
    return f"Rate {count(opinion.to_rate, 'pair')} with {command}" if is_waiting else ""


def more_ratings(opinion: Opinion, command: str) -> str:
    more = opinion.to_settle
    if more is None:
        return ""
    if more == 0:
        return "Rating the other pairs would probably not settle it: add cases."
    return f"About {more} more ratings would settle it: {command} --limit {opinion.rated + more}"


def opinion_blocks(claim: Claim) -> Blocks:
    """For the body of a report."""
    opinion, one = claim.opinion, claim.difference
    if not opinion:
        return
    if opinion.judge and opinion.source is Source.PEOPLE:
        rows = [row_of("people", one), row_of("the judge alone", opinion.judge.difference)]
        header = [f"preference for {one.variant}", "verdict", "points", "interval"]
        yield Table(header, rows, words=2)
    facts = [ratings_so_far(opinion, one), *(judges_habits(opinion.judge) if opinion.judge else [])]
    if any(facts):
        yield Text(" ".join(filter(None, facts)))
    if opinion.differ:
        yield from label_moves(claim, opinion.disagreements)
        yield from own_noise(claim)
        yield differing_examples(claim, opinion.disagreements)


def row_of(who: str, one: Difference) -> list[str]:
    return [who, one.verdict, points(one.estimate), point_span(one.low, one.high)]


def ratings_so_far(opinion: Opinion, one: Difference) -> str:
    if not opinion.rated:
        return ""
    if opinion.to_rate:
        return f"People have rated {opinion.rated:,}, which count after {opinion.to_rate:,} more."
    return f"People chose {one.variant} in {one.wins:,} and {one.baseline} in {one.losses:,}."


def judges_habits(judge: JudgeView) -> list[str]:
    shares = {
        "The judge agreed with them in {:.0%} of those.": judge.agreement,
        (
            "The order of the replies changed the judge's verdict in {:.0%} of pairs."
        ): judge.order_changes,
        "It preferred the longer reply in {:.0%} of the pairs that it decided.": judge.longer_won,
    }
    return [words.format(share) for words, share in shares.items() if share is not None]


def label_moves(claim: Claim, found: Disagreements) -> Blocks:
    """Where the replies are labels: from which to which they moved."""
    moved = [(old, new, times) for (old, new), times in found.moves.most_common() if old != new]
    labels = {text for move in found.moves for text in move}
    units = len(found.pairs)
    are_few = len(labels) <= max(min(FEW_REPLIES, units / 2), units / 3)
    rows = [[old, new, f"{times:,}"] for old, new, times in moved[:MOST_MOVES]]
    if not rows or not are_few or any(len(cell) > 60 for row in rows for cell in row):
        return
    if others := sum(times for _, _, times in moved[MOST_MOVES:]):
        rows.append(["(others)", "", f"{others:,}"])
    yield Table([f"from {claim.names[0]}", f"to {claim.names[1]}", "replies"], rows, words=2)


def own_noise(claim: Claim) -> Blocks:
    baseline = claim.pairing.baseline
    if claim.table.experiment.repeats > 1 and (varied := varies_by_itself(claim.table, baseline)):
        share = f"{sum(varied):,} of {count(len(varied), 'case')} ({mean(varied):.1%})"
        fact = f"{baseline} differs from itself across repeats in {share}"
        yield Text(f"{fact}, so that much is noise.")


def differing_examples(claim: Claim, found: Disagreements) -> Examples:
    table, items = claim.table, []
    for pair in found.differing[:2]:
        case = table.cases[pair.position]
        texts = [readable(table.store.reply(key)) for key in pair.keys]
        title = f"[{case.title}] {case_input(case, table.marking.expected)}"
        items.append((title, list(told_apart(dict(zip(claim.names, texts, strict=True))).items())))
    return Examples(f"Replies that differ ({len(items)} of {len(found.differing):,})", items)
