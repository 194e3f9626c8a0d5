"""A reason to distrust a result, and the gates that a result or such a doubt can fail."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from abkit.analysis.pairing import Contrast
from abkit.inputs.rules import Rules
from abkit.jsondata import Inline, Private, Record
from abkit.scoring.table import Scorecard, known_mean
from abkit.stats import TIE

FLOOR = "floor"  # The gates of --min-score and --min-valid.
MISSING = "missing"  # The name of a doubt that only more calls can settle. It cannot be accepted.
REGRESSION_GATES = ("worse", "unproven")
EVERY_GATE = (*REGRESSION_GATES, FLOOR)
TIMING = ""  # In place of a variant's name: an export's holds on every saving of time.


class Doubt(Record):
    """One that blocks is a hold, and any other a note. Every hold fails the no-ship gate."""

    name: str
    reason: str  # It ends with what to do.
    gates: Sequence[str] = ()  # The other gates whose outcome it could change.
    lasting: bool = True  # It cannot be worked out again from exported scores.
    blocks: bool = True

    def as_json(self) -> str:
        if self.name == MISSING:
            return f"{self.reason}: scores are {MISSING}"
        return f"{self.reason}, or --accept {self.name}"


Doubts = Iterator[Doubt]


def remark(text: str) -> Doubt:
    return Doubt("", text, blocks=False)


def sifted(doubts: Iterable[Doubt], rules: Rules) -> tuple[list[Doubt], list[Doubt]]:
    """The holds, one of each name, and the notes. A hold that the user has accepted is a note."""
    holds, notes = dict[str, Doubt](), dict[str, Doubt]()
    for doubt in doubts:
        if not doubt.blocks:
            notes.setdefault(doubt.reason, doubt)
        elif doubt.name in rules.accept:
            text = f"Accepted with --accept {doubt.name}: {doubt.reason}."
            notes.setdefault(doubt.name, Doubt(doubt.name, text, blocks=False))
        else:
            first = holds.setdefault(doubt.name, doubt)
            holds[doubt.name] = replace(first, gates=(*first.gates, *doubt.gates))
    return list(holds.values()), list(notes.values())


def carried(sentence: str) -> Doubt:
    """A hold that came with the results, as its sentence."""
    reason, named, name = sentence.rpartition(", or --accept ")
    return Doubt(name, reason, EVERY_GATE) if named else Doubt("exported", sentence, EVERY_GATE)


class Ruling(Record):
    """One variant against its baseline, and what holds that result."""

    contrast: Inline[Contrast]
    holds: list[Doubt]
    hold_names: list[str]
    accepted: list[str]
    notes: Private[list[str]]

    @property
    def in_doubt(self) -> bool:
        """Whether a hold questions the result itself, and not just whether that is enough."""
        return any(hold.lasting or hold.gates for hold in self.holds)


def ruling(contrast: Contrast, doubts: Iterable[Doubt], rules: Rules) -> Ruling:
    holds, notes = sifted(doubts, rules)
    accepted = [note.name for note in notes if note.name]
    return Ruling(contrast, holds, [h.name for h in holds], accepted, [n.reason for n in notes])


class Gate(Record):
    """It is passed if no variant is failing, and the run is complete."""

    condition: str
    failing: list[str]
    undecided: Private[bool] = False  # Missing scores could change it.


def fail_if(gate: str, rules: Rules, rulings: Sequence[Ruling], any_ships: bool) -> Gate:
    failing = [] if any_ships else list(rulings)
    if gate != "no-ship":
        held = (r for r in rulings if any(gate in hold.gates for hold in r.holds))
        failing = [*(r for r in rulings if r.contrast.fails(gate, rules)), *held]
    return Gate(gate, list(dict.fromkeys(r.contrast.variant for r in failing)))


def floor_gate(card: Scorecard, holds: dict[str, list[Doubt]], percent: float, what: str) -> Gate:
    """Missing scores could be anything: the gate needs the same answer either way."""

    def is_below(name: str, fill: int) -> bool:
        score = known_mean(card.filled(name, unit, fill) for unit in card.units(name))
        return (score or 0) < percent / 100 - TIE

    failing = [n for n in holds if is_below(n, 1) or any(FLOOR in h.gates for h in holds[n])]
    undecided = not failing and any(is_below(name, 0) for name in holds)
    return Gate(f"{percent:g}% {what}", failing, undecided)
