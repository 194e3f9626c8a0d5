"""Doubts that could overturn a result. Each holds the ship decision, and says what to do."""

from collections import Counter
from collections.abc import Mapping

from abkit.analysis.contest import Contest, Contrast
from abkit.analysis.doubt import (
    EVERY_GATE,
    MISSING,
    REGRESSION_GATES,
    Doubt,
    Doubts,
    carried,
    fails,
)
from abkit.analysis.recount import LUCKY, Claim, recount, swap
from abkit.analysis.remarks import other_readings
from abkit.analysis.scorecard import Leads, Scorecard
from abkit.analysis.summary import Change
from abkit.analysis.switching import is_safe
from abkit.base.stats import TIE, paired_side
from abkit.base.text import count, listing
from abkit.running.rules import Rules
from abkit.scoring.outcome import SCORABLE, Outcome


def holds_for(contest: Contest, ours: Contrast, floor: float | None, leads: Leads | None) -> Doubts:
    """The doubts about one comparison, for both scripts. `leads` are people's, if they decide."""
    card, names, rules = contest.card, contest.names, contest.rules
    if leads is None:
        yield from nothing_scored(card, *names)
        yield from other_readings(card, contest, ours)
    if ours.verdict != "incomplete":
        # A report that would call a change safe says what the unproven gate says.
        safe = rules.saves or (bool(leads) and ours.verdict == "equivalent")
        asked = (g for g in REGRESSION_GATES if g == rules.fail_if or (safe and g == "unproven"))
        passed = [gate for gate in asked if not fails(gate, ours, rules)]
        claim = Claim(contest, ours.verdict == "better" and not rules.saves, passed, floor)
        yield from recount(claim, leads or card.leads(names))
        yield from swap(claim) if leads is None else ()
        yield from fallen_checks(contest)
    if passes(ours, rules):
        yield from unconfirmed(contest, ours, len(card.run.tried))
    yield from (carried(text) for name in names for text in card.spec.holds.get(name, []))


def too_small(rules: Rules, gain: float, least: float) -> Doubts:
    """`least` is the gain with every missing score against the variant."""
    below, enough = f"below the {rules.ship_at:g} points asked for", rules.ship_at / 100 - TIE
    if gain < enough:
        below += f", at {gain * 100:.3f}" if round(gain * 100, 1) >= rules.ship_at else ""
        yield Doubt("small", f"the gain is {below}: lower --ship-at", lasting=False)
    elif least < enough:
        yield Doubt(MISSING, f"failed calls could put the gain {below}", lasting=False)


def guardrails(rules: Rules, changes: Mapping[str, Change | None]) -> Doubts:
    for name, change in changes.items():
        if (limit := getattr(rules, f"max_{name}_increase")) is None:
            continue
        if change is None:
            fix = "give --price" if name == "cost" else "drop the limit"
            yield Doubt(name, f"{name} has a limit but is unknown: {fix}", lasting=False)
        elif change.difference > change.baseline * limit / 100 + TIE:
            rise = "from zero" if change.relative is None else f"by {change.relative:+.0%}"
            reason = f"{name} changed {rise}, over the limit of {limit:+g}%: raise the limit"
            yield Doubt(name, reason, lasting=False)


def nothing_scored(card: Scorecard, *names: str) -> Doubts:
    """Scores that are all 0 for want of an answer measure the set-up, not the prompts."""
    marking = card.marking
    for name in names:
        replies = [outcome for outcome in card.all(name) if outcome.score is not None]
        unread = len(replies) - sum(map(has_answer, replies))
        if not replies or unread < len(replies) * (1 - LUCKY):
            continue
        steps = [f"--extract '{marking.extract}'"] if marking.extract else []
        steps += [f"--json-key {key}"] if (key := card.spec.variant(name).json_key) else []
        hold, suspect = "no-answer", " and ".join(steps) or f"--score {marking.name}"
        fix = f"check {suspect} against a reply"
        kind = Counter(outcome.kind for outcome in replies).most_common(1)[0][0]
        if kind == "tool_call":
            fix = "they are tool calls, so use --score tools"
        elif kind not in ("ok", "off_schema") and not any(o.length for o in replies):
            hold = {"cut_off": "cut-off", "empty": "empty"}.get(kind, hold)
            fix = f"they are {kind.replace('_', ' ')}, so check --max-tokens and the model"
        which = f"{unread} of {len(replies)} replies" if unread < len(replies) else "any reply"
        yield Doubt(hold, f"nothing could be extracted from {which} of {name}: {fix}", EVERY_GATE)
    scores = (o.score for name in card.outcomes for o in card.all(name) if o.score is not None)
    if next(scores, None) == 0 and not any(scores):
        reason = "every reply scored 0: check the scorer and the expected answers"
        yield Doubt("no-answer", reason, EVERY_GATE)


