"""A logged reply to a score, by the scorer or blend of scorers that the user chose."""

import json
import os
import re
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ab_cases import Case
from ab_client import Model, Models
from ab_console import one_line
from ab_endpoint import describe_error, public
from ab_input import InputError, Json, as_text, digest, find_name, parse_json, plain_name, read_text
from ab_judge import Judge, criteria_list, judge_variant, read_ratings
from ab_prompts import Variant, checked_settings
from ab_runlog import RunLog
from ab_scorers import (
    ANY_JSON,
    SCORERS,
    accepted_answers,
    answer_fault,
    json_field,
    last_match,
    sounds_like_refusal,
    without_thinking,
)
from ab_wire import Reply

__all__: list[str] = []

Function = Callable[[str, Json], Any]
GIVEN = "given"  # The scorer of a results table that brings its own scores.
NO_REPLY = ("error", "not_called")
SCORABLE = ("ok", "cut_off")  # The other kinds of reply score 0 whatever their text.


@dataclass(frozen=True)
class ScoreOptions:
    score: Any = "exact"
    expected: str = "expected"
    extract: str | None = None
    criteria: str | Sequence[str] | None = None
    rubric: str | None = None
    judge_model: Any = None
    judge_base_url: str | None = None
    judge_api_key_env: str | None = None
    judge_max_tokens: int | None = None
    judge_price: Any = None


@dataclass(slots=True)
class Outcome:
    """One call and its score. The reply's text stays in the log."""

    key: str
    reply: Reply
    length: int
    score: float | None = None
    problem: str | None = None  # no_answer scores 0; judge_error and scorer_error have no score.
    error: str | None = None
    label: str | None = None  # What the sensitivity tester read in the reply.
    judge_key: str | None = None
    judge: Reply | None = None
    ratings: list[float] | None = None


@dataclass(slots=True)
class Trial:
    """A case with the outcome of each variant's calls."""

    case: Case
    outcomes: dict[str, list[Outcome]]

    def scores(self, variant: str) -> list[float | None]:
        return [outcome.score for outcome in self.outcomes[variant]]

    def mean(self, variant: str) -> float | None:
        known = [score for score in self.scores(variant) if score is not None]
        return sum(known) / len(known) if known else None


def unscored(key: str, reply: Reply) -> Outcome:
    """An outcome that knows its kind of reply, and awaits its score."""
    text, kind = without_thinking(reply.text), reply.kind
    if kind == "ok":
        kind = "refusal_in_text" if sounds_like_refusal(text) else kind if text else "empty"
    figures = (reply.latency, reply.input_tokens, reply.output_tokens, reply.cost)
    slim = Reply(
        "", sys.intern(kind), reply.error, *figures, reply.model and sys.intern(reply.model)
    )
    return Outcome(key, slim, len(text), error=reply.error if kind == "error" else None)


def parse_blend(score: Any) -> list[tuple[float, Any]]:
    """`f1`, a function, `0.7*judge+0.3*f1` or a dict of weights, as shares that sum to 1."""
    terms: list[tuple[Any, Any]] = [(1, score)]
    if isinstance(score, Mapping):
        terms = [(weight, scorer) for scorer, weight in score.items()]
    elif isinstance(score, str) and "*" in score:
        terms = [term.strip().partition("*")[::2] for term in score.split("+")]
    try:
        weights = [float(weight) for weight, _ in terms]
    except (TypeError, ValueError):
        weights = []
    if not weights or not all(0 < weight < float("inf") for weight in weights):
        raise InputError("a blend needs positive weights, as in --score '0.7*judge+0.3*f1'")
    return [
        (weight / sum(weights), scorer.strip() if isinstance(scorer, str) else scorer)
        for weight, (_, scorer) in zip(weights, terms, strict=True)
    ]


