"""Split the difference between two prompts into edits. Any subset of them is a prompt: a mix."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, combinations, pairwise, zip_longest
from os.path import commonprefix

from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.options import RELATIVE
from abkit.inputs.templates import SLOT, conversation, slots_in
from abkit.inputs.variants import ENDPOINT_SETTINGS, SETTINGS, Variant, text_of
from abkit.jsondata import STRICT, Json, json_at
from abkit.models.server import public
from abkit.text import as_text

# A unit is a line or a sentence, with the space before it. So adding one changes no other.
UNIT_START = re.compile(r"(?=\n)|(?<=[^\W\d]{2}[.?!])(?= +\S)|(?<=[\u3002\uff01\uff1f])(?=.)")
TURN = "\n\0"  # In a chat, this starts a line that holds all of a turn but its text.
ALIKE = 0.5  # Two units that share this much are one, reworded.
MOST_UNITS = 1000
MOST_COMPARED = 2500  # Pairs of units. Past that, they are paired in order.

MOST_FOLLOWED = 300  # Among more changed pieces than this, only fields are followed as they move.
MOSTLY = 0.7  # Of the words that one piece loses and another gains, for that to be a move.
# A line of an example, such as "Label: positive", or of JSON.
STRUCTURED = re.compile(r"""\s*(?:[^\W\d]+(?: [^\W\d]+)?:(?:\s|$)|["\[\]}]|\{\s*(?:"|$))""")
BEFORE_AN_ANSWER = re.compile(re.escape(TURN) + r'[^\n]*"role": "assistant"[^\n]*')
PieceGroups = list[list[int]]  # Each has the places of its pieces.

MOST_EDITS = 16
EDITED_TEXTS = ("system", "template")
# These go together, so that no mix sends one server's key or model to another.
WHERE = ("model", "api", *ENDPOINT_SETTINGS)
IN_COMMON = 0.2  # Prompts that share fewer of their words are two prompts, and not one edited.
Mix = frozenset[int]  # The numbers of the edits that it has, from 0.


@dataclass(frozen=True)
class Piece:
    """A stretch of the system message or of the template."""

    setting: str
    old: str
    new: str


def pieces_of(setting: str, old: str, new: str) -> list[Piece]:
    """Split two texts into pieces, whose old sides join to `old` and new sides to `new`."""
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
    """Pair up the units of a changed stretch, the two that are most alike first."""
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
    """Split a text into words. In a script that has no spaces, each letter is one."""
    return re.findall(r"[a-z0-9']+|\w", text.lower())


@lru_cache(maxsize=MOST_COMPARED)
def likeness(old: str, new: str) -> float:
    """Return the share of their words that two texts have in common."""
    before, after = Counter(words_in(old)), Counter(words_in(new))
    return 2 * (before & after).total() / max(1, before.total() + after.total())


def with_spacing_joined(changes: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Join a change of spacing alone to the change beside it."""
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
    """Write a prompt as lines that each start with a newline. A chat's turns are lines too."""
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
    if TURN not in flat:
        return flat.removeprefix("\n")
    turns: list[Json] = []
    for part in flat.split(TURN)[1:]:
        turn, end = json_at(part, 0, STRICT)
        content = part[end:].removeprefix("\n")
        turns.append(turn | {"content": content} if turn.get("content") == "" else turn)
    return as_text(turns)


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
    """Group the changed pieces that belong together into edits, in the prompt's order."""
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
    """Say whether words or a field moved from one piece to the other. A mix needs both ends."""
    if one.fields & other.fields:
        return True
    return are_the_same(one.lost, other.gained) or are_the_same(one.gained, other.lost)


def are_the_same(lost: Counter[str], gained: Counter[str]) -> bool:
    shared = (lost & gained).total() if lost and gained else 0
    return shared > 1 and 2 * shared >= MOSTLY * (lost.total() + gained.total())


def is_rewrapped(one: Changed, other: Changed) -> bool:
    """Say whether words have only crossed from one line to the next."""
    if other.place != one.place + 1:
        return False
    pairs = ((one.lost, other.gained), (other.lost, one.gained))
    return any(lost and gained and (lost <= gained or gained <= lost) for lost, gained in pairs)


def is_one_example(one: Changed, other: Changed, pieces: list[Piece]) -> bool:
    """Say whether two pieces are lines of one example, which ends at a blank line."""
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


