"""The expected answers: where they stand, whether each can be used, and if they are labels."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from abkit import VERSION
from abkit.console import note, shell_words
from abkit.errors import InputError, MissingColumn, NoAnswers
from abkit.inputs.cases import Case, Check
from abkit.inputs.cells import cell_value
from abkit.inputs.marking import WITH_ANSWERS, Marking
from abkit.inputs.variants import Variant, columns_used
from abkit.jsondata import Json, dig, json_field
from abkit.scoring.compare import ANY_JSON
from abkit.scoring.lists import alternatives, listed_items, needed_items
from abkit.scoring.numbers import quantity_expected
from abkit.scoring.patterns import pattern_fault
from abkit.scoring.tool_calls import call_fault
from abkit.text import as_text, find_name, fold, is_blank, listing, one_line, plain_name

MOST_LABELS = 100
LONGEST_LABEL = 60  # Characters.
ANSWER_COLUMN = re.compile("(?i)answer|label|categor|class|intent|target|gold|truth|output")
LABEL_SCORERS = ("exact", "answer", "loose", "contains")
# What promptfoo reads in a cell of expected answers as a rule for scoring.
ASSERTION = re.compile(
    r"(?:not-)?(?:i?contains(?:-\w+)?|equals|regex|starts-with|javascript|python|fn|eval|grade"
    r"|llm-rubric|model-graded-[\w-]+|factuality|similar|levenshtein|rouge-n|bleu|is-json)"
    r"(?:\([\d.]+\))?:|(?:not-)?(?:is|contains)-(?:json|sql|xml|html|refusal)$|file://\S+\.(py|js)"
)


def expected_in(case: Case, column: str, key: str | None, scorer: str = "") -> Any:
    """Where only one field of a reply is scored, an answer that is an object gives that field."""
    if scorer == "json" and column == "expected" and find_name(case.fields, column) is None:
        return ANY_JSON
    expected = case.get(column)
    whole = cell_value(expected) if key else None
    if not key or not isinstance(whole, dict):
        return expected
    try:
        field = json_field(whole, key)
    except KeyError:
        return expected
    return "null" if field is None else field


def answers_of(expected: Any) -> list[str]:
    """An answer as text, or each item of a list."""
    if is_blank(expected):
        return []
    items = listed_items(expected)
    return [as_text(item).strip() for item in ([expected] if items is None else items)]


def answer_fault(expected: Any, scorer: str, lists: str | None = None) -> str | None:
    """Why a scorer cannot use this expected answer, and what to do, if it cannot."""
    if expected is ANY_JSON:
        return None
    if scorer == "tools":
        return call_fault(expected)
    value = cell_value(expected)
    if scorer == "fields":
        is_object = isinstance(value, dict) and value
        return None if is_object else 'is not a JSON object; write it as {"city": "Oslo"}'
    if isinstance(value, str) and (fault := text_fault(value, scorer)):
        return fault
    answers = needed_items(expected, scorer) if lists == "all" else alternatives(expected, scorer)
    faults = (item_fault(answer, scorer) for answer in answers if value not in ("", []))
    return next(filter(None, faults), None)


def text_fault(text: str, scorer: str) -> str | None:
    if ASSERTION.match(text.strip()):
        fix = (
            "keep just the answer and choose a --score, or if it is the answer, write it as a list"
        )
        return f'is a rule in promptfoo\'s syntax; {fix}: ["..."]'
    if scorer in ("json", "answer") and re.match(r"""\s*[\[{][\[{\s]*["']""", text):
        return "starts as JSON and does not parse; look for a stray comma or a missing bracket"
    return None


def item_fault(answer: Any, scorer: str) -> str | None:
    text = as_text(answer)
    if not text.strip() or (answer is None and scorer != "json"):
        return "has a blank item; fill it in or remove it"
    if scorer == "number" and quantity_expected(text) is None:
        return "is not one number; write it as in 1234.5 or 3/4, or choose another --score"
    if scorer == "regex" and (fault := pattern_fault(text)):
        return f"{fault}; correct it"
    return None


def answer_checks(marking: Marking, variants: list[Variant], header: Json | None) -> list[Check]:
    """These find every unusable expected answer before a call is paid for.

    `header` is that of the log. An earlier release may have taken an answer that this one cannot
    read, and its log must still open. So under that log's own scorer, a fault is only a warning.
    """
    needs = []
    for variant in variants:
        needs += [(marking.expected, variant.json_key, scorer) for _, scorer in marking.blend]
        for check in marking.checks.values():
            key = marking.narrowing(check, variant)[1]
            needs.append((check.expected or marking.expected, key, check.score))
    logged = [dig(header, "scoring", "blend"), dig(header, "scoring", "expected")]
    is_older = dig(header, "version") != VERSION
    warn = is_older and logged == [list(map(list, marking.blend)), marking.expected]
    columns = dict.fromkeys(
        (column, scorer) for column, _, scorer in needs if scorer in WITH_ANSWERS
    )
    present: list[Check] = [partial(need_answers, variants, *one) for one in columns]
    return present + [
        partial(check_answer, column=column, key=key, scorer=scorer, lists=marking.lists, warn=warn)
        for column, key, scorer in dict.fromkeys(needs)
        if scorer in WITH_ANSWERS
    ]


def check_answer(
    case: Case, column: str, key: str | None, scorer: str, lists: str | None, warn: bool
) -> None:
    expected = expected_in(case, column, key, scorer)
    if expected is None and find_name(case.fields, column) is None:
        return  # need_answers says so.
    opening = f"{case.place}: the expected answer {one_line(as_text(expected), 40)!r}"
    # An empty field of an object is an answer: there was nothing to find.
    if expected is not ANY_JSON and is_blank(case.get(column)):
        if scorer != "json" or expected is not None:
            raise InputError(f"{opening} is blank; fill it in or remove the row")
    elif fault := answer_fault(expected, scorer, lists):
        if not warn:
            raise InputError(f"{opening} {fault}")
        note(f"Warning: {opening} {fault}. No reply passes it.")


def need_answers(variants: list[Variant], column: str, scorer: str, case: Case) -> None:
    """The columns that no prompt uses are the likely ones."""
    if expected_in(case, column, None, scorer) is not None or find_name(case.fields, column):
        return
    unused = list(case.without(["id", *columns_used(variants, case)]))
    fix = "name the column of answers with --expected"
    if unused:
        likely = min(unused, key=lambda name: not ANSWER_COLUMN.search(name))
        fix = (
            f"the answers could be in {listing(unused)}: add {shell_words(['--expected', likely])}"
        )
    problem = f"{case.place}: no column {column!r} (the columns are {listing(case.fields)})"
    way_out = "if there are none, rate the replies that differ with --score people"
    if unused:  # A ready command would be the wrong one.
        raise MissingColumn(f"{problem}; {fix}, or {way_out}")
    raise NoAnswers(f"{problem}; {fix}, or {way_out}")


def few_labels(
    cases: list[Case], column: str, key: str | None, lists: str | None = None
) -> list[str] | None:
    """The distinct answers, if there are few enough for each to be a rival of the others."""
    labels: dict[str, str] = {}
    for case in cases:
        expected = expected_in(case, column, key)
        if lists == "all" and not is_blank(expected):
            expected = needed_items(expected)
        for answer in answers_of(expected):
            labels.setdefault(fold(answer), answer)
        if len(labels) > MOST_LABELS:
            return None
    most = max(5, len(cases) // 2)
    # Stars are labels; sums have other numbers in their working.
    if any(label[-1:].isdigit() and not label[0].isalpha() for label in labels):
        most = min(6, len(cases) // 2)
    if 1 < len(labels) <= most and all(map(could_be_a_label, labels)):
        return sorted(labels.values())
    return None


def could_be_a_label(answer: str) -> bool:
    return 0 < len(answer) <= LONGEST_LABEL and not isinstance(cell_value(answer), dict | list)


def with_labels(marking: Marking, cases: list[Case], variants: list[Variant]) -> Marking:
    """The marking with the cases' few labels, if one of its scorers reads labels."""
    reads_labels = any(scorer in LABEL_SCORERS for _, scorer in marking.blend)
    if not reads_labels and marking.lists != "all":
        return marking
    key = next((variant.json_key for variant in variants if variant.json_key), None)
    return replace(marking, labels=few_labels(cases, marking.expected, key, marking.lists))


def answer_warnings(marking: Marking, cases: list[Case], variants: list[Variant]) -> Iterator[str]:
    """What is odd about the answers, and does not stop the run."""
    if marking.uses("json") and expected_in(cases[0], marking.expected, None, "json") is ANY_JSON:
        typos = get_close_matches("expected", map(plain_name, cases[0].fields), 1, 0.75)
        if typos:
            fix = f"did you mean --expected {typos[0]}?"
            raise InputError(f"{cases[0].place}: no column 'expected'; {fix}")
        yield "There is no column of answers, so json checks only that a reply parses."
    if marking.uses("json") and marking.lists is None:
        answers = (expected_in(case, marking.expected, variants[0].json_key) for case in cases)
        if any(len(listed_items(answer) or []) > 1 for answer in answers):
            yield "A list of answers is read as any one of them. To need all, add --lists all."
