"""Rewordings of a prompt that keep its meaning, made by rule."""

import re
from collections.abc import Callable
from functools import partial
from itertools import groupby, product

from abkit.errors import InputError
from abkit.text import digest

# While a prompt is edited, each part that must stay intact is one private-use character.
FIELD, LABEL, KEPT = "[\U000f0000-\U000f3fff]", "[\U000f4000-\U000f7fff]", 0xF8000
BRACES = r"\\?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
JOINT = r"""["'`]?(?:\s*[,/|]\s*(?:or |and )?| or | and |\n[-*] )["'`]?"""
FIELD_HEADING = r"(?m)(?:^|(?<=[.?!] ))[^\W\d_]+(?: [^\W\d_]+)?(?=:(?:\s|$))"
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
    "headings in capitals": ("case", swap(FIELD_HEADING, lambda heading: heading[0].upper())),
    "headings in lower case": ("case", swap(FIELD_HEADING, lambda heading: heading[0].lower())),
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
