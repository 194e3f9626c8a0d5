"""The ways in which something other than a prompt's quality can decide a pair.

Each is a test that is shown some positions, and yields those that it marks with a sample of why.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import Any

from abkit.analysis.contest import rate
from abkit.analysis.scorecard import Scorecard, known_mean, mean, primary
from abkit.base.jsontext import unpacked
from abkit.base.records import frozen
from abkit.base.text import as_text, fold, listing
from abkit.inputs.cases import originals_of
from abkit.inputs.variants import fixed_text, slots_of, text_of
from abkit.running.earlier import keys_of
from abkit.running.log import RunLog
from abkit.running.prepare import input_columns
from abkit.running.spec import RunSpec
from abkit.scoring.answers import answers_of, expected_in
from abkit.scoring.matching import contains
from abkit.scoring.outcome import Attempt, Outcome
from abkit.scoring.reading import last_match, readable
from abkit.scoring.scorer import Scorer
from abkit.scoring.words import NUMBER, bare, tokens

Names = tuple[str, str]  # The baseline's and the variant's.
Marked = Iterator[tuple[int, str]]
SEVERAL = 3  # Cases that get one sentence, before it counts as stock text.
SERIAL = re.compile(r"(?=[\w:.-]{5})[\w:.-]*\d[\w:.-]*")  # A notice may carry an id or the time.
ALTERNATIVES = (
    r"or|oder|ou|o|u|of|oppure|eller|tai|lub|albo|nebo|vagy|sau|veya|atau|hoặc|или|або|أو|या"
)
OR = rf"(?:{ALTERNATIVES}|或(?: 者)?|还 是|ま た は|か|또 는|maybe|perhaps|possibly)"


@frozen
class Suspect:
    """`says` follows "12 pairs" in the hold's sentence."""

    name: str
    test: Callable[[Scorecard, Names, list[int]], Marked]
    says: str
    fix: str
    flatters: bool = False  # It raises the variant's own score, so it can lift it over a floor.


def each_reply(
    test: Callable[[Scorecard, Attempt], object],
    when: Callable[[Outcome], object],
    sides: slice = slice(2),
) -> Callable[[Scorecard, Names, list[int]], Marked]:
    """A test of single replies. Only those whose outcome passes `when` are read back."""

    def marked(card: Scorecard, names: Names, positions: list[int]) -> Marked:
        for n, name in product(positions, names[sides]):
            if any(map(when, card.outcomes[name][n])):
                made = card.attempts(name, n)
                yield from ((n, readable(a.reply)) for a, o in made if when(o) and test(card, a))

    return marked


def of_kind(*kinds: str) -> Callable[[Scorecard, Names, list[int]], Marked]:
    return each_reply(lambda *_: True, lambda o: o.kind in kinds and o.score != 1)


def words_of(text: str) -> list[str]:
    return [fold(token) for token in tokens(text) if any(map(str.isalnum, token))]


def was_missed(card: Scorecard, attempt: Attempt) -> bool:
    pattern, text = card.spec.scoring.extract, readable(attempt.reply)
    if not pattern or last_match(re.compile(pattern), text) is not None:
        return False
    answers = answers_of(attempt.expected)
    return not answers or any(contains(text, bare(a)) or contains(text, a) for a in answers)


def is_echo(card: Scorecard, attempt: Attempt) -> bool:
    """A sentence that is quoted from a passage is a small part of it, and working adds words."""
    said, answers = words_of(attempt.answer or ""), answers_of(attempt.expected)
    if len(said) < 6 + max((len(words_of(answer)) for answer in answers), default=0):
        return False
    asked = " ".join(as_text(attempt.case.get(column)) for column in input_columns(card.spec))
    prompt = f"{text_of(attempt.variant)} {asked}"
    ours, theirs = (set(pairwise(words)) for words in (said, words_of(prompt)))
    sources = (set(pairwise(words_of(text))) for text in (asked, text_of(attempt.variant)))
    copied = any(len(ours & source) > max(3, 0.6 * len(source)) for source in sources)
    gives_it_away = not answers or any(contains(prompt, answer) for answer in answers)
    return copied and gives_it_away and len(ours & theirs) > len(ours) / 2


