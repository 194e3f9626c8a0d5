"""A model as the scorer: a scorer that asks for further calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from abkit.analysis.disagreements import gist
from abkit.inputs.cases import Case
from abkit.inputs.marking import OPINIONS, CheckSpec
from abkit.jsondata import Json
from abkit.judge.wording import read_ratings, read_vote
from abkit.models.model import Model
from abkit.models.reply import NO_REPLY, CallError, Kind, Reply
from abkit.running.calls import Call, Round
from abkit.running.store import own_key
from abkit.scoring.reader import Reader
from abkit.scoring.score import OTHERS, UNRATED, Attempt, Mark, Score, score_of
from abkit.stats import known_mean, mean
from abkit.text import as_text, digest, listing, plain_name

LEVEL = Mark(0.5)  # Neither reply of a pair is preferred.


@dataclass(frozen=True)
class JudgeCall:
    """One call to the judge."""

    key: str
    fields: Json  # They fill its template.
    read: Callable[[str], list[float]]  # Its reply to scores, or a ValueError.

    def scores_in(self, reply: Reply) -> list[float]:
        """None at all if the reply is of no use."""
        try:
            return [] if reply.kind in NO_REPLY else self.read(reply.text)
        except ValueError:
            return []


class Judge:
    """It marks from the verdicts in the store. Only its `round` makes calls."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.store = reader.store
        self.marking = reader.marking
        self.judging = reader.marking.judging
        # What it is asked for: the checks that are opinions, and None for the score itself.
        self.uses: list[CheckSpec | None] = []
        if set(self.marking.scorers) & set(OPINIONS):
            self.uses.append(None)
        self.uses += [check for check in self.marking.checks.values() if check.score in OPINIONS]

    # Asking

    def round(self, model: Model) -> Round:
        """The calls that follow a case's replies."""
        about = "a judge's call for each reply"
        if self.reader.relative:
            about = "two judge's calls for each pair"
        columns = listing(self.shown(self.reader.experiment.cases[0])) or "no column"
        return Round([model], partial(self.calls, model), self.most, f"{about} (it sees {columns})")

    def most(self, position: int, names: Sequence[str]) -> int:
        experiment = self.reader.experiment
        replies = sum(len(experiment.keys[name][position]) for name in names)
        if self.reader.relative:
            return 2 * (replies - len(experiment.keys[experiment.baseline][position]))
        return replies * len(self.uses)

    def calls(self, model: Model, position: int, names: Sequence[str]) -> Iterator[Call]:
        for name, attempts in self.reader.side_by_side(names, position).items():
            for repeat, attempt in enumerate(attempts):
                yield from self.calls_on(attempt, model, name, repeat)

    def calls_on(self, attempt: Attempt, model: Model, name: str, repeat: int) -> Iterator[Call]:
        for question in self.all_questions(attempt):
            case = Case(attempt.case.id, question.fields)
            validate = partial(check_usable, question, model.variant.max_tokens)
            yield Call(question.key, model, case, name, repeat, "judge", validate)

    def all_questions(self, attempt: Attempt) -> Iterator[JudgeCall]:
        for check in self.uses:
            yield from self.questions(self.reader.seen_by(check, attempt) if check else attempt)

    def shown(self, case: Case) -> Json:
        sees = self.judging.sees
        return case.without(["id"]) if sees is None else {name: case.get(name) for name in sees}

    def questions(self, attempt: Attempt) -> list[JudgeCall]:
        """None for an empty reply, or for a pair that agrees."""
        if not attempt.answer:
            return []
        shown = {plain_name(name): value for name, value in self.shown(attempt.case).items()}
        task = {
            "case": "\n".join(f"{name}: {as_text(value)}" for name, value in shown.items()),
            "rubric": f"Rubric:\n{self.judging.rubric}\n\n" if self.judging.rubric else "",
        }
        if self.marking.uses("prefer"):
            return self.comparisons(attempt, task)
        criteria = self.judging.criteria
        fields = task | {
            "reply": attempt.answer,
            # A reply cannot contain its own digest, so it cannot close its fence.
            "fence": f"REPLY-{digest(attempt.answer)[:8]}",
            "criteria": ", ".join(criteria),
            "shape": "{" + ", ".join(f'"{name}": N' for name in criteria) + "}",
        }
        key = digest([self.judging.judge, own_key(attempt.key), shown, attempt.answer])
        return [JudgeCall(key, fields, partial(read_ratings, criteria, attempt.answer))]

    def comparisons(self, attempt: Attempt, task: Json) -> list[JudgeCall]:
        """Each reply is shown first once, so that a liking for one place cancels."""
        rival = attempt.rival
        if not rival or not rival.answer or rival.answer == attempt.answer:
            return []
        criteria, asked = ", ".join(self.judging.criteria), []
        for first, second in ((attempt, rival), (rival, attempt)):
            fields = task | {
                "first": first.answer,
                "second": second.answer,
                "fence": digest([first.answer, second.answer])[:8],
                "criteria": f", judged on {criteria}" if criteria else "",
            }
            key = digest([self.judging.judge, own_key(first.key), own_key(second.key), fields])
            read = partial(read_vote, first is attempt, f"{attempt.answer}{rival.answer}")
            asked.append(JudgeCall(key, fields, read))
        # Older logs have verdicts on replies that differ only in their letter case.
        is_logged = all(self.store.holds(question.key) for question in asked)
        return asked if is_logged or gist(attempt) != gist(rival) else []

    # Marking

    def mark(self, attempt: Attempt) -> Mark:
        """The scorer for judge, prefer and people."""
        if self.marking.name == "people":
            return self.as_rated(attempt)
        calls: list[Score] = []
        said: list[float] = []
        for question in self.questions(attempt):
            reply = self.store.reply(question.key)
            scores = question.scores_in(reply)
            calls.append(score_of(reply, Mark(known_mean(scores))))
            said += scores
        failed = [call for call in calls if call.value is None]
        if failed:
            error = failed[0].error or "the judge was not called"
            return Mark(None, "judge_error", error, {OTHERS: None}, calls=calls)
        if self.marking.uses("prefer"):
            return Mark(mean(said), calls=calls) if said else unasked(attempt)
        criteria = self.judging.criteria
        checks = dict(zip(criteria, said or [0.0] * len(criteria), strict=True))
        problem = "no_answer" if attempt.answer is None else None
        return Mark(mean(list(checks.values())), problem, checks=checks, calls=calls)

    def as_rated(self, attempt: Attempt) -> Mark:
        """The share of its pair that a reply won. The baseline's is a half, as the reference."""
        rival, ratings, rules = attempt.rival, self.store.ratings, self.reader.experiment.rules
        # Logs rated under 565a0f8 keep their rates of a half, wherever nothing is made of those.
        if not rival or (ratings.are_of_all_cases and not rules.by and rules.min_score is None):
            return LEVEL
        if rival.reply.kind in NO_REPLY:
            return Mark(None)
        if gist(attempt) == gist(rival):
            return LEVEL
        vote = ratings.vote(rival.key, attempt.key)
        return Mark(None, UNRATED) if vote is None else Mark((1 + vote) / 2)


def unasked(attempt: Attempt) -> Mark:
    """A pair that needs no judge. An empty reply loses to any other."""
    if not attempt.rival:
        return LEVEL
    if attempt.rival.reply.kind in NO_REPLY:
        return Mark(None)
    return Mark((1 + bool(attempt.answer) - bool(attempt.rival.answer)) / 2)


def check_usable(question: JudgeCall, cap: int | None, reply: Reply) -> None:
    try:
        question.read(reply.text)
    except ValueError as error:
        cause, fix = f"unusable judge reply: {error}", "use a stronger judge"
        if reply.kind == Kind.CUT_OFF:
            cause = f"the judge was cut off at {cap or 'its own limit of'} tokens"
            fix = "raise --judge-max-tokens"
        raise CallError("unusable", cause, fix) from None
