"""Where two variants' replies differ. Where they agree, the right answer does not matter."""

from collections import Counter

from abkit.analysis.doubt import EVERY_GATE, Doubt, Doubts
from abkit.analysis.examples import case_input
from abkit.jsondata import Record
from abkit.models.model import NO_REPLY
from abkit.reports.document import Blocks, Examples, Table, Text, told_apart
from abkit.running.log import RunLog
from abkit.scoring.score import Attempt
from abkit.scoring.table import Scorecard, mean
from abkit.scoring.thinking import calls_as_text, readable
from abkit.text import count, digest, fold, one_line

FEW_REPLIES = 12  # So few different replies are labels.


class Difference(Record):
    """A pair of replies that does not tie by itself."""

    position: int
    unit: int  # The position of its unit's first case.
    keys: tuple[str, str]  # The baseline's and the variant's.


class Differ(Record):
    """The units in which any pair differs, with Wilson's interval."""

    count: int
    share: float
    low: float
    high: float


class Changes(Record):
    """Two variants side by side."""

    differences: list[Difference]  # In the order in which they are to be rated.
    pairs: dict[int, int]  # Each unit that has all its replies, and its number of pairs.
    unreplied: int  # Units that lack a reply. An error is never an agreement.
    moves: Counter[tuple[str, str]]  # The start of what each side said, in every pair.


def gist(attempt: Attempt) -> str:
    """What `exact` would read, with any calls. Where nothing can be extracted, the whole reply."""
    reply = attempt.reply
    text = fold(attempt.answer) if attempt.answer is not None else f"({reply.kind}) {reply.text}"
    calls = calls_as_text(reply)
    return text if attempt.answer == calls else text + calls


def draws_from_all(store: RunLog) -> bool:
    """Ratings in a table, and those of release 565a0f8, are of a sample of all the cases."""
    return not all(s.differing for s in store.samples) if store.samples else bool(store.ratings)


def vote_on(store: RunLog, baseline: str, variant: str) -> int | None:
    """+1 if a person chose the variant's reply, -1 the baseline's, 0 neither; None if unrated."""
    if (pair := frozenset((baseline, variant))) not in store.ratings:
        return None
    return {variant: 1, None: 0}.get(store.ratings[pair], -1)


def changes_between(card: Scorecard, *names: str) -> Changes:
    found, pairs, unreplied, moves = [], {}, 0, Counter[tuple[str, str]]()
    for unit in card.units(*names):
        sides = ((n, zip(*(card.attempts(name, n) for name in names), strict=False)) for n in unit)
        both = [(n, a, b) for n, side in sides for (a, _), (b, _) in side]
        if any(one.reply.kind in NO_REPLY for _, *two in both for one in two):
            unreplied += 1
        elif both:
            pairs[unit[0]], said = len(both), [(gist(a), gist(b)) for _, a, b in both]
            moves.update((old[:200], new[:200]) for old, new in said)
            differing = [
                Difference(n, unit[0], (a.key, b.key))
                for (n, a, b), (old, new) in zip(both, said, strict=True)
                if old != new or "scored" in (a.reply.kind, b.reply.kind)  # Its text is unknown.
            ]
            # One pair of every unit comes before a second of any.
            place = digest([card.spec.seed, "rate", card.cases[unit[0]].id])
            found += [(turn, place, difference) for turn, difference in enumerate(differing)]
    found.sort(key=lambda item: item[:2])
    return Changes([difference for *_, difference in found], pairs, unreplied, moves)


def hollow_agreement(changes: Changes) -> Doubts:
    """Prompts that say one thing whatever the case agree for no good reason."""
    for (old, new), times in changes.moves.most_common(1):
        if old == new and times >= max(10, 0.9 * changes.moves.total()):
            share = f"{times:,} of {count(changes.moves.total(), 'pair')}"
            reason = f"both say {one_line(old, 40)!r} in {share}"
            fix = "check the server and the prompts, or add other kinds of case"
            yield Doubt("chance" if old else "empty", f"{reason}: {fix}", EVERY_GATE)


def change_blocks(card: Scorecard, changes: Changes, *names: str) -> Blocks:
    """The moves between labels, the noise, and some pairs."""
    moved = [(*move, times) for move, times in changes.moves.most_common() if move[0] != move[1]]
    labels = {text for move in changes.moves for text in move}
    few = len(labels) <= max(min(FEW_REPLIES, len(changes.pairs) / 2), len(changes.pairs) / 3)
    if moved and few and all(len(text) <= 60 for old, new, _ in moved[:5] for text in (old, new)):
        rows = [[old, new, f"{times:,}"] for old, new, times in moved[:5]]
        rows += [["(others)", "", f"{sum(m[2] for m in moved[5:]):,}"]] if moved[5:] else []
        yield Table([f"from {names[0]}", f"to {names[1]}", "replies"], rows, words=2)
    if card.spec.repeats > 1:
        made = (card.attempts(names[0], n) for n in range(card.length))
        said = [[gist(a) for a, o in repeats if o.kind not in NO_REPLY] for repeats in made]
        if varied := [len(set(texts)) > 1 for texts in said if len(texts) > 1]:
            share = f"{sum(varied):,} of {count(len(varied), 'case')} ({mean(varied):.1%})"
            fact = f"{names[0]} differs from itself across repeats in {share}"
            yield Text(f"{fact}, so that much is noise.")
    items = []
    for d in changes.differences[:2]:
        case, texts = card.cases[d.position], (readable(card.store.reply(key)) for key in d.keys)
        title = f"[{case.title}] {case_input(case, card.marking.expected)}"
        items.append((title, told_apart(dict(zip(names, texts, strict=True)))))
    yield Examples(f"Replies that differ ({len(items)} of {len(changes.differences):,})", items)