def has_answer(outcome: Outcome) -> bool:
    if outcome.kind == "scored" or outcome.score:
        return True
    if outcome.kind == "tool_call" and not outcome.problem and not outcome.checks:
        return False  # The scorer looked for text.
    said = outcome.kind in (*SCORABLE, "refusal_in_text", "tool_call", "off_schema")
    return said and bool(outcome.length) and outcome.problem != "no_answer"


def fallen_checks(contest: Contest) -> Doubts:
    checks = {name: c for name, c in contest.on_checks().items() if c.worst.n}
    if worse := {name: c.contrast() for name, c in checks.items() if c.side() < 0}:
        name, c = min(worse.items(), key=lambda item: item[1].difference)
        fall = f"{c.variant_mean:.0%}, down from {c.baseline_mean:.0%}"
        others = listing((other for other in worse if other != name), 5)
        reason = f"the check {name} is worse ({fall})" + (f", like {others}" if others else "")
        reason += f"{common_cause(contest, c.losses)}: mend that first"
        yield Doubt("check", reason, REGRESSION_GATES, lasting=False)
    unsure = [n for n, c in checks.items() if paired_side(c.worst, c.level) < 0 and n not in worse]
    if unsure:
        reason = f"{listing(unsure)} could be worse, so finish the run"
        yield Doubt(MISSING, reason, REGRESSION_GATES, lasting=False)


def common_cause(contest: Contest, losses: int) -> str:
    """A reply that cannot be read fails every check at once."""
    card = contest.card
    pairs = zip(*(card.outcomes[name] for name in contest.names), strict=False)
    fresh = ({o.problem for o in new} - {o.problem for o in old} for old, new in pairs)
    unread = [n for n, problems in enumerate(fresh) if "no_answer" in problems]
    if len(unread) <= losses / 2:
        return ""
    fenced = any("```" in a.reply.text for a, _ in card.attempts(contest.variant, unread[0]))
    cause = "came in a code fence" if fenced else "could not be read"
    return f", as {count(len(unread), 'reply')} {cause}"


def passes(contrast: Contrast, rules: Rules) -> bool:
    """Whether the scores are good enough to ship on: a gain, or for a saving no harm."""
    return is_safe(contrast, rules) if rules.saves else contrast.verdict == "better"


def unconfirmed(contest: Contest, ours: Contrast, earlier: int) -> Doubts:
    """The p-value already pays for the variants of this run; each earlier try is one more."""
    level, rules, p = contest.level, contest.rules, ours.p
    if rules.split == "dev":
        yield Doubt("dev", "these are the cases that it was tuned on: confirm it with --split test")
        if "dev" not in rules.accept:
            return
    if rules.saves:  # Against the margin, by how far the interval clears it.
        reach, clear = ours.difference - ours.worst_low, ours.difference + rules.margin / 100
        p = level.p(level.critical(ours.pairs) * clear / reach, ours.pairs) if earlier else 0
    if p >= (needed := level.alpha * level.comparisons / (level.comparisons + earlier)):
        way = "" if rules.split else " (tune with --split dev to keep --split test fresh)"
        fact = f"this is try {earlier + 1} against {ours.baseline} on these cases"
        fix = f"confirm it on fresh cases{way}"
        yield Doubt("tries", f"{fact}, and so many tries need p < {needed:.2g}: {fix}")
