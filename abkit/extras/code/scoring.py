"""The user's own function as a scorer."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from abkit.base.records import Json, as_json
from abkit.base.secrets import describe_error
from abkit.base.text import digest, plain_name
from abkit.calls.model import Reply
from abkit.running.spec import own_key
from abkit.scoring.outcome import OTHERS, Attempt, Mark

Function = Callable[[str, Json], Any]


def own(name: str, function: Function | None, attempt: Attempt) -> Mark:
    """The user's function. Its results go in the log, so that `report` need not run it."""
    if attempt.answer is None:
        return Mark(0.0, "no_answer", checks={OTHERS: 0.0})
    key = digest([name, own_key(attempt.key), attempt.case.fields, attempt.answer])
    result = attempt.store.reply(key)
    if function:
        before, result = replace(result, origin=None), run_function(function, attempt)
        if as_json(result) != as_json(before):
            said = {"score": result.score, "checks": result.checks, "error": result.error}
            attempt.store.append({"type": "score", "key": key, **said})
    if result.score is None:
        error = result.error or f"the log has no score from {name}; name it again, as in the run"
        return Mark(None, "scorer_error", error, {OTHERS: None})
    return Mark(result.score, checks=result.checks)


def run_function(function: Function, attempt: Attempt) -> Reply:
    # Columns also go by their plain names, so that `Expected` is found as case["expected"].
    case = {plain_name(name): value for name, value in attempt.case.fields.items()}
    try:
        result = function(attempt.answer or "", case | attempt.case.fields)
        scores = dict(result) if isinstance(result, Mapping) and result else {OTHERS: result}
        if any(isinstance(score, str | None) or not 0 <= score <= 1 for score in scores.values()):
            raise ValueError(f"the scorer returned {result!r}, not a bool or a number from 0 to 1")
        checks = {str(name): float(score) for name, score in scores.items()}
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Reply(error=describe_error(error))
    return Reply(score=next(iter(checks.values())), checks=None if OTHERS in checks else checks)
