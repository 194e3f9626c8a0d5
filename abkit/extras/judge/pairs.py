"""A pair of replies as a rater sees it, in a terminal or on a page: no names, and no scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from abkit.base.console import visible
from abkit.base.seams import extra


@dataclass(frozen=True)
class Pair:
    """The id and the order come from a secret in the log, so neither tells which side is which."""

    id: str
    task: Mapping[str, str]
    replies: tuple[str, str]


def pair_text(pair: Pair, number: int, total: int) -> str:
    parts = [*pair.task.items(), ("Reply 1", pair.replies[0]), ("Reply 2", pair.replies[1])]
    # The bar keeps a reply from passing itself off as one of our headings.
    quoted = (f"{name}:\n  | " + text.replace("\n", "\n  | ") for name, text in parts)
    return visible("\n\n".join([f"\n=== Pair {number} of {total} ===", *quoted])) + "\n\n"


def rating_page(pairs: Sequence[Pair], sample: str) -> Iterator[str]:
    markup = extra("pages.markup", "--page")
    escape = markup.escape

    def body() -> Iterator[str]:
        yield f'<progress id="progress" max="{len(pairs)}" data-sample="{sample}"></progress>'
        yield '<p id="count" class="aside" role="status"></p>'
        for pair in pairs:
            task = (
                f'<dt>{escape(k)}</dt><dd><pre dir="auto">\n{escape(v)}</pre></dd>'
                for k, v in pair.task.items()
            )
            sides = (
                f'<div><b>Reply {side}</b><pre dir="auto">\n{escape(text)}</pre></div>'
                for side, text in enumerate(pair.replies, 1)
            )
            yield f'<article data-item="{pair.id}" hidden><dl>{"".join(task)}</dl>'
            yield f'<div class="side">{"".join(sides)}</div></article>\n'
        yield (
            '<p id="done" class="verdict good" hidden>That was the last. Download the ratings, and '
            'send the file to whoever gave you this page.</p><div class="choices">'
            '<button data-choice="1">1 is better</button><button data-choice="2">2 is '
            "better</button>"
            '<button data-choice="t">Tie</button><button id="undo">Undo</button>'
            '<button id="download">Download</button>'
            '<div class="aside">Keys: 1, 2, T for a tie, U to undo.</div></div>'
        )

    yield from markup.document(
        "Which reply is better?", body(), markup.asset(__package__, "rate.js")
    )
