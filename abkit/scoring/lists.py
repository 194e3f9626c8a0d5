"""An expected answer that is a list: alternatives, or items that are all needed."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from abkit.inputs.cells import cell_value
from abkit.jsondata import unpacked
from abkit.scoring.answer import AnswerKey, read_reply
from abkit.scoring.compare import COMPARERS, final_labels, overlap
from abkit.scoring.find import final_answer, find_answers, last_json
from abkit.scoring.mentions import labels_given
from abkit.scoring.vocabulary import in_any_language
from abkit.scoring.words import any_phrase, bare
from abkit.text import as_text, fold

AND = any_phrase(in_any_language(lambda language: language.and_words))
COMMA = r",(?!\d{3}\b)|[\uff0c\u3001\u060c|]"
# From the strongest to the weakest, so that "Paris, France; Rome, Italy" is two items.
SEPARATORS = [r"[\r\n]", "[;\uff1b]", COMMA, f"(?:^| ){AND} |&"]
BULLET = re.compile(r"^\s*(?:[-*\u2022]|\d\d?[.)])\s+")
NOTHING = in_any_language(lambda language: language.nothing)
LONGEST_ITEM = 500  # Characters.


def listed_items(expected: Any, scorer: str = "") -> list[Any] | None:
    """The items of an answer that is a list, or None if it is no list."""
    if scorer == "regex" and isinstance(expected, str) and not expected.lstrip().startswith('["'):
        return None  # As a pattern, [12] is a set of characters.
    value = cell_value(expected)
    return value if isinstance(value, list) else None


def alternatives(expected: Any, scorer: str = "") -> list[Any]:
    """The answers of which a reply may give any. Where JSON is compared, the whole list is one."""
    items = listed_items(expected, scorer)
    if items is None:
        return [expected]
    if scorer in ("exact", "json", "answer") or not items:
        return [*items, expected]
    return items


def needed_items(expected: Any, scorer: str = "") -> list[Any]:
    """The items under --lists all. A cell such as "red, blue" is a list too."""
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
    """A reply as a list. What is `known`, in its bare form, is never split further.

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
    """Items with only spaces between them, or with nothing, as the letters of "AC" have."""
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
    """The items that this scorer reads in a reply."""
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
    """For each label, whether the reply was right to give it or to leave it out."""
    if not answer:
        return dict.fromkeys(labels, 0.0)
    given, due = labels_named(scorer, answer, labels), bare_forms(wanted)
    return {label: float((bare(label) in given) == (bare(label) in due)) for label in labels}


def item_form(item: Any) -> str:
    return bare(as_text(item)[:LONGEST_ITEM])


def bare_forms(items: Collection[Any]) -> set[str]:
    return set(map(item_form, items))


def pair_off(scorer: str, given: list[Any], wanted: list[Any]) -> bool:
    """Whether each item that is given passes for a different one that is wanted."""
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
