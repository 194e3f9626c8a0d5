"""All that the harness concludes. As JSON, this is its report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from abkit.analysis import summary
from abkit.analysis.doubt import Doubt, Gate, Ruling, fail_if, floor_gate, ruling, sifted
from abkit.analysis.examples import Example, example
from abkit.analysis.holds import guardrails, holds_for, nothing_scored, remarks, too_small
from abkit.analysis.pairing import Contest, Contrast, Rate
from abkit.analysis.recount import floor_doubts
from abkit.analysis.stopping import Weighing, course_of
from abkit.analysis.summary import Change, RunSummary, VariantSummary, groups_of, guarded_changes
from abkit.errors import InputError, extra
from abkit.inputs.rules import Rules
from abkit.jsondata import Inline, Private, Record, as_json
from abkit.scoring.table import Leads, Scorecard, primary
from abkit.text import listing

EXAMPLES = 5
Floor = tuple[float | None, str] | None


class Slice(Record):
    """The comparison on one check, criterion or group."""

    kind: str
    name: str
    contrast: Contrast

    def as_json(self) -> Mapping[str, object]:
        return {self.kind: self.name, **as_json(self.contrast)}


class SecondOpinion(Record):
    """A contrast that may stand in for the scores', with its doubts and its sentences."""

    contrast: Private[Contrast]
    leads: Private[Leads | None] = None  # People's, if the scores decide nothing.
    doubts: Private[Sequence[Doubt]] = ()
    opening: Private[str] = ""
    closing: Private[str] = ""  # In place of the plain rates.
    next_step: Private[str] = ""
    blocks: Private[Sequence[Any]] = ()  # For the body of a report.
    preference: Any = None
    differ: Any = None


class Decision(Ruling):
    """And whether to ship it."""

    guardrails: dict[str, Change | None]
    ship: bool
    ship_proven: bool
    goal: str
    saving: Any  # Under --goal.
    could_save: Private[str]  # A sentence, if it would ship under a goal that nobody named.
    tries: int
    broken: list[str]
    broken_examples: list[Example]
    fixed: list[str]
    fixed_examples: list[Example]
    groups: list[Slice]
    criteria: list[Slice]
    checks: list[Slice]
    opinion: Inline[SecondOpinion]


class Findings(Record):
    """With one prompt there are no comparisons, and `failed_examples` shows what it got wrong."""

    variants: list[VariantSummary]
    comparisons: list[Decision]
    run: Inline[RunSummary]
    scorer: str
    rules: Rules
    gates: list[Gate]
    judge: Any  # What a judge took, if there was one.
    incomplete: bool
    best: str | None
    failed_examples: list[Example]
    holds: Private[list[Doubt]]  # Those of a prompt that ran alone.
    course: Private[dict[str, list[tuple[float, float]]]]


def conclude(
    weighing: Weighing, rates: Mapping[str, Rate], contrasts: list[Contrast], valid: Floor = None
) -> Findings:
    """The floor is --min-score, of all but the baseline; or the tester's, on every `valid` rate."""
    card, spec, rules = weighing.card, weighing.card.spec, weighing.card.rules
    variants = [summary.of_variant(card, v, rates.get(v.name, Rate())) for v in spec.variants]
    floor, what = valid or (spec.rules.min_score, "score")
    decisions = [decide(*both, floor) for both in zip(weighing.contests, contrasts, strict=True)]
    held = {d.contrast.variant: d.holds for d in decisions}
    notes = [text for decision in decisions for text in decision.notes]
    for name in [name for name in spec.names if name not in held] if valid or not held else ():
        doubts = [*nothing_scored(card, name), *judge_doubts(card, name)]
        if floor is not None and not valid:
            doubts += floor_doubts(card, name, floor)
        held[name], more = sifted(doubts, rules)
        notes += [doubt.reason for doubt in more]
    alone = [] if decisions else card.outcomes[spec.baseline]
    failed = [n for n, made in enumerate(alone) if {*primary(made)} - {None, 1}][:EXAMPLES]
    run = summary.of_run(card, [*dict.fromkeys(notes), *remarks(card, variants)])
    any_ships, decided = any(d.ship for d in decisions), [d.contrast for d in decisions]
    gated = [fail_if(rules.fail_if, rules, decisions, any_ships)] if rules.fail_if else []
    gated += [] if floor is None else [floor_gate(card, held, floor, what)]
    # A verdict can outlast missing scores, but no gate passes while calls remain unmade.
    open_ended = any(c.verdict == "incomplete" and c.stopped != "dropped" for c in decided)
    open_ended |= any(gate.undecided for gate in gated) or run.calls.missing == run.calls.needed
    incomplete = open_ended or bool(run.stopped or (gated and run.calls.not_made))
    return Findings(
        variants=variants,
        comparisons=decisions,
        run=run,
        scorer=spec.scoring.name,
        rules=spec.rules,
        gates=gated,
        judge=extra("judge.use", "a judged run")(card) if card.scorer.judge else None,
        incomplete=incomplete,
        best=None if incomplete else weighing.best,
        failed_examples=[example(card, n, spec.baseline, spec.baseline) for n in failed],
        holds=[] if decisions else held[spec.baseline],
        course=course_of(card),
    )


