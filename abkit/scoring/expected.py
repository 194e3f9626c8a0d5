"""Check the expected answers, and work out whether they are labels, lists or alternatives."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from abkit import VERSION
from abkit.console import note, shell_words
from abkit.errors import InputError, MissingColumn
from abkit.inputs.cases import Case, Check
from abkit.inputs.options import WITH_ANSWERS, Marking
from abkit.inputs.tables import cell_value
from abkit.inputs.variants import Variant, columns_used
from abkit.jsondata import Json, children, dig, json_field, unpacked
from abkit.scoring.compare import ANY_JSON, COMPARERS, AnswerKey, final_labels, overlap, read_reply
from abkit.scoring.find import final_answer, find_answers, last_json, pattern_fault
from abkit.scoring.numbers import quantity_expected
from abkit.scoring.vocabulary import in_any_language
from abkit.scoring.words import any_phrase, bare, labels_given
from abkit.text import as_text, find_name, fold, is_blank, listing, one_line, plain_name

AND = any_phrase(in_any_language(lambda language: language.and_words))
COMMA = r",(?!\d{3}\b)|[\uff0c\u3001\u060c|]"
# From the strongest to the weakest, so that "Paris, France; Rome, Italy" is two items.
SEPARATORS = [r"[\r\n]", "[;\uff1b]", COMMA, f"(?:^| ){AND} |&"]
BULLET = re.compile(r"^\s*(?:[-*\u2022]|\d\d?[.)])\s+")
NOTHING = in_any_language(lambda language: language.nothing)
LONGEST_ITEM = 500  # Characters.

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


def listed_items(expected: Any, scorer: str = "") -> list[Any] | None:
    """Return the items of an answer that is a list, or None if it is no list."""
    if scorer == "regex" and isinstance(expected, str) and not expected.lstrip().startswith('["'):
        return None  # As a pattern, [12] is a set of characters.
    value = cell_value(expected)
    return value if isinstance(value, list) else None


def alternatives(expected: Any, scorer: str = "") -> list[Any]:
    """Return the answers of which a reply may give any.

    Where JSON is compared, the whole list is one.
    """
    items = listed_items(expected, scorer)
    if items is None:
        return [expected]
    if scorer in ("exact", "json", "answer") or not items:
        return [*items, expected]
    return items


def needed_items(expected: Any, scorer: str = "") -> list[Any]:
    """Return the items under --lists all. A cell such as "red, blue" is a list too."""
    items = listed_items(expected, scorer)
    if items is not None:
        return items
    if scorer == "regex" or not isinstance(cell_value(expected), str):
        return [expected]
    return [item.strip() for item in re.split(f"[;\n]|{COMMA}", expected) if item.strip()]


def are_tags(cells: Iterable[Any]) -> bool:
    """Say whether cells such as "api, bug" are lists, which shows in items that recur."""
    texts = {cell for cell in cells if isinstance(cell, str) and listed_items(cell) is None}
    lists = [set(map(fold, map(as_text, needed_items(text)))) for text in texts]
    times = Counter(item for items in lists for item in items)
    recurring = [times[item] > 1 for items in lists if len(items) > 1 for item in items]
    return sum(recurring) > 0.75 * len(recurring)


def gives_every_item(answer: str, expected: Any) -> bool:
    """Say whether a reply is a list of just the items of an answer that has several."""
    wanted = bare_forms(listed_items(expected) or [])
    return len(wanted) > 1 and bare_forms(items_for("answer", answer, wanted)) == wanted


def items_given(answer: str, known: Collection[str]) -> list[Any]:
    """Return a reply as a list. What is `known`, in its bare form, is never split further.

    >>> items_given("jazz, rock and roll", {"rock and roll"})
    ['jazz', 'rock and roll']
    """
    value = cell_value(answer) if len(answer) < 100 * LONGEST_ITEM else unpacked(answer)
    if isinstance(value, list):
        return value
    if is_among(answer, NOTHING) and not is_among(answer, known):
        return []
    pieces = [answer]
    for separator in SEPARATORS:
        pieces = [part for piece in pieces for part in split(piece, separator, known)]
    return [item for piece in pieces for item in run_together(piece, known)]


def is_among(text: str, known: Collection[str]) -> bool:
    return len(text) <= LONGEST_ITEM and bare(text) in known


def split(piece: str, separator: str, known: Collection[str]) -> list[str]:
    parts = [piece] if is_among(piece, known) else re.split(separator, piece)
    return [BULLET.sub("", part).strip() for part in parts if part.strip()]


def run_together(piece: str, known: Collection[str]) -> list[str]:
    """Split items that have only spaces between them, or nothing, as in "AC"."""
    if not is_among(piece, known):
        for parts in (piece.split(), list(piece.rstrip("."))):
            if parts and all(is_among(part, known) for part in parts):
                return parts
    return [piece]


def all_items(scorer: str, answer: str, wanted: list[Any], labels: tuple[str, ...]) -> float:
    """Score a reply that has to give every item, in any order."""
    if not answer.strip():
        return 0.0
    if scorer in ("contains", "answer") and labels and wanted:
        return float(labels_named(scorer, answer, labels) == bare_forms(wanted))
    if scorer in ("contains", "regex") and wanted:
        return float(all(COMPARERS[scorer](answer, item) for item in wanted))
    given = items_for(scorer, answer, bare_forms([*wanted, *labels]))
    if scorer == "f1" and (given or wanted):
        return overlap(list(map(item_form, given)), list(map(item_form, wanted)))
    return float(pair_off(scorer, given, wanted))


def items_for(scorer: str, answer: str, known: Collection[str]) -> list[Any]:
    """Return the items that this scorer reads in a reply."""
    if scorer == "json":
        value = unpacked(answer)
        return value if isinstance(value, list) else [value]
    if scorer in ("answer", "number"):
        final = find_answers(answer, lambda text: False)[-1]
        listed = last_json(final.text, "[")
        if listed is not None:
            return list(listed)
        answer = final.text.partition("\n\n")[0] if final.is_marked else answer
    return items_given(answer, known)


def labels_named(scorer: str, answer: str, labels: tuple[str, ...]) -> set[str]:
    """Return the labels that a reply gives, in their bare form."""
    known = bare_forms(labels)
    listed = bare_forms(items_for(scorer, answer, known))
    # In a plain list an unknown item is a wrong one. In a sentence it is just the sentence.
    is_prose = any(len(item.split()) > 2 or labels_given(item, labels) for item in listed - known)
    if scorer != "contains" and not (scorer == "answer" and is_prose):
        return listed
    final = final_answer(answer)
    paragraph = final.text.partition("\n\n")[0] if final.is_marked else answer
    return bare_forms(labels_given(paragraph, labels) or final_labels(final, labels))


def label_checks(
    scorer: str, answer: str | None, wanted: list[Any], labels: tuple[str, ...]
) -> dict[str, float]:
    """Say for each label whether the reply was right to give it or to leave it out."""
    if not answer:
        return dict.fromkeys(labels, 0.0)
    given, due = labels_named(scorer, answer, labels), bare_forms(wanted)
    return {label: float((bare(label) in given) == (bare(label) in due)) for label in labels}


def item_form(item: Any) -> str:
    return bare(as_text(item)[:LONGEST_ITEM])


def bare_forms(items: Collection[Any]) -> set[str]:
    return set(map(item_form, items))


def pair_off(scorer: str, given: list[Any], wanted: list[Any]) -> bool:
    """Say whether each item that is given passes for a different one that is wanted."""
    if len(given) != len(wanted):
        return False
    left = list(wanted)
    for item in given:
        text = as_text([item])[1:-1] if scorer == "json" else as_text(item)
        match = next((n for n, one in enumerate(left) if item_passes(scorer, text, one)), None)
        if match is None:
            return False
        del left[match]
    return True


def item_passes(scorer: str, text: str, wanted: Any) -> bool:
    if scorer == "answer":
        return read_reply(text, [wanted], AnswerKey()).is_right
    return bool(COMPARERS[scorer](text, wanted))


def expected_in(case: Case, column: str, key: str | None, scorer: str = "") -> Any:
    """Return a case's expected answer.

    Where only one field of a reply is scored, an answer that is an object gives that field.
    """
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
    """Return an answer as text, or each item of a list."""
    if is_blank(expected):
        return []
    items = listed_items(expected)
    return [as_text(item).strip() for item in ([expected] if items is None else items)]


def answer_fault(expected: Any, scorer: str, lists: str | None = None) -> str | None:
    """Say why a scorer cannot use this expected answer, and what to do, if it cannot."""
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
    """Return the checks that find every unusable expected answer before a call is paid for.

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
    """Refuse a case that has no answer, and suggest the columns that no prompt uses."""
    if expected_in(case, column, None, scorer) is not None or find_name(case.fields, column):
        return
    columns = case.without(["id"])
    longest = max(columns, key=lambda name: len(as_text(columns[name])), default="")
    unused = list(case.without(["id", *columns_used(variants, case)]))
    if not columns_used(variants, case) and longest in unused and not ANSWER_COLUMN.search(longest):
        unused.remove(longest)  # It is more likely the input.
    fix = "name the column of answers with --expected"
    if unused:
        likely = min(unused, key=lambda name: (not ANSWER_COLUMN.search(name), name == longest))
        fix = (
            f"the answers could be in {listing(unused)}: add {shell_words(['--expected', likely])}"
        )
    problem = f"{case.place}: no column {column!r} (the columns are {listing(case.fields)})"
    way_out = "if there are none, rate the replies that differ with --score people"
    raise MissingColumn(f"{problem}; {fix}, or {way_out}")


