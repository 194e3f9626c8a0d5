"""The contract that the sensitivity tester holds replies to: labels, a JSON key, or tools."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from abkit.errors import InputError, extra
from abkit.inputs.experiment import RunSpec
from abkit.inputs.tables import read_text
from abkit.inputs.variants import Variant, text_of
from abkit.jsondata import STRICT, Json, json_at, json_field, parse_json, unpacked
from abkit.models.model import Reply
from abkit.schema import fits
from abkit.scoring.compare import mentions
from abkit.scoring.expected import answers_of, expected_in
from abkit.scoring.lists import alternatives
from abkit.scoring.mentions import labels_given
from abkit.scoring.score import Attempt, Mark
from abkit.scoring.thinking import SCORABLE, without_thinking
from abkit.text import as_text, fold, listing

EXAMPLE_FIELD = r'[{,]\s*"([^"]+)"\s*:([^\n}]*?)(?=,\s*"[^"]+"\s*:|[\n}])'
NO_JSON = r"(?i)\b(not|no|never|without|don't)( \w+){0,2} json\b"
Labels = Mapping[str, str]  # Each by its folded form.


def with_json_keys(variants: list[Variant], labels: list[str], key: str | None) -> list[Variant]:
    """A prompt that asks for JSON is read as JSON, at the key given or the one that it shows."""
    word = r"(?i)\b(json|object|key)\b" if key else r"(?i)\bjson\b"
    told = [v for v in variants if re.search(word, re.sub(NO_JSON, "", text_of(v)))]
    asking = [v for v in variants if v in told or shown_fields(v)] or (variants if key else [])
    unset = [v for v in asking if v.json_key is None and not v.tools]
    return [replace(v, json_key=key or label_key(v, labels)) if v in unset else v for v in variants]


def shown_fields(variant: Variant) -> Json:
    in_example = dict(re.findall(EXAMPLE_FIELD, text_of(variant)))
    properties = (variant.schema or {}).get("properties")
    return in_example | (properties if isinstance(properties, dict) else {})


def label_key(variant: Variant, labels: list[str]) -> str:
    shown = shown_fields(variant)
    if not shown or "label" in shown:
        return "label"
    holding = [key for key in shown if any(mentions(as_text(shown[key]), one) for one in labels)]
    if len(choices := holding or list(shown)) > 1:
        raise InputError(f"{variant.name} shows the keys {', '.join(shown)}; pick one: --json-key")
    return choices[0]


def choose_labels(given: Any, spec: RunSpec, key: str | None) -> tuple[list[str], list[str]]:
    """The valid labels, and a warning if some expected answer is not among them."""
    cells = (expected_in(case, spec.scoring.expected, key) for case in spec.cases)
    answers = sorted({answer for cell in cells for answer in answers_of(cell)})
    if any(variant.tools for variant in spec.variants):
        answers = extra("tools", "--tools").names_offered(spec.variants, spec.cases)
    if isinstance(given, Path | int | float | str):
        is_file = os.path.exists(str(given)) or re.search(r"\.(txt|json|csv)$", str(given))
        text = read_text(str(given)).strip() if is_file else str(given)
        separator = "[\r\n]" if re.search("[\r\n]", text) else "[,;]"
        given = alternatives(text) if text[:1] == "[" else re.split(separator, text)
    labels: dict[str, str] = {}
    for label in filter(str.strip, map(as_text, answers if given is None else given)):
        labels.setdefault(fold(label), label.strip())
    if not labels:
        fix = "pass --labels a,b,c, or name the column of answers with --expected"
        columns = listing(spec.cases[0].fields)
        raise InputError(f"there are no labels; {fix} (the columns are {columns})")
    strays = listing((answer for answer in answers if fold(answer) not in labels), 5)
    warning = f"Some expected answers are not labels, so no valid reply can match: {strays}."
    return list(labels.values()), [warning] if strays else []


def read_label(reply: Reply, variant: Variant) -> tuple[str | None, str | None]:
    """The label that a parser would find, or else what stops it. Nothing is repaired."""
    text = without_thinking(reply.text)
    if reply.kind not in SCORABLE:
        return None, "json_error" if reply.kind == "failed_json" else "invalid_label"
    if not variant.json_key:
        return fold(text), None
    try:
        label = fold(as_text(json_field(value := parse_json(text), variant.json_key)))
    except ValueError:
        return None, "json_error"
    except KeyError:
        return None, "invalid_label"
    return label, None if fits(value, variant.schema) else "invalid_label"


def mark_label(labels: Labels, attempt: Attempt) -> Mark:
    """Is the reply valid? Its checks: does its JSON parse, and is it right?"""
    if attempt.variant.tools:
        return cast(Mark, extra("tools", "--tools").mark_validity(labels, attempt))
    return validity(labels, attempt, *read_label(attempt.reply, attempt.variant))


def validity(labels: Labels, attempt: Attempt, label: str | None, problem: str | None) -> Mark:
    variant, valid = attempt.variant, label in labels and not problem
    checks = {"json": float(problem != "json_error")} if variant.json_key or variant.tools else {}
    if answers := answers_of(attempt.expected):
        checks["accuracy"] = float(valid and label in set(map(fold, answers)))
    problem = None if valid else problem or "invalid_label"
    return Mark(float(valid), problem, None, checks, label and labels.get(label, label[:100]))


def near_miss(reply: Reply, variant: Variant, labels: tuple[str, ...]) -> str | None:
    """How an invalid reply just missed, if it did. Each way has its own cure."""
    text = without_thinking(reply.text)
    label, problem = read_label(reply, variant)
    if reply.kind == "cut_off":
        return "cut_off"
    if text.startswith("```"):
        return "code_fence"
    if problem == "json_error" and text.startswith("{"):
        try:
            json_at(text, 0, STRICT)
        except ValueError:
            return "single_quotes" if re.match(r"\{\s*'", text) else "broken_json"
    if problem == "invalid_label" and reply.kind == "ok":
        return "other_key" if label is None else "off_schema"
    if not variant.json_key and isinstance(unpacked(text.replace("'", '"')), dict):
        return "unasked_json"
    stripped = (label := label or fold(text)).strip(".!\u3002\"'*` ")
    if stripped != label and stripped in map(fold, labels):
        return "punctuation"
    return "inside_text" if labels_given(text, labels) else None
