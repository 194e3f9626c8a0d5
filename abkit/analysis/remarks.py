"""Notes on signs that the scores say more about the set-up than about the prompts."""

from collections import Counter
from collections.abc import Iterator

from abkit.analysis.scorecard import Scorecard
from abkit.analysis.summary import VariantSummary
from abkit.base.text import count, fold, listing, one_line
from abkit.scoring.outcome import UNRATED


def remarks(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    for v in variants:
        answered = v.scored + v.kinds.get(UNRATED, 0)
        replies = f"of {count(answered, 'reply')} of {v.name}"
        if v.cut_off > answered / 5:
            yield f"{v.cut_off} {replies} were cut off. Raise --max-tokens, unless you meant that."
        if (empty := v.kinds.get("empty", 0)) > answered / 10:
            yield f"{empty} {replies} were empty, and count as wrong. Is the server well?"
    checks = card.check_names(*card.outcomes) if card.spec.scoring.checks else []
    for name in (name for name in checks if all(v.checks.get(name) == 0 for v in variants)):
        yield f"No reply passed the check {name}, so it guards nothing. Is it written rightly?"
    yield from one_label(card, variants)
    if card.spec.rules.unit and len(sizes := set(Counter(c.unit for c in card.cases).values())) > 1:
        yield f"The units have from {min(sizes)} to {max(sizes)} cases; each weighs the same."


def one_label(card: Scorecard, variants: list[VariantSummary]) -> Iterator[str]:
    """Valid is not right: a wording can push a model to one label whatever the input."""
    marking, stuck = card.spec.scoring, []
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
