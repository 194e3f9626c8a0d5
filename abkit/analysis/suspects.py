"""The ways in which something other than a prompt's quality can decide a pair.

Each is a test that is shown some positions, and yields those that it marks with a sample of why.
"""

import re
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

from abkit.analysis.contest import rate
from abkit.analysis.scorecard import Scorecard, known_mean, primary
from abkit.analysis.symptoms import (
    Marked,
    Names,
    cut_off,
    echoes,
    empty,
    hedges,
    missed,
    padding,
    stock_text,
)
from abkit.base.records import frozen
from abkit.base.text import as_text
from abkit.inputs.templates import conversation
from abkit.inputs.variants import fixed_text, slots_of
from abkit.running.earlier import keys_of
from abkit.running.log import RunLog
from abkit.running.prepare import input_columns, originals_of
from abkit.running.spec import RunSpec
from abkit.scoring.answers import answers_of, expected_in
from abkit.scoring.scorer import Scorer
from abkit.scoring.words import bare, words_of


@frozen
class Suspect:
    """`says` follows "12 pairs" in the hold's sentence."""

    name: str
    test: Callable[[Scorecard, Names, list[int]], Marked]
    says: str
    fix: str
    flatters: bool = False  # It raises the variant's own score, so it can lift it over a floor.
    accident: bool = False  # It can befall either side, as noise does.


def copies(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    originals = originals_of(card.cases, input_columns(card.spec))
    for n in positions:
        case, first = card.cases[n], originals[n]
        if first is not case and (case.unit is None or case.unit != first.unit):
            yield n, f"(the same as {first.title})"


def examples(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    """An example may have lost a greeting, so most of a case will do if no other case has it."""
    texts = [fixed_text(card.spec.variant(name)) for name in names]
    old, new = (f" {' '.join(words_of(text))} " for text in texts)
    columns = input_columns(card.spec) if old != new else []
    for column in columns:
        asked = [last_said(case.get(column)) for case in card.cases]
        # Cases may share a passage, which then says nothing of any one of them.
        if len(columns) > 1 and len(set(asked)) <= len(asked) / 2:
            continue
        for n in (n for n in positions if len(asked[n]) < 2 * len(old + new)):
            # Splitting is slow, and most cases have few of their words in a prompt.
            rough = re.findall(r"[a-z]+|\d+", asked[n].lower())
            if sum(word in old or word in new for word in rough) < 0.5 * len(rough):
                continue
            words = words_of(asked[n])
            most = max(5, len(words) * 3 // 4)
            whole, *parts = (f" {' '.join(part)} " for part in (words, words[:most], words[-most:]))
            found = [part for part in (whole, *parts) if words and (part in old) != (part in new)]
            others = (f" {' '.join(words_of(text))} " for text in asked[:200] if text != asked[n])
            if whole in found or (found and not any(found[0] in other for other in others)):
                yield n, asked[n]


def last_said(value: Any) -> str:
    turns = [turn for turn in conversation(value) if turn.get("role") == "user"]
    return as_text(turns[-1].get("content") if turns else value)


def leaks(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    """A passage that merely contains the answer is fair."""
    spec, (old, new) = card.spec, (card.spec.variant(name) for name in names)
    visible = set(card.cases[0].without(spec.scoring.answer_columns))
    shown = [visible if v.code else set(slots_of(v)) for v in (old, new)]
    for slot, n in product(sorted(shown[0] ^ shown[1]), positions):
        case = card.cases[n]
        expected = expected_in(case, spec.scoring.expected, new.json_key)
        answers = [*answers_of(expected), as_text(case.get(spec.scoring.expected))]
        value = case.get(slot)
        if None not in (expected, value) and bare(as_text(value)) in map(bare, answers):
            yield n, f"{{{slot}}}"


def picked_cases(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    return ((n, "") for n in positions if card.spec.picked)


def served_apart(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    """A server that spreads both sides over the same machines favours neither."""
    if len({(v.model, v.base_url) for v in map(card.spec.variant, names)}) > 1:
        return
    for part in (0, 1):  # The model, and its fingerprint.
        columns = (
            (made[0].served_by[part] if made else None for made in card.outcomes[name])
            for name in names
        )
        sides = list(zip(*columns, strict=False))
        times = Counter(sides)
        for n in positions:
            a, b = sides[n]
            if a and b and times[a, b] > 2 * times[b, a]:
                yield n, f"{names[0]}: {a}, {names[1]}: {b}"


SUSPECTS = [
    Suspect("leak", leaks, "where one prompt is shown the answer", "take that field out", True),
    Suspect(
        "cut-off", cut_off, "with a reply that was cut off", "raise --max-tokens", accident=True
    ),
    Suspect("empty", empty, "with an empty reply", "check the server and run again", accident=True),
    Suspect("missed", missed, "with an answer that the pattern missed", "widen --extract"),
    Suspect(
        "stock-text", stock_text, "with stock text for a reply", "if it is an outage, run again"
    ),
    Suspect("served", served_apart, "that two models answered", "run both afresh on one model"),
    Suspect("picked", picked_cases, "picked for the baseline's failure", "run all the cases"),
    Suspect("copy", copies, "that repeat a case", "remove the copies", True),
    Suspect("example", examples, "whose case is in a prompt", "take those cases out", True),
    Suspect("echo", echoes, "passed by repeating the prompt", "score more strictly", True),
    Suspect("hedge", hedges, "passed with several answers", "score more strictly", True),
    Suspect("padding", padding, "with fields that the answer lacks", "add --check all=json", True),
]


def was_picked(spec: RunSpec, log: RunLog, other: RunSpec) -> bool:
    """Whether these cases are mostly the baseline's failures in a larger run.

    Any rewording wins some of those back by chance.
    """
    ours = set(keys_of(spec, spec.baseline))
    for name in other.names:
        inside = [not ours.isdisjoint(keys) for keys in other.keys[name]]
        if sum(inside) < 0.8 * len(spec.cases):
            continue
        if other.picked or all(inside):
            return other.picked
        scorer, rates = Scorer(other), []
        for side in (True, False):
            sample = [n for n, chosen in enumerate(inside) if chosen == side][:200]
            trials = (other.trial(n, {other.baseline, name}) for n in sample)
            scores = (known_mean(primary(scorer.outcomes(log, t)[name])) for t in trials)
            rates.append(rate([score for score in scores if score is not None], 0.05))
        return rates[0].mean < 0.5 and rates[0].high < rates[1].low
    return False
