"""A hold is a doubt that could overturn a result. It is put to the user as a question.

Many holds share one test, the recount: would the result stand without some suspect pairs?
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from abkit.analysis.difference import Difference, Leads, Pairing, leads_of, sums_of
from abkit.analysis.preference import Opinion, opinion_on
from abkit.analysis.summary import FEW, Change, Saving, groups_of, guarded_changes, savings_of
from abkit.inputs.experiment import CarriedHold, Names
from abkit.inputs.options import Rules
from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import ONE_SIDED, Sums, known_mean, paired_side, paired_z
from abkit.text import count, one_line, rounded

REGRESSION_GATES = ("worse", "unproven")

FLOOR = "floor"  # The gates of --min-score and --min-valid.
EVERY_GATE = (*REGRESSION_GATES, FLOOR)
OUTCOMES = {
    "better": "{} is better",
    "worse": "{} is worse",
    "equivalent": "the two are equivalent",
    "inconclusive": "there is no clear difference",
    "incomplete": "there is no verdict",
}

LARGEST_SHARE = 1 / 4  # Of a lead, that marked pairs may carry.

Marked = Iterator[tuple[int, str]]  # The positions of some cases, each with a text that shows why.


@dataclass(frozen=True)
class Claim:
    """A difference, with all that its holds and its decision may ask about."""

    pairing: Pairing
    difference: Difference
    opinion: Opinion | None = None
    floor: float | None = None  # In percent.
    check: str | None = None  # If it is about one check, and not the score.

    @property
    def table(self) -> ScoreTable:
        return self.pairing.table

    @property
    def rules(self) -> Rules:
        return self.pairing.rules

    @property
    def names(self) -> Names:
        return self.pairing.names

    @property
    def by_people(self) -> bool:
        """Say whether ratings decide, and the scores do not."""
        return self.opinion is not None and self.opinion.leads is not None

    @property
    def is_complete(self) -> bool:
        return self.difference.verdict != "incomplete"

    @property
    def wins(self) -> bool:
        """Say whether the variant is shown to be better, where a gain is the goal."""
        return self.difference.verdict == "better" and not self.rules.saves

    @property
    def passes(self) -> bool:
        """Say whether the scores are good enough to ship on."""
        return self.difference.passes(self.rules)

    @cached_property
    def gates(self) -> list[str]:
        """Return the regression gates that it passes.

        To call a change safe is to pass `unproven`.
        """
        asked = {self.rules.fail_if} if self.check is None else set()
        if self.rules.saves or (self.by_people and self.difference.verdict == "equivalent"):
            asked.add("unproven")
        gates = [gate for gate in REGRESSION_GATES if gate in asked]
        return [gate for gate in gates if not self.difference.fails(gate, self.rules)]

    @property
    def is_gated(self) -> bool:
        return bool(self.gates) or self.floor is not None

    @property
    def wins_or_is_gated(self) -> bool:
        return self.is_complete and (self.wins or self.is_gated)

    @cached_property
    def scored_leads(self) -> Leads:
        return leads_of(self.table, self.names, on_check(self.check))

    @property
    def leads(self) -> Leads:
        """Return the per-case differences of the verdict: the ratings if any, else the scores."""
        if self.opinion and self.opinion.leads is not None:
            return self.opinion.leads
        return self.scored_leads

    @cached_property
    def checks(self) -> dict[str, Pairing]:
        return self.pairing.on_checks(self.table.check_names(*self.names))

    @cached_property
    def groups(self) -> dict[str, Difference]:
        """Compare within each value of --by, and put the worst group first."""
        groups = groups_of(self.table, self.pairing.variant)
        within = {}
        for name, among in groups.items():
            within[name] = self.pairing.over(among=among, of=len(groups)).difference()
        order = sorted(
            within, key=lambda name: (within[name].pairs and within[name].estimate, name)
        )
        return {name: within[name] for name in order}

    @cached_property
    def changes(self) -> dict[str, Change | None]:
        return guarded_changes(self.pairing)

    @cached_property
    def savings(self) -> list[Saving]:
        """Return the savings under --goal, with the one that can be counted on first."""
        return savings_of(self.pairing, self.rules.goal) if self.rules.saves else []


def claim_of(pairing: Pairing, difference: Difference, floor: float | None) -> Claim:
    """Build the claim of a comparison. A judge's or people's preference replaces the scores."""
    if pairing.table.has_preferences:
        opinion = opinion_on(pairing, difference)
        return Claim(pairing, opinion.difference, opinion, floor)
    return Claim(pairing, difference, floor=floor)


@dataclass(frozen=True)
class Answer:
    """What follows from one answer to a hold's question, and the flag or command that gives it."""

    text: str
    flag: str = ""

    @property
    def lead_in(self) -> str:
        if not self.flag:
            return self.text
        return f"{self.text} {'Repeat the command with' if self.flag.startswith('--') else 'Run'}"


