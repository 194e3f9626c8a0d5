"""The contract that the sensitivity tester holds replies to: the labels, and the JSON key."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ab_cases import Case, is_blank
from ab_input import InputError, as_text, fold, read_text
from ab_prompts import Variant
from ab_scorers import accepted_answers

__all__: list[str] = []

EXAMPLE_KEY = r'\{\s*"([^"]+)"\s*:'  # The first key of a JSON example in a prompt.


def with_json_keys(variants: list[Variant], key: str | None) -> list[Variant]:
    """A prompt that asks for JSON is read as JSON, at the key given or the one in its example."""
    if not variants:
        raise InputError("give at least one prompt")
    texts = [f"{variant.system}\n{variant.template}" for variant in variants]
    asks = [
        variant.schema or re.search(rf"(?i)\bjson\b|{EXAMPLE_KEY}", text)
        for variant, text in zip(variants, texts, strict=True)
    ]
    keyed = []
    for variant, text, asked in zip(variants, texts, asks, strict=True):
        if variant.json_key is None and (asked or (key and not any(asks))):
            shown = [*(variant.schema or {}).get("properties", {}), *re.findall(EXAMPLE_KEY, text)]
            guess = shown[0] if shown and "label" not in shown else "label"
            variant = replace(variant, json_key=key or guess)
        keyed.append(variant)
    return keyed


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
        separator = "[\r\n]" if re.search("[\r\n]", text) else ","
        given = accepted_answers(text, "label") if text[:1] == "[" else re.split(separator, text)
    labels: dict[str, str] = {}
    for label in map(as_text, answers if given is None else given):
        labels.setdefault(fold(label), label.strip())
    labels.pop("", None)
    if not labels:
        raise InputError(f"there are no labels; pass --labels a,b,c or fill the {column} column")
    strays = ", ".join([answer for answer in answers if fold(answer) not in labels][:5])
    warning = f"Some expected answers are not labels, so no valid reply can match: {strays}."
    return list(labels.values()), [warning] if strays else []
