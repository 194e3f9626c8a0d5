"""Rewordings of a prompt that keep its meaning, made by rule, and how much they matter."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from abkit.analysis.scorecard import Scorecard, check, known_mean
from abkit.base.errors import InputError
from abkit.base.records import Private, frozen
from abkit.base.stats import TIE, chi2_sf, normal_sf
from abkit.base.text import digest
from abkit.reports import phrases as say

# While a prompt is edited, each part that must stay intact is one private-use character.
FIELD, LABEL, KEPT = "[\U000f0000-\U000f3fff]", "[\U000f4000-\U000f7fff]", 0xF8000
BRACES = r"\\?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
JOINT = r"""["'`]?(?:\s*[,/|]\s*(?:or |and )?| or | and |\n[-*] )["'`]?"""
HEADING = r"(?m)(?:^|(?<=[.?!] ))[^\W\d_]+(?: [^\W\d_]+)?(?=:(?:\s|$))"
SEPARATOR = rf"""(?<=\w):\s*(?=["']?{FIELD})"""
LISTING = rf"{LABEL}(?:{JOINT}{LABEL})+"
POINTS_AT_LABEL = r"(?i)\b(respectively|first|second|last|former|latter|order)\b"
POINTS_AT_INPUT = r"(?i)\b(above|below|following|follows|preceding|previous|next)\b"


@frozen
class Edit:
    name: str
    apply: Callable[[str], str]


def swap(name: str, pattern: str, new: str | Callable[[re.Match[str]], str]) -> Edit:
    return Edit(name, lambda text: re.sub(pattern, new, text))


def reorder_labels(name: str, arrange: Callable[[list[str]], list[str]]) -> Edit:
    def rearranged(listing: re.Match[str]) -> str:
        labels = iter(arrange(re.findall(LABEL, listing[0])))
        return re.sub(LABEL, lambda _: next(labels), listing[0])

    def apply(text: str) -> str:
        # Only a list that ends its sentence: whatever follows it may belong to the last label.
        whole = rf"""(?m)(?<!not ){LISTING}(?=["'`]?(?:[.?!]|$|: ?["']?{FIELD}))"""
        return text if re.search(POINTS_AT_LABEL, text) else re.sub(whole, rearranged, text)

    return Edit(name, apply)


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


# A rewording takes at most one edit from each group. They are applied in this order.
GROUPS = [
    [Edit("instruction and input swapped", move_input)],
    [
        reorder_labels("labels reversed", lambda labels: labels[::-1]),
        reorder_labels("first label last", lambda labels: labels[1:] + labels[:1]),
        reorder_labels("last label first", lambda labels: labels[-1:] + labels[:-1]),
    ],
    [
        swap("headings in capitals", HEADING, lambda heading: heading[0].upper()),
        swap("headings in lower case", HEADING, lambda heading: heading[0].lower()),
    ],
    [
        swap("no full stop at line ends", r"(?m)(?<![.\d])\.$", ""),
        swap("no comma before and/or", r",(?= (?:and|or) )", ""),
    ],
    [
        swap("blank lines removed", r"\n\n+", "\n"),
        swap("an extra blank line", r"\n+", r"\g<0>\n"),
        swap("a line for each sentence", r"(?<=[^\W\d_]{2}[.?!]) (?=[A-Z])", "\n"),
    ],
    [
        swap("a dash before the input", SEPARATOR, " - "),
        swap("the input on its own line", SEPARATOR, ":\n"),
        swap("a space before the colon", SEPARATOR, " : "),
    ],
]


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
    text, originals = protect(template, labels)
    choices = itertools.product(*([None, *group] for group in GROUPS))
    recipes = [[edit for edit in choice if edit] for choice in choices]
    recipes.sort(key=lambda edits: (len(edits), digest([seed, [edit.name for edit in edits]])))
    found = {template: ""}
    for edits in recipes:
        edited = text
        for edit in edits:
            edited = edit.apply(edited)
        found.setdefault(edited.translate(originals), ", ".join(edit.name for edit in edits))
        if len(found) > wanted:
            return list(found.items())[1:]
    raise InputError(
        f"this prompt gives only {len(found) - 1} distinct rewordings; lower --reword, or give "
        "it more to vary, such as a heading, a list of the labels or a second line"
    )


@frozen
class Spread:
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
    step = 0.05
    points = (i * step for i in range(-200, 201))
    return step * sum(1 - normal_sf(x) ** draws - normal_sf(-x) ** draws for x in points)


def spread_of(card: Scorecard, name: str | None, edits: Mapping[str, str | None]) -> Spread | None:
    """Of the valid rate or a check, on the units that every wording answered."""
    names, measure = card.spec.names, check(name)
    means = (
        [known_mean(s for n in unit for s in measure(card.outcomes[v][n])) for v in names]
        for unit in card.units(*names)
    )
    whole = [[mean or 0.0 for mean in row] for row in means if None not in row]
    if len(whole) < 2:
        return None
    spread = wording_spread(whole, names)
    real = spread.p < card.rules.alpha
    text = (
        f"Wording {'moves' if real else 'is not shown to move'} the {name or 'valid rate'}: the "
        f"spread is {spread.observed * 100:.1f} points, where noise alone gives "
        f"{spread.noise * 100:.1f} ({say.p_value(spread.p)})."
    )
    if spread.observed and not card.rules.pick_best:  # A race names its own leader.
        best, worst = (f"{v} ({edits[v] or 'the original'})" for v in (spread.best, spread.worst))
        text += f" Best: {best}. Worst: {worst}."
    return replace(spread, sentence=text + (" Confirm the best on fresh cases." if real else ""))
