"""The contract that the sensitivity tester holds replies to: the labels, and the JSON key."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ab_cases import Case, is_blank
from ab_input import InputError, Json, as_text, fold, read_text
from ab_prompts import Variant, text_of
from ab_scorers import accepted_answers, contains

__all__: list[str] = []

EXAMPLE_FIELD = r'[{,]\s*"([^"]+)"\s*:([^\n}]*?)(?=,\s*"[^"]+"\s*:|[\n}])'
NO_JSON = r"(?i)\b(not|no|never|without|don't)( \w+){0,2} json\b"


def with_json_keys(variants: list[Variant], labels: list[str], key: str | None) -> list[Variant]:
    """A prompt that asks for JSON is read as JSON, at the key given or the one that it shows."""
    if not variants:
        raise InputError("give at least one prompt")
    words = "json|object|key" if key else "json"
    asking = [
        v.name
        for v in variants
        if shown_fields(v) or re.search(rf"(?i)\b({words})\b", re.sub(NO_JSON, "", text_of(v)))
    ]
    return [
        replace(variant, json_key=key or label_key(variant, labels))
        if variant.json_key is None and (variant.name in asking or (key and not asking))
        else variant
        for variant in variants
    ]


def shown_fields(variant: Variant) -> Json:
    in_example = dict(re.findall(EXAMPLE_FIELD, text_of(variant)))
    return {**in_example, **(variant.schema or {}).get("properties", {})}


def label_key(variant: Variant, labels: list[str]) -> str:
    shown = shown_fields(variant)
    if not shown or "label" in shown:
        return "label"
    holding = [key for key in shown if any(contains(as_text(shown[key]), one) for one in labels)]
    if len(choices := holding or list(shown)) > 1:
        raise InputError(f"{variant.name} shows the keys {', '.join(shown)}; pick one: --json-key")
    return choices[0]


def answers_of(case: Case, column: str) -> list[str]:
    if is_blank(expected := case.get(column)):
        return []
    return [as_text(answer).strip() for answer in accepted_answers(expected, "label")]


def choose_labels(given: Any, cases: list[Case], column: str) -> tuple[list[str], list[str]]:
    """The valid labels, and a warning if some expected answer is not among them."""
    answers = sorted({answer for case in cases for answer in answers_of(case, column)})
    if isinstance(given, str | Path):
        is_file = os.path.exists(given) or re.search(r"\.(txt|json|csv)$", str(given))
        text = read_text(given).strip() if is_file else str(given)
        separator = "[\r\n]" if re.search("[\r\n]", text) else "[,;]"
        given = accepted_answers(text, "label") if text[:1] == "[" else re.split(separator, text)
    labels: dict[str, str] = {}
    for label in map(as_text, answers if given is None else given):
        labels.setdefault(fold(label), label.strip())
    labels.pop("", None)
    if not labels:
        raise InputError(
            "there are no labels; pass --labels a,b,c, or name the column of answers with "
            f"--expected (the columns are {', '.join(cases[0].fields)})"
        )
    strays = ", ".join([answer for answer in answers if fold(answer) not in labels][:5])
    warning = f"Some expected answers are not labels, so no valid reply can match: {strays}."
    return list(labels.values()), [warning] if strays else []
