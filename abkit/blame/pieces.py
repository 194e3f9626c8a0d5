"""Two texts as a row of pieces, each of which is either the same in both or changed."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest

from abkit.inputs.conversations import conversation
from abkit.jsondata import STRICT, Json, json_at
from abkit.text import as_text

# A unit is a line or a sentence, with the space before it. So adding one changes no other.
UNIT_START = re.compile(r"(?=\n)|(?<=[^\W\d]{2}[.?!])(?= +\S)|(?<=[\u3002\uff01\uff1f])(?=.)")
TURN = "\n\0"  # In a chat, this starts a line that holds all of a turn but its text.
ALIKE = 0.5  # Two units that share this much are one, reworded.
MOST_UNITS = 1000
MOST_COMPARED = 2500  # Pairs of units. Past that, they are paired in order.


@dataclass(frozen=True)
class Piece:
    """A stretch of the system message or of the template."""

    setting: str
    old: str
    new: str


def pieces_of(setting: str, old: str, new: str) -> list[Piece]:
    """Their old sides join to `old`, and their new sides to `new`."""
    ours, theirs = units_of(old), units_of(new)
    # In a very long prompt, to match on the lines that keep recurring would take minutes.
    runs = SequenceMatcher(None, ours, theirs, autojunk=len(theirs) > MOST_UNITS).get_opcodes()
    pieces = []
    for tag, a, b, c, d in runs:
        if tag == "equal":
            pieces.append(Piece(setting, "".join(ours[a:b]), "".join(ours[a:b])))
            continue
        for before, after in with_spacing_joined(list(aligned(ours[a:b], theirs[c:d]))):
            pieces.append(Piece(setting, before, after))
    return pieces


def units_of(text: str) -> list[str]:
    units: list[str] = []
    for line in re.split(r"(?=\n)", text):
        units += [line] if line.startswith(TURN) else UNIT_START.split(line)
    return [unit for unit in units if unit]


def aligned(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """A changed stretch, unit by unit. The two that are most alike are paired first."""
    if any(unit.startswith(TURN) for unit in old + new):  # A turn comes or goes whole.
        yield "".join(old), "".join(new)
        return
    if old and new and len(old) * len(new) <= MOST_COMPARED:
        pairs = ((a, b) for a in range(len(old)) for b in range(len(new)))
        a, b = max(pairs, key=lambda pair: likeness(old[pair[0]], new[pair[1]]))
        if likeness(old[a], new[b]) >= ALIKE:
            yield from aligned(old[:a], new[:b])
            yield old[a], new[b]
            yield from aligned(old[a + 1 :], new[b + 1 :])
            return
    yield from zip_longest(old, new, fillvalue="")


def words_in(text: str) -> list[str]:
    """In a script that has no spaces, each letter is one."""
    return re.findall(r"[a-z0-9']+|\w", text.lower())


@lru_cache(maxsize=MOST_COMPARED)
def likeness(old: str, new: str) -> float:
    """The share of their words that two texts have in common."""
    before, after = Counter(words_in(old)), Counter(words_in(new))
    return 2 * (before & after).total() / max(1, before.total() + after.total())


def with_spacing_joined(changes: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A change of spacing alone goes with the change beside it."""
    joined: list[tuple[str, str]] = []
    for old, new in changes:
        if joined and (
            old.split() == new.split() or joined[-1][0].split() == joined[-1][1].split()
        ):
            before, after = joined.pop()
            old, new = before + old, after + new
        joined.append((old, new))
    return joined


def flattened(text: str) -> str:
    """Every line starts with a newline, and a chat's turns are lines too."""
    turns = conversation(text)
    if not turns:
        return f"\n{text}" if text else ""
    parts = []
    for turn in turns:
        if isinstance(turn.get("content"), str):
            parts.append(f"{TURN}{as_text(turn | {'content': ''})}\n{turn['content']}")
        else:
            parts.append(TURN + as_text(turn))
    return "".join(parts)


def restored(flat: str) -> str:
    """The reverse of `flattened`."""
    if TURN not in flat:
        return flat.removeprefix("\n")
    turns: list[Json] = []
    for part in flat.split(TURN)[1:]:
        turn, end = json_at(part, 0, STRICT)
        content = part[end:].removeprefix("\n")
        turns.append(turn | {"content": content} if turn.get("content") == "" else turn)
    return as_text(turns)