def load_function(spec: str) -> Function:
    path, _, name = spec.rpartition(":")
    if not path.endswith(".py"):
        raise InputError(
            f"unknown --score {spec!r}; use {', '.join(SCORERS)}, judge, FILE.py:FUNCTION or a "
            "blend such as '0.7*judge+0.3*f1'"
        )
    sys.path.append(os.path.dirname(os.path.abspath(path)))  # It may import its neighbours.
    try:
        function: Function | None = runpy.run_path(path).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load the scorer {path}: {describe_error(error)}") from None
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}; add def {name}(reply, case)")
    return function


class Scorer:
    """Scores the replies of a log. `settings` is all that a later report needs to do the same."""

    def __init__(
        self,
        settings: Json,
        variants: list[Variant],
        functions: dict[str, Function],
        judge: Variant | None,
        connect: Callable[[], Model] | None = None,
    ) -> None:
        """No code is loaded here, since the settings may come from somebody else's log."""
        self.settings, self.functions = settings, functions
        self.blend: list[tuple[float, str]] = settings["blend"]
        self.column: str = settings["expected"]
        self.json_keys = {variant.name: variant.json_key for variant in variants}
        try:
            self.pattern = re.compile(settings["extract"]) if settings["extract"] else None
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"--extract is not a regular expression: {error}") from None
        self.judge = None
        if any(name == "judge" for _, name in self.blend):
            if judge is None:
                raise InputError("these replies were not judged; use `run` with --score judge")
            criteria, rubric = settings["criteria"], settings["rubric"]
            self.judge = Judge(judge, criteria, rubric, settings["judge"], self.answer, connect)

    @property
    def name(self) -> str:
        if len(self.blend) == 1:
            return self.blend[0][1]
        return " + ".join(f"{share:.2g} {name}" for share, name in self.blend)

    def check(self, cases: Iterable[Case]) -> None:
        """Find every unusable expected answer before a call is paid for."""
        for case in cases:
            for name in (name for _, name in self.blend if name in SCORERS):
                expected = self.expected(case, name)
                for answer in (
                    [] if expected is ANY_JSON else accepted_answers(expected, name) or [""]
                ):
                    if fault := answer_fault(answer, name):
                        shown = one_line(as_text(answer), 40)
                        raise InputError(f"{case.where}: the expected answer {shown!r} {fault}")

    def expected(self, case: Case, scorer: str) -> Any:
        optional = scorer == "json" and self.column == "expected"
        if optional and find_name(case.fields, self.column) is None:
            return ANY_JSON
        return case.need(self.column, "name the column of answers with --expected")

    def answer(self, reply: Reply, variant: str) -> str | None:
        """The part of a reply that is scored, if it has one."""
        text = without_thinking(reply.text) if reply.kind in SCORABLE else None
        if text is not None and self.pattern:
            text = last_match(self.pattern, text)
        if text is not None and (key := self.json_keys[variant]):
            try:
                value = json_field(parse_json(text), key)
            except (ValueError, KeyError):
                return None
            return json.dumps(value) if self.name == "json" else as_text(value)
        return text

    def outcome(self, log: RunLog, case: Case, variant: str, key: str) -> Outcome:
        reply = log.reply(key)
        outcome = unscored(key, reply)
        if reply.kind in NO_REPLY:
            return outcome
        answer, total = self.answer(reply, variant), 0.0
        if self.name == GIVEN:
            total = (log.record(key) or {})["score"]
        elif answer is None:
            outcome.problem = "no_answer" if reply.kind in SCORABLE else None
        else:
            for share, name in self.blend:
                score = self.part(name, answer, case, outcome, log)
                if score is None:
                    return outcome
                total += share * score
        outcome.score = round(total, 12)
        return outcome

    def part(self, name: str, answer: str, case: Case, into: Outcome, log: RunLog) -> float | None:
        if name in SCORERS:
            answers = accepted_answers(self.expected(case, name), name)
            scores = [SCORERS[name](answer, expected) for expected in answers]
            if None in scores:
                into.problem = "no_answer"
            return max(score or 0.0 for score in scores)
        if name == "judge" and self.judge:
            return judge_score(self.judge, answer, case, into, log)
        # The user's own function. Its results go in the log, so that `report` need not run it.
        key = digest([name, into.key, case.fields, answer])
        record = logged = log.record(key)
        if name in self.functions:
            record = {
                "type": "score",
                "key": key,
                **run_function(self.functions[name], answer, case),
            }
            if record != logged and not log.broken:
                log.append(record)
        record = record or {"error": f"the log has no score from {name}; pass it as --score"}
        if "error" in record:
            into.problem, into.error = "scorer_error", record["error"]
        return record.get("score")


