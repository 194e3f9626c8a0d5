"""Signs that the scores say more about the set-up than about the prompts."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ab_console import count, one_line
from ab_input import Json, as_text, fold, parse_json
from ab_runlog import RunLog
from ab_scorers import accepted_answers, answer_fault, contains, exact, number, without_thinking
from ab_scoring import Scorer, Trial
from ab_stats import wilson
from ab_verdict import Contest, difference

__all__: list[str] = []


def doubts(
    log: RunLog, trials: list[Trial], contests: list[Contest], variants: list[Json], scorer: Scorer
) -> Iterator[str]:
    for v in variants:
        if v["cut_off"] > v["scored"] / 5:
            share = f"{v['cut_off']} of {count(v['scored'], 'reply')}"
            yield f"{share} of {v['name']} were cut off. Raise --max-tokens, unless you meant that."
    yield from unfit_scorer(log, trials, scorer)
    yield from no_signal(trials, variants, scorer)
    for contest in contests if scorer.judge else []:
        yield from length_warnings(contest, trials[: contest.worst.n])


def unfit_scorer(log: RunLog, trials: list[Trial], scorer: Scorer) -> Iterator[str]:
    """When many wrong replies hold the right answer, the scorer is the likely fault."""
    if scorer.name not in ("exact", "json") or scorer.pattern:
        return
    findings = []
    for variant in (name for name, key in scorer.json_keys.items() if not key):
        outcomes = ((t.case, o) for t in trials for o in t.outcomes.get(variant, []))
        failed = list(islice(((case, o) for case, o in outcomes if o.score == 0), 100))
        flags = Counter(
            fitting_scorer(without_thinking(log.reply(o.key).text), accepted_answers(expected))
            for case, o in failed
            if (expected := case.get(scorer.column)) is not None
        )
        del flags[None]
        if flags.total() >= max(2, len(failed) / 4):
            findings.append((flags.total(), len(failed), variant, flags.most_common(1)[0][0]))
    if findings:
        found, looked_at, variant, flag = max(findings)
        answers = (trial.case.get(scorer.column) for trial in trials)
        if flag == "--score number" and any(answer_fault(answer, "number") for answer in answers):
            flag = "--score contains"
        yield (
            f"{found} of {looked_at} failed replies of {variant} contain the expected answer. If "
            f"that should pass, use {flag}: the verdict may change."
        )


def fitting_scorer(answer: str, answers: list[Any]) -> str | None:
    """The flag that would have found the expected answer inside this failed reply."""
    numeric = [a for a in answers if as_text(a).strip()[-1:].isdigit()]
    same_number = any(number(answer, expected) for expected in numeric)
    if not same_number and not any(contains(answer, expected) for expected in answers):
        return None
    with suppress(ValueError, AttributeError):
        for key, value in parse_json(answer).items():
            if any(exact(as_text(value), expected) for expected in answers):
                return f"--json-key {key}"
    if answer.startswith("```"):
        return r"--extract '(?s)```\w*(.*?)```'"
    return "--score number" if same_number else "--score contains"


def no_signal(trials: list[Trial], variants: list[Json], scorer: Scorer) -> Iterator[str]:
    scores = {score for t in trials for name in t.outcomes for score in t.scores(name)} - {None}
    if scores == {0} or (scorer.judge and len(scores) == 1):
        suspects = "the judge" if scorer.judge else "the scorer and the expected answers"
        yield f"Every reply scored {scores.pop():.3g}, which says little. Check {suspects}."
    elif scores and scorer.name == "exact":
        answers = Counter(fold(as_text(trial.case.get(scorer.column))) for trial in trials)
        answer, times = answers.most_common(1)[0]
        best = max(variant["mean"] or 0 for variant in variants)
        if 5 <= times < len(trials) and best < times / len(trials):
            yield f"Every prompt does worse than always answering {one_line(answer, 40)!r}."


def length_warnings(contest: Contest, trials: list[Trial]) -> list[str]:
    """Judges are known to favour long replies."""
    longer_won = []
    for trial in trials:
        a, b = (
            sum(o.length for o in trial.outcomes[n]) for n in (contest.baseline, contest.variant)
        )
        if a != b and (lead := difference(trial, contest.baseline, contest.variant)):
            longer_won.append((lead > 0) == (b > a))
    wins, pairs = sum(longer_won), len(longer_won)
    if not pairs or wins < 0.7 * pairs or wilson(wins, pairs)[0] <= 0.5:
        return []
    return [
        f"The longer reply scored higher in {wins} of {pairs} untied pairs of {contest.variant} "
        f"and {contest.baseline}. The judge may be rewarding length; read a few."
    ]
