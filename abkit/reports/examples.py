"""A few cases for a report, with their texts narrowed to where they differ."""

import os
from collections.abc import Iterable

from abkit.analysis.examples import CaseView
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
    """Start texts that are too long to show whole just before the place where they differ."""
    if len(texts) < 2 or max(map(len, texts.values())) <= FITS:
        return texts
    *_, old, new = texts.values()
    pairs = [(old, new), *((texts[EXPECTED], reply) for reply in (old, new) if EXPECTED in texts)]
    starts = [os.path.commonprefix(pair) for pair in pairs if pair[0] != pair[1]]
    start = max(starts, key=len, default="")[:-15]
    if len(start) <= 3:
        return texts
    return {
        name: "..." + t[len(start) :] if t.startswith(start) else t for name, t in texts.items()
    }
