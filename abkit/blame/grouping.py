"""Which changed pieces make one edit. Apart, they would give a prompt that nobody meant."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, combinations, pairwise

from abkit.blame.pieces import TURN, Piece, words_in
from abkit.inputs.templates import slots_in

MOST_FOLLOWED = 300  # Among more changed pieces than this, only fields are followed as they move.
MOSTLY = 0.7  # Of the words that one piece loses and another gains, for that to be a move.
# A line of an example, such as "Label: positive", or of JSON.
STRUCTURED = re.compile(r"""\s*(?:[^\W\d]+(?: [^\W\d]+)?:(?:\s|$)|["\[\]}]|\{\s*(?:"|$))""")
BEFORE_AN_ANSWER = re.compile(re.escape(TURN) + r'[^\n]*"role": "assistant"[^\n]*')
PieceGroups = list[list[int]]  # Each has the places of its pieces.


@dataclass(frozen=True)
class Changed:
    """A piece, with the words and the fields that it loses and gains."""

    place: int
    lost: Counter[str]
    gained: Counter[str]
    fields: set[str]
    is_structured: bool


def changed_at(place: int, piece: Piece) -> Changed:
    old, new = Counter(words_in(piece.old)), Counter(words_in(piece.new))
    return Changed(
        place=place,
        lost=old - new,
        gained=new - old,
        fields=set(slots_in(piece.old)) ^ set(slots_in(piece.new)),
        is_structured=any(map(STRUCTURED.match, (piece.old, piece.new))),
    )


def grouped(pieces: list[Piece]) -> PieceGroups:
    """In the prompt's order."""
    changed = [changed_at(n, piece) for n, piece in enumerate(pieces) if piece.old != piece.new]
    movable = [piece for piece in changed if piece.fields or len(changed) <= MOST_FOLLOWED]
    links = [(a.place, b.place) for a, b in combinations(movable, 2) if is_a_move(a, b)]
    moved = {place for link in links for place in link}
    for one, other in pairwise(changed):
        is_one_block = other.place == one.place + 1 and {one.place, other.place} <= moved
        if is_one_block or is_rewrapped(one, other) or is_one_example(one, other, pieces):
            links.append((one.place, other.place))
    return linked([one.place for one in changed], links)


def linked(places: list[int], links: list[tuple[int, int]]) -> PieceGroups:
    group_of = {place: [place] for place in places}
    for first, second in links:
        if group_of[first] is not group_of[second]:
            joined = sorted(group_of[first] + group_of[second])
            group_of |= dict.fromkeys(joined, joined)
    return [group for place, group in group_of.items() if place == group[0]]


def is_a_move(one: Changed, other: Changed) -> bool:
    """Of some words, or of a field: without both ends of that, a mix would ask nothing."""
    if one.fields & other.fields:
        return True
    return are_the_same(one.lost, other.gained) or are_the_same(one.gained, other.lost)


def are_the_same(lost: Counter[str], gained: Counter[str]) -> bool:
    shared = (lost & gained).total() if lost and gained else 0
    return shared > 1 and 2 * shared >= MOSTLY * (lost.total() + gained.total())


def is_rewrapped(one: Changed, other: Changed) -> bool:
    """Words have crossed from one line to the next."""
    if other.place != one.place + 1:
        return False
    pairs = ((one.lost, other.gained), (other.lost, one.gained))
    return any(lost and gained and (lost <= gained or gained <= lost) for lost, gained in pairs)


def is_one_example(one: Changed, other: Changed, pieces: list[Piece]) -> bool:
    """An input and its answer, or the lines of some JSON. A blank line ends it."""
    between = "".join(piece.old for piece in pieces[one.place + 1 : other.place])
    if between:
        return BEFORE_AN_ANSWER.fullmatch(between) is not None
    piece = pieces[one.place]
    return one.is_structured and other.is_structured and not (piece.old + piece.new).endswith("\n")


def at_most(wanted: int, groups: PieceGroups, pieces: list[Piece]) -> PieceGroups:
    """Join the nearest neighbours until there are no more groups than are wanted."""
    offsets = [0, *accumulate(len(piece.old) for piece in pieces)]

    def distance(number: int) -> tuple[int, int]:
        """Measure the text up to the next group. Of equally near ones, the smaller are joined."""
        first, second = groups[number : number + 2]
        return max(0, offsets[second[0]] - offsets[first[-1] + 1]), len(first) + len(second)

    groups = list(groups)
    gaps = [distance(number) for number in range(len(groups) - 1)]
    while len(groups) > wanted:
        number = gaps.index(min(gaps))
        groups[number : number + 2] = [sorted(groups[number] + groups[number + 1])]
        del gaps[number]
        for beside in range(max(0, number - 1), min(len(gaps), number + 1)):
            gaps[beside] = distance(beside)
    return groups
