"""Rewordings of a prompt that keep its meaning, made by rule, and how much they matter."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, product

from abkit.errors import InputError
from abkit.jsondata import Private, Record
from abkit.reports import phrases as say
from abkit.scoring.table import Scorecard, check, known_mean
from abkit.stats import TIE, chi2_sf, normal_sf
from abkit.text import digest

# While a prompt is edited, each part that must stay intact is one private-use character.
FIELD, LABEL, KEPT = "[\U000f0000-\U000f3fff]", "[\U000f4000-\U000f7fff]", 0xF8000
BRACES = r"\\?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
JOINT = r"""["'`]?(?:\s*[,/|]\s*(?:or |and )?| or | and |\n[-*] )["'`]?"""
HEADING = r"(?m)(?:^|(?<=[.?!] ))[^\W\d_]+(?: [^\W\d_]+)?(?=:(?:\s|$))"
SEPARATOR = rf"""(?<=\w):\s*(?=["']?{FIELD})"""
LISTING = rf"{LABEL}(?:{JOINT}{LABEL})+"
POINTS_AT_LABEL = r"(?i)\b(respectively|first|second|last|former|latter|order)\b"
POINTS_AT_INPUT = r"(?i)\b(above|below|following|follows|preceding|previous|next)\b"
Edit = Callable[[str], str]


def swap(pattern: str, new: str | Callable[[re.Match[str]], str]) -> Edit:
    return partial(re.sub, pattern, new)


def reorder_labels(arrange: Callable[[list[str]], list[str]], text: str) -> str:
    def rearranged(listing: re.Match[str]) -> str:
        labels = iter(arrange(re.findall(LABEL, listing[0])))
        return re.sub(LABEL, lambda _: next(labels), listing[0])

    # Only a list that ends its sentence: whatever follows it may belong to the last label.
    whole = rf"""(?m)(?<!not ){LISTING}(?=["'`]?(?:[.?!]|$|: ?["']?{FIELD}))"""
    return text if re.search(POINTS_AT_LABEL, text) else re.sub(whole, rearranged, text)


def move_input(text: str) -> str:
    """Swap the instruction and the input, where no word or example depends on their order."""
    lines = text.split("\n")
    cue = [lines.pop()] if re.fullmatch(r"[\w ]{1,20}: ?", lines[-1]) and len(lines) > 1 else []
    body = "\n".join(lines).strip("\n")
    inputs = rf"""(?:(?:[\w ]{{1,30}}:\s*)?["']?{FIELD}["']?(?:\n+|\Z))+"""
    found = re.search(rf"(?:(?<=\n)|(?<=[.?!] )){inputs}\Z", body) or re.match(inputs, body)
    rest = (body[: found.start()] + body[found.end() :]).strip() if found else ""
    # The instruction must be whole sentences, with no field and no worked example in them.
    if not found or not re.search("[.?!\U000f4000-\U000fffff]$", rest):
        return text
    heading = re.match(r"[\w ]+:", found[0])
    examples = re.search(LABEL, re.sub(LISTING, "", rest)) or (heading and heading[0] in rest)
    if examples or re.search(FIELD, rest) or re.search(POINTS_AT_INPUT, rest):
        return text
    parts = [found[0].strip(), rest] if found.start() else [rest, found[0].strip()]
    return "\n".join(["\n\n".join(parts), *cue])


# Each edit with its group. A rewording takes at most one from each, and applies them in this order.
EDITS: dict[str, tuple[str, Edit]] = {
    "instruction and input swapped": ("order", move_input),
    "labels reversed": ("labels", partial(reorder_labels, lambda some: some[::-1])),
    "first label last": ("labels", partial(reorder_labels, lambda some: some[1:] + some[:1])),
    "last label first": ("labels", partial(reorder_labels, lambda some: some[-1:] + some[:-1])),
    "headings in capitals": ("case", swap(HEADING, lambda heading: heading[0].upper())),
    "headings in lower case": ("case", swap(HEADING, lambda heading: heading[0].lower())),
    "no full stop at line ends": ("marks", swap(r"(?m)(?<![.\d])\.$", "")),
    "no comma before and/or": ("marks", swap(r",(?= (?:and|or) )", "")),
    "blank lines removed": ("lines", swap(r"\n\n+", "\n")),
    "an extra blank line": ("lines", swap(r"\n+", r"\g<0>\n")),
    "a line for each sentence": ("lines", swap(r"(?<=[^\W\d_]{2}[.?!]) (?=[A-Z])", "\n")),
    "a dash before the input": ("separator", swap(SEPARATOR, " - ")),
    "the input on its own line": ("separator", swap(SEPARATOR, ":\n")),
    "a space before the colon": ("separator", swap(SEPARATOR, " : ")),
}


def protect(template: str, labels: list[str]) -> tuple[str, dict[int, str]]:
    """The template with stand-ins for fields, labels, JSON and quoted text, and their table."""
    names = "|".join(re.escape(label) for label in sorted(labels, key=len, reverse=True))
    label = rf"(?<!\w)(?:{names})(?!\w)"
    quoted = "|".join(rf"{q}(?!(?:{names}){q}|[\s,{{])[^{q}\n{{]+{q}(?!\w)" for q in "\"'")
    pattern = rf'```.*?```|{BRACES}|\[\s*["{{].*?\]|(?<![\w}}])(?:{quoted})|(?P<label>{label})'
    originals: dict[int, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        is_field = re.fullmatch(r"\{\{?[^{}\":]+\}\}?", found[0])
        start = 0xF4000 if found["label"] else 0xF0000 if is_field else KEPT
        originals[code := start + len(originals)] = found[0]
        return chr(code)

    return re.sub(pattern, stand_in, template, flags=re.IGNORECASE | re.DOTALL), originals


def rewordings(template: str, labels: list[str], wanted: int, seed: int) -> list[tuple[str, str]]:
    """Distinct rewordings with the edits that made them. Single edits come first: they explain."""
    (text, originals), found = protect(template, labels), {template: ""}
    groups = [[None, *names] for _, names in groupby(EDITS, lambda name: EDITS[name][0])]
    recipes = (list(filter(None, choice)) for choice in product(*groups))
    for names in sorted(recipes, key=lambda names: (len(names), digest([seed, names]))):
        edited = text
        for name in names:
            edited = EDITS[name][1](edited)
        found.setdefault(edited.translate(originals), ", ".join(names))
        if len(found) > wanted:
            return list(found.items())[1:]
    problem = f"this prompt gives only {len(found) - 1} distinct rewordings; lower --reword"
    more = "a heading, a list of the labels or a second line"
    raise InputError(f"{problem}, or give it more to vary, such as {more}")


class Spread(Record):
    """Best minus worst wording, beside what noise alone gives."""

    observed: float
    noise: float
    p: float
    wording_sd: float
    best: str
    worst: str
    cases: int
    sentence: Private[str] = ""


def wording_spread(rows: Sequence[Sequence[float]], names: Sequence[str]) -> Spread:
    """Each row is a case and each column a wording. On pass/fail the test is Cochran's Q."""
    n, m = len(rows), len(rows[0])
    means = [sum(column) / n for column in zip(*rows, strict=True)]
    between = n * sum((mean - sum(means) / m) ** 2 for mean in means)
    within = sum((score - sum(row) / m) ** 2 for row in rows for score in row)
    noise = max(0.0, within - between) / (n * (n - 1) * (m - 1))
    return Spread(
        observed=max(means) - min(means),
        noise=expected_range(m) * math.sqrt(noise),
        p=chi2_sf(n * (m - 1) * between / within, m - 1) if within > TIE else 1.0,
        wording_sd=math.sqrt(max(0.0, between / (n * (m - 1)) - noise)),
        best=names[means.index(max(means))],
        worst=names[means.index(min(means))],
        cases=n,
    )


def expected_range(draws: int) -> float:
    """The mean of largest minus smallest among standard normal draws."""
    points = (i / 20 for i in range(-200, 201))
    return sum(1 - normal_sf(x) ** draws - normal_sf(-x) ** draws for x in points) / 20


def spread_of(card: Scorecard, name: str | None, edits: Mapping[str, str | None]) -> Spread | None:
    """Of the valid rate or a check, on the units that every wording answered."""
    names, measure = card.spec.names, check(name)
    whole = []
    for unit in card.units(*names):
        row = [known_mean(s for n in unit for s in measure(card.outcomes[v][n])) for v in names]
        whole += [] if None in row else [[mean or 0.0 for mean in row]]
    if len(whole) < 2:
        return None
    spread = wording_spread(whole, names)
    real = spread.p < card.rules.alpha
    text = f"Wording {'moves' if real else 'is not shown to move'} the {name or 'valid rate'}: "
    text += f"the spread is {spread.observed * 100:.1f} points, where noise alone gives "
    text += f"{spread.noise * 100:.1f} ({say.p_value(spread.p)})."
    if spread.observed and not card.rules.pick_best:  # A race names its own leader.
        best, worst = (f"{v} ({edits[v] or 'the original'})" for v in (spread.best, spread.worst))
        text += f" Best: {best}. Worst: {worst}."
    return replace(spread, sentence=text + (" Confirm the best on fresh cases." if real else ""))
