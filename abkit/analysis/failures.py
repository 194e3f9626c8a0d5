"""Why replies failed. Each failure has one kind."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from os.path import commonprefix

from abkit.analysis.summary import REFUSALS
from abkit.inputs.cases import Case
from abkit.models.reply import Kind
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.text import fold

ALIKE = 8  # Bytes that replies have to share, to begin alike. That is two words in most scripts.
MANY = 3  # Replies, at least, and a fifth of the failures.


class Fault(Enum):
    """The first that fits is the one."""

    EMPTY = auto()
    OTHER_FORM = auto()  # The right answer, in a form that the scorer does not take.
    REFUSED = auto()
    LABEL = auto()  # About the label given, and the one that was due.
    FIELD = auto()  # About the first field that is wrong.
    OPENING = auto()  # About the words that many failures begin with.
    CUT_OFF = auto()
    PROBLEM = auto()  # About what the scorer or the provider named, such as no_answer.
    WRONG = auto()


@dataclass(frozen=True)
class Failure:
    """A kind of failure."""

    fault: Fault
    about: tuple[str, ...] = ()


@dataclass(frozen=True)
class Counted:
    """How often one variant failed in one way, and the first case where it did."""

    failure: Failure
    count: int
    position: int
    case: Case


class Failures:
    """One variant's."""

    def __init__(self, table: ScoreTable, name: str) -> None:
        self.table = table
        self.name = name
        self.json_key = table.experiment.variant(name).json_key
        self.pass_mark = 1 if table.marking.name == "fields" else 0.5
        self.spellings = {fold(label): label for label in table.marking.labels or ()}
        self.openings = self.common_openings()

    def has_failed(self, score: Score) -> bool:
        """A graded reply fails under a half. A missing score is no failure."""
        return score.value is not None and score.value < self.pass_mark

    def common_openings(self) -> dict[bytes, str]:
        """Words that many failures begin with, and that the passing replies seldom do."""
        scores = [score for score in self.table.all(self.name) if score.value is not None]
        passing = Counter(start_of(score) for score in scores if not self.has_failed(score))
        failed = [score for score in scores if self.has_failed(score)]
        groups: dict[bytes, list[str]] = {}
        for score in failed:
            if not score.is_right_in_another_form:
                groups.setdefault(start_of(score), []).append(score.start)
        openings = {}
        for start, texts in groups.items():
            is_common = len(texts) >= max(MANY, len(failed) / 5)
            if (
                start
                and is_common
                and len(texts) / len(failed) > 2 * passing[start] / max(1, passing.total())
            ):
                openings[start] = shared_words(texts)
        return openings

    def kind_of(self, score: Score, position: int) -> Failure | None:
        """None if it did not fail."""
        if not self.has_failed(score):
            return None
        if score.kind == Kind.EMPTY:
            return Failure(Fault.EMPTY)
        if score.is_right_in_another_form:
            return Failure(Fault.OTHER_FORM)
        if score.kind in REFUSALS:
            return Failure(Fault.REFUSED)
        return self.wrong_part(score, position) or self.by_its_text(score)

    def wrong_part(self, score: Score, position: int) -> Failure | None:
        if score.problem:
            return None
        if score.label and (answers := self.table.answers(position, self.json_key)):
            return Failure(
                Fault.LABEL, (score.label, self.spellings.get(fold(answers[0]), answers[0]))
            )
        wrong = [name for name, value in (score.checks or {}).items() if value == 0]
        if wrong and self.table.marking.name == "fields":
            return Failure(Fault.FIELD, (wrong[0],))
        return None

    def by_its_text(self, score: Score) -> Failure:
        if opening := self.openings.get(start_of(score)):
            return Failure(Fault.OPENING, (opening,))
        if score.kind == Kind.CUT_OFF:
            return Failure(Fault.CUT_OFF)
        if score.status not in (Kind.OK, Kind.SCORED):
            return Failure(Fault.PROBLEM, (score.status,))
        return Failure(Fault.WRONG)

    def counted(self) -> list[Counted]:
        """The commonest first."""
        times: Counter[Failure] = Counter()
        first: dict[Failure, int] = {}
        for position, scores in enumerate(self.table.columns[self.name]):
            for failure in filter(None, (self.kind_of(score, position) for score in scores)):
                times[failure] += 1
                first.setdefault(failure, position)
        cases = self.table.cases
        return [Counted(one, n, first[one], cases[first[one]]) for one, n in times.most_common()]


def start_of(score: Score) -> bytes:
    """Empty for a reply that is too short, or that opens as JSON or code does."""
    start = score.start.encode(errors="replace")[:ALIKE]
    return start if len(start) == ALIKE and start[:1] not in b"{[`" else b""


def shared_words(texts: list[str]) -> str:
    """Without a last word that may be only a part of one."""
    shared = commonprefix(texts)
    return re.sub(r"(?<=\S) \S*$", "", shared) if len(shared) > 12 or " " in shared[5:] else shared
