"""Why replies failed, and the answers to check, in words."""

from abkit.analysis.examples import answer_read, case_input
from abkit.analysis.failures import WRONG, FailureCount
from abkit.holds.decision import Result
from abkit.reports.document import Blocks, Table, Text
from abkit.reports.examples import read_and_expected
from abkit.scoring.thinking import readable
from abkit.text import as_text, count, one_line

MOST_KINDS = 6  # For each variant, in the full report.
MOST_ANSWERS = 40


def commonest_failures(result: Result) -> list[str]:
    """Write a line for each variant that has a kind of failure worth naming."""
    lines = []
    dropped = [decision.variant for decision in result.decisions if decision.difference.dropped]
    for name, failures in result.failures.items():
        for first in failures.counts[:1]:
            if first.kind != WRONG and name not in dropped and not result.table.relative:
                share = f"{first.count:,} of {count(len(failures.failed), 'failure')}"
                lines.append(f"Why {name} fails most ({share}): {first.kind}.")
    return lines


def failure_tables(result: Result) -> Blocks:
    """For the full report."""
    if result.table.relative:
        return
    for name, failures in result.failures.items():
        if kinds := failures.counts:
            rows = [failure_row(result, name, kind) for kind in kinds[:MOST_KINDS]]
            some = (
                f" (the commonest {len(rows)} of {len(kinds)} kinds)" if kinds[MOST_KINDS:] else ""
            )
            yield Text(f"Why {name} fails{some}", "heading")
            yield Table(["failure", "example", "replies"], rows, words=2, leads_to_cases=True)


def failure_row(result: Result, name: str, kind: FailureCount) -> list[str]:
    attempt, score = result.table.attempts(name, kind.position)[kind.repeat]
    said = readable(attempt.reply)
    if read := answer_read(attempt, score):
        said = read_and_expected(read, attempt.expected)
    return [kind.kind, f"[{attempt.case.title}] {one_line(said, 60)}", f"{kind.count:,}"]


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