@dataclass(frozen=True)
class Hold:
    """One doubt, in the words that the report shows."""

    name: str  # What --accept takes.
    question: str
    facts: str
    answers: Sequence[Answer]
    accept_if: str = ""  # The words that open the offer of --accept, such as "If it is".
    gates: Sequence[str] = ()  # Every hold fails no-ship. These are the other gates that it fails.
    doubts_scores: bool = True  # Else the scores are sound, and it asks whether they are enough.
    better_figures: Difference | None = None  # To open the report with, if the scores say nothing.

    def __str__(self) -> str:
        answers = [f"{one.lead_in} {one.flag}." if one.flag else one.text for one in self.answers]
        return " ".join([self.question, self.facts, *answers])

    def with_command(self, command: str) -> "Hold":
        """Put a command before each flag that scores the replies again, to be pasted whole."""
        answers = []
        for answer in self.answers:
            is_for_report = command and answer.flag.startswith(("--score", "--lists"))
            answers.append(
                Answer(answer.text, f"{command} {answer.flag}") if is_for_report else answer
            )
        return replace(self, answers=answers)


Holds = Iterator[Hold]


@dataclass(frozen=True)
class Doubts:
    """The holds that stand, and those that the user has accepted. Each name comes once."""

    holds: list[Hold]
    accepted: list[Hold]

    @property
    def in_doubt(self) -> bool:
        """Say whether a hold questions the result itself, and not just whether that is enough."""
        return any(hold.doubts_scores or hold.gates for hold in self.holds)

    def fail(self, gate: str) -> bool:
        return any(gate in hold.gates for hold in self.holds)


def doubts_from(found: Iterable[Hold], rules: Rules, difference: Difference | None) -> Doubts:
    """Keep the first hold of each name, with the gates of the others, and offer --accept."""
    by_name: dict[str, Hold] = {}
    for hold in found:
        if hold.accept_if:
            as_scored = (
                outcome(difference) if difference and difference.pairs else "the score stands"
            )
            accept = Answer(f"{hold.accept_if}, {as_scored}.", f"--accept {hold.name}")
            hold = replace(hold, answers=[*hold.answers, accept], accept_if="")
        first = by_name.setdefault(hold.name, hold)
        by_name[hold.name] = replace(first, gates=tuple({*first.gates, *hold.gates}))
    return Doubts(
        holds=[hold for name, hold in by_name.items() if name not in rules.accept],
        accepted=[hold for name, hold in by_name.items() if name in rules.accept],
    )


def outcome(difference: Difference) -> str:
    """Put a verdict in words, with the two scores that give it where there are any."""
    verdict = OUTCOMES[difference.verdict].format(difference.variant)
    if not 0 <= difference.baseline_mean <= 1:
        return verdict
    old, new = rounded(difference.baseline_mean, difference.variant_mean)
    return f"{verdict} ({difference.baseline} {old}, {difference.variant} {new})"


def carried(holds: Iterable[CarriedHold]) -> Holds:
    """Raise again the holds that came with an export, or with another tool's results."""
    for hold in holds:
        yield Hold(
            hold.name,
            "Can these copied scores be trusted?",
            "They come from another log or tool, and there is a problem with the original. "
            f"{hold.reason.rstrip('.')}.",
            [Answer("To settle it, run report on the original log or file by itself.")],
            "If you know that the doubt does not matter",
            EVERY_GATE,
        )


@dataclass(frozen=True)
class Suspect:
    """A way in which something other than a prompt's quality can decide a pair."""

    name: str
    test: Callable[[ScoreTable, Names, list[int]], Marked]  # It marks some of these positions.
    question: str
    facts: str  # With any of {cases}, {case}, {text}, {quote}, {baseline} and {variant}.
    cure: Answer
    accept_if: str
    flatters: bool = False  # It raises the variant's own score, so it can lift it over a floor.
    accident: bool = False  # It can befall either side, as noise does.

    def hold(self, table: ScoreTable, names: Names, found: dict[int, str], example: int) -> Hold:
        facts = self.facts.format(
            cases=count(len(found), "case"),
            case=f"[{table.cases[example].title}]",
            text=found[example],
            quote=repr(one_line(found[example], 60)),
            baseline=names[0],
            variant=names[1],
        )
        return Hold(self.name, self.question, facts, [self.cure], self.accept_if)


Marks = dict[Suspect, dict[int, str]]