def judge_score(judge: Judge, answer: str, case: Case, into: Outcome, log: RunLog) -> float | None:
    ratings = [1.0] * len(judge.criteria)  # An empty reply needs no judge.
    if answer:
        into.judge_key = judge.key(into.key, case, answer)
        reply = log.reply(into.judge_key)
        into.judge = replace(reply, text="")
        if reply.kind in NO_REPLY:
            into.problem, into.error = "judge_error", reply.error or "the judge was not called"
            return None
        ratings = read_ratings(reply.text, judge.criteria, answer)
    into.ratings = [(rating - 1) / 9 for rating in ratings]
    return sum(into.ratings) / len(ratings)


def run_function(function: Function, answer: str, case: Case) -> Json:
    # Columns also go by their plain names, so that `Expected` is found as case["expected"].
    fields = {plain_name(name): value for name, value in case.fields.items()} | case.fields
    try:
        score = function(answer, fields)
        if not isinstance(score, str) and 0 <= score <= 1:
            return {"score": float(score)}
        raise ValueError(f"the scorer returned {score!r}, not a bool or a number from 0 to 1")
    except (Exception, SystemExit) as error:
        return {"error": describe_error(error)}


def with_blend(settings: Json, score: Any) -> tuple[Json, dict[str, Function]]:
    """Load the scorers that the user has named in person."""
    blend = []
    functions: dict[str, Function] = {}
    for share, scorer in parse_blend(score):
        name = scorer
        if callable(scorer):
            name = f"python:{getattr(scorer, '__name__', 'scorer')}"
            name += "+" * sum(known.startswith(name) for known in functions)
            functions[name] = scorer
        elif scorer not in (*SCORERS, "judge"):
            functions[name] = load_function(str(scorer))
        blend.append((share, name))
    return settings | {"blend": blend}, functions


def new_scorer(options: ScoreOptions, variants: list[Variant], models: Models) -> Scorer:
    settings: Json = {"expected": options.expected, "extract": options.extract}
    settings, functions = with_blend(settings, options.score)
    asked = {key[6:]: value for key, value in vars(options).items() if key.startswith("judge_")}
    if all(name != "judge" for _, name in settings["blend"]):
        if any(asked.values()) or options.criteria or options.rubric:
            raise InputError("--criteria, --rubric and the --judge flags need --score judge")
        return Scorer(settings, variants, functions, None)

    criteria, rubric = criteria_list(options.criteria), options.rubric
    if rubric and (os.path.exists(rubric) or re.fullmatch(r"\S+\.(txt|md)", rubric)):
        rubric = read_text(rubric).strip()
    if not isinstance(asked["model"], str | None):  # From Python: a client or a function.
        models = Models(asked.pop("model"), {}, models.timeout)
    judge = judge_variant(checked_settings(asked, "the judge's "), criteria)
    judge = models.complete(judge, endpoint_only=True)
    identity = digest([public(replace(judge, price=None, api_key_env=None)).settings(), rubric])
    settings |= {"criteria": criteria, "rubric": rubric, "judge": identity}
    return Scorer(settings, variants, functions, judge, lambda: models.connect(judge, judging=True))


def logged_scorer(header: Json, variants: list[Variant], changes: Json) -> Scorer:
    """The scorer that a log names, with any change that the user asks for."""
    settings = header["scoring"] | {k: changes[k] for k in ("expected", "extract") if k in changes}
    functions: dict[str, Function] = {}
    if "score" in changes:
        settings, functions = with_blend(settings, changes["score"])
    judge = header.get("judge") and Variant(**header["judge"])
    return Scorer(settings, variants, functions, judge)
