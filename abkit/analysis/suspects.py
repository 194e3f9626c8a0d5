"""The ways in which something other than a prompt's quality can decide a pair.

Each is a test that is shown some positions, and yields those that it marks with a sample of why.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import Any

from abkit.analysis.cut_prompts import cut_prompts
from abkit.analysis.pairing import rate
from abkit.inputs.conversations import conversation
from abkit.inputs.experiment import RunSpec
from abkit.inputs.variants import fixed_text, slots_of, text_of
from abkit.jsondata import Record, unpacked
from abkit.models.model import PROMPT_FAULTS
from abkit.pipeline.load import input_columns, originals_of
from abkit.running.earlier import keys_of
from abkit.running.log import RunLog
from abkit.scoring.compare import mentions
from abkit.scoring.expected import answers_of, expected_in
from abkit.scoring.patterns import last_match
from abkit.scoring.pipeline import Scorer
from abkit.scoring.score import Attempt, Outcome
from abkit.scoring.scorers import leaves
from abkit.scoring.table import Names, Scorecard, known_mean, mean
from abkit.scoring.thinking import readable
from abkit.scoring.vocabulary import OUTAGE_WORDS, SOMETIMES_OR, in_any_language
from abkit.scoring.words import NUMBER, bare, words_of
from abkit.text import as_text, listing

Marked = Iterator[tuple[int, str]]
Test = Callable[[Scorecard, Names, list[int]], Marked]
When = Callable[[Outcome], object]
ReplyTest = Callable[[Scorecard, Attempt], object]
SEVERAL = 3  # Cases that get one sentence, before it counts as stock text.
WHOLE_REPLY_SCORERS = ("exact", "loose", "json", "fields", "tools")  # No hedge passes them.
SERIAL = re.compile(r"(?<![\w:.-])(?=[\w:.-]{5})[\w:.-]*\d[\w:.-]*")  # An id, or the time.
OR = "|".join(re.escape(bare(word)) for word in in_any_language(lambda words: words.or_words))
OR_OR_PARTICLE = "|".join(SOMETIMES_OR)
VARIANT = slice(1, 2)  # Of the two names.


def each_reply(when: When, test: ReplyTest | None = None, sides: slice = slice(2)) -> Test:
    """A test of single replies. Only those whose outcome passes `when` are read back."""

    def marked(card: Scorecard, names: Names, positions: list[int]) -> Marked:
        for n, name in product(positions, names[sides]):
            for a, o in card.attempts(name, n) if any(map(when, card.outcomes[name][n])) else ():
                if when(o) and (not test or test(card, a)):
                    yield n, readable(a.reply)

    return marked


def empty(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    """A refusal is one prompt's fault. If both were turned away, the pair says nothing."""
    yield from each_reply(lambda o: o.kind == "empty" and o.score != 1)(card, names, positions)
    for n in positions:
        kinds = {outcome.kind for name in names for outcome in card.outcomes[name][n]}
        if kinds <= {"refusal", *PROMPT_FAULTS}:
            yield n, f"({listing(sorted(kinds))})"


def was_missed(card: Scorecard, attempt: Attempt) -> bool:
    pattern, text = card.marking.extract, readable(attempt.reply)
    if not pattern or last_match(pattern, text) is not None:
        return False
    answers = answers_of(attempt.expected)
    return not answers or any(mentions(text, bare(a)) or mentions(text, a) for a in answers)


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
    gives_it_away = not answers or any(mentions(prompt, answer) for answer in answers)
    return copied and gives_it_away and len(ours & theirs) > len(ours) / 2


def is_hedge(card: Scorecard, attempt: Attempt) -> bool:
    """The right answer stands next to another: after "or", or in a list of the cases' answers."""
    right = [bare(answer) for answer in answers_of(attempt.expected)]
    text = f" {bare(attempt.answer or '')} "
    if text.strip() in right or card.marking.name in WHOLE_REPLY_SCORERS:
        return False
    for answer in (answer for answer in right if f" {answer} " in text):
        before, _, after = text.rpartition(f" {answer} ")
        before, numeric = before[-200:] + " ", NUMBER.fullmatch(answer)
        other, joint = r"\w+", rf"(?:(?:{OR}) )+"
        if numeric:
            other, joint = r"-?[\d.]+", rf"(?:(?:{OR}|{OR_OR_PARTICLE}) )+"
        if re.search(rf" {other} {joint}$", before) or re.match(rf"{joint}{other}", after):
            return True
        gap = rf"(?:(?:[/|-]|{OR_OR_PARTICLE}) )*"
        left, right_of = re.sub(rf" {gap}$", "", before), re.sub(rf"^{gap}", "", after[:200])
        beside = (words for n in range(1, 6) for words in (left.split()[-n:], right_of.split()[:n]))
        if not numeric and set(map(" ".join, beside)) & card.answers - {*right}:
            return True
    return False