def is_hedge(card: Scorecard, attempt: Attempt) -> bool:
    """The right answer stands next to another: after "or", or in a list of the cases' answers."""
    right = [bare(answer) for answer in answers_of(attempt.expected)]
    text = f" {bare(attempt.answer or '')} "
    if text.strip() in right or card.spec.scoring.name in (
        "exact",
        "loose",
        "json",
        "fields",
        "tools",
    ):
        return False
    for answer in right:
        before, found, after = text.rpartition(f" {answer} ")
        numeric = NUMBER.fullmatch(answer)
        other = r"-?[\d.]+" if numeric else r"\w+"
        joint = rf"(?:(?:{OR if numeric else OR.replace('|of|', '|')}) )+"
        if found and (
            re.search(rf" {other} {joint}$", before[-99:] + " ")
            or re.match(rf"{joint}{other}", after)
        ):
            return True
        beside = [part[-n:] for part in [before.strip(" /|-").split()] for n in range(1, 6)]
        beside += [after.strip(" /|-").split()[:n] for n in range(1, 6)]
        rivals = {" ".join(words) for words in beside} & card.answers - {*right}
        if found and rivals and not numeric:
            return True
    return False


def padding(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    for n in positions if card.spec.scoring.uses("fields") else ():
        old, new = (
            {
                key
                for a, _ in card.attempts(name, n)
                for key in keys_in(a.answer) - keys_in(a.expected)
            }
            for name in names
        )
        if new - old:
            yield n, listing(sorted(new - old))


def keys_in(value: Any) -> set[str]:
    return set(fields) if isinstance(fields := unpacked(value), dict) else set()


def stock_text(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    """A sentence that is no answer, for several cases. An outage can look so in any language."""
    for name in names:
        alike: dict[int, list[tuple[int, Outcome]]] = {}
        for n, made in enumerate(card.outcomes[name]):
            for o in (o for o in made if o.length and o.kind != "tool_call"):
                alike.setdefault(o.said, []).append((n, o))
        wanted, sentences = set(positions), dict[str, list[tuple[int, Outcome]]]()
        for group in alike.values():
            n, first = group[0]
            if first.length >= 4 and (len(group) > 1 or (first.length < 400 and first.score != 1)):
                attempt = next(a for a, o in card.attempts(name, n) if o is first)
                text = readable(attempt.reply)
                is_answer = bare(attempt.answer or text) in card.answers
                is_answer |= bool(keys_in(attempt.answer) & keys_in(attempt.expected))
                if len(words_of(text[:99])) > 1 and len(text.encode()) >= 8 and not is_answer:
                    sentences.setdefault(SERIAL.sub("#", text), []).extend(group)
        repeated = {t: g for t, g in sentences.items() if len({n for n, _ in g}) >= SEVERAL}
        # A prompt that always answers in a set sentence is guessing, and not down.
        replies = sum(map(len, alike.values()))
        set_phrases = sum(map(len, repeated.values())) >= 0.8 * replies
        for text, group in repeated.items():
            right = mean([bool(o.flipped_by) or (o.score or 0) >= 0.6 for _, o in group])
            keyless = card.relative and len(group) < 0.9 * replies
            if right < 0.75 and not (set_phrases and (keyless or (right and not card.relative))):
                yield from ((n, text) for n, _ in group if n in wanted)


def copies(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    originals = originals_of(card.cases, input_columns(card.spec))
    for n in positions:
        case, first = card.cases[n], originals[n]
        if first is not case and (case.unit is None or case.unit != first.unit):
            yield n, f"(the same as {first.title})"


def examples(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    old, new = (f" {' '.join(words_of(fixed_text(card.spec.variant(name))))} " for name in names)
    # Cases may share a passage. What sets them apart is the column with the most values.
    columns = {
        c: len({as_text(k.get(c)) for k in card.cases[:500]}) for c in input_columns(card.spec)
    }
    for column in (c for c in columns if old != new and columns[c] == max(columns.values())):
        for n in positions:
            text = as_text(card.cases[n].get(column))
            asked = f" {' '.join(words_of(text))} " if len(text) < 2 * len(old + new) else ""
            if asked.strip() and (asked in old) != (asked in new):
                yield n, text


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
        if (
            expected is not None
            and value is not None
            and bare(as_text(value)) in map(bare, answers)
        ):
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


VARIANT = slice(1, 2)
cut_off, empty = of_kind("cut_off", "too_long"), of_kind("empty")
missed = each_reply(was_missed, lambda o: o.problem == "no_answer")
echoes = each_reply(is_echo, lambda o: o.score and o.length > 20, VARIANT)
hedges = each_reply(is_hedge, lambda o: o.score and o.length > 2, VARIANT)
SUSPECTS = [
    Suspect("leak", leaks, "where one prompt is shown the answer", "take that field out", True),
    Suspect("cut-off", cut_off, "with a reply that was cut off", "raise --max-tokens"),
    Suspect("empty", empty, "with an empty reply", "check the server and run again"),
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
