"""What is about to be said for a variant. Only that needs a second look."""

from dataclasses import dataclass
from functools import cached_property

from abkit.analysis.difference import Difference, Pairing
from abkit.analysis.leads import Leads, leads_of
from abkit.analysis.opinion import Opinion, opinion_on
from abkit.analysis.spending import Change, Saving, guarded_changes, savings_of
from abkit.analysis.summary import groups_of
from abkit.inputs.experiment import Names
from abkit.inputs.rules import Rules
from abkit.scoring.table import ScoreTable, on_check

REGRESSION_GATES = ("worse", "unproven")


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
        """Whether ratings decide, and the scores do not."""
        return self.opinion is not None and self.opinion.leads is not None

    @property
    def is_complete(self) -> bool:
        return self.difference.verdict != "incomplete"

    @property
    def wins(self) -> bool:
        return self.difference.verdict == "better" and not self.rules.saves

    @property
    def passes(self) -> bool:
        """Whether the scores are good enough to ship on."""
        return self.difference.passes(self.rules)

    @cached_property
    def gates(self) -> list[str]:
        """The regression gates that it passes. To call a change safe is to pass `unproven`."""
        asked = {self.rules.fail_if} if self.check is None else set()
        if self.rules.saves or (self.by_people and self.difference.verdict == "equivalent"):
            asked.add("unproven")
        gates = [gate for gate in REGRESSION_GATES if gate in asked]
        return [gate for gate in gates if not self.difference.fails(gate, self.rules)]

    @property
    def is_gated(self) -> bool:
        return bool(self.gates) or self.floor is not None

    @property
    def says_something(self) -> bool:
        """Whether it wins, or passes a gate."""
        return self.is_complete and (self.wins or self.is_gated)

    @cached_property
    def scored_leads(self) -> Leads:
        return leads_of(self.table, self.names, on_check(self.check))

    @property
    def leads(self) -> Leads:
        """Those that decide."""
        if self.opinion and self.opinion.leads is not None:
            return self.opinion.leads
        return self.scored_leads

    @cached_property
    def checks(self) -> dict[str, Pairing]:
        return self.pairing.on_checks(self.table.check_names(*self.names))

    @cached_property
    def groups(self) -> dict[str, Difference]:
        """Within each value of --by, the worst first."""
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
        """Under --goal. The one that can be counted on comes first."""
        return savings_of(self.pairing, self.rules.goal) if self.rules.saves else []


def claim_of(pairing: Pairing, difference: Difference, floor: float | None) -> Claim:
    """Where a judge or people compare replies, their preference stands in for the scores."""
    if pairing.table.has_preferences:
        opinion = opinion_on(pairing, difference)
        return Claim(pairing, opinion.difference, opinion, floor)
    return Claim(pairing, difference, floor=floor)
