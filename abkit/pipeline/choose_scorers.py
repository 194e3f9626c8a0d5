"""The user's choice of scorers and checks, to the marking that a log keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from abkit.errors import InputError, extra
from abkit.inputs.experiment import JUDGED, RELATIVE, WITH_ANSWERS, CheckSpec, Marking, RunSpec
from abkit.inputs.options import named_values, option
from abkit.inputs.variants import FUNCTION
from abkit.jsondata import Record, from_json
from abkit.models.client import Models
from abkit.scoring.patterns import pattern_fault
from abkit.scoring.scorers import INTERNAL, built_in
from abkit.text import nearest, plain_name

NAMES = ", ".join([*WITH_ANSWERS, *JUDGED, "valid-json, max-words:N, matches:REGEX, lacks:REGEX"])
HOW = "exact (the default), answer, loose, contains, number, regex, json, f1, fields, tools, "
HOW += "judge, prefer, people, FILE.py:FUNCTION, or a blend such as '0.7*judge+0.3*f1'"
CHECK = "another check: a scorer, valid-json, max-words:N, matches:REGEX or lacks:REGEX"


class ScoreOptions(Record):
    """What is unset stays as the log has it, or else takes its default."""

    score: Any = option("HOW", HOW)
    expected: str | None = option("PATH", "the column of answers, or a path into one (expected)")
    extract: str | None = option("REGEX", "score only the group of the last match")
    lists: str | None = option(("any", "all"), "whether a list of answers needs any item or all")
    check: Any = option("NAME=HOW", CHECK, many=True)


@dataclass(frozen=True)
class JudgeOptions:
    """The judge is the model under test, unless these say otherwise."""

    judge_model: Any = option("NAME", "the judge (the model under test)")
    judge_base_url: str | None = option("URL", "the judge's own server")
    judge_api_key_env: str | None = option("NAME", "the variable with the judge's key")
    judge_max_tokens: int | None = option("N", "the judge's longest reply", 1)
    judge_price: Any = option("IN,OUT", "for a million of the judge's tokens")
    judge_sees: Any = option("A,B", "the columns that the judge is shown")
    criteria: Any = option("A,B", "what is rated (relevance,clarity,completeness,tone)")
    rubric: str | None = option("TEXT", "guidance for the judge, or a file of it")


def parse_blend(score: Any) -> list[tuple[float, Any]]:
    """`f1`, a function, `0.7*judge+0.3*f1` or a dict of weights, as shares that sum to 1."""
    terms: list[tuple[Any, Any]] = [(1, score)]
    if isinstance(score, Mapping):
        terms = [(weight, scorer) for scorer, weight in score.items()]
    elif isinstance(score, str) and "*" in score and not score.startswith(("matches:", "lacks:")):
        terms = [term.strip().partition("*")[::2] for term in score.split("+")]
    try:
        weights = [float(weight) for weight, _ in terms]
    except (TypeError, ValueError):
        weights = []
    if not weights or not all(0 < weight < float("inf") for weight in weights):
        raise InputError("a blend needs positive weights, as in --score '0.7*judge+0.3*f1'")
    scorers = (scorer.strip() if isinstance(scorer, str) else scorer for _, scorer in terms)
    return list(zip((weight / sum(weights) for weight in weights), scorers, strict=True))


def marking_for(options: ScoreOptions, logged: Marking | None = None) -> Marking:
    """Only scorers that the user has named in person are loaded."""
    marking, functions = logged or Marking([(1.0, "exact")]), dict[str, Any]()

    def name_of(scorer: Any, flag: str) -> str:
        if callable(scorer):
            name = f"python:{getattr(scorer, '__name__', 'scorer')}"
            name += "+" * sum(known.startswith(name) for known in functions)
            functions[name] = scorer
            return name
        if FUNCTION.fullmatch(name := str(scorer)):
            functions[name] = extra("code", f"the scorer {name}").load_function(name, "reply, case")
        elif name not in (*JUDGED, marking.name) and (name in INTERNAL or not built_in(name, None)):
            hint = nearest(name, NAMES.split(", "))
            raise InputError(f"unknown {flag} {name!r} ({hint}); use {NAMES}, or FILE.py:FUNCTION")
        return name

    def check_from(name: str, given: Any) -> CheckSpec:
        table = dict(given) if isinstance(given, Mapping) else {"score": given}
        table = {"score" if key == "how" else plain_name(key): v for key, v in table.items()}
        for key in table.keys() - (keys := CheckSpec.__annotations__):
            raise InputError(f"check {name}: unknown key {key!r}; {nearest(key, keys)}")
        try:
            scorer = name_of(table.get("score", "exact"), "--check")
            return cast(CheckSpec, from_json(CheckSpec, table | {"score": scorer}))
        except ValueError as error:
            raise InputError(f"check {name}: {error}") from None

    if options.score is not None:
        blend = [(share, name_of(part, "--score")) for share, part in parse_blend(options.score)]
        marking = replace(marking, blend=blend, chosen=True)
    asked = {} if options.check is None else options.check
    given = named_values("--check", asked, "NAME=HOW, as in short=max-words:50")
    checks = marking.checks | {name: check_from(name, check) for name, check in given.items()}
    extract = marking.extract if options.extract is None else options.extract
    column = options.expected or marking.expected
    marking = replace(marking, lists=options.lists or marking.lists)
    marking = replace(marking, expected=column, extract=extract, checks=checks, functions=functions)
    for pattern in (extract, *(check.extract for check in marking.checks.values())):
        if pattern and (fault := pattern_fault(pattern)):
            raise InputError(f"--extract {pattern!r} {fault}; correct it")
    mixed = marking.uses(*RELATIVE) and (marking.name not in RELATIVE or marking.uses("judge"))
    if mixed or any(check.score in RELATIVE for check in marking.checks.values()):
        raise InputError("prefer and people weigh two replies: use one as the whole --score")
    return marking


def with_opinions(spec: RunSpec, options: JudgeOptions, models: Models) -> RunSpec:
    """The run with its judge, if its scorers need one."""
    if spec.scoring.has_opinions:
        spec = extra("judge.setup", f"--score {spec.scoring.name}")(spec, options, models)
    if spec.scoring.name == "people":  # A rater is shown these too.
        options = replace(options, rubric=None, judge_sees=None)
    if not spec.scoring.uses("judge", "prefer") and options != JudgeOptions():
        raise InputError("--criteria, --rubric and the --judge flags need --score judge or prefer")
    return spec
