"""The parts of a report as one HTML file that loads nothing."""

import base64
import difflib
import hashlib
import html
import math
import re
from collections.abc import Iterable, Iterator

from ab_console import visible
from ab_document import (
    VERDICT_TONES,
    Block,
    Cases,
    Chart,
    Intervals,
    Prompts,
    Table,
    Text,
    reach_of,
)
from ab_input import Json, as_text

__all__: list[str] = []

PAGE = 50  # Cases shown at a time; a browser lays out only these.
LONGEST_TEXT = 4000
FILTERS = ("all", "broken", "fixed", "failed", "errors")

STYLE = """
:root { color-scheme: light dark; --ink: #1d232b; --paper: #fff; --soft: #f2f4f7; --dim: #59636f;
  --line: #d3d9e0; --good: #16733c; --bad: #b4271f; --undecided: #8a5a00; --mark: #1f5fbf }
@media (prefers-color-scheme: dark) { :root { --ink: #e5e9ee; --paper: #13171c; --soft: #1e242c;
  --dim: #9ea9b5; --line: #39434f; --good: #5fd08a; --bad: #ff8d85; --undecided: #e8b74f;
  --mark: #7db1ff } }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 56rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
[hidden] { display: none !important }
h1, .aside, figcaption, small { font-size: .875rem; color: var(--dim) }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
.good { --tone: var(--good) } .bad { --tone: var(--bad) }
.undecided, .warning { --tone: var(--undecided) }
.verdict, .warning { border-left: 4px solid var(--tone); background: var(--soft);
  padding: .6rem 1rem }
.verdict { font-size: 1.2rem; font-weight: 600 }
.scroll { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; width: 100%; overflow-wrap: normal }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: left }
th { font-size: .875rem; color: var(--dim) }
.figure { text-align: right; font-variant-numeric: tabular-nums }
td.figure, .p { white-space: nowrap } td:first-child { min-width: 4.2em }
@media (max-width: 30rem) { table, th { font-size: .75rem } th, td { padding: .3rem .25rem } }
figure { margin: 1.5rem 0 }
svg { display: block; width: 100%; overflow: visible; font-size: 12px; fill: var(--dim) }
.plot { display: grid; grid-template-columns: fit-content(35%) 1fr; gap: 0 1.5rem;
  align-items: center; padding-right: 1.2rem }
.chart { padding: .8rem 1.5rem 2.8rem 2.6rem }
.grid { stroke: var(--line) } .zero { stroke: var(--ink) } .band { fill: var(--line); opacity: .6 }
.mark { stroke: var(--tone, var(--mark)); fill: var(--tone, var(--mark)); stroke-width: 3 }
.key { color: var(--tone); margin-right: 1rem; display: inline-block }
.side { display: grid; grid-template-columns: repeat(auto-fit, minmax(15rem, 1fr)); gap: .7rem }
pre { white-space: pre-wrap; background: var(--soft); padding: .6rem; margin: .2rem 0;
  font-size: .85rem; max-height: 22rem; overflow-y: auto; border-left: 3px solid var(--tone) }
ins { color: var(--good); font-weight: 700 } del { color: var(--bad) }
article { border-top: 1px solid var(--line); padding: .7rem 0 } article p { margin: 0 0 .3rem }
button, input { font: inherit; color: inherit; background: var(--soft); padding: .35rem .7rem;
  border: 1px solid var(--line); border-radius: .4rem; margin: 0 .3rem .5rem 0 }
[aria-pressed=true] { background: var(--ink); color: var(--paper) }
"""

SCRIPT = """
const cases = [...document.querySelectorAll("article")];
const buttons = [...document.querySelectorAll("[data-filter]")];
const [search, more, shown] = ["search", "more", "shown"].map(id => document.getElementById(id));
const page = Number(more.dataset.page);
const under = (item, filter) => filter === "all" || item.classList.contains(filter);
let filter = "all", limit = page;
function show() {
  const words = search.value.toLowerCase();
  let matches = 0;
  for (const item of cases) {
    const match = under(item, filter) && (!words || item.textContent.toLowerCase().includes(words));
    item.hidden = !match || ++matches > limit;
  }
  for (const button of buttons) button.ariaPressed = button.dataset.filter === filter;
  shown.textContent = `Showing ${Math.min(limit, matches)} of ${matches}`;
  more.hidden = matches <= limit;
}
for (const button of buttons) {
  button.append(` (${cases.filter(item => under(item, button.dataset.filter)).length})`);
  button.onclick = () => { filter = button.dataset.filter; limit = page; show(); };
}
search.oninput = () => { limit = page; show(); };
more.onclick = () => { limit += page; show(); };
show();
"""


