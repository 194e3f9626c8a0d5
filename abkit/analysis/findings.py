"""All that the harness concludes. As JSON, this is its report."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from abkit.analysis import gates, holds
from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubts import doubts
from abkit.analysis.holds import Hold
from abkit.analysis.scorecard import Scorecard, check, primary
from abkit.analysis.stopping import best_of, course_of
from abkit.analysis.summary import (
    FIGURES,
    Change,
    RunSummary,
    Usage,
    VariantSummary,
    change,
    groups_of,
    run_summary,
    usage,
    variant_summary,
)
from abkit.analysis.views import Example, example
from abkit.base.console import shell_words
from abkit.base.records import Inline, Private, as_json, frozen
from abkit.running.rules import Rules
from abkit.running.run import Run

if TYPE_CHECKING:
    from abkit.extras.judge.preference import Preference

EXAMPLES = 5


@frozen
class Slice:
    """The comparison on one check, criterion or group."""

    kind: str
    name: str
    contrast: Contrast

    def as_json(self) -> Mapping[str, object]:
        return {self.kind: self.name, **as_json(self.contrast)}


@frozen
class Decision:
    """One variant against the baseline, and whether to ship it."""

    contrast: Inline[Contrast]
    guardrails: dict[str, Change | None]
    ship: bool
    ship_proven: bool
    holds: list[Hold]
    tries: int
    broken: list[str]
    broken_examples: list[Example]
    fixed: list[str]
    fixed_examples: list[Example]
    groups: list[Slice]
    criteria: list[Slice]
    checks: list[Slice]
    preference: "Preference | None"


@frozen
class JudgeUse:
    """What the judge took."""

    model: str | None
    calls: int
    errors: int
    usage: Inline[Usage]


@frozen
class Findings:
    """With one prompt there are no comparisons, and `failed_examples` shows what it got wrong."""

    variants: list[VariantSummary]
    comparisons: list[Decision]
    run: Inline[RunSummary]
    scorer: str
    rules: Rules
    gates: list[gates.Gate]
    judge: JudgeUse | None
    incomplete: bool
    best: str | None
    failed_examples: list[Example]
    holds: Private[list[Hold]]  # Those of a prompt that ran alone.
    rate_command: Private[str]
    course: Private[dict[str, list[tuple[float, float]]]]


def conclude(
    run: Run, card: Scorecard, contests: list[Contest], use_ratings: bool = True
) -> Findings:
    spec, rules = run.spec, run.spec.rules
    variants = [variant_summary(card, variant) for variant in spec.variants]
    summary = run_summary(run, card, doubts(card, contests, variants))
    rate_command = shell_words(["python", "paired_harness.py", "rate", summary.log or "FILE"])
    decisions = [decide(run, card, contest, use_ratings, rate_command) for contest in contests]
    gated = gates.fail_if(rules, [(d.contrast, d.holds) for d in decisions])
    alone = None if contests else spec.baseline
    held = {d.contrast.variant: d.holds for d in decisions}
    held = held or {spec.baseline: list(holds.nothing_scored(card, spec.baseline))}
    gated += gates.floor(card, held, rules.min_score, "score")
    incomplete = gates.is_incomplete(summary, [d.contrast for d in decisions], gated)
    judge = None
    if model := spec.scoring.judge_variant if spec.scoring.uses("judge", "prefer") else None:
        calls = [
            c for n in spec.names for o in card.all(n) for c in o.judged if c.kind != "not_called"
        ]
        errors = sum(call.kind == "error" for call in calls)
        judge = JudgeUse(model.model, len(calls), errors, usage(calls, model.price))
    failed = (
        [n for n, made in enumerate(card.outcomes[alone]) if {*primary(made)} - {None, 1}]
        if alone
        else []
    )
    return Findings(
        variants,
        decisions,
        summary,
        spec.scoring.name,
        rules,
        gated,
        judge,
        incomplete,
        None if incomplete else best_of(card, contests),
        [example(card, n, spec.baseline, spec.baseline) for n in failed[:EXAMPLES]],
        held[alone] if alone else [],
        rate_command,
        course_of(card),
    )


def decide(
    run: Run, card: Scorecard, contest: Contest, use_ratings: bool, rate_command: str
) -> Decision:
    spec, rules, pair = run.spec, contest.rules, (contest.baseline, contest.variant)
    contrast, preference = contest.contrast(), None
    names = card.check_names(*pair)
    checks = {name: contest.over(card, check(name), of=len(names)) for name in names}
    changes = {figure: change(card, contest, figure) for figure in FIGURES}
    groups = sorted(
        by_group(card, contest), key=lambda g: (g.contrast.pairs and g.contrast.difference, g.name)
    )
    held, by_people = list[Hold](), False
    if card.relative or (use_ratings and (run.store.ratings or run.store.samples)):
        from abkit.extras.judge.preference import opinion_holds, with_preference

        contrast, preference = with_preference(card, run.store, contest, contrast)
        held += opinion_holds(contrast, preference, rate_command)
        by_people = not preference.to_rate
    if contrast.verdict == "better":
        worst = contrast.difference if by_people else contest.worst.mean
        held += holds.too_small(rules, contrast.difference) or holds.too_small(
            rules, worst, "missing scores could put the gain"
        )
        held += holds.guardrails(rules, changes)
        held += holds.fallen_groups(rules.by, {group.name: group.contrast for group in groups})
        held += holds.tried_again(contrast, contest.level, len(spec.tried))
    if not by_people:
        held += holds.nothing_scored(card, *pair)
        held += holds.unfair_reading(card, contest, contrast)
        held += holds.shotgun(card, run.store, *pair)
    if contrast.verdict != "incomplete":
        held += holds.fallen_checks(checks)
        held += [*holds.stale(card, *pair), *holds.leaked_answer(card, *pair)]
    reasons = dict.fromkeys(reason for name in pair for reason in spec.holds.get(name, []))
    carried = [Hold(reason, holds.EVERY_GATE) for reason in reasons]
    held += [hold for hold in carried if hold.reason not in (ours.reason for ours in held)]
    ship = gates.ships(contrast, held)

    leads = [(lead, n) for n in range(card.length) if (lead := card.difference(*pair, n))]
    leads.sort(key=lambda item: -abs(item[0]))
    broken, fixed = ([n for lead, n in leads if lead * sign > 0] for sign in (-1, 1))
    criteria = spec.scoring.criteria if spec.scoring.uses("judge") else []
    return Decision(
        contrast,
        changes,
        ship,
        ship and contrast.worst_low > rules.ship_at / 100,
        held,
        len(spec.tried) + 1,
        [card.cases[n].id for n in broken],
        [example(card, n, *pair[::-1]) for n in broken[:EXAMPLES]],
        [card.cases[n].id for n in fixed],
        [example(card, n, *pair) for n in fixed[:EXAMPLES]],
        groups,
        [
            Slice("criterion", n, contest.over(card, check(n), of=len(criteria)).contrast())
            for n in criteria
            if n in names
        ],
        [Slice("name", name, other.contrast()) for name, other in checks.items()],
        preference,
    )


def by_group(card: Scorecard, contest: Contest) -> Iterator[Slice]:
    groups = groups_of(card, len(card.outcomes[contest.variant]))
    for name, among in groups.items():
        yield Slice("group", name, contest.over(card, among=among, of=len(groups)).contrast())
