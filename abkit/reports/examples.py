"""A few cases for a report, with their texts narrowed to where they differ."""

import json
import os
from collections.abc import Iterable

from abkit.analysis.examples import CaseView
from abkit.jsondata import unpacked
from abkit.reports.document import Examples
from abkit.text import as_text, is_blank, one_line

FITS = 54  # Characters that can be shown whole.
EXPECTED = "expected "  # With the space, no variant has this name.
Texts = dict[str, str]  # Each by its label.


def example_cases(heading: str, examples: Iterable[CaseView]) -> Examples:
    """Each with its answer, and one reply of each variant."""
    items = []
    for view in examples:
        texts = {} if is_blank(view.expected) else {EXPECTED: as_text(view.expected)}
        texts |= {name: replies[0].text for name, replies in view.replies.items()}
        shown = []
        for name, text in told_apart(texts).items():
            score = view.replies[name][0].score if name in view.replies else None
            is_plain = score in (0, 1, None) and text
            shown.append((name.strip(), text if is_plain else f"({score or 0:.2f}) {text}"))
            if score == 0 and (read := view.replies[name][0].read):
                shown.append(("", read_and_expected(read, view.expected)))
        items.append((f"[{view.case.title}] {view.input}", shown))
    return Examples(heading, items)


def read_and_expected(read: str, expected: object) -> str:
    found = f"read {one_line(read, 24)}"
    return found if is_blank(expected) else f"{found}, expected {one_line(as_text(expected), 24)}"


def told_apart(texts: Texts) -> Texts:
    """Texts that are too long to show whole, narrowed to where the last two differ."""
    if len(texts) < 2 or max(map(len, texts.values())) <= FITS:
        return texts
    return differing_field(texts) or from_first_difference(texts)


def from_first_difference(texts: Texts) -> Texts:
    """Where a reply is nearly the answer, that is the difference to see."""
    *_, old, new = texts.values()
    pairs = [(old, new), *((texts[EXPECTED], reply) for reply in (old, new) if EXPECTED in texts)]
    starts = [os.path.commonprefix(pair) for pair in pairs if pair[0] != pair[1]]
    start = max(starts, key=len, default="")[:-15]
    if len(start) <= 3:
        return texts
    return {
        name: "..." + t[len(start) :] if t.startswith(start) else t for name, t in texts.items()
    }


def differing_field(texts: Texts) -> Texts | None:
    """None unless the last two are JSON. A field that all the texts have comes first."""
    flat = {name: leaves(unpacked(text)) for name, text in texts.items()}
    *_, old, new = flat.values()
    paths = [path for path in old | new if old.get(path) != new.get(path)]
    if not paths or "" in old | new:
        return None
    path = min(paths, key=lambda path: sum(path not in fields for fields in flat.values()))
    more = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
    narrowed = dict(texts)
    for name, fields in flat.items():
        if "" not in fields:
            narrowed[name] = f"{path} = {fields.get(path, '(absent)')}{more}"
    return narrowed


def leaves(value: object, path: str = "") -> Texts:
    found: Texts = {}
    if isinstance(value, dict):
        for key, inner in value.items():
            found |= leaves(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            found |= leaves(inner, f"{path}[{number}]")
    return found or {path.lstrip("."): json.dumps(value, ensure_ascii=False)}
