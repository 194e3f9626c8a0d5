"""The user's choice of scorers and checks, to the marking that a log keeps."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from abkit.errors import InputError
from abkit.inputs.marking import (
    OF_FORM,
    OPINIONS,
    RELATIVE,
    WITH_ANSWERS,
    CheckSpec,
    Marking,
    ScoreOptions,
)
from abkit.inputs.options import named_values
from abkit.jsondata import read_record
from abkit.models.loading import FUNCTION, Function, load_function
from abkit.scoring.answer import AnswerKey
from abkit.scoring.patterns import pattern_fault
from abkit.scoring.scorers import INTERNAL, built_in
from abkit.text import nearest, plain_name

NAMES = [*WITH_ANSWERS, *OPINIONS, *OF_FORM]
Functions = dict[str, Function]


def marking_for(options: ScoreOptions, logged: Marking | None = None) -> tuple[Marking, Functions]:
    """And the user's own scorers. Only those that the user has named in person are loaded."""
    marking = logged or Marking([(1.0, "exact")])
    chooser = Chooser(marking.name)
    if options.score is not None:
        blend = [(share, chooser.name_of(one, "--score")) for share, one in blend_in(options.score)]
        marking = replace(marking, blend=blend, chosen=True)
    asked = {} if options.check is None else options.check
    given = named_values("--check", asked, "NAME=HOW, as in short=max-words:50")
    marking = replace(
        marking,
        checks=marking.checks | {name: chooser.check(name, how) for name, how in given.items()},
        extract=marking.extract if options.extract is None else options.extract,
        expected=options.expected or marking.expected,
        lists=options.lists or marking.lists,
    )
    check_marking(marking)
    return marking, chooser.functions


def check_marking(marking: Marking) -> None:
    for pattern in (marking.extract, *(check.extract for check in marking.checks.values())):
        if pattern and (fault := pattern_fault(pattern)):
            raise InputError(f"--extract {pattern!r} {fault}; correct it")
    is_mixed = marking.uses(*RELATIVE) and (marking.name not in RELATIVE or marking.uses("judge"))
    if is_mixed or any(check.score in RELATIVE for check in marking.checks.values()):
        raise InputError("prefer and people weigh two replies: use one as the whole --score")


def blend_in(score: object) -> list[tuple[float, object]]:
    """`f1`, a function, `0.7*judge+0.3*f1` or a dict of weights, as shares that sum to 1."""
    terms = terms_of(score)
    try:
        weights = [float(weight) for weight, _ in terms]
    except (TypeError, ValueError):
        weights = []
    if not weights or not all(0 < weight < math.inf for weight in weights):
        raise InputError("a blend needs positive weights, as in --score '0.7*judge+0.3*f1'")
    return [(weight / sum(weights), one) for weight, (_, one) in zip(weights, terms, strict=True)]


def terms_of(score: object) -> list[tuple[Any, object]]:
    if isinstance(score, Mapping):
        return [(weight, scorer) for scorer, weight in score.items()]
    if isinstance(score, str) and "*" in score and not score.startswith(("matches:", "lacks:")):
        return [term.strip().partition("*")[::2] for term in score.split("+")]
    return [(1, score)]


class Chooser:
    """Gives each scorer its name, and loads those that are the user's own."""

    def __init__(self, logged: str) -> None:
        self.logged = logged
        self.functions: Functions = {}

    def name_of(self, scorer: object, flag: str) -> str:
        if callable(scorer):
            name = f"python:{getattr(scorer, '__name__', 'scorer')}"
            name += "+" * sum(known.startswith(name) for known in self.functions)
            self.functions[name] = scorer
            return name
        name = str(scorer).strip() if flag == "--score" else str(scorer)
        if name.lower() in NAMES:
            name = name.lower()
        if FUNCTION.fullmatch(name):
            self.functions[name] = load_function(name, "reply, case")
        elif name not in (*OPINIONS, self.logged) and (
            name in INTERNAL or not built_in(name, AnswerKey())
        ):
            choices = f"{', '.join(NAMES)}, or FILE.py:FUNCTION"
            raise InputError(f"unknown {flag} {name!r} ({nearest(name, NAMES)}); use {choices}")
        return name

    def check(self, name: str, given: object) -> CheckSpec:
        written = given if isinstance(given, Mapping) else {"score": given}
        table = {plain_name(key): value for key, value in written.items()}
        keys = [field.name for field in fields(CheckSpec)]
        unknown = [key for key in table if key not in keys]
        if unknown:
            raise InputError(
                f"check {name}: unknown key {unknown[0]!r}; {nearest(unknown[0], keys)}"
            )
        try:
            scorer = self.name_of(table.get("score", "exact"), "--check")
            return read_record(CheckSpec, table | {"score": scorer})
        except ValueError as error:
            raise InputError(f"check {name}: {error}") from None