def escape(text: str) -> str:
    return html.escape(visible(text))


def clipped(value: object) -> str:
    text = as_text(value)
    cut = len(text) - LONGEST_TEXT
    return escape(text if cut <= 0 else f"{text[:LONGEST_TEXT]} [{cut:,} more in the log]")


def table_html(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = ("" if i < table.words else ' class="figure"' for i in range(len(cells)))
        parts = (f"<{tag}{k}>{escape(cell)}</{tag}>" for k, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row("td", cells) for cells in table.rows)
    return f'<div class="scroll"><table>{row("th", table.header)}{body}</table></div>'


def line(kind: str, x1: float, y1: float, x2: float, y2: float) -> str:
    """Plots use percentages, so that they stretch to the page while their text stays legible."""
    return f'<line class="{kind}" x1="{x1:.2%}" y1="{y1:.2%}" x2="{x2:.2%}" y2="{y2:.2%}"/>'


def dot(x: float, y: float) -> str:
    return f'<circle class="mark" cx="{x:.2%}" cy="{y:.2%}" r="4"/>'


def label(text: str, x: float, y: float, shift: str = 'dy="16" text-anchor="middle"') -> str:
    return f'<text x="{x:.2%}" y="{y:.2%}" {shift}>{escape(text)}</text>'


def intervals_html(intervals: Intervals) -> str:
    margin, parts = intervals.margin, []
    start, end = (0.0, 1.0) if margin is None else (-reach_of(intervals), reach_of(intervals))

    def x(value: float) -> float:
        return (value - start) / (end - start)

    ticks = [start + (end - start) * i / 4 for i in range(5)]
    backdrop = "".join(line("grid", x(tick), 0, x(tick), 1) for tick in ticks)
    if margin is not None:
        span = f'x="{x(-margin):.2%}" width="{margin / end:.2%}"'
        backdrop += f'<rect class="band" {span} height="100%"/>' + line("zero", 0.5, 0, 0.5, 1)
    for name, row in intervals.rows:
        value, low, high = row["mean" if margin is None else "difference"], row["low"], row["high"]
        tone = {"better": "good", "worse": "bad"}.get(row.get("verdict", ""), "")
        bar = f'<rect class="band" y="20%" height="60%" width="{value:.2%}"/>' * (margin is None)
        title = escape(f"{name}: {value * 100:.1f}, from {low * 100:.1f} to {high * 100:.1f}")
        parts.append(
            f'<span>{escape(name)}</span><svg height="34" class="{tone}" role="img">'
            f"<title>{title}</title>{backdrop}{bar}"
            f"{line('mark', x(low), 0.5, x(high), 0.5)}{dot(x(value), 0.5)}</svg>"
        )
    scale = "".join(label(f"{round(tick * 100, 1) + 0:g}", x(tick), 0) for tick in ticks)
    caption = "Rates in percent, with Wilson intervals."
    if margin is not None:
        caption = f"Differences in points. The band is the margin of {margin * 100:g} points."
    return (
        f'<figure><div class="plot">{"".join(parts)}<span></span><svg height="24">{scale}</svg>'
        f"</div><figcaption>{caption}</figcaption></figure>"
    )


def chart_html(chart: Chart) -> str:
    xs = sorted({x for _, points in chart.series for x, _ in points})
    joined, marks, keys = any(len(points) > 1 for _, points in chart.series), [], []
    widest = xs[-1] or 1.0
    if not joined:  # Round the axis up, so that no point sits on its edge.
        unit = 10 ** math.floor(math.log10(widest))
        widest = (widest // unit + 1) * unit
    for tick in (0, 0.25, 0.5, 0.75, 1):
        shift = 'dx="-8" dy="4" text-anchor="end"'
        marks += [line("grid", 0, tick, 1, tick), label(f"{1 - tick:.0%}", 0, tick, shift)]
    marks += [label(f"{x:.3g}", x / widest, 1) for x in (xs if joined else (0, widest / 2, widest))]
    marks.append(label(chart.x_label, 0.5, 1, 'dy="34" text-anchor="middle"'))
    for number, (name, points) in enumerate(chart.series):
        tone = f'style="--tone: hsl({215 + number * 137} 65% 50%)"'
        spots = [(x / widest, 1 - y) for x, y in points]
        path = [line("mark", *a, *b) for a, b in zip(spots, spots[1:], strict=False)]
        path += [dot(*spot) for spot in spots]
        marks.append(f"<g {tone}><title>{escape(name)}</title>{''.join(path)}</g>")
        keys.append(f'<span class="key" {tone}>&#9679; {escape(name)}</span>')
    return (
        f"<h2>{escape(chart.title)}</h2><figure><small>{escape(chart.y_label)}</small><div class="
        f'"chart"><svg height="180" role="img">{"".join(marks)}</svg></div>{"".join(keys)}</figure>'
    )


def marked_changes(old: str, new: str) -> str:
    def marked(tag: str, words: list[str]) -> str:
        # A change of spacing alone would be invisible without a sign for it.
        text = escape("".join(words))
        shown = text if text.strip() else text.replace(" ", "&#183;").replace("\n", "&#182;\n")
        return f"<{tag}>{shown}</{tag}>" if text else ""

    before, after = (re.findall(r"\w+|\W", text) for text in (old, new))
    return "".join(
        escape("".join(after[c:d]))
        if change == "equal"
        else marked("del", before[a:b]) + marked("ins", after[c:d])
        for change, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes()
    )


def prompts_html(prompts: Prompts) -> str:
    first, original = prompts.texts[0]
    panes = "".join(
        f"<div><b>{escape(name)}</b><pre>\n{marked_changes(original, text)}</pre></div>"
        for name, text in prompts.texts
    )
    return (
        f'<h2>Prompts</h2><p class="aside">Changes from {escape(first)}: <ins>added</ins>, '
        f'<del>removed</del>.</p><div class="side">{panes}</div>'
    )


def case_html(filters: list[str], view: Json, hidden: bool) -> str:
    def reply_html(reply: Json) -> str:
        score = reply["score"]
        tone = "undecided" if score is None else {0: "bad", 1: "good"}.get(score, "")
        facts = "no score" if score is None else f"score {score:.3g}"
        facts += f", {reply['status'].replace('_', ' ')}" * (reply["status"] != "ok")
        text = clipped(reply["error"] or reply["text"])
        return f'<small>{escape(facts)}</small><pre class="{tone}" dir="auto">{text}</pre>'

    panes = "".join(
        f"<div><b>{escape(name)}</b> {''.join(map(reply_html, replies))}</div>"
        for name, replies in view["replies"].items()
    )
    facts = [escape(view["id"]), *filters[:1]]
    facts += [f"expected {clipped(view['expected'])}"] * (view["expected"] is not None)
    return (
        f'<article class="{" ".join(filters)}"{" hidden" * hidden}><small>'
        f"{' &#183; '.join(facts)}</small><p>{clipped(view['input'])}</p>"
        f'<div class="side">{panes}</div></article>\n'
    )


def cases_html(cases: Cases) -> Iterator[str]:
    yield (
        '<h2>Cases</h2><p class="aside">Regressions come first. Broken and fixed are against the '
        "baseline; failed means that some reply scored 0 or has no score; errors have no score.</p>"
    )
    yield "".join(f'<button data-filter="{name}">{name}</button>' for name in FILTERS)
    yield '<input id="search" type="search" placeholder="Search" aria-label="Search the cases">'
    for number, (filters, view) in enumerate(cases.views):
        yield case_html(filters, view, hidden=number >= PAGE)
    yield f'<p id="shown" class="aside"></p><button id="more" data-page="{PAGE}">Show more</button>'
    yield f"<script>{SCRIPT}</script>"


def as_html(blocks: Iterable[Block]) -> Iterator[str]:
    script = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>prompt-ab report</title><style>{STYLE}</style></head>"
        "<body><h1>prompt-ab report</h1>\n"
    )
    for block in blocks:
        match block:
            case Text(text, "heading"):
                yield f"<h2>{escape(text)}</h2>"
            case Text(text, tone, advice):
                words = "<br>".join(map(escape, filter(None, (text, advice))))
                words = re.sub(r"\bp (&lt;|=) \d\.\d+", r'<span class="p">\g<0></span>', words)
                yield f'<p class="{"verdict " * (tone in VERDICT_TONES)}{tone}">{words}</p>'
            case Table():
                yield table_html(block)
            case Intervals(rows) if rows:
                yield intervals_html(block)
            case Chart(series=series) if any(points for _, points in series):
                yield chart_html(block)
            case Prompts():
                yield prompts_html(block)
            case Cases():
                yield from cases_html(block)
        yield "\n"
    yield "</body></html>\n"