@dataclass(frozen=True)
class Edit:
    """Some pieces of the wording, by their places, or some settings."""

    places: Sequence[int] = ()
    settings: Sequence[str] = ()


class Edits:
    """They stand in the prompt's order, and the settings last. Logs depend on this split."""

    def __init__(self, old: Variant, new: Variant) -> None:
        self.old = old
        self.new = new
        self.pieces = [piece for setting in EDITED_TEXTS for piece in self.pieces_in(setting)]
        settings = changed_settings(old, new)
        groups = at_most(max(1, MOST_EDITS - len(settings)), grouped(self.pieces), self.pieces)
        self.all = [Edit(places=group) for group in groups] + settings

    def __len__(self) -> int:
        return len(self.all)

    def pieces_in(self, setting: str) -> list[Piece]:
        old, new = (flattened(getattr(one, setting) or "") for one in (self.old, self.new))
        if (TURN in old) != (TURN in new):  # A chat and a plain text cannot be mixed.
            return [Piece(setting, old, new)]
        return pieces_of(setting, old, new)

    def mirror(self, mix: Mix) -> Mix:
        """Return the mix that has just the edits which this one lacks."""
        return frozenset(range(len(self))) - mix

    def taken(self, mix: Mix) -> Json:
        """Return the settings in which a mix differs from the old prompt."""
        places = {place for number in mix for place in self.all[number].places}
        taken: Json = {}
        for setting in EDITED_TEXTS:
            own = [(n, piece) for n, piece in enumerate(self.pieces) if piece.setting == setting]
            changed = {n for n, piece in own if piece.old != piece.new}
            if changed & places:
                text = restored("".join(p.new if n in places else p.old for n, p in own))
                # A chat's JSON can be spaced in many ways, so the whole of it is taken as written.
                taken[setting] = getattr(self.new, setting) if changed <= places else text
        for number in mix:
            taken |= {name: getattr(self.new, name) for name in self.all[number].settings}
        return taken

    def variant(self, mix: Mix) -> Variant:
        """Build the prompt of a mix. No edits give the old prompt, and all of them the new one."""
        return replace(self.old, name="a mix", **self.taken(mix))


def changed_settings(old: Variant, new: Variant) -> list[Edit]:
    """List the settings that differ, as a log shows them, so that a report finds the same."""
    before, after = public(old).settings(), public(new).settings()
    names = [name for name in SETTINGS if name not in (*EDITED_TEXTS, "price")]
    changed = [name for name in names if as_text([before.get(name)]) != as_text([after.get(name)])]
    where = [name for name in changed if name in WHERE]
    edits = [Edit(settings=[name]) for name in changed if name not in where]
    return [*edits, Edit(settings=where)] if where else edits


def may_have_several_edits(old: Variant, new: Variant) -> bool:
    """Say whether the changes reach over more than one sentence or setting. It makes no diff."""
    before, after = (units_of(text_of(variant)) for variant in (old, new))
    start = len(commonprefix([before, after]))
    end = len(commonprefix([before[start:][::-1], after[start:][::-1]]))
    return max(len(before), len(after)) - start - end + len(changed_settings(old, new)) > 1


def fault_with(experiment: Experiment) -> str | None:
    """Say why blame cannot be put on these prompts' edits, if it cannot."""
    if len(experiment.variants) != 2:
        return "blame takes the cases and two prompts, the old one and then the new one"
    old, new = experiment.variants
    if old.code or new.code:
        return "blame mixes the wording of two prompts, so it cannot take your own code; use run"
    if experiment.marking.uses(*RELATIVE):
        scorer = f"--score {experiment.marking.name} only compares two replies"
        return f"blame scores each reply by itself, and {scorer}; choose another scorer"
    if not changed_settings(old, new) and text_of(old) == text_of(new):
        return f"{old.name} and {new.name} are the same prompt, so there is no edit to blame"
    before, after = (SLOT.sub("", f"{one.system or ''} {one.template}") for one in (old, new))
    if before.strip() and after.strip() and before != after and likeness(before, after) < IN_COMMON:
        return (
            f"{new.name} has next to nothing in common with {old.name}, so it is one edit; "
            "compare them with run"
        )
    return None


def edits_in(experiment: Experiment) -> Edits:
    """Find the edits between the two prompts, or raise InputError if there are none to blame."""
    if fault := fault_with(experiment):
        raise InputError(fault)
    edits = Edits(*experiment.variants)
    if not len(edits):
        raise InputError("the two prompts send the same messages, so there is no edit to blame")
    return edits
