"""The user's function as a scorer. Its results go in the log, so that `report` need not run it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from abkit.models.loading import Function, describe_error
from abkit.models.reply import Reply
from abkit.running.store import Store, own_key
from abkit.scoring.score import OTHERS, Attempt, Mark
from abkit.text import digest, plain_name

NOT_LOGGED = "the log has no score from"


@dataclass(frozen=True)
class OwnScorer:
    """There is no `function` unless the user has named it in person. A log never runs code."""

    name: str
    function: Function | None
    store: Store

    def __call__(self, attempt: Attempt) -> Mark:
        if attempt.answer is None:
            return Mark(0.0, "no_answer", checks={OTHERS: 0.0})
        key = digest([self.name, own_key(attempt.key), attempt.case.fields, attempt.answer])
        result = logged = replace(self.store.reply(key), origin=None)
        if self.function:
            result = run_scorer(self.function, attempt)
            if result != logged:
                self.store.keep_score(key, result)
        if result.score is None:
            unnamed = f"{NOT_LOGGED} {self.name}; name it again, as in the run"
            return Mark(None, "scorer_error", result.error or unnamed, {OTHERS: None})
        return Mark(result.score, checks=result.checks)


def run_scorer(function: Function, attempt: Attempt) -> Reply:
    # Columns also go by their plain names, so that `Expected` is found as case["expected"].
    case = {plain_name(name): value for name, value in attempt.case.fields.items()}
    try:
        checks = as_checks(function(attempt.answer or "", case | attempt.case.fields))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Reply(error=describe_error(error))
    return Reply(score=next(iter(checks.values())), checks=None if OTHERS in checks else checks)


def as_checks(result: Any) -> dict[str, float]:
    scores = dict(result) if isinstance(result, Mapping) and result else {OTHERS: result}
    for score in scores.values():
        if isinstance(score, str | None) or not 0 <= score <= 1:
            raise ValueError(f"the scorer returned {result!r}, not a bool or a number from 0 to 1")
    return {str(name): float(score) for name, score in scores.items()}
