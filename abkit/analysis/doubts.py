"""Notes on signs that the scores say more about the set-up than about the prompts."""

from collections import Counter
from collections.abc import Iterator

from abkit.analysis.contest import Contest
from abkit.analysis.holds import other_verdicts
from abkit.analysis.scorecard import Scorecard
from abkit.analysis.summary import NO_LABEL, VariantSummary
from abkit.base.stats import wilson
from abkit.base.text import as_text, count, fold, one_line
from abkit.scoring.leniency import WHOLE_LIST
from abkit.scoring.parts import JUDGED


def doubts(
    card: Scorecard, contests: list[Contest], variants: list[VariantSummary]
) -> Iterator[str]:
    for v in variants:
        if v.cut_off > v.scored / 5:
            share = f"{v.cut_off} of {count(v.scored, 'reply')}"
            yield f"{share} of {v.name} were cut off. Raise --max-tokens, unless you meant that."
        if (empty := v.kinds.get("empty", 0)) > v.scored / 10:
            share = f"{empty} of {count(v.scored, 'reply')}"
            yield f"{share} of {v.name} were empty, and count as wrong. Is the server well?"
    checks = card.check_names(*card.outcomes) if card.spec.scoring.checks else []
    for name in (name for name in checks if all(v.checks.get(name) == 0 for v in variants)):
        yield f"No reply passed the check {name}, so it guards nothing. Is it written rightly?"
    yield from other_readings(card, contests)
    yield from one_label(variants)
    yield from no_signal(card, variants)
    for contest in contests if card.spec.scoring.uses(*JUDGED) else []:
        wins, pairs = longer_wins(card, contest)
        if pairs and wins >= 0.7 * pairs and wilson(wins, pairs)[0] > 0.5:
            yield (
                f"The longer reply scored higher in {wins} of {pairs} untied pairs of "
                f"{contest.variant} and {contest.baseline}. The judge may be rewarding "
                "length; read a few."
            )
    if card.spec.rules.unit and len(sizes := set(Counter(c.unit for c in card.cases).values())) > 1:
        yield f"The units have from {min(sizes)} to {max(sizes)} cases; each weighs the same."


def other_readings(card: Scorecard, contests: list[Contest]) -> Iterator[str]:
    """When many wrong replies are right in another reading, the scorer is the likely fault."""
    flips = Counter((r, n) for n in card.outcomes for o in card.all(n) for r in o.flipped_by)
    changed = {
        r: other for c in contests if flips for r, other, _ in other_verdicts(card, c, c.contrast())
    }
    noted = False
    for (reading, name), times in sorted(flips.most_common(), key=lambda f: f[0][0] not in changed):
        failed = sum(outcome.score == 0 for outcome in card.all(name))
        effect = "The verdict is the same either way." * bool(contests)
        if other := changed.get(reading):
            effect = (
                f"Read so, {other.variant} is {other.verdict} ({other.difference * 100:+.1f} "
                "points)."
            )
        if reading == WHOLE_LIST:
            yield (
                f"A list of answers is read as any one of them, and {count(times, 'reply')} "
                f"of {name} "
                f'passed with one item. To need the whole list, write [["a", "b"]]. {effect}'
            )
        elif not noted and (other or times >= max(2, failed / 4)):
            noted = True
            yield (
                f"{times} of {count(failed, 'failed reply')} of {name} would pass with {reading}. "
                f"{effect}"
            ).strip()


def one_label(variants: list[VariantSummary]) -> Iterator[str]:
    for v in variants:
        rows = {wanted: Counter(given) for wanted, given in (v.confusion or {}).items()}
        for label, times in sum(rows.values(), Counter()).most_common(1):
            due = rows.get(label, Counter()).total()
            if label != NO_LABEL and times >= max(8, 0.9 * v.scored) and due < 0.9 * times:
                yield (
                    f"{v.name} nearly always gives one label: {label!r} in {times} of "
                    f"{count(v.scored, 'reply')}, where {due} should have it."
                )


def no_signal(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    marking, judged = card.spec.scoring, card.spec.scoring.uses("judge")
    scores = {o.score for name in card.outcomes for o in card.all(name) if o.score is not None}
    if scores == {0} or (judged and len(scores) == 1):
        suspects = "the judge" if judged else "the scorer and the expected answers"
        yield f"Every reply scored {scores.pop():.3g}, which says little. Check {suspects}."
    elif scores and marking.name == "exact":
        answers = Counter(fold(as_text(c.get(marking.expected))) for c in card.cases[: card.length])
        answer, times = answers.most_common(1)[0]
        if 5 <= times < card.length and not any(
            v.rate.mean >= times / card.length for v in variants
        ):
            yield f"Every prompt does worse than always answering {one_line(answer, 40)!r}."


def longer_wins(card: Scorecard, contest: Contest) -> tuple[int, int]:
    """Judges are known to favour long replies: how often the longer won, of how many pairs."""
    names, won = (contest.baseline, contest.variant), []
    for n in range(len(card.outcomes[contest.variant])):
        a, b = (sum(outcome.length for outcome in card.outcomes[name][n]) for name in names)
        if a != b and (lead := card.difference(*names, n)):
            won.append((lead > 0) == (b > a))
    return sum(won), len(won)
