"""The contract that the sensitivity tester holds replies to: labels, a JSON key, or tools."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.tables import read_text
from abkit.inputs.tools import names_offered
from abkit.inputs.variants import Variant, text_of
from abkit.jsondata import STRICT, Json, as_object, dig, json_at, unpacked
from abkit.models.reply import Kind, Reply
from abkit.scoring.compare import mentions
from abkit.scoring.expected import answers_of, expected_in
from abkit.scoring.lists import alternatives
from abkit.scoring.mentions import labels_given
from abkit.scoring.scorers import read_label
from abkit.scoring.thinking import REFUSAL, without_thinking
from abkit.scoring.words import bare
from abkit.text import as_text, fold, listing

EXAMPLE_FIELD = r'[{,]\s*"([^"]+)"\s*:([^\n}]*?)(?=,\s*"[^"]+"\s*:|[\n}])'
NO_JSON = r"(?i)\b(not|no|never|without|don't)( \w+){0,2} json\b"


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
    """The valid labels, and a warning if some expected answer is not among them."""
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
    """From a list, or from a text or a file with commas, lines or JSON in it."""
    if isinstance(given, Iterable) and not isinstance(given, str | Path):
        return [as_text(label) for label in given]
    text = str(given)
    if os.path.exists(text) or re.search(r"\.(txt|json|csv)$", text):
        text = read_text(text).strip()
    if text.startswith("["):
        return [as_text(label) for label in alternatives(text)]
    return re.split("[\r\n]" if re.search("[\r\n]", text) else "[,;]", text)


def near_miss(reply: Reply, variant: Variant, labels: tuple[str, ...]) -> str | None:
    """How an invalid reply just missed, if it did. Each way has its own cure."""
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
