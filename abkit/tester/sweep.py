"""Settle what the tester runs: the valid labels, and each wording at each temperature."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.options import Sweep, comma_list
from abkit.inputs.tables import read_text
from abkit.inputs.variants import Variant, names_offered, text_of
from abkit.jsondata import STRICT, Json, as_object, dig, json_at, unpacked
from abkit.models.reply import Kind, Reply
from abkit.scoring.compare import mentions
from abkit.scoring.expected import alternatives, answers_of, expected_in
from abkit.scoring.find import REFUSAL, without_thinking
from abkit.scoring.scorers import read_label
from abkit.scoring.words import bare, labels_given
from abkit.text import as_text, digest, fold, listing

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

EXAMPLE_FIELD = r'[{,]\s*"([^"]+)"\s*:([^\n}]*?)(?=,\s*"[^"]+"\s*:|[\n}])'
NO_JSON = r"(?i)\b(not|no|never|without|don't)( \w+){0,2} json\b"


@dataclass(frozen=True)
class Condition:
    """A wording at a temperature. `edit` says how a rewording was made."""

    prompt: str
    variant: Variant
    edit: str | None = None


def conditions_of(
    variants: list[Variant], labels: list[str], sweep: Sweep, seed: int
) -> list[Condition]:
    """Vary one thing: the wording, or the temperature."""
    wordings = [Condition(variant.name, variant) for variant in variants]
    if sweep.reword:
        if len(variants) > 1 or sweep.temperatures is not None:
            raise InputError("--reword takes one prompt at one temperature; vary one thing")
        return wordings + reworded(variants[0], labels, sweep.reword, seed)
    if sweep.temperatures is None:
        return wordings
    conditions = []
    for wording in wordings:
        for heat in temperatures_in(sweep.temperatures):
            variant = replace(
                wording.variant, name=f"{wording.prompt} at {heat:g}", temperature=heat
            )
            conditions.append(Condition(wording.prompt, variant))
    return conditions


def reworded(original: Variant, labels: list[str], wanted: int, seed: int) -> list[Condition]:
    conditions = []
    for number, (text, edit) in enumerate(rewordings(original.template, labels, wanted, seed), 1):
        name = f"{original.name}.{number}"
        conditions.append(Condition(name, replace(original, name=name, template=text), edit))
    return conditions


def temperatures_in(given: object) -> list[float]:
    try:
        heats = sorted(set(map(float, comma_list(given))))
    except ValueError:
        heats = []
    if not heats or not all(0 <= heat < 100 for heat in heats):
        raise InputError(f"--temperatures takes numbers such as 0,0.7,1.2, not {given!r}")
    return heats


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
    """Swap a template's fields, labels, JSON and quotes for stand-ins, and list the swaps."""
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
    """Make distinct rewordings. Single edits come first, since they explain a difference."""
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


def with_json_keys(variants: list[Variant], labels: list[str], key: str | None) -> list[Variant]:
    """A prompt that asks for JSON is read as JSON, at the key given or the one that it shows."""
    asking = [variant for variant in variants if asks_for_json(variant, has_key=bool(key))]
    if key and not asking:
        asking = variants
    keyed = []
    for variant in variants:
        if variant in asking and variant.json_key is None and not variant.tools:
            variant = replace(variant, json_key=key or label_key(variant, labels))
        keyed.append(variant)
    return keyed


def asks_for_json(variant: Variant, has_key: bool) -> bool:
    word = r"(?i)\b(json|object|key)\b" if has_key else r"(?i)\bjson\b"
    return bool(re.search(word, re.sub(NO_JSON, "", text_of(variant))) or shown_fields(variant))


def shown_fields(variant: Variant) -> Json:
    in_example = dict(re.findall(EXAMPLE_FIELD, text_of(variant)))
    return in_example | as_object(dig(variant.schema, "properties"))


def label_key(variant: Variant, labels: list[str]) -> str:
    shown = shown_fields(variant)
    if not shown or "label" in shown:
        return "label"
    holding = [key for key in shown if any(mentions(as_text(shown[key]), one) for one in labels)]
    choices = holding or list(shown)
    if len(choices) > 1:
        raise InputError(f"{variant.name} shows the keys {', '.join(shown)}; pick one: --json-key")
    return choices[0]


def choose_labels(
    given: object, experiment: Experiment, key: str | None
) -> tuple[list[str], list[str]]:
    """Return the valid labels, and a warning if some expected answer is not among them."""
    answers = possible_answers(experiment, key)
    labels: dict[str, str] = {}
    for label in answers if given is None else listed_labels(given):
        if label.strip():
            labels.setdefault(fold(label), label.strip())
    if not labels:
        fix = "pass --labels a,b,c, or name the column of answers with --expected"
        columns = listing(experiment.cases[0].fields)
        raise InputError(f"there are no labels; {fix} (the columns are {columns})")
    strays = listing((answer for answer in answers if fold(answer) not in labels), 5)
    warning = f"Some expected answers are not labels, so no valid reply can match: {strays}."
    return list(labels.values()), [warning] if strays else []


def possible_answers(experiment: Experiment, key: str | None) -> list[str]:
    if any(variant.tools for variant in experiment.variants):
        return names_offered(experiment.variants, experiment.cases)
    cells = (expected_in(case, experiment.marking.expected, key) for case in experiment.cases)
    return sorted({answer for cell in cells for answer in answers_of(cell)})


def listed_labels(given: object) -> list[str]:
    """Read labels from a list, or from a text or a file with commas, lines or JSON in it."""
    if isinstance(given, Iterable) and not isinstance(given, str | Path):
        return [as_text(label) for label in given]
    text = str(given)
    if os.path.exists(text) or re.search(r"\.(txt|json|csv)$", text):
        text = read_text(text).strip()
    if text.startswith("["):
        return [as_text(label) for label in alternatives(text)]
    return re.split("[\r\n]" if re.search("[\r\n]", text) else "[,;]", text)


def near_miss(reply: Reply, variant: Variant, labels: tuple[str, ...]) -> str | None:
    """Say how an invalid reply just missed, if it did. Each way has its own cure."""
    text = without_thinking(reply.text)
    label, problem = read_label(reply, variant)
    if reply.kind == Kind.CUT_OFF:
        return "cut_off"
    if REFUSAL.match(text, 0, 200) or not (text or reply.tool_calls):
        return None
    if text.startswith("```"):
        return "code_fence"
    if problem == "json_error" and (fault := json_fault(text)):
        return fault
    if problem == "invalid_label" and reply.kind == Kind.OK:
        return "other_key" if label is None else "off_schema"
    if not variant.json_key and isinstance(unpacked(text.replace("'", '"')), dict):
        return "unasked_json"
    if problem == "json_error" and bare(text) in map(bare, labels):
        return "bare_label"
    return label_fault(label or fold(text), label if label and variant.json_key else text, labels)


def json_fault(text: str) -> str | None:
    try:
        if text.startswith("{"):
            json_at(text, 0, STRICT)
    except ValueError:
        return "single_quotes" if re.match(r"\{\s*'", text) else "broken_json"
    return None


def label_fault(label: str, text: str, labels: tuple[str, ...]) -> str | None:
    stripped = label.strip(".!\u3002\"'*` ")
    if stripped != label and stripped in map(fold, labels):
        return "punctuation"
    if labels_given(text, labels):
        return "inside_text"
    return "other_label" if re.fullmatch(r"\w[\w-]{0,30}", stripped) else None
