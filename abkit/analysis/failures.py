"""Say why replies failed, pick examples of them, and find expected answers to check."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix

from abkit.analysis.summary import REFUSALS
from abkit.inputs.cases import Case
from abkit.inputs.options import GIVEN, WITH_ANSWERS
from abkit.models.reply import Kind
from abkit.scoring.find import calls_as_text, readable, without_thinking
from abkit.scoring.scorers import OTHERS, Attempt, Checks, Score
from abkit.scoring.table import ScoreTable, primary
from abkit.scoring.words import bare, option_letter
from abkit.stats import known_mean
from abkit.text import as_text, fold, is_blank, one_line

ALIKE = 8  # Bytes that replies have to share, to begin alike. That is two words in most scripts.
MANY = 3  # Replies or cases that it takes to make a pattern.
WRONG, EMPTY, REFUSED = "wrong answer", "empty", "refused"
CAUSES = {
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

EXAMPLES = 5


@dataclass(frozen=True)
class FailureCount:
    """The replies of one variant that failed in one way."""

    kind: str
    replies: list[tuple[int, int]]  # The position of each one's case, and its repeat.

    @property
    def count(self) -> int:
        return len(self.replies)

    @property
    def positions(self) -> list[int]:
        return [position for position, _ in self.replies]


class Failures:
    """Sorts one variant's failed replies into kinds."""

    def __init__(self, table: ScoreTable, name: str) -> None:
        self.table = table
        self.name = name
        self.json_key = table.experiment.variant(name).json_key
        self.pass_mark = 1 if table.marking.name == "fields" else 0.5
        self.spellings = {fold(label): label for label in table.marking.labels or ()}
        self.failed = [score for score in table.all(name) if self.has_failed(score)]
        self.openings = self.common_openings()

    def has_failed(self, score: Score) -> bool:
        """A graded reply fails under a half. A missing score is no failure."""
        return score.value is not None and score.value < self.pass_mark

    def common_openings(self) -> dict[bytes, str]:
        """Find words that many failures begin with, and that the passing replies seldom do."""
        scores = [score for score in self.table.all(self.name) if score.value is not None]
        passing = Counter(start_of(score) for score in scores if not self.has_failed(score))
        groups: dict[bytes, list[str]] = {}
        for score in self.failed:
            if not score.is_right_in_another_form:
                groups.setdefault(start_of(score), []).append(score.start)
        openings = {}
        for start, texts in groups.items():
            share = len(texts) / len(self.failed)
            is_telling = share > 2 * passing[start] / max(1, passing.total())
            if start and len(texts) >= MANY and share >= 0.2 and is_telling:
                openings[start] = shared_words(texts)
        return openings

    def kinds_of(self, score: Score, position: int) -> list[str]:
        """Say in words how a reply failed. Only under `fields` can it have more than one kind."""
        if not self.has_failed(score):
            return []
        kind = self.first_kind(score, position)
        wrong = [name for name, value in (score.checks or {}).items() if value == 0]
        if self.table.marking.name == "fields" and kind != EMPTY and not score.problem:
            return [f"{one_line(name, 60)!r} wrong" for name in wrong] or [kind]
        return [kind]

    def first_kind(self, score: Score, position: int) -> str:
        if score.kind == Kind.EMPTY:
            return EMPTY
        if score.is_right_in_another_form:
            return "right answer in another form"
        if score.kind in REFUSALS:
            return REFUSED
        opening = None if score.read else self.openings.get(start_of(score))
        if score.kind == Kind.CUT_OFF and not opening:
            return "cut off"
        if score.problem and score.problem != "invalid_label":  # That only says that it failed.
            return CAUSES.get(score.problem, score.problem.replace("_", " "))
        answers = self.table.answers(position, self.json_key)
        if answers and option_letter(answers[0]) and option_letter(score.read or score.label or ""):
            return "a wrong option"
        if answers and score.label and not score.problem:
            due = self.spellings.get(fold(answers[0]), answers[0])
            return f"said {one_line(score.label, 60)!r}, expected {one_line(due, 60)!r}"
        if opening:
            return f"begins {one_line(opening, 60)!r}"
        if score.status not in (Kind.OK, Kind.SCORED):
            return CAUSES.get(score.status, score.status.replace("_", " "))
        return WRONG

    @cached_property
    def counts(self) -> list[FailureCount]:
        """Return each kind of failure, the commonest first."""
        replies: dict[str, list[tuple[int, int]]] = {}
        for position, scores in enumerate(self.table.columns[self.name]):
            for repeat, score in enumerate(scores):
                for kind in self.kinds_of(score, position):
                    replies.setdefault(kind, []).append((position, repeat))
        counts = [FailureCount(kind, some) for kind, some in replies.items()]
        return sorted(counts, key=lambda kind: -kind.count)


