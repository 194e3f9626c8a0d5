"""Single cases with their replies, for people to look at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from abkit.inputs.cases import Case
from abkit.scoring.score import OTHERS, Attempt, Checks, Score
from abkit.scoring.table import ScoreTable, primary
from abkit.scoring.thinking import calls_as_text, readable, without_thinking
from abkit.stats import known_mean
from abkit.text import as_text, is_blank

EXAMPLES = 5


@dataclass(frozen=True)
class ReplyView:
    """A reply as it came, with its scores."""

    text: str
    score: float | None
    status: str
    error: str | None
    checks: Checks
    read: str | None  # What was taken for its answer, unless that was the whole reply.


@dataclass(frozen=True)
class CaseView:
    """A case with every reply to it."""

    case: Case
    input: str
    expected: object
    replies: dict[str, list[ReplyView]]

    @property
    def scores(self) -> dict[str, float | None]:
        return {name: known_mean(r.score for r in some) for name, some in self.replies.items()}

    @property
    def best(self) -> str | None:
        """The variant that scored most, unless there is a tie or a score is missing."""
        scores = self.scores
        if None in scores.values():
            return None
        top = max(filter(None, scores.values()), default=0)
        leaders = [name for name, score in scores.items() if score == top]
        return leaders[0] if len(leaders) == 1 else None


def answer_read(attempt: Attempt, score: Score) -> str | None:
    """Return what was taken for the reply's answer, unless that was the whole reply."""
    read = score.read or attempt.answer
    return None if read == readable(attempt.reply) else read


def case_input(case: Case, column: str) -> str:
    """All but its id and its answer, on one line."""
    values = case.without(["id", column]).values()
    return " | ".join(as_text(value) for value in values if not is_blank(value))


def case_view(table: ScoreTable, position: int, only: Sequence[str] = ()) -> CaseView:
    """With the replies of these variants, or else of all that reached it."""
    case, column = table.cases[position], table.marking.expected
    replies = {}
    for name, scores in table.columns.items():
        is_wanted = name in only or not only
        if is_wanted and position < len(scores) and scores[position]:
            replies[name] = [reply_view(*scored) for scored in table.attempts(name, position)]
    return CaseView(case, case_input(case, column), case.get(column), replies)


def reply_view(attempt: Attempt, score: Score) -> ReplyView:
    reply = attempt.reply
    text = "\n".join(filter(None, [reply.text, calls_as_text(reply)]))
    checks = {name: value for name, value in (score.checks or {}).items() if name != OTHERS}
    return ReplyView(
        text, score.value, score.status, score.error, checks, answer_read(attempt, score)
    )


def example(table: ScoreTable, position: int, loser: str, winner: str) -> CaseView:
    """One reply of each, without its thinking. With repeats, the two that differ most."""
    view = case_view(table, position, [loser, winner])
    replies = {}
    for name, some in view.replies.items():
        choose = min if name == loser else max
        reply = choose(some, key=lambda one: one.score or 0)
        replies[name] = [replace(reply, text=without_thinking(reply.text))]
    return replace(view, replies=replies)


def failed_examples(table: ScoreTable) -> list[CaseView]:
    """The first few that a prompt which ran alone got wrong."""
    name = table.experiment.baseline
    failed = [n for n, scores in enumerate(table.columns[name]) if set(primary(scores)) - {None, 1}]
    return [example(table, position, name, name) for position in failed[:EXAMPLES]]
