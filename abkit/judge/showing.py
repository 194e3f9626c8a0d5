"""A pair of replies as a rater sees it, in a terminal or on a page."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from abkit.console import visible
from abkit.reports.markup import asset, document, escape
from abkit.text import one_line

CHOICES = {"1": 0, "2": 1, "t": None, "tie": None}


@dataclass(frozen=True)
class BlindPair:
    """The id and the order come from a secret in the log, so neither tells which side is which."""

    id: str
    task: Mapping[str, str]
    replies: tuple[str, str]
    keys: tuple[str, str]  # Of the replies, in the order in which they are shown.
    title: str  # Of its case.

    def chosen(self, choice: str) -> str | None:
        """The key of the better reply, or None for a tie."""
        side = CHOICES[choice]
        return None if side is None else self.keys[side]


def aligned(one: str, two: str) -> list[tuple[str, str]]:
    """Long replies that are much alike, as runs of words that are the same or not."""
    a, b = (re.findall(r"\w+\s*|\W\s*", text) for text in (one, two))
    is_long = 200 < len(one + two) // 2 < 50_000
    if not is_long or (matcher := SequenceMatcher(None, a, b)).ratio() < 0.5:
        return [(one, two)]
    return [("".join(a[i:j]), "".join(b[k:m])) for _, i, j, k, m in matcher.get_opcodes()]


def pair_text(pair: BlindPair, number: int, total: int) -> str:
    """For a terminal."""
    parts, runs = list(pair.task.items()), aligned(*pair.replies)
    places = [
        f"{runs[n - 1][0][-30:] if n else ''}[1: {one[:200]}] [2: {two[:200]}]"
        for n, (one, two) in enumerate(runs)
        if one != two
    ]
    if len(runs) > 1:
        more = [f"and {len(places) - 8} more"] if len(places) > 8 else []
        parts.append(("Where they differ", "\n".join([*map(one_line, places[:8]), *more])))
    parts += [("Reply 1", pair.replies[0]), ("Reply 2", pair.replies[1])]
    # The bar keeps a reply from passing itself off as one of our headings.
    quoted = (f"{name}:\n  | " + text.replace("\n", "\n  | ") for name, text in parts)
    return visible("\n\n".join([f"\n=== Pair {number} of {total} ===", *quoted])) + "\n\n"


def rating_page(pairs: Sequence[BlindPair], sample: str) -> Iterator[str]:
    """`sample` names the place in the browser where the choices are kept."""
    script = asset("abkit.judge", "rate.js")
    return document("Which reply is better?", page_body(pairs, sample), script)


def page_body(pairs: Sequence[BlindPair], sample: str) -> Iterator[str]:
    yield '<noscript><p class="warning">To rate, open this file with scripts on.</p></noscript>'
    yield f'<progress id="progress" max="{len(pairs)}" data-sample="{sample}"></progress>'
    yield '<p class="aside" role="status"><span id="count"></span> <b id="made"></b></p>'
    for pair in pairs:
        yield from pair_html(pair)
    yield '<p id="done" class="verdict good" hidden>That was the last. Download the ratings, '
    yield 'and send the file to whoever gave you this page.</p><div class="choices">'
    for number in (1, 2):
        yield f'<button data-choice="{number}">{number} is better</button>'
    yield '<button data-choice="t">Tie</button><button id="undo">Undo</button>'
    yield '<button id="download">Download</button>'
    yield '<div class="aside">Keys: 1, 2, T for a tie, U to undo.</div></div>'


def pair_html(pair: BlindPair) -> Iterator[str]:
    runs = aligned(*pair.replies)
    yield f'<article data-item="{pair.id}" hidden><dl>'
    for name, text in pair.task.items():
        yield f'<dt>{escape(name)}</dt><dd><pre dir="auto">\n{escape(text)}</pre></dd>'
    yield '</dl><div class="side">'
    for side in (0, 1):
        yield f'<div><b>Reply {side + 1}</b><pre dir="auto">\n{marked(runs, side)}</pre></div>'
    yield "</div></article>\n"


def marked(runs: list[tuple[str, str]], side: int) -> str:
    parts = []
    for run in runs:
        differs = run[0] != run[1] and len(runs) > 1
        parts.append(f"<mark>{escape(run[side])}</mark>" if differs else escape(run[side]))
    return "".join(parts)
