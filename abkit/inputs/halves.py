"""Which cases ask the same thing, and the two fixed halves of a set of cases."""

from collections.abc import Sequence

from abkit.base.errors import InputError
from abkit.base.text import as_text, digest, fold, is_blank
from abkit.inputs.cases import Case, content_id, unit_of
from abkit.inputs.templates import conversation, unanswered


def originals_of(cases: list[Case], columns: Sequence[str]) -> list[Case]:
    """For each case, the first that asks the same: itself, unless it is a copy."""
    first: dict[str, Case] = {}
    return [first.setdefault(question(case, columns), case) if columns else case for case in cases]


def question(case: Case, columns: Sequence[str]) -> str:
    """What a case asks, without its letter case, spacing and closing marks."""
    values = (unanswered(conversation(value)) or value for value in map(case.get, columns))
    texts = (" ".join(fold(as_text(value)).split()) for value in values)
    return "\n".join(text.rstrip(".!?\u3002 ") for text in texts)


def half_of(
    cases: list[Case], half: str, unit: str | None, asked: list[str], answers: list[str]
) -> list[Case]:
    """The dev or the test cases. Users rely on these halves, so they must not change."""

    def own_mark(case: Case) -> str:
        # Correcting an answer must not move its case.
        known = content_id(case.without(answers)) if is_blank(case.get("id")) else case.get("id")
        return digest(["split", unit_of(case, unit) if unit else as_text(known).strip()])

    def leader(mark: str) -> str:
        while mark in follows:
            mark = follows[mark]
        return mark

    # Copies, and the units that they are in, all go where the least of their marks goes.
    marks, follows = {case.id: own_mark(case) for case in cases}, dict[str, str]()
    for case, first in zip(cases, originals_of(cases, asked), strict=True):
        least, other = sorted((leader(marks[case.id]), leader(marks[first.id])))
        follows |= {other: least} if least != other else {}
    kept = [case for case in cases if int(leader(marks[case.id]), 16) % 2 == (half == "test")]
    if not kept:
        raise InputError(f"the {half} half has none of the cases; add more, or drop --split")
    return kept
