"""The expected answers of a case file: finding, checking and describing them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from abkit.base.console import note
from abkit.base.errors import InputError
from abkit.base.records import json_field, unpacked
from abkit.base.text import as_text, find_name, fold, is_blank, one_line
from abkit.inputs.cases import Case
from abkit.scoring.matching import ANY_JSON, accepted_answers, answer_fault
from abkit.scoring.words import bare

MOST_LABELS = 100
NO_KEY = "if there are none, rate the replies that differ with --score people"


def expected_in(case: Case, column: str, key: str | None, scorer: str = "") -> Any:
    """Where only one field of a reply is scored, an answer that is an object gives that field."""
    if scorer == "json" and column == "expected" and find_name(case.fields, column) is None:
        return ANY_JSON
    expected = case.get(column)
    if key and isinstance(whole := unpacked(expected), dict):
        with suppress(KeyError):
            field = json_field(whole, key)
            return "null" if field is None else field
    return expected


def check_answer(case: Case, column: str, key: str | None, scorer: str, excused: bool) -> None:
    if (expected := expected_in(case, column, key, scorer)) is None:
        case.need(column, f"name the column of answers with --expected, or {NO_KEY}")
    if fault := answer_fault(expected, scorer):
        shown = one_line(as_text(expected), 40)
        problem = f"{case.place}: the expected answer {shown!r} {fault}"
        if not excused or is_blank(expected):
            raise InputError(problem)
        note(f"Warning: {problem}. No reply passes it.")


def answers_of(expected: Any) -> list[str]:
    return [] if is_blank(expected) else [as_text(a).strip() for a in accepted_answers(expected)]


def few_labels(cases: list[Case], column: str, key: str | None) -> list[str] | None:
    """The distinct answers, if there are few enough for each to be a rival of the others."""
    labels: dict[str, str] = {}
    for case in cases:
        for answer in answers_of(expected_in(case, column, key)):
            labels.setdefault(fold(answer), answer)
        if len(labels) > MOST_LABELS:
            return None
    most = max(5, len(cases) // 2)
    if any(label[-1:].isdigit() and not label[0].isalpha() for label in labels):
        most = min(
            6, len(cases) // 2
        )  # Stars are labels; sums have other numbers in their working.
    short = all(0 < len(label) <= 60 and label[0] != "{" for label in labels)
    return sorted(labels.values()) if short and 1 < len(labels) <= most else None


def lookalike_answers(cases: list[Case], column: str, key: str | None) -> Iterator[str]:
    """A rare spelling of a common answer is a typo, and no reply will match it."""
    answers = ((a, case) for case in cases for a in answers_of(expected_in(case, column, key))[:1])
    first: dict[str, Case] = {}
    times = Counter(
        fold(a) for a, case in answers if len(a) <= 60 and first.setdefault(fold(a), case)
    )
    usual: dict[str, str] = {}
    odd = [a for a, _ in times.most_common() if usual.setdefault(bare(a), a) != a]
    for answer in odd[:3]:
        yield (
            f"The answers {answer!r} ({first[answer].place}) and {usual[bare(answer)]!r} differ "
            "only in punctuation or width. If they are one answer, spell them alike."
        )
