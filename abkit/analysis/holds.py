"""Doubts that could overturn a result. Each holds the ship decision, and says what to do."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubt import EVERY_GATE, REGRESSION_GATES, Doubt
from abkit.analysis.fairness import other_readings
from abkit.analysis.scorecard import Scorecard, check
from abkit.analysis.summary import Change
from abkit.base.stats import TIE, Level, paired_side
from abkit.base.text import count, fold, listing
from abkit.running.prepare import shows_answer
from abkit.running.rules import Rules
from abkit.scoring.answers import answers_of
from abkit.scoring.outcome import SCORABLE, Outcome

SEARCHING = ("contains", "regex")  # Scorers that accept the answer anywhere in the reply.
LUCKY = 0.05  # A broken pattern can still match this share of the replies.


def holds_for(
    card: Scorecard, contest: Contest, contrast: Contrast, scored: bool
) -> Iterator[Doubt]:
    """The doubts about one comparison, for both scripts. Unless `scored`, people decided it."""
    pair = (contest.baseline, contest.variant)
    if contrast.verdict == "better":
        yield from tried_again(contrast, contest.level, len(card.run.tried))
    if scored:
        yield from nothing_scored(card, *pair)
        yield from other_readings(card, contest, contrast)
        yield from shotgun(card, *pair)
    if contrast.verdict != "incomplete":
        yield from fallen_checks(checks_of(card, contest))
        yield from stale(card, *pair)
        yield from leaked_answer(card, *pair)
    yield from (Doubt(text, EVERY_GATE) for name in pair for text in card.spec.holds.get(name, []))


def checks_of(card: Scorecard, contest: Contest) -> dict[str, Contest]:
    names = card.check_names(contest.baseline, contest.variant)
    return {name: contest.over(card, check(name), of=len(names)) for name in names}


def too_small(rules: Rules, gain: float, least: float, gaps: str = "missing scores") -> list[Doubt]:
    below, enough = f"below the {rules.ship_at:g} points asked for", rules.ship_at / 100 - TIE
    if gain < enough:
        return [Doubt(f"the gain is {below}", lasting=False)]
    return [Doubt(f"{gaps} could put the gain {below}", lasting=False)] if least < enough else []


def guardrails(rules: Rules, changes: Mapping[str, Change | None]) -> Iterator[Doubt]:
    for name, change in changes.items():
        if (limit := getattr(rules, f"max_{name}_increase")) is None:
            continue
        if change is None:
            yield Doubt(
                f"{name} has a limit but is unknown" + " (give --price)" * (name == "cost"),
                (),
                False,
            )
        elif change.difference > change.baseline * limit / 100 + TIE:
            rise = "from zero" if change.relative is None else f"by {change.relative:+.0%}"
            yield Doubt(f"{name} changed {rise}, over the limit of {limit:+g}%", (), False)


def nothing_scored(card: Scorecard, *names: str) -> Iterator[Doubt]:
    """Scores that are all 0 for want of an answer measure the set-up, not the prompts."""
    marking, found = card.spec.scoring, False
    for name in names:
        replies = [outcome for outcome in card.all(name) if outcome.score is not None]
        answered = sum(has_answer(outcome, card.relative) for outcome in replies)
        if not replies or answered > len(replies) * LUCKY:
            continue
        found, key = True, card.spec.variant(name).json_key
        steps = [f"--extract '{marking.extract}'"] * bool(marking.extract) + [
            f"--json-key {key}"
        ] * bool(key)
        fix = f"check {' and '.join(steps) or f'--score {marking.name}'} against a reply"
        kind = Counter(outcome.kind for outcome in replies).most_common(1)[0][0]
        if kind == "tool_call":
            fix = "they are tool calls, so use --score tools"
        elif kind not in ("ok", "off_schema") and not any(o.length for o in replies):
            fix = f"they are {kind.replace('_', ' ')}, so check --max-tokens and the model"
        which = f"{len(replies) - answered} of {len(replies)} replies" if answered else "any reply"
        yield Doubt(f"nothing could be extracted from {which} of {name}: {fix}", EVERY_GATE)
    if not found and {o.score for name in card.outcomes for o in card.all(name)} - {None} == {0}:
        yield Doubt("every reply scored 0: check the scorer and the expected answers", EVERY_GATE)


def has_answer(outcome: Outcome, relative: bool) -> bool:
    if outcome.kind == "scored" or (outcome.score and not relative):
        return True
    unread = (
        outcome.kind == "tool_call" and not outcome.problem and not outcome.checks and not relative
    )
    said = outcome.length and outcome.kind in (
        *SCORABLE,
        "refusal_in_text",
        "tool_call",
        "off_schema",
    )
    return bool(said) and outcome.problem != "no_answer" and not unread


def shotgun(card: Scorecard, baseline: str, variant: str) -> Iterator[Doubt]:
    """A reply that lists every answer contains the right one. So score it on another case."""
    spec, store = card.spec, card.store
    for name in (name for _, name in spec.scoring.blend if name in SEARCHING):
        scorer, prompt = card.scorer, spec.variant(variant)
        won = [n for n in range(card.length) if card.difference(baseline, variant, n) > 0][:100]
        passes = []
        for n, other in zip(won, won[1:] + won[:1], strict=True):
            reply = store.reply(key := spec.keys[variant][n][0])
            own, swapped = (
                scorer.attempt(store, card.cases[at], prompt, key, reply, scorer.primary)
                for at in (n, other)
            )
            if {*map(fold, answers_of(own.expected))}.isdisjoint(
                map(fold, answers_of(swapped.expected))
            ):
                passes.append(bool(scorer.parts[name](swapped).score))
        if sum(passes) > max(2, 0.8 * len(passes)):
            yield Doubt(
                f"under {name} the replies of {variant} pass for other cases' answers too: narrow "
                "them with --extract, or use a stricter --score",
                EVERY_GATE,
            )


def tried_again(ours: Contrast, level: Level, earlier: int) -> Iterator[Doubt]:
    """The p-value already pays for the variants of this run; each earlier try is one more."""
    share = level.comparisons / (level.comparisons + earlier)
    if ours.p >= level.alpha * share:
        yield Doubt(
            f"this is try {earlier + 1} against {ours.baseline} on these cases, and so many tries "
            f"need p < {level.alpha * share:.2g}: confirm it on fresh cases"
        )


def stale(card: Scorecard, baseline: str, variant: str) -> Iterator[Doubt]:
    """Replies from different days may be from different models under one name."""
    old, new = card.spec.variant(baseline), card.spec.variant(variant)
    columns = zip(card.outcomes[baseline], card.outcomes[variant], strict=False)
    pairs = Counter(
        (a.served_by, b.served_by) for both in columns for a, b in zip(*both, strict=False)
    )
    apart = [(a, b) for a, b in pairs if a[2] and b[2] and a[2] != b[2]]
    # A stop can split a pair or two across runs, and that is no matter.
    if old.model != new.model or sum(pairs[pair] for pair in apart) <= pairs.total() / 10:
        return
    for part, what in enumerate(("model", "fingerprint")):
        a, b = ({pair[side][part] or "" for pair in apart} - {""} for side in (0, 1))
        if a and b and a.isdisjoint(b):
            dates = [min(str(pair[side][2]) for pair in apart)[:10] for side in (0, 1)]
            yield Doubt(
                f"reused replies are from another {what} ({baseline}: {listing(a, 2)}, {dates[0]}; "
                f"{variant}: {listing(b, 2)}, {dates[1]}): run both afresh, without --log "
                "or --reuse",
                REGRESSION_GATES,
            )
            return


def fallen_checks(checks: Mapping[str, Contest]) -> Iterator[Doubt]:
    def where(falls: Callable[[Contest], bool]) -> list[str]:
        return [name for name, contest in checks.items() if contest.worst.n and falls(contest)]

    worse = where(lambda c: bool(c.whole.n) and paired_side(c.whole, c.level) < 0)
    for name in worse:
        c = checks[name].contrast()
        yield Doubt(
            f"the check {name} is worse ({c.variant_mean:.0%}, down from {c.baseline_mean:.0%}): "
            "mend that first",
            REGRESSION_GATES,
            lasting=False,
        )
    if unsure := [
        name for name in where(lambda c: paired_side(c.worst, c.level) < 0) if name not in worse
    ]:
        missing = count(max(checks[name].worst.n - checks[name].whole.n for name in unsure), "pair")
        reason = f"{listing(unsure)} could be worse, as {missing} lack a score: finish the run"
        yield Doubt(reason, REGRESSION_GATES, lasting=False)


def fallen_groups(column: str | None, groups: Mapping[str, Contrast]) -> Iterator[Doubt]:
    if worse := [name for name, contrast in groups.items() if contrast.verdict == "worse"]:
        fix = "mend that, or drop --by if the overall gain is what counts"
        yield Doubt(f"it is worse where {column} is {listing(worse, 5)}: {fix}", lasting=False)


def leaked_answer(card: Scorecard, baseline: str, variant: str) -> Iterator[Doubt]:
    column = card.spec.scoring.expected
    shown = [shows_answer(card.spec.variant(n), card.cases[0], column) for n in (baseline, variant)]
    if shown == [False, True]:
        yield Doubt(f"{variant} is shown the answer: take {{{column}}} out of it", EVERY_GATE)
