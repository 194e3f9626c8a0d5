"""All that is concluded from a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from abkit.analysis.decision import Decision, Gate, chosen_among, fail_if, floor_gate
from abkit.analysis.difference import Rate
from abkit.analysis.failures import Failures, SuspectAnswer, suspect_answers
from abkit.analysis.holds.find import holds_alone
from abkit.analysis.holds.hold import Doubts
from abkit.analysis.stopping import Pairings
from abkit.analysis.summary import RunSummary, VariantSummary, run_summary, summary_of
from abkit.inputs.experiment import Experiment
from abkit.inputs.rules import Rules
from abkit.running.store import Ending
from abkit.scoring.table import ScoreTable


@dataclass(frozen=True)
class Result:
    """With one prompt there are no decisions."""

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
        """The variant shown to gain most, or the baseline if all others are shown to be worse."""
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
    """The decisions, with the gates and the counts that go with them.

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
    """A verdict can outlast missing scores, but no gate passes while calls remain unmade."""
    differences = [decision.difference for decision in decisions]
    if any(one.verdict == "incomplete" and not one.dropped for one in differences):
        return True
    if run.stopped or run.calls.missing == run.calls.needed:
        return True
    return any(gate.undecided or run.calls.not_made for gate in gates)
