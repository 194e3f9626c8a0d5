"""Why replies failed, and the answers to check, in words."""

from abkit.analysis.examples import case_input
from abkit.analysis.failures import Counted, Failure, Fault
from abkit.analysis.result import Result
from abkit.reports.document import Blocks, Table, Text
from abkit.scoring.thinking import calls_as_text, readable
from abkit.text import as_text, count, one_line

MOST_KINDS = 6  # For each variant, in the full report.
MOST_ANSWERS = 40
FAULTS = {
    Fault.EMPTY: "empty",
    Fault.OTHER_FORM: "right answer in another form",
    Fault.REFUSED: "refused",
    Fault.LABEL: "{!r} for {!r}",
    Fault.FIELD: "{!r} wrong",
    Fault.OPENING: "begins {!r}",
    Fault.CUT_OFF: "cut off",
    Fault.WRONG: "wrong answer",
}
WHAT_THEY_DID = {
    Fault.EMPTY: "came back empty",
    Fault.OTHER_FORM: "had the right answer in another form",
    Fault.REFUSED: "refused to answer",
    Fault.LABEL: "said {!r} for {!r}",
    Fault.FIELD: "got {!r} wrong",
    Fault.OPENING: "began {!r}",
    Fault.CUT_OFF: "hit the limit on tokens",
}
PROBLEMS = {
    "no_answer": "no answer found",
    "several_labels": "more than one label",
    "tool_call": "a tool call, and no text",
    "no_call": "no tool call",
    "unparsed_arguments": "arguments that do not parse",
    "off_schema": "does not fit the schema",
    "json_error": "JSON that does not parse",
    "failed_json": "failed in the provider's JSON mode",
    "too_long": "too long for the model's context",
}


def kind_in_words(failure: Failure) -> str:
    """The same in every format, so that a page can be searched for it."""
    if failure.fault is Fault.PROBLEM:
        return PROBLEMS.get(failure.about[0], failure.about[0].replace("_", " "))
    return FAULTS[failure.fault].format(*(one_line(text, 60) for text in failure.about))


def commonest_failures(result: Result) -> list[str]:
    """A line for each variant that has a kind of failure worth naming."""
    lines = []
    dropped = [decision.variant for decision in result.decisions if decision.difference.dropped]
    for name, kinds in result.failures.items():
        if kinds and name not in dropped and not result.table.relative:
            failures = count(sum(kind.count for kind in kinds), "failure")
            if kinds[0].failure.fault is not Fault.WRONG:
                lines.append(f"Of {name}'s {failures}, {how_many(kinds[0])}.")
    return lines


def how_many(kind: Counted) -> str:
    failure = kind.failure
    if failure.fault not in WHAT_THEY_DID:
        return f"{kind.count:,} had this cause: {kind_in_words(failure)}"
    return f"{kind.count:,} {WHAT_THEY_DID[failure.fault].format(*failure.about)}"


def failure_tables(result: Result) -> Blocks:
    """For the full report."""
    if result.table.relative:
        return
    for name, kinds in result.failures.items():
        if kinds:
            rows = [failure_row(result, name, kind) for kind in kinds[:MOST_KINDS]]
            some = (
                f" (the commonest {len(rows)} of {len(kinds)} kinds)" if kinds[MOST_KINDS:] else ""
            )
            yield Text(f"Why {name} fails{some}", "heading")
            yield Table(["failure", "example", "replies"], rows, words=2, leads_to_cases=True)


def failure_row(result: Result, name: str, kind: Counted) -> list[str]:
    attempts = result.table.attempts(name, kind.position)
    attempt, _ = min(attempts, key=lambda one: 2 if one[1].value is None else one[1].value)
    said = one_line(readable(attempt.reply) or calls_as_text(attempt.reply), 60)
    return [kind_in_words(kind.failure), f"[{kind.case.title}] {said}", f"{kind.count:,}"]


def answers_to_check(result: Result) -> str:
    """One sentence, or none."""
    if not result.suspect_answers:
        return ""
    cases = count(len(result.suspect_answers), "case")
    fact = f"All the prompts give the same wrong answer on {cases}"
    return f"{fact}: your answer key may be wrong there, or the model."


def answers_table(result: Result) -> Blocks:
    """For the full report."""
    if not result.suspect_answers:
        return
    rows = []
    for one in result.suspect_answers[:MOST_ANSWERS]:
        texts = [
            case_input(one.case, result.table.marking.expected),
            as_text(one.expected),
            one.given,
        ]
        rows.append([one.case.title, *(one_line(text, 80) for text in texts)])
    more = f" These are the first {len(rows)}; --format json has all."
    yield Text("Answers to check", "heading")
    yield Text(answers_to_check(result) + (more if result.suspect_answers[MOST_ANSWERS:] else ""))
    yield Table(["case", "input", "expected", "all gave"], rows, words=4, leads_to_cases=True)