def judge_doubts(card: Scorecard, *names: str) -> list[Doubt]:
    return list(extra("judge.doubts", "a judged run")(card, *names)) if card.scorer.judge else []


def decide(contest: Contest, contrast: Contrast, floor: float | None) -> Decision:
    card, rules, names = contest.card, contest.rules, contest.names
    opinion = SecondOpinion(contrast)
    if card.relative or (card.run.use_ratings and (card.store.ratings or card.store.samples)):
        opinion = extra("judge.opinion", "a preference")(contest, contrast)
    contrast, doubts = opinion.contrast, list(opinion.doubts)
    changes = guarded_changes(contest)
    switch = extra("switch", "--goal") if rules.saves else None
    saving = switch and switch.saving_of(contest, rules.goal)
    parts = groups_of(card, card.reached(contest.variant))
    within = {name: contest.over(among=part, of=len(parts)) for name, part in parts.items()}
    groups = [Slice("group", name, part.contrast()) for name, part in within.items()]
    groups.sort(key=lambda group: (group.contrast.pairs and group.contrast.difference, group.name))
    doubts += holds_for(contest, contrast, floor, opinion.leads)
    doubts += [] if opinion.leads else judge_doubts(card, *names)
    doubts += switch.switch_doubts(contest, saving) if switch else ()
    limits = list(guardrails(rules, changes))
    if worse := [group.name for group in groups if group.contrast.verdict == "worse"]:
        reason = f"it is worse where {rules.by} is {listing(worse, 5)}: mend that"
        limits.append(Doubt("group", reason, lasting=False))
    if enough := contrast.passes(rules):
        least = contrast.difference if opinion.leads else contest.worst.mean
        doubts += () if rules.saves else too_small(rules, contrast.difference, least)
        doubts += limits
    ruled = ruling(contrast, doubts, rules)
    ship = enough and not ruled.holds and contrast.stopped != "dropped"
    if rules.saves:
        ship = ship and saving is not None and saving.is_enough(rules)
    proven = (saving.low if saving else contrast.worst_low) > rules.ship_at / 100
    could_save = ""
    if contrast.is_safe(rules) and not (ship or rules.saves or ruled.in_doubt):
        with suppress(InputError):  # It is only a hint.
            could_save = extra("switch", "--goal").would_qualify(contest, opinion, limits)
    moved = [(lead, n) for n, lead in enumerate(card.leads(names)) if lead]
    moved.sort(key=lambda item: -abs(item[0]))
    broken, fixed = ([n for lead, n in moved if lead * sign > 0] for sign in (-1, 1))
    checks = contest.on_checks()
    on_criteria = contest.on_checks([name for name in card.marking.criteria if name in checks])
    return Decision(
        **vars(ruled),
        guardrails=changes,
        ship=ship,
        ship_proven=ship and proven,
        goal=rules.goal,
        saving=saving,
        could_save=could_save,
        tries=len(card.run.tried) + 1,
        broken=[card.cases[n].id for n in broken],
        broken_examples=[example(card, n, *names[::-1]) for n in broken[:EXAMPLES]],
        fixed=[card.cases[n].id for n in fixed],
        fixed_examples=[example(card, n, *names) for n in fixed[:EXAMPLES]],
        groups=groups,
        criteria=[Slice("criterion", name, c.contrast()) for name, c in on_criteria.items()],
        checks=[Slice("name", name, c.contrast()) for name, c in checks.items()],
        opinion=opinion,
    )


def chosen_among(decisions: list[Decision], best: str | None) -> Decision | None:
    """Of those that may ship: the race's leader, else the one that saves most, or gains most."""

    def merit(d: Decision) -> tuple[bool, float]:
        return d.contrast.variant == best, d.saving.relative if d.saving else d.contrast.difference

    return max((decision for decision in decisions if decision.ship), key=merit, default=None)
