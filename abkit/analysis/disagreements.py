"""Where two variants' replies differ. Where they agree, the right answer does not matter."""

from collections import Counter
from dataclasses import dataclass

from abkit.inputs.experiment import Names
from abkit.models.reply import NO_REPLY, Kind
from abkit.scoring.score import Attempt
from abkit.scoring.table import ScoreTable, Unit
from abkit.scoring.thinking import calls_as_text
from abkit.stats import wilson
from abkit.text import digest, fold


@dataclass(frozen=True)
class Pair:
    """The baseline's and the variant's reply to one case."""

    position: int
    unit: int  # The position of its unit's first case.
    keys: tuple[str, str]


@dataclass(frozen=True)
class Disagreements:
    """Two variants side by side."""

    differing: list[Pair]  # Those that do not tie by themselves, in the order to rate them in.
    pairs: dict[int, int]  # Each unit that has all its replies, and its number of pairs.
    unreplied: int  # Units that lack a reply. An error is never an agreement.
    moves: Counter[tuple[str, str]]  # The start of what each side said, in every pair.


@dataclass(frozen=True)
class Share:
    """The units in which any pair differs, with Wilson's interval."""

    count: int
    share: float
    low: float
    high: float


def gist(attempt: Attempt) -> str:
    """What `exact` would read, with any calls. Where nothing can be extracted, the whole reply."""
    reply = attempt.reply
    text = fold(attempt.answer) if attempt.answer is not None else f"({reply.kind}) {reply.text}"
    calls = calls_as_text(reply)
    return text if attempt.answer == calls else text + calls


def disagreements_of(table: ScoreTable, names: Names) -> Disagreements:
    """One pair of every unit comes before a second of any, and the units in a random order."""
    differing: list[tuple[int, Pair]] = []
    pairs: dict[int, int] = {}
    moves: Counter[tuple[str, str]] = Counter()
    unreplied = 0
    for unit in table.units(*names):
        replies = replies_in(table, names, unit)
        kinds = {attempt.reply.kind for _, *two in replies for attempt in two}
        if kinds.intersection(NO_REPLY):
            unreplied += 1
        elif replies:
            pairs[unit[0]] = len(replies)
            moves.update((gist(old)[:200], gist(new)[:200]) for _, old, new in replies)
            differing += enumerate(differing_in(replies, unit))
    differing.sort(key=lambda item: (item[0], rating_order(table, item[1].unit)))
    return Disagreements([pair for _, pair in differing], pairs, unreplied, moves)


def replies_in(table: ScoreTable, names: Names, unit: Unit) -> list[tuple[int, Attempt, Attempt]]:
    found = []
    for position in unit:
        old, new = (table.reader.attempts(name, position) for name in names)
        found += [(position, *two) for two in zip(old, new, strict=False)]
    return found


def differing_in(replies: list[tuple[int, Attempt, Attempt]], unit: Unit) -> list[Pair]:
    found = []
    for position, old, new in replies:
        has_no_text = Kind.SCORED in (old.reply.kind, new.reply.kind)
        if has_no_text or gist(old) != gist(new):
            found.append(Pair(position, unit[0], (old.key, new.key)))
    return found


def rating_order(table: ScoreTable, position: int) -> str:
    """A case's place in the random order of rating. Logged ratings depend on it."""
    return digest([table.experiment.seed, "rate", table.cases[position].id])


def share_differing(table: ScoreTable, names: Names, found: Disagreements) -> Share | None:
    """None for results that have scores and no text."""
    has_text = all(score.kind != Kind.SCORED for score in table.all(names[0]))
    if not has_text or not found.pairs:
        return None
    count, units = len({pair.unit for pair in found.differing}), len(found.pairs)
    return Share(count, count / units, *wilson(count, units, table.rules.alpha))


def varies_by_itself(table: ScoreTable, name: str) -> list[bool]:
    """For each case with two repeats or more, whether they differ."""
    varied = []
    for position in range(table.length):
        attempts = table.reader.attempts(name, position)
        said = [gist(attempt) for attempt in attempts if attempt.reply.kind not in NO_REPLY]
        if len(said) > 1:
            varied.append(len(set(said)) > 1)
    return varied
