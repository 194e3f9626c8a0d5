"""promptfoo's results to rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from abkit.importers.peers import (
    Scores,
    against_the_prompt,
    as_traits,
    reply_with,
    scores_in,
    with_usage,
)
from abkit.importers.rows import Row, Traits
from abkit.inputs.cases import Case
from abkit.inputs.experiment import CarriedHold
from abkit.inputs.result_tables import number_in
from abkit.jsondata import Json, amount, as_object, children, dig
from abkit.models.reply import Kind, Reply
from abkit.models.usage import read_usage
from abkit.text import SERIAL, as_text, digest

UNASSERTED = CarriedHold(
    "no-answer", "tests with no assertion pass whatever the reply: give --score"
)
SCORED_THINKING = CarriedHold("reading", "promptfoo scored the model's thinking too: give --score")
THINKING = "Thinking: "
# The assertions that can be made again on a reply without its thinking.
ASSERTIONS: dict[str, Callable[[str, str], bool]] = {
    "equals": lambda reply, expected: reply == expected,
    "contains": lambda reply, expected: expected in reply,
    "icontains": lambda reply, expected: expected.lower() in reply.lower(),
}


def promptfoo_rows(path: Path, records: list[object]) -> Iterator[Row]:
    """One for each of its results."""
    # An assertion of the user's own may score on any scale. Then take whether the test passed.
    in_range = all(0 <= (number_in(dig(result, "score")) or 0) <= 1 for result in records)
    primary = "score" if in_range else "success"
    # Its own pass mark can fall while the score rises.
    marks_apart = any(dig(one, "success") not in (None, dig(one, primary)) for one in records)
    ordered = sorted(enumerate(records, 1), key=lambda item: place_of(item[1]))
    tests = Tests(path, records)
    for number, result in ordered:
        reply, scores = promptfoo_reply(result), promptfoo_scores(result, primary, marks_apart)
        row = Row(
            case=replace(tests.case_of(result), row=number),
            traits=promptfoo_traits(result, path),
            reply=reply,
            scores=against_the_prompt(reply, scores),
            same=("input", variables_of(result)),
            doubt=UNASSERTED if scores.get(primary) == 1 and not is_graded(result) else None,
        )
        yield without_shown_thinking(row, list(children(dig(result, "testCase", "assert"))))


def place_of(result: object) -> list[float]:
    return [amount(dig(result, key)) or 0 for key in ("promptIdx", "testIdx")]


def test_name(result: object) -> str:
    return as_text(dig(result, "repeatGroupId") or f"test-{dig(result, 'testIdx')}")


def variables_of(result: object) -> Json:
    return as_object(dig(result, "vars") or dig(result, "testCase", "vars"))


class Tests:
    """Each test as a case. The same test again is a repeat, whatever its number."""

    def __init__(self, path: Path, records: list[object]) -> None:
        self.place = f"{path}, result"
        self.cases: dict[str, Case] = {}
        self.names: dict[str, str] = {}  # Of the first test with each content.
        self.first_prompts: dict[str, set[str]] = {}  # For each set of variables.
        self.prompts: dict[str, set[str]] = {}
        for result in records:
            sent = as_text(dig(result, "prompt", "raw"))  # A template may add ids and times to it.
            self.prompts.setdefault(test_name(result), set()).add(SERIAL.sub("#", sent))

    def case_of(self, result: object) -> Case:
        name = test_name(result)
        if name not in self.cases:
            fields, known_as = self.fields_of(result), name
            if variables_of(result):
                content = digest([fields, dig(result, "testCase", "assert")])
                known_as = self.names.setdefault(content, name)
            self.cases[name] = Case(known_as, fields, self.place)
        return self.cases[name]

    def fields_of(self, result: object) -> Json:
        test, variables = as_object(dig(result, "testCase")), variables_of(result)
        fields, check = variables | as_object(test.get("metadata")), dig(test, "assert", 0)
        if dig(check, "type") in list(ASSERTIONS):
            answer = dig(result, "gradingResult", "componentResults", 0, "metadata")
            fields.setdefault(
                "expected", dig(answer, "renderedAssertionValue") or check.get("value")
            )
        # The turns of different conversations can have the same variables.
        prompts = self.prompts[test_name(result)]
        first = self.first_prompts.setdefault(digest(variables), prompts)
        if first != prompts:
            fields["prompt"] = max(prompts - first or prompts)
        about = as_text(test.get("description") or "")
        if not re.fullmatch(r"(Row #\d+)?", about):
            fields.setdefault("description", about)
        return fields


def promptfoo_traits(result: object, path: Path) -> Traits:
    return as_traits(
        {
            "prompt": dig(result, "prompt", "label"),
            "provider": dig(result, "provider", "label") or dig(result, "provider", "id"),
            "file": path.stem,
            "folder": path.parent,
            "index": dig(result, "promptIdx"),
        }
    )


def promptfoo_scores(result: object, primary: str, marks_apart: bool) -> Scores:
    own = scores_in({primary: dig(result, primary)})
    passed = scores_in({"success": dig(result, "success")}) if marks_apart else {}
    return own | passed | scores_in(dig(result, "namedScores")) | own


def is_graded(result: object) -> bool:
    test, grading = dig(result, "testCase"), dig(result, "gradingResult")
    if dig(test, "assert") or dig(grading, "componentResults"):
        return True
    return not test and dig(grading, "reason") != "No assertions"


def promptfoo_reply(row: object) -> Reply:
    response = dig(row, "response")
    # `error` is also set on a wrong answer, and a failed call has a score of 0.
    failed = dig(row, "failureReason") == 2 or dig(response, "error")
    if grader_failed(dig(row, "gradingResult")):
        return Reply(kind=Kind.ERROR, error=as_text(dig(row, "error") or "the grader failed"))
    error = failed and (dig(row, "error") or dig(response, "error") or "the call failed")
    ending = "refusal" if dig(response, "isRefusal") else dig(response, "finishReason")
    reply = reply_with(dig(response, "output"), error, ending)
    usage = replace(read_usage(dig(response, "tokenUsage")), cost=amount(dig(row, "cost")))
    milliseconds = amount(dig(row, "latencyMs"))
    seconds, is_cached = milliseconds and milliseconds / 1000, dig(response, "cached") is True
    return with_usage(reply, usage, seconds, dig(row, "prompt", "raw"), is_cached)


def without_shown_thinking(row: Row, assertions: list[object]) -> Row:
    """promptfoo puts a model's thinking in front of its reply, and scores the two together."""
    text = row.reply.text
    if not text.startswith(THINKING):
        return row
    signed = re.search(r"\nSignature: .*\n\n", text)
    # Without a signature, the reply starts after one of the blank lines.
    ends = [signed.end()] if signed else [gap.end() for gap in re.finditer(r"\n\n|\Z(?<!\n)", text)]
    ends = ends[:-1] or ends or [len(text)]
    reply = replace(row.reply, text=f"<think>{text[: ends[-1]]}</think>{text[ends[-1] :]}")
    test = ASSERTIONS.get(str(dig(assertions, 0, "type")))
    expected = row.case.fields.get("expected")
    if test and len(assertions) == 1 and isinstance(expected, str):
        passes = {test(text[end:], expected) for end in (ends[0], ends[-1])}
        if len(passes) == 1:
            return replace(row, reply=reply, scores=dict.fromkeys(row.scores, float(passes.pop())))
    return replace(row, reply=reply, doubt=SCORED_THINKING)


def grader_failed(result: object) -> bool:
    parts = children(dig(result, "componentResults"))
    return bool(dig(result, "metadata", "graderError")) or any(map(grader_failed, parts))
