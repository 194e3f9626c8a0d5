"""Intervals and charts as SVG. They use percentages, so that they stretch and stay legible."""

from collections.abc import Iterator

from abkit.reports.document import Intervals
from abkit.reports.markup import escape
from abkit.reports.phrases import TONES, point_span, points


def intervals_html(intervals: Intervals) -> Iterator[str]:
    """Draw the intervals as SVG. It uses percentages, so that it stretches and stays legible."""
    margin, reach = intervals.margin, intervals.reach

    def x(value: float) -> str:
        return f"{(value + reach) / (2 * reach):.2%}"

    backdrop = (
        f'<rect class="band" x="{x(-margin)}" width="{margin / reach:.2%}" height="100%"/>'
        '<line class="zero" x1="50%" x2="50%" y2="100%"/>'
    )
    yield '<figure><div class="plot">'
    for bar in intervals.bars:
        name, tone = escape(bar.label), TONES.get(bar.verdict, "")
        yield (
            f'<span>{name}</span><svg height="34" class="{tone}" role="img"><title>{name}: '
            f"{points(bar.value)}, from {point_span(bar.low, bar.high)}</title>{backdrop}"
            f'<line class="mark" x1="{x(bar.low)}" x2="{x(bar.high)}" y1="50%" y2="50%"/>'
            f'<svg class="dot" x="{x(bar.value)}" y="50%"><circle r="4"/></svg></svg>'
        )
    yield '<span></span><svg height="24">'
    for tick in (-reach, -reach / 2, 0, reach / 2, reach):
        yield f'<text x="{x(tick)}" dy="16" text-anchor="middle">{tick * 100:g}</text>'
    caption = f"Differences in points. The band is the margin of {margin * 100:g} points."
    yield f"</svg></div><figcaption>{caption}</figcaption></figure>"
