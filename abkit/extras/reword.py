"""Rewordings of a prompt that keep its meaning, made by rule and with no model."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

from abkit.base.errors import InputError
from abkit.base.text import digest

# While a prompt is edited, each part that must stay intact is one private-use character.
FIELD, LABEL, KEPT = "[\U000f0000-\U000f3fff]", "[\U000f4000-\U000f7fff]", 0xF8000
BRACES = r"\\?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
JOINT = r"""["'`]?(?:\s*[,/|]\s*(?:or |and )?| or | and |\n[-*] )["'`]?"""
HEADING = r"(?m)(?:^|(?<=[.?!] ))[^\W\d_]+(?: [^\W\d_]+)?(?=:(?:\s|$))"
SEPARATOR = rf"""(?<=\w):\s*(?=["']?{FIELD})"""
LISTING = rf"{LABEL}(?:{JOINT}{LABEL})+"
POINTS_AT_LABEL = r"(?i)\b(respectively|first|second|last|former|latter|order)\b"
POINTS_AT_INPUT = r"(?i)\b(above|below|following|follows|preceding|previous|next)\b"


@dataclass(frozen=True)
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
