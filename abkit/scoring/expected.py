"""The expected answers, and the built-in scorers that compare a reply's answer with one of them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product, repeat
from typing import Any, cast

from abkit.base.console import note
from abkit.base.errors import InputError, extra
from abkit.base.records import as_json, dig, json_field, parse_json, unpacked
from abkit.base.text import as_text, find_name, fold, is_blank, one_line, plain_name
from abkit.inputs.cases import Case, Check
from abkit.inputs.variants import Variant
from abkit.running.spec import WITH_ANSWERS, Marking
from abkit.scoring.words import bare, may_hold, named, words_of

ANY_JSON = object()  # Stands in for the answer where a case file gives none.
QUOTED_ITEM = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
PYTHON_LIST = re.compile(rf"\s*\[\s*(?:(?:{QUOTED_ITEM})[,\s]*)+\]\s*")
MOST_LABELS = 100
NO_KEY = "if there are none, rate the replies that differ with --score people"


def exact(answer: str, expected: Any) -> float:
    wanted = as_text(expected)  # Folding is slow, and never shortens a text twelvefold.
    return float(len(answer.strip()) <= 12 * len(wanted) and fold(answer) == fold(wanted))


def loose(answer: str, expected: Any) -> float:
    wanted = as_text(expected)
    return float(len(answer) < 2 * len(wanted) + 40 and bare(answer) == bare(wanted))


def contains(answer: str, expected: Any) -> float:
    wanted = as_text(expected).strip()
    found = may_hold(answer, wanted) and wanted in named(answer, (wanted,))
    return float(found or exact(answer, wanted))


def number(answer: str, expected: Any) -> float | None:
    from abkit.scoring.numerals import number_given, only_number, same_number

    given = number_given(answer)
    return None if given is None else float(same_number(given, only_number(as_text(expected))))


def regex(answer: str, expected: Any) -> float:
    return float(re.search(as_text(expected), answer) is not None)


def same_value(given: Any, wanted: Any, text: Callable[[str], str] = str) -> bool:
    if isinstance(given, dict) and isinstance(wanted, dict):
        same_keys = given.keys() == wanted.keys()
        return same_keys and all(same_value(given[key], wanted[key], text) for key in wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(same_value, given, wanted, repeat(text)))
    if isinstance(given, str) and isinstance(wanted, str):
        return text(given) == text(wanted)
    # In Python True == 1; in JSON it is not.
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def same_json(answer: str, expected: Any) -> float | None:
    try:
        given = parse_json(answer)
    except ValueError:
        return None
    with suppress(ValueError):  # A cell of a table holds its JSON as text.
        if isinstance(expected, str) and same_value(given, parse_json(expected)):
            return 1.0
    return float(expected is ANY_JSON or same_value(given, expected))


def f1(answer: str, expected: Any) -> float:
    given, wanted = Counter(words_of(answer)), Counter(words_of(as_text(expected)))
    if not wanted:
        return exact(answer, expected)
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


SCORERS: dict[str, Callable[[str, Any], float | None]] = {
    "exact": exact,
    "loose": loose,
    "contains": contains,
    "number": number,
    "regex": regex,
    "json": same_json,
    "f1": f1,
}


def accepted_answers(expected: Any, scorer: str = "") -> list[Any]:
    """A JSON list means any of its items. Compared whole, the list itself counts too."""
    # As a pattern, [12] is a set of characters and no list.
    is_pattern = scorer == "regex" and not as_text(expected).lstrip().startswith('["')
    listed = expected if is_pattern else unpacked(expected)
    if isinstance(listed, str) and not is_pattern and PYTHON_LIST.fullmatch(listed):
        import ast  # As pandas and NumPy save a list.

        with suppress(SyntaxError, ValueError):
            listed = list(map(ast.literal_eval, re.findall(QUOTED_ITEM, listed)))
    if is_pattern or not isinstance(listed, list):
        return [expected]
    return [*listed, expected] if scorer == "json" or (scorer == "exact" and listed) else listed


def answer_fault(expected: Any, scorer: str) -> str | None:
    """Why a scorer cannot use this expected answer, if it cannot."""
    if expected is ANY_JSON:
        return None
    if scorer in ("json", "fields") and re.match(r"\s*[\[{][\[{\s]*'", as_text(expected)):
        return "is written as Python prints it; save it as JSON, with double quotes"
    if scorer == "fields":
        is_object = isinstance(value := unpacked(expected), dict) and value
        return None if is_object else 'is not a JSON object; write it as {"city": "Oslo"}'
    if scorer == "tools":
        return cast(str | None, extra("tools", "--score tools").call_fault(expected))
    for answer in accepted_answers(expected, scorer) or [""]:
        text = as_text(answer)
        if not text.strip() or (answer is None and scorer != "json"):
            return "is blank; fill it in or remove the row"
        if scorer == "number" and not number(text, text):
            return "is not one number; write it as in 1234.5 or 3/4, or choose another --score"
        if scorer == "regex" and (fault := pattern_fault(text)):
            return f"{fault}; correct it"
    return None


def pattern_fault(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"is not a regular expression ({error})"
    return None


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


def check_answer(column: str, key: str | None, scorer: str, excused: bool, case: Case) -> None:
    if (expected := expected_in(case, column, key, scorer)) is None:
        case.need(column, f"name the column of answers with --expected, or {NO_KEY}")
    if fault := answer_fault(expected, scorer):
        problem = f"{case.place}: the expected answer {one_line(as_text(expected), 40)!r} {fault}"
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
    # Stars are labels; sums have other numbers in their working.
    if any(label[-1:].isdigit() and not label[0].isalpha() for label in labels):
        most = min(6, len(cases) // 2)
    short = all(0 < len(label) <= 60 and label[0] != "{" for label in labels)
    return sorted(labels.values()) if short and 1 < len(labels) <= most else None


def lookalike_answers(cases: list[Case], column: str, key: str | None) -> Iterator[str]:
    """A rare spelling of a common answer is a typo, and no reply will match it."""
    answers = [fold("".join(answers_of(expected_in(case, column, key))[:1])) for case in cases]
    times, usual = Counter(a for a in answers if 0 < len(a) <= 60), dict[str, str]()
    for odd in [a for a, _ in times.most_common() if usual.setdefault(bare(a), a) != a][:3]:
        both = f"The answers {odd!r} ({cases[answers.index(odd)].place}) and {usual[bare(odd)]!r}"
        yield f"{both} differ only in punctuation or width. If they are one, spell them alike."


def answer_checks(marking: Marking, variants: list[Variant], accepted: Any = None) -> list[Check]:
    """These find every unusable expected answer before a call is paid for.

    `accepted` is the header of a log. Release 1.0 took answers such as y/4, and its logs must open.
    """
    keys = dict.fromkeys(variant.json_key for variant in variants)
    needs = [(marking.expected, key, name) for _, name in marking.blend for key in keys]
    for check, variant in product(marking.checks.values(), variants):
        key = marking.reading(check, variant)[1]
        needs.append((check.expected or marking.expected, key, check.score))
    logged = [dig(accepted, "scoring", key) for key in ("blend", "expected")]
    is_same = logged == as_json([marking.blend, marking.expected])
    excused = ("number", "json") if is_same and dig(accepted, "version") == "1.0.0" else ()
    needs = [need for need in dict.fromkeys(needs) if need[2] in WITH_ANSWERS]
    return [partial(check_answer, *need, need[2] in excused) for need in needs]


def with_labels(marking: Marking, cases: list[Case], variants: list[Variant]) -> Marking:
    key = next((variant.json_key for variant in variants if variant.json_key), None)
    wanted = any(name in ("exact", "loose", "contains") for _, name in marking.blend)
    return replace(marking, labels=few_labels(cases, marking.expected, key)) if wanted else marking


def answer_warnings(marking: Marking, cases: list[Case], variants: list[Variant]) -> Iterator[str]:
    if marking.uses("json") and expected_in(cases[0], marking.expected, None, "json") is ANY_JSON:
        from difflib import get_close_matches

        for typo in get_close_matches("expected", map(plain_name, cases[0].fields), 1, 0.75):
            fix = f"did you mean --expected {typo}?"
            raise InputError(f"{cases[0].place}: no column 'expected'; {fix}")
        yield "There is no column of answers, so json checks only that a reply parses."
    if marking.uses("exact"):
        yield from lookalike_answers(cases, marking.expected, variants[0].json_key)
