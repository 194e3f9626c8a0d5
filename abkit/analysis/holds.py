"""Doubts about a result. A hold could overturn it, and says what to do; a note is only a sign."""

from collections import Counter
from collections.abc import Iterator, Mapping

from abkit.analysis import doubt
from abkit.analysis.cut_prompts import cut_for, cut_prompts
from abkit.analysis.doubt import EVERY_GATE, REGRESSION_GATES, Doubt, Doubts
from abkit.analysis.form import other_readings, reading_notes
from abkit.analysis.pairing import Contest, Contrast
from abkit.analysis.recount import LUCKY, Claim, recount, swap
from abkit.analysis.summary import Change, VariantSummary
from abkit.analysis.suspects import CUT_PROMPT
from abkit.inputs.rules import Rules
from abkit.pipeline.load import shared_passages
from abkit.scoring.score import UNRATED, Outcome
from abkit.scoring.table import Leads, Names, Scorecard
from abkit.scoring.thinking import SCORABLE
from abkit.stats import TIE, paired_side
from abkit.text import count, fold, listing, one_line


def holds_for(contest: Contest, ours: Contrast, floor: float | None, leads: Leads | None) -> Doubts:
    """The doubts about one comparison, for both scripts. `leads` are people's, if they decide."""
    card, names, rules = contest.card, contest.names, contest.rules
    if leads is None:
        yield from nothing_scored(card, *names)
        yield from other_readings(contest, ours)
    if ours.verdict != "incomplete":
        # A report that would call a change safe says what the unproven gate says.
        safe = rules.saves or (bool(leads) and ours.verdict == "equivalent")
        asked = (g for g in REGRESSION_GATES if g == rules.fail_if or (safe and g == "unproven"))
        passed = [gate for gate in asked if not ours.fails(gate, rules)]
        claim = Claim(contest, ours.verdict == "better" and not rules.saves, passed, floor)
        if claim.wins or claim.gated:
            yield from recount(claim, leads or card.leads(names))
            yield from swap(claim) if leads is None else ()
        yield from fallen_checks(contest)
        if not claim.wins and leads is None:
            yield from never_read_whole(card, names)
    if ours.passes(rules):
        yield from unconfirmed(contest, ours, len(card.run.tried))
    yield from (doubt.carried(text) for name in names for text in card.spec.holds.get(name, []))


def never_read_whole(card: Scorecard, names: Names) -> Doubts:
    """A loss or a tie says nothing of a prompt that the model often saw only a part of."""
    cut = dict(cut_prompts(card, names, list(range(card.reached(*names)))))
    if len(cut) > card.reached(*names) / 10:
        first = min(cut)
        shown = f"[{card.cases[first].title}] {cut[first]}"
        reason = f"it rests on {count(len(cut), 'pair')} {CUT_PROMPT.says}, such as {shown}"
        yield Doubt(CUT_PROMPT.name, f"{reason}: {CUT_PROMPT.fix}")


def too_small(rules: Rules, gain: float, least: float) -> Doubts:
    """`least` is the gain with every missing score against the variant."""
    below, enough = f"below the {rules.ship_at:g} points asked for", rules.ship_at / 100 - TIE
    if gain < enough:
        below += f", at {gain * 100:.3f}" if round(gain * 100, 1) >= rules.ship_at else ""
        yield Doubt("small", f"the gain is {below}: lower --ship-at", lasting=False)
    elif least < enough:
        yield Doubt(doubt.MISSING, f"failed calls could put the gain {below}", lasting=False)


def guardrails(rules: Rules, changes: Mapping[str, Change | None]) -> Doubts:
    for name, change in changes.items():
        if (limit := getattr(rules, f"max_{name}_increase")) is None:
            continue
        if change is None:
            fix = {"cost": "give --price", "latency": "time both in one run"}.get(name, "drop it")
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
        yield Doubt(doubt.MISSING, reason, REGRESSION_GATES, lasting=False)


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


def remarks(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    if not card.spec.pairs:
        yield from reading_notes(card, [card.spec.baseline], None)
    for v in variants:
        answered = v.scored + v.kinds.get(UNRATED, 0)
        replies = f"of {count(answered, 'reply')} of {v.name}"
        if v.cut_off > answered / 5:
            yield f"{v.cut_off} {replies} were cut off. Raise --max-tokens, unless you meant that."
        if (empty := v.kinds.get("empty", 0)) > answered / 10:
            yield f"{empty} {replies} were empty, and count as wrong. Is the server well?"
        if cut := cut_for(card, v.name):
            yield f"The server seems to have cut {v.name}'s prompt on {count(len(cut), 'case')}."
        if v.settings.price and any(outcome.cost is not None for outcome in card.all(v.name)):
            yield f"The cost of {v.name} is what was billed, where that is known, and not --price."
    checks = card.check_names(*card.outcomes) if card.marking.checks else []
    for name in (name for name in checks if all(v.checks.get(name) == 0 for v in variants)):
        yield f"No reply passed the check {name}, so it guards nothing. Is it written rightly?"
    yield from one_label(card, variants)
    yield from unit_notes(card)


def unit_notes(card: Scorecard) -> Iterator[str]:
    rules, cases = card.rules, count(len(card.cases), "case")
    if rules.unit_was_found and rules.unit:
        fact = (
            f"{cases} share {card.spec.units:,} values of {rules.unit}, so each value counts once"
        )
        yield f"{fact}. To count every case by itself, add --unit none."
    if rules.unit and len(sizes := set(Counter(c.unit for c in card.cases).values())) > 1:
        yield f"The units have from {min(sizes)} to {max(sizes)} cases; each weighs the same."
    if not rules.unit and not rules.singly:
        for name, values in shared_passages(card.spec).items():
            fact = f"The verdict is about these {values} values of {name} only"
            yield f"{fact}, which the {cases} share."


def one_label(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    """Valid is not right: a wording can push a model to one label whatever the input."""
    marking, stuck = card.marking, []
    key = next((v.settings.json_key for v in variants if v.settings.json_key), None)
    answers = Counter(fold(some[0]) for some in card.answers_by_case(key)[: card.length] if some)
    for v in variants if answers else ():
        for label, times in Counter(o.label for o in card.all(v.name)).most_common(1):
            due = round(answers[fold(label or "")] * v.scored / card.length)
            if label and times >= max(8, 0.9 * v.scored) and due < 0.9 * times:
                share = f"{times} of {count(v.scored, 'reply')}, where {due} should have it"
                stuck.append((v.name, f"nearly always gives one label: {label!r} in {share}."))
    if stuck:
        others = listing((name for name, _ in stuck[1:]), 6)
        yield " ".join(stuck[0]) + (f" The same goes for {others}." if others else "")
    if marking.name == "exact" and answers and any(v.rate.mean > 0 for v in variants):
        answer, times = answers.most_common(1)[0]
        beaten = any(v.rate.mean >= times / card.length for v in variants)
        if 5 <= times < card.length and not beaten:
            yield f"Every prompt does worse than always answering {one_line(answer, 40)!r}."
