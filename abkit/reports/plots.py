"""Intervals and charts as SVG. They use percentages, so that they stretch and stay legible."""

import math
from collections.abc import Iterator
from itertools import pairwise

from abkit.reports.document import Appendix, Chart, Intervals
from abkit.reports.markup import escape
from abkit.reports.phrases import TONES
from abkit.stats import is_known

Spot = tuple[float, float]
DASHES = ("none", "9 5", "2 5", "12 4 2 4", "5 3")
SHAPES = ['<circle r="4"/>', '<rect x="-4" y="-4" width="8" height="8"/>']
SHAPES += ['<path d="M0-5 5 4H-5z"/>', '<path d="M0-6 6 0 0 6-6 0z"/>']


def line(kind: str, x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line class="{kind}" x1="{x1:.2%}" y1="{y1:.2%}" x2="{x2:.2%}" y2="{y2:.2%}"/>'


def dot(x: float, y: float, shape: str = SHAPES[0]) -> str:
    return f'<svg class="dot" x="{x:.2%}" y="{y:.2%}">{shape}</svg>'


def label(text: str, x: float, y: float, shift: str = 'dy="16" text-anchor="middle"') -> str:
    return f'<text x="{x:.2%}" y="{y:.2%}" {shift}>{escape(text)}</text>'


def intervals_html(intervals: Intervals) -> Iterator[str]:
    margin = intervals.margin
    start, end = (0.0, 1.0) if margin is None else (-intervals.reach, intervals.reach)

    def x(value: float) -> float:
        return (value - start) / (end - start)

    ticks = [start + (end - start) * i / 4 for i in range(5)]
    backdrop = "".join(line("grid", x(tick), 0, x(tick), 1) for tick in ticks)
    caption = "Rates in percent, with Wilson intervals."
    if margin is not None:
        caption = f"Differences in points. The band is the margin of {margin * 100:g} points."
        span = f'x="{x(-margin):.2%}" width="{margin / end:.2%}"'
        backdrop += f'<rect class="band" {span} height="100%"/>' + line("zero", 0.5, 0, 0.5, 1)
    yield '<figure><div class="plot">'
    for bar in intervals.bars:
        band = f'<rect class="band" y="20%" height="60%" width="{bar.value:.2%}"/>'
        figures = f"{bar.value * 100:.1f}, from {bar.low * 100:.1f} to {bar.high * 100:.1f}"
        tone = TONES.get(bar.verdict, "")
        yield f'<span>{escape(bar.label)}</span><svg height="34" class="{tone}"'
        yield f' role="img"><title>{escape(bar.label)}: {figures}</title>{backdrop}'
        yield band if margin is None else ""
        yield f"{line('mark', x(bar.low), 0.5, x(bar.high), 0.5)}{dot(x(bar.value), 0.5)}</svg>"
    scale = "".join(label(f"{round(tick * 100, 1) + 0:g}", x(tick), 0) for tick in ticks)
    yield f'<span></span><svg height="24">{scale}</svg></div>'
    yield f"<figcaption>{caption}</figcaption></figure>"


def chart_html(chart: Chart) -> str:
    """Lines, or if each series is one point, just the points."""
    xs = sorted({x for _, points in chart.series for x, _ in points})
    is_joined = any(len(points) > 1 for _, points in chart.series)
    widest, is_sparse = xs[-1] or 1.0, len(xs) <= 6
    if not is_joined:  # Round the axis up, so that no point sits on its edge.
        unit = 10 ** math.floor(math.log10(widest))
        widest = (widest // unit + 1) * unit
    ticks = xs if is_joined and is_sparse else [0, widest / 2, widest]
    marks, keys = list(axes(ticks, widest, chart.x_label)), []
    for number, (name, points) in enumerate(chart.series):
        spots = [(x / widest, 1 - y) for x, y in points]
        dotted = spots if is_sparse or not is_joined else spots[-1:]
        marks.append(series_html(number, name, spots, dotted))
        keys.append(key_html(number, name, is_joined))
    plot = f'<div class="chart"><svg height="200" role="img">{"".join(marks)}</svg></div>'
    heading = f"<h2>{escape(chart.title)}</h2><figure><small>{escape(chart.y_label)}</small>"
    return f"{heading}{plot}{''.join(keys)}</figure>"


def axes(ticks: list[float], widest: float, title: str) -> Iterator[str]:
    for height in (0, 0.25, 0.5, 0.75, 1):
        yield line("grid", 0, height, 1, height)
        yield label(f"{1 - height:.0%}", 0, height, 'dx="-8" dy="4" text-anchor="end"')
    for tick in ticks:
        yield label(f"{tick:.4g}", tick / widest, 1)
    yield label(title, 0.5, 1, 'dy="34" text-anchor="middle"')


def look_of(number: int) -> str:
    """Colour, dashes and shape all differ, for print and for colour-blind readers."""
    dashes = DASHES[number % len(DASHES)]
    return f'style="--tone: hsl({215 + number * 137} 65% 45%)" stroke-dasharray="{dashes}"'


def series_html(number: int, name: str, spots: list[Spot], dotted: list[Spot]) -> str:
    path = [line("mark", *start, *end) for start, end in pairwise(spots)]
    path += [dot(*spot, SHAPES[number % len(SHAPES)]) for spot in dotted]
    return f"<g {look_of(number)}><title>{escape(name)}</title>{''.join(path)}</g>"


def key_html(number: int, name: str, is_joined: bool) -> str:
    sample = line("mark", 0, 0.5, 1, 0.5) if is_joined else ""
    sample += dot(0.5, 0.5, SHAPES[number % len(SHAPES)])
    drawn = f'<svg height="12" {look_of(number)}>{sample}</svg>'
    return f'<span class="key">{drawn} {escape(name)}</span>'


def costs_html(block: Appendix) -> str:
    """Tokens stand in where there is no price."""
    costs = [outlay.cost for outlay in block.spent]
    tokens = [outlay.tokens for outlay in block.spent]
    for amounts, unit, scale in (
        (costs, "cost of 1,000 calls", 1000),
        (tokens, "tokens a call", 1),
    ):
        series = []
        for one, amount in zip(block.spent, amounts, strict=True):
            if amount is not None and is_known(one.mean) and one.replies:
                series.append((one.name, [(amount / one.replies * scale, one.mean)]))
        if len(series) == len(block.spent) > 1:
            return chart_html(Chart("Cost against quality", unit, block.quality, series))
    return ""