def hedges(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    """Also a reply that keeps the baseline's wrong guess, and adds the right one."""
    hedged = each_reply(lambda o: o.score and o.length > 2, is_hedge, VARIANT)
    yield from hedged(card, names, positions)
    for n in () if card.marking.name in WHOLE_REPLY_SCORERS or card.relative else positions:
        for (a, old), (b, new) in zip(*(card.attempts(name, n) for name in names), strict=False):
            guess, said = bare((a.answer or "")[:60]), b.answer or ""
            is_guess = old.score == 0 and 3 < old.length < 60 and not re.search(r"\d", guess)
            is_rival = is_guess and not any(mentions(a, guess) for a in answers_of(b.expected))
            if new.score == 1 and is_rival and mentions(said, guess):
                yield n, said


def padding(card: Scorecard, names: Names, positions: list[int]) -> Marked:
    for n in positions if card.marking.uses("fields") else ():
        made = ([attempt for attempt, _ in card.attempts(name, n)] for name in names)
        old, new = ({k for a in m for k in keys_in(a.answer) - keys_in(a.expected)} for m in made)
        if new - old:
            yield n, listing(sorted(new - old))


def keys_in(value: Any) -> set[str]:
    fields = unpacked(value)
    return {".".join(path) for path, _ in leaves(fields)} if isinstance(fields, dict) else set()


def wording_of(text: str, attempt: Attempt) -> str:
    """A notice without what changes from call to call: an id, a wait, or the quoted input."""
    frame = text = SERIAL.sub("#", text)
    for quoted in (SERIAL.sub("#", as_text(value)) for value in attempt.case.fields.values()):
        frame = frame.replace(quoted, "#") if len(quoted) > 12 else frame
    if not re.search(r"\d", as_text(attempt.expected)):
        frame = re.sub(r"[\d.]*\d", "#", frame)
    return frame if len(words_of(frame[:99])) > 3 else text


def could_be_a_notice(text: str) -> bool:
    """A sentence, or one of the words by which a server says that it is down."""
    words = words_of(text[:99])
    if len(words) == 1:
        return words[0] in OUTAGE_WORDS.split()
    return len(words) > 1 and len(text.encode(errors="replace")) >= 8


def stock(card: Scorecard, names: Names, positions: list[int]) -> Marked:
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
                is_answer |= set() < keys_in(attempt.answer) <= keys_in(attempt.expected)
                if could_be_a_notice(text) and not is_answer:
                    sentences.setdefault(wording_of(text, attempt), []).extend(group)
        repeated = {t: g for t, g in sentences.items() if len({n for n, _ in g}) >= SEVERAL}
        # A prompt that always answers in a set sentence is guessing, and not down.
        replies = sum(map(len, alike.values()))
        set_phrases = sum(map(len, repeated.values())) >= 0.8 * replies
        for text, group in repeated.items():
            right = mean([o.is_right_in_another_form or (o.score or 0) >= 0.6 for _, o in group])
            guessing = set_phrases and right > 0
            if card.relative:  # With no answers to go by, a label is short or one of a set.
                is_short = len(words_of(text)) <= 3 and text[-1].isalnum()
                right, guessing = 0, (set_phrases or is_short) and len(group) < replies / 2
            if right < 0.75 and not guessing:
                yield from ((n, text) for n, _ in group if n in wanted)


class Suspect(Record):
    """`says` follows "12 pairs" in the hold's sentence."""

    name: str
    test: Test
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
    old = "" if names[0] == names[1] else old  # A prompt that runs alone has no rival.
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
    one_sided = shown[1] if old is new else shown[0] ^ shown[1]
    for slot, n in product(sorted(one_sided), positions):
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
        both = zip(*(card.outcomes[name] for name in names), strict=False)
        sides = [tuple(made[0].served_by[part] if made else None for made in two) for two in both]
        times = Counter(sides)
        for n in positions:
            a, b = sides[n]
            if a and b and times[a, b] > 2 * times[b, a]:
                yield n, f"{names[0]}: {a}, {names[1]}: {b}"


cut_off = each_reply(lambda o: o.kind in ("cut_off", "too_long") and o.score != 1)
missed = each_reply(lambda o: o.problem == "no_answer", was_missed)
echoes = each_reply(lambda o: o.score and o.length > 20, is_echo, VARIANT)
CUT_PROMPT = Suspect(
    "cut-off", cut_prompts, "whose prompt the server cut short", "raise the server's context size"
)
SUSPECTS = [
    Suspect("leak", leaks, "where one prompt is shown the answer", "take that field out", True),
    CUT_PROMPT,
    Suspect("cut-off", cut_off, "with a reply that was cut off", "raise --max-tokens", False, True),
    Suspect("empty", empty, "with an empty reply", "check the server and run again", accident=True),
    Suspect("missed", missed, "with an answer that the pattern missed", "widen --extract"),
    Suspect("stock-text", stock, "with stock text for a reply", "if it is an outage, run again"),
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
            made = (scorer.attempts(log, other.trial(n, {other.baseline, name})) for n in sample)
            scores = (known_mean(scorer.outcome(a).score for a in each[name]) for each in made)
            rates.append(rate([score for score in scores if score is not None], 0.05))
        return rates[0].mean < 0.5 and rates[0].high < rates[1].low
    return False