def start_of(score: Score) -> bytes:
    """Return a reply's first bytes, or none if it is too short or opens as JSON or code does."""
    start = score.start.encode(errors="replace")[:ALIKE]
    return start if len(start) == ALIKE and start[:1] not in b"{[`" else b""


def shared_words(texts: list[str]) -> str:
    """Return what all the texts begin with, less a last word that may be only a part of one."""
    shared = commonprefix(texts)
    return re.sub(r"(?<=\S) \S*$", "", shared) if len(shared) > 12 or " " in shared[5:] else shared


@dataclass(frozen=True)
class SuspectAnswer:
    """A case where every variant gives one answer, and the key has another."""

    case: Case
    position: int
    expected: object
    given: str


def suspect_answers(table: ScoreTable) -> list[SuspectAnswer]:
    """List the answers to check. What the prompts say whatever the case is left out."""
    if not table.marking.uses(*WITH_ANSWERS, GIVEN):
        return []
    found = []
    texts: dict[str, str] = {}  # A long reply that keeps coming is kept in memory once.
    for position, case in enumerate(table.cases[: table.length]):
        expected = case.get(table.marking.expected)
        if not is_blank(expected) and (given := shared_wrong_answer(table, position)):
            found.append(SuspectAnswer(case, position, expected, texts.setdefault(given, given)))
    keys: dict[str, set[str]] = {}
    for suspect in found:
        keys.setdefault(trimmed(suspect.given), set()).add(as_text(suspect.expected))
    known = table.scorer.key.bare_answers
    stock = {given for given in keys if len(keys[given]) >= MANY and bare(given) not in known}
    labels = Counter(score.label for score in table.all(*table.columns))
    stock |= {trimmed(label) for label, n in labels.items() if label and n >= 0.9 * labels.total()}
    return [suspect for suspect in found if trimmed(suspect.given) not in stock]


def shared_wrong_answer(table: ScoreTable, position: int) -> str | None:
    """Return the wrong answer that two or more variants all gave, if there is one."""
    names = [name for name in table.columns if position < table.reached(name)]
    scores = [score for name in names for score in table.columns[name][position]]
    if len(names) < 2 or len(scores) < 2 or not all(map(is_plainly_wrong, scores)):
        return None
    answers = [score.label or score.read or "" for score in scores]
    if not all(answers):  # The whole reply was read, or what --extract or --json-key left of it.
        if max(score.length for score in scores) > 2000 and not table.marking.extract:
            return None
        attempts = [attempt for name in names for attempt in table.reader.attempts(name, position)]
        answers = [read or one.answer or "" for read, one in zip(answers, attempts, strict=True)]
    return min(answers) if len(set(map(trimmed, answers))) == 1 else None


def trimmed(answer: str) -> str:
    return fold(answer).strip(".!*'\" ")


def is_plainly_wrong(score: Score) -> bool:
    if score.kind != Kind.OK or score.problem or score.is_right_in_another_form:
        return False
    return score.value is not None and score.value < 1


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
        """Return the variant that scored most, unless there is a tie or a score is missing."""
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
    """Return a case on one line, without its id and its answer."""
    values = case.without(["id", column]).values()
    return " | ".join(as_text(value) for value in values if not is_blank(value))


def case_view(table: ScoreTable, position: int, only: Sequence[str] = ()) -> CaseView:
    """Gather a case's replies from the variants named, or else from all that reached it."""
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
    """Pick one reply of each variant, without its thinking.

    Of repeats, take those that differ most.
    """
    view = case_view(table, position, [loser, winner])
    replies = {}
    for name, some in view.replies.items():
        choose = min if name == loser else max
        reply = choose(some, key=lambda one: one.score or 0)
        replies[name] = [replace(reply, text=without_thinking(reply.text))]
    return replace(view, replies=replies)


def failed_examples(table: ScoreTable) -> list[CaseView]:
    """Return the first few cases that a prompt which ran alone got wrong."""
    name = table.experiment.baseline
    failed = [n for n, scores in enumerate(table.columns[name]) if set(primary(scores)) - {None, 1}]
    return [example(table, position, name, name) for position in failed[:EXAMPLES]]
