"""Run every hold's rule, and decide whether a variant ships and whether a gate passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from abkit.analysis.difference import Difference, Pairings, Rate
from abkit.analysis.failures import CaseView, Failures, SuspectAnswer, example, suspect_answers
from abkit.analysis.summary import RunSummary, Saving, VariantSummary, run_summary, summary_of
from abkit.holds import (
    fair_cases,
    fair_chance,
    guessing,
    opinion,
    reading,
    worth_it,
)
from abkit.holds.hold import (
    FLOOR,
    Claim,
    Doubts,
    Hold,
    Holds,
    carried,
    doubts_from,
    lifted_alone,
    recount,
)
from abkit.inputs.experiment import Experiment
from abkit.inputs.options import Rules
from abkit.running.store import Ending
from abkit.scoring.table import ScoreTable
from abkit.stats import TIE, known_mean

FILES = [fair_cases, fair_chance, guessing, opinion, reading, worth_it]
HOLD_NAMES = sorted({"exported", *(name for file in FILES for name in file.NAMES)})

# Of two that carry as much, the first is named. Stock text says least, so it comes late.
SUSPECTS = [*fair_cases.SUSPECTS, *reading.SUSPECTS, *guessing.SUSPECTS, *fair_chance.SUSPECTS]
RULES: list[Callable[[Claim], Holds]] = [
    *opinion.RULES,
    *reading.RULES,
    partial(recount, suspects=SUSPECTS),
    *guessing.RULES,
    *fair_chance.RULES,
    *fair_cases.RULES,
    *worth_it.RULES,
]


def find_holds(claim: Claim) -> Doubts:
    holds = [hold for rule in RULES for hold in rule(claim)]
    for name in claim.names:
        holds += carried(claim.table.experiment.past.holds.get(name, []))
    return doubts_from(holds, claim.rules, claim.difference)


def holds_alone(table: ScoreTable, name: str, floor: float | None) -> Doubts:
    """Find the doubts about one variant's own score."""
    holds = [*reading.nothing_scored(table, name), *opinion.constant_judge(table, name)]
    if table.relative:
        holds.append(opinion.NO_RIVAL)
    if floor is not None:
        holds += [
            *lifted_alone(table, name, floor, SUSPECTS),
            *guessing.unless_unlogged(guessing.guessing_alone(table, name)),
        ]
    return doubts_from(holds, table.rules, None)


@dataclass(frozen=True)
class Decision:
    """One variant against its baseline, what holds that result, and whether to ship it."""

    claim: Claim
    doubts: Doubts
    ship: bool

    @property
    def difference(self) -> Difference:
        return self.claim.difference

    @property
    def variant(self) -> str:
        return self.difference.variant

    @property
    def holds(self) -> list[Hold]:
        return self.doubts.holds

    @property
    def saving(self) -> Saving | None:
        return self.claim.savings[0] if self.claim.savings else None

    @property
    def ship_proven(self) -> bool:
        """Say whether the whole interval, and not just the estimate, reaches --ship-at."""
        low = self.saving.low if self.saving else self.difference.worst_low
        return self.ship and low > self.claim.rules.ship_at / 100

    def moved(self, sign: int) -> list[int]:
        """Return the positions of the cases that it fixed (+1) or broke (-1), the most first."""
        leads = {n: lead for n, lead in enumerate(self.claim.scored_leads) if lead}
        return sorted((n for n in leads if leads[n] * sign > 0), key=lambda n: -abs(leads[n]))

    def examples(self, positions: Sequence[int], sign: int) -> list[CaseView]:
        """Show the two replies to each of some cases that it fixed (+1) or broke (-1)."""
        baseline, variant = self.claim.names
        loser, winner = (baseline, variant) if sign > 0 else (variant, baseline)
        return [example(self.claim.table, position, loser, winner) for position in positions]


def decide(claim: Claim, doubts: Doubts) -> Decision:
    """A variant ships if its scores are good enough, and no doubt holds it."""
    ship = claim.passes and not doubts.holds and not claim.difference.dropped
    if claim.rules.saves:
        ship = ship and saves_enough(claim)
    return Decision(claim, doubts, ship)


def saves_enough(claim: Claim) -> bool:
    return bool(claim.savings) and claim.savings[0].is_enough(claim.rules)


def chosen_among(decisions: Sequence[Decision], best: str | None) -> Decision | None:
    """Pick the variant to ship: the race's leader, else the one that saves or gains most."""

    def merit(decision: Decision) -> tuple[bool, float]:
        size = decision.saving.relative if decision.saving else decision.difference.estimate
        return decision.variant == best, size

    return max((decision for decision in decisions if decision.ship), key=merit, default=None)


@dataclass(frozen=True)
class Gate:
    """A condition for CI. It is passed if no variant is failing, and the run is complete."""

    name: str  # worse, unproven, no-ship or FLOOR
    failing: list[str]
    floor: float | None = None  # In percent.
    undecided: bool = False  # Missing scores could change it.