def recount(claim: Claim, suspects: Sequence[Suspect]) -> Holds:
    """Name the suspect that carries most, then any that would hold it if that one were accepted."""
    if not claim.wins_or_is_gated:
        return
    # A tie adds nothing to a win, but it does help to pass a gate.
    positions = [n for n, lead in enumerate(claim.leads) if lead or (claim.is_gated and lead == 0)]
    marks: Marks = {}
    for suspect in suspects:
        found = dict(suspect.test(claim.table, claim.names, positions))
        if found and not (suspect.accident and is_noise(claim, found)):
            marks[suspect] = found
    whole = sums_of(claim.table, claim.leads)
    while marks:
        marked = {position for found in marks.values() for position in found}
        rest = sums_of(claim.table, claim.leads, without=marked)
        gates = overturned(claim, whole, rest)
        flattered = {n for suspect, found in marks.items() if suspect.flatters for n in found}
        fair = [position for position in positions if position not in flattered]
        if flattered and is_below(claim.table, claim.pairing.variant, fair, claim.floor or 0):
            gates.append(FLOOR)
        if not gates and not (claim.wins and leans_on(whole, rest, 0)):
            return
        suspect = max(marks, key=lambda suspect: lead_carried_by(claim, marks[suspect]))
        yield replace(hold_with_recount(claim, suspect, marks.pop(suspect)), gates=gates)


def hold_with_recount(claim: Claim, suspect: Suspect, found: dict[int, str]) -> Hold:
    """Build the suspect's hold, with the result on the cases that it did not mark."""
    clearest = max(found, key=lambda position: claim.leads[position] or 0)
    hold = suspect.hold(claim.table, claim.names, found, clearest)
    if claim.by_people:
        return hold
    others = [position for position in range(len(claim.leads)) if position not in found]
    rest = claim.pairing.over(on_check(claim.check), among=others).difference()
    if not rest.pairs:
        return replace(hold, facts=f"{hold.facts} That is all of the cases in this run.")
    without = f"Leaving out the {count(len(found), 'affected case')}, {outcome(rest)}."
    return replace(hold, facts=f"{hold.facts} {without}")


def lifted_alone(table: ScoreTable, name: str, floor: float, suspects: Sequence[Suspect]) -> Holds:
    """Hold a prompt that runs alone, if it reaches its floor only by a fault in the set-up."""
    positions = list(range(table.reached(name)))
    if is_below(table, name, positions, floor):
        return
    for suspect in suspects:
        found = dict(suspect.test(table, (name, name), positions)) if suspect.flatters else {}
        if found and is_below(table, name, [n for n in positions if n not in found], floor):
            yield replace(suspect.hold(table, (name, name), found, min(found)), gates=[FLOOR])


def leans_on(whole: Sums, rest: Sums, bar: float) -> bool:
    """Say whether a lead over the bar owes much to what was taken out, and is lost without it.

    Both are needed: a lead that has only just been shown would fall to any recount.
    """
    room, left = (sums.gained - sums.lost - bar * sums.n for sums in (whole, rest))
    return room - left > LARGEST_SHARE * room and (not rest.n or paired_z(rest, bar) < ONE_SIDED)


def hides_a_loss(claim: Claim, whole: Sums, rest: Sums) -> bool:
    if rest.n <= FEW * whole.n:
        return True
    loss = rest.lost - rest.gained
    is_hidden = whole.gained - whole.lost + loss > LARGEST_SHARE * loss
    return is_hidden and paired_side(rest, replace(claim.pairing.level, planned=None)) < 0


def overturned(claim: Claim, whole: Sums, rest: Sums) -> list[str]:
    """Return the gates that would fail on the rest, if what was taken out is not to be trusted."""
    fails = {
        "unproven": leans_on(whole, rest, -claim.rules.margin / 100),
        "worse": hides_a_loss(claim, whole, rest),
    }
    return [gate for gate in claim.gates if fails[gate]]


def is_noise(claim: Claim, found: dict[int, str]) -> bool:
    """Say whether accidents fell on both sides about evenly. The test allows for those."""
    hit = Sums.of(claim.leads[position] or 0 for position in found)
    return not claim.is_gated and hit.losses > 0 and paired_z(hit) < ONE_SIDED


def is_below(table: ScoreTable, name: str, among: list[int], floor: float) -> bool:
    return (known_mean(table.means(name, among=among)) or 0) < floor / 100


def lead_carried_by(claim: Claim, found: dict[int, str]) -> float:
    credit = claim.rules.margin / 100 if "unproven" in claim.gates else 0
    return sum((claim.leads[position] or 0) + credit for position in found)
