"""Did both prompts get a fair chance to answer?"""

from collections import Counter

from abkit.analysis.claim import Claim
from abkit.analysis.holds.cut_prompts import cut_prompts
from abkit.analysis.holds.hold import FairChance, Hold, Holds, Sample
from abkit.analysis.holds.stock_text import stock_text
from abkit.analysis.holds.suspects import Marked, Suspect, replies_where
from abkit.inputs.experiment import Names
from abkit.models.reply import PROMPT_FAULTS, Kind
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.scoring.thinking import readable
from abkit.text import listing

OFTEN_CUT = 0.1  # Of the pairs.


def cut_off(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """A reply failed, and it was cut off or its request was over the context."""

    def is_cut(score: Score) -> bool:
        return score.kind in (Kind.CUT_OFF, Kind.TOO_LONG) and score.value != 1

    for position, attempt in replies_where(is_cut, table, names, positions):
        yield position, readable(attempt.reply)


def empty(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """A refusal is one prompt's fault. If both were turned away, the pair says nothing."""
    for position in positions:
        scores = [score for name in names for score in table.columns[name][position]]
        kinds = {score.kind for score in scores}
        if kinds <= {Kind.REFUSAL, *PROMPT_FAULTS}:
            yield position, f"({listing(sorted(kinds))})"
        elif any(score.kind == Kind.EMPTY and score.value != 1 for score in scores):
            yield position, ""


def served_apart(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Both asked for one model, and the server reported two, or two fingerprints."""
    old, new = map(table.experiment.variant, names)
    if (old.model, old.base_url) != (new.model, new.base_url):
        return
    pairs = zip(table.columns[old.name], table.columns[new.name], strict=False)
    firsts = [(a[0], b[0]) if a and b else (Score(None), Score(None)) for a, b in pairs]
    yield from one_sided([(a.model, b.model) for a, b in firsts], names, positions)
    yield from one_sided([(a.fingerprint, b.fingerprint) for a, b in firsts], names, positions)


def one_sided(
    servers: list[tuple[str | None, str | None]], names: Names, positions: list[int]
) -> Marked:
    """A server that spreads both sides over the same machines favours neither."""
    times = Counter(servers)
    for position in positions:
        old, new = servers[position]
        if old and new and times[old, new] > 2 * times[new, old]:
            yield position, f"{names[0]}: {old}, {names[1]}: {new}"


def never_read_whole(claim: Claim) -> Holds:
    """A loss or a tie says nothing of a prompt that the model often saw only a part of."""
    if claim.wins or claim.by_people or not claim.is_complete:
        return
    reached = claim.table.reached(*claim.names)
    cut = dict(cut_prompts(claim.table, claim.names, list(range(reached))))
    if len(cut) > OFTEN_CUT * reached:
        first = min(cut)
        rest = claim.pairing.over(among=[n for n in range(reached) if n not in cut])
        sample = Sample(claim.table.cases[first], cut[first])
        yield Hold(
            FairChance.CUT_PROMPT, count=len(cut), sample=sample, otherwise=rest.difference()
        )


SUSPECTS = [
    Suspect(FairChance.CUT_PROMPT, cut_prompts),
    Suspect(FairChance.CUT_REPLY, cut_off, accident=True),
    Suspect(FairChance.EMPTY, empty, accident=True),
    Suspect(FairChance.STOCK_TEXT, stock_text),
    Suspect(FairChance.SERVED, served_apart),
]
FINDERS = [never_read_whole]