def fail_if(gate: str, decisions: Sequence[Decision]) -> Gate:
    """Apply the gate of --fail-if. A hold fails each gate whose outcome it could change."""
    if gate == "no-ship":
        failing = [] if any(decision.ship for decision in decisions) else list(decisions)
    else:
        failing = [d for d in decisions if d.difference.fails(gate, d.claim.rules)]
        failing += [decision for decision in decisions if decision.doubts.fail(gate)]
    return Gate(gate, list(dict.fromkeys(decision.variant for decision in failing)))


def floor_gate(table: ScoreTable, doubts: Mapping[str, Doubts], percent: float) -> Gate:
    """Apply a floor, which has to be reached whatever the missing scores are."""

    def is_below(name: str, fill: int) -> bool:
        score = known_mean(table.filled(name, unit, fill) for unit in table.units(name))
        return (score or 0) < percent / 100 - TIE

    failing = [name for name in doubts if is_below(name, 1) or doubts[name].fail(FLOOR)]
    undecided = not failing and any(is_below(name, 0) for name in doubts)
    return Gate(FLOOR, failing, percent, undecided)


@dataclass(frozen=True)
class Result:
    """All that a run concludes. With one prompt there are no decisions."""

    table: ScoreTable
    variants: list[VariantSummary]
    decisions: list[Decision]
    alone: dict[str, Doubts]  # The doubts about those that are judged on their own score.
    run: RunSummary
    gates: list[Gate]
    incomplete: bool
    best: str | None  # The leader, if it was a race.
    is_unchanged: bool = False  # The prompts make identical requests, so none was called.

    @property
    def experiment(self) -> Experiment:
        return self.table.experiment

    @property
    def rules(self) -> Rules:
        return self.table.rules

    @property
    def exit_status(self) -> int:
        return exit_status(self.gates, self.incomplete)

    @cached_property
    def failures(self) -> dict[str, Failures]:
        return {name: Failures(self.table, name) for name in self.table.columns}

    @cached_property
    def suspect_answers(self) -> list[SuspectAnswer]:
        return suspect_answers(self.table)

    def summary(self, name: str) -> VariantSummary:
        return self.variants[self.experiment.names.index(name)]

    def winner(self) -> str | None:
        """Name the variant shown to gain most, or the baseline if all others are shown worse."""
        if self.rules.saves:
            chosen = chosen_among(self.decisions, None)
            return chosen.variant if chosen else None
        sound = [d.difference for d in self.decisions if not d.doubts.in_doubt]
        better = [one for one in sound if one.verdict == "better" and not one.dropped]
        if better:
            return max(better, key=lambda one: (one.variant == self.best, one.estimate)).variant
        verdicts = [one.verdict for one in sound]
        is_unbeaten = sound and verdicts.count("worse") == len(self.decisions)
        return sound[0].baseline if is_unbeaten else None


def exit_status(gates: list[Gate], incomplete: bool) -> int:
    """An incomplete run never passes a gate."""
    if incomplete:
        return 3
    return 1 if any(gate.failing for gate in gates) else 0


def result_of(
    pairings: Pairings,
    rates: Mapping[str, Rate],
    decisions: list[Decision],
    ending: Ending,
    floor: float | None,
    on_every_prompt: bool = False,
) -> Result:
    """Return the decisions, with the gates and the counts that go with them.

    --min-score leaves out the baseline of a comparison. The tester's floor is `on_every_prompt`.
    """
    table = pairings.table
    alone = {}
    if on_every_prompt or not decisions:
        names = [name for name in table.columns if name not in (d.variant for d in decisions)]
        own_floor = None if on_every_prompt else floor  # To be valid takes no skill.
        alone = {name: holds_alone(table, name, own_floor) for name in names}
    gates = []
    if table.rules.fail_if:
        gates.append(fail_if(table.rules.fail_if, decisions))
    if floor is not None:
        gates.append(floor_gate(table, {d.variant: d.doubts for d in decisions} | alone, floor))
    run = run_summary(table, ending)
    incomplete = is_incomplete(decisions, gates, run)
    return Result(
        table=table,
        variants=[summary_of(table, one, rates[one.name]) for one in table.experiment.variants],
        decisions=decisions,
        alone=alone,
        run=run,
        gates=gates,
        incomplete=incomplete,
        best=None if incomplete else pairings.race.leader,
    )


def is_incomplete(decisions: list[Decision], gates: list[Gate], run: RunSummary) -> bool:
    """Say whether the run lacks scores that matter.

    A verdict can outlast missing scores, but no gate passes while calls remain unmade.
    """
    differences = [decision.difference for decision in decisions]
    if any(one.verdict == "incomplete" and not one.dropped for one in differences):
        return True
    if run.stopped or run.calls.missing == run.calls.needed:
        return True
    return any(gate.undecided or run.calls.not_made for gate in gates)