def few_labels(
    cases: list[Case], column: str, key: str | None, lists: str | None = None
) -> list[str] | None:
    """Return the distinct answers, if there are few enough for each to be a rival of the others."""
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
    """Return the marking with the cases' few labels, if one of its scorers reads labels."""
    reads_labels = any(scorer in LABEL_SCORERS for _, scorer in marking.blend)
    if not reads_labels and marking.lists != "all":
        return marking
    key = next((variant.json_key for variant in variants if variant.json_key), None)
    return replace(marking, labels=few_labels(cases, marking.expected, key, marking.lists))


def answer_warnings(marking: Marking, cases: list[Case], variants: list[Variant]) -> Iterator[str]:
    """Yield what is odd about the answers, and does not stop the run."""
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


CALL_KEYS = {"name", "arguments", "id", "type"}


SHAPES = '{"name": "f", "arguments": {...}}, a list of those, or [] for no call'


@dataclass(frozen=True)
class FunctionCall:
    """A call that a reply made, or should make."""

    name: str
    arguments: Json
    has_choices: bool = False  # Each argument is a list of values; "" means it may be left out.


def wanted_calls(expected: object) -> list[FunctionCall] | None:
    """Read an expected answer as tool calls, or return None if it has none of the shapes."""
    value = cell_value(expected)
    calls = [wanted_call(one) for one in (value if isinstance(value, list) else [value])]
    return None if None in calls else [call for call in calls if call]


def wanted_call(given: Any) -> FunctionCall | None:
    if isinstance(dig(given, "function"), dict) and "type" in given:
        given = given["function"]
    if isinstance(dig(given, "name"), str) and given.keys() <= CALL_KEYS:
        arguments = unpacked(given.get("arguments", {}))
        return FunctionCall(given["name"], arguments) if isinstance(arguments, dict) else None
    if not isinstance(given, dict) or len(given) != 1:
        return None
    ((name, choices),) = given.items()
    only_lists = all(isinstance(value, list) for value in children(choices))
    return (
        FunctionCall(name, choices, has_choices=True)
        if isinstance(choices, dict) and only_lists
        else None
    )


def call_fault(expected: object) -> str | None:
    """Say why this is no expected call, if it is none."""
    return f"is not a call; write {SHAPES}" if wanted_calls(expected) is None else None
