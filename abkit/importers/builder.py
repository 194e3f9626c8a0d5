"""The one builder that turns rows of results, from any tool, into a run to be weighed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace

from abkit.analysis.doubt import Doubt
from abkit.analysis.recount import LUCKY
from abkit.errors import InputError
from abkit.inputs.cases import Case, in_units, shuffled
from abkit.inputs.experiment import PREFERENCE, Marking, RunSpec
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Variant
from abkit.jsondata import Record, compact, picked
from abkit.models.model import NO_REPLY, Reply
from abkit.running.log import RunLog
from abkit.running.logfile import reply_record
from abkit.running.run import Run
from abkit.scoring.score import Attempt, Mark, Part
from abkit.scoring.scorers import AnswerScorer
from abkit.scoring.table import Scorecard, mean
from abkit.text import digest, find_name, listing, one_line, plain_name

# What is known of a variant, the most telling first. Only what sets it apart goes in its name.
Traits = tuple[tuple[str, str], ...]
MOST_SPARED = 2_000_000


@compact
class Row:
    """One reply of one variant to one case."""

    case: Case
    traits: Traits
    reply: Reply  # Its kind is "scored" if the text was not kept.
    scores: Mapping[str, float | None]  # The first decides.
    same: tuple[str, object] | None = None  # What the rows of a case must agree on, and its value.
    order: float = 0  # Of the case, in our own export.
    time: str = ""
    rating: float | None = None  # A person's view of this reply against the first variant's.
    doubt: Doubt | None = None  # Why its scores are not what they seem.


class Exported(Record):
    """What our own export carries, so that it is decided as its run was."""

    rules: Rules = Rules()
    cases: int = 0
    variants: list[str] = field(default_factory=list)
    recorded: str | None = None
    holds: dict[str, list[str]] = field(default_factory=dict)
    relative: bool = False
    units: int = 0
    tried: list[str] = field(default_factory=list)
    people: bool = False


def names_of(variants: list[Traits]) -> dict[Traits, str]:
    parts: list[tuple[str, ...]] = [()] * len(variants)
    for kind in dict.fromkeys(kind for traits in variants for kind, _ in traits):
        values = [dict(traits).get(kind, "") for traits in variants]
        if kind != "variant":  # Without a label, a prompt goes by its whole template.
            values = [one_line(value, 40) for value in values]
        longer = [(*part, value) for part, value in zip(parts, values, strict=True)]
        if len(set(longer)) > len(set(parts)) or kind == "variant":
            parts = longer
    names = [" ".join(filter(None, part)) for part in parts]
    names = [f"{n} {i}" if names.count(n) > 1 or not n else n for i, n in enumerate(names, 1)]
    return dict(zip(variants, (name.strip() for name in names), strict=True))


def score_names(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.scores))


def usable_scores(rows: list[Row], where: str, chosen: str | None) -> list[str]:
    """The scores from 0 to 1, the primary first. No other ever stands in for that one."""
    names = score_names(rows)
    wild = {n for row in rows for n, score in row.scores.items() if score and not 0 <= score <= 1}
    usable = [name for name in names if name not in wild]
    primary = chosen or next(iter(names), None)
    having = {row.traits for row in rows if primary in row.scores}
    if primary not in usable or any(row.scores and row.traits not in having for row in rows):
        fault = f"its score {primary} is not from 0 to 1 for every variant"
        others = [name for name in usable if name != primary]
        fault = fault if names else "it has no score from 0 to 1 where more is better"
        choices = f" or one of {listing(others)}" if others else ""
        raise InputError(f"{where}: {fault}; give --score a scorer{choices}")
    return list(dict.fromkeys([primary, *usable]))


def warnings_about(rows: list[Row], scores: list[str], variants: list[str]) -> Iterator[str]:
    names, first = score_names(rows) if scores else [], dict[str, str]()
    if len(names) > 1 and scores[0] != "score":
        yield f"Of {listing(names)}, {scores[0]} decides; --score takes another of them."
    if left := [name for name in names if name not in scores]:
        yield f"Left out, as not from 0 to 1: {listing(left)}."
    for name in variants:
        if (other := first.setdefault(plain_name(name).rstrip("."), name)) != name:
            yield f"The variants {other!r} and {name!r} look alike. If they are one, spell them so."


def reply_of(row: Row, scores: list[str], relative: bool) -> Reply:
    """A row without a result is an error, never a wrong answer."""
    reply, score = row.reply, row.scores.get(scores[0]) if scores else None
    if reply.kind in NO_REPLY:
        return reply
    # A pair that only its judge failed on can still be rated.
    if (score is None and not relative) if scores else reply.kind == "scored":
        return replace(reply, kind="error", error=reply.error or "the results have no score for it")
    checks = {name: row.scores[name] for name in scores[1:] if name in row.scores}
    return replace(reply, score=score, checks=checks or None)


def spared(cases: list[Case], exported: Exported, where: str) -> Iterable[Case]:
    """Stand-ins for the cases that a stop spared: its intervals depend on their number."""
    if exported.cases > MOST_SPARED:
        raise InputError(f"{where}: its last column was edited; empty that column")
    column = find_name(cases[0].fields, exported.rules.unit or "")
    units = max(1, exported.units - len(list(in_units(cases, column)) if column else cases))
    for n in range(len(cases), exported.cases) if exported.rules.adaptive else ():
        unit = {column: f"not run {n % units}"} if column else {}
        yield Case(f"not run {n}", cases[0].fields | unit if unit else cases[0].fields)


def build(
    rows: list[Row], where: str, marking: Marking, seed: int, exported: Exported, chosen: str | None
) -> Run:
    names = names_of(list(dict.fromkeys(row.traits for row in rows)))
    if len(names) < (1 if exported.cases else 2):
        fix = "give a file for each variant, or a table with a variant column"
        raise InputError(f"{where} has rows for fewer than two variants; {fix}")
    scores = [] if marking.name in ("exact", "people") else usable_scores(rows, where, chosen)
    store, firsts = RunLog(None), dict[str, Row]()
    calls: dict[str, dict[str, list[str]]] = {name: {} for name in names.values()}
    for row in sorted(rows, key=lambda row: row.same is None):
        first = firsts.setdefault(row.case.id, row)
        if row.same and first.same != row.same:
            problem = f"case {row.case.id} has another {row.same[0]} at {first.case.place}"
            fix = "compare results on the same cases, each with its own id"
            raise InputError(f"{row.case.place}: {problem}; {fix}")
        name, reply = names[row.traits], reply_of(row, scores, marking.name == PREFERENCE)
        keys = calls[name].setdefault(row.case.id, [])
        # The content is in the key, so that nothing is kept of a row that has since been edited.
        keys.append(digest([row.case.id, name, len(keys), reply_record(reply)]))
        store.append({"type": "reply", "key": keys[-1], **reply_record(reply)})
        if row.rating is not None:
            pair = (calls[names[first.traits]][row.case.id][-1], keys[-1])
            store.ratings[frozenset(pair)] = pair[row.rating > 0] if row.rating else None

    cases = shuffled([row.case for row in firsts.values()], seed)
    if exported.cases:
        cases.sort(key=lambda case: firsts[case.id].order)
        cases += spared(list(cases), exported, where)
    variants = [name for name in dict.fromkeys([*exported.variants, *calls]) if name in calls]
    columns = {name: [calls[name].get(c.id, ["absent"]) for c in cases] for name in variants}
    doubts = Counter(row.doubt.as_json() for row in rows if row.doubt)
    common = [doubt for doubt, times in doubts.items() if times > LUCKY * len(rows)]
    spec = RunSpec(
        variants=[Variant(name, "") for name in variants],
        cases=cases,
        keys=columns,
        scoring=marking,
        seed=seed,
        repeats=max(len(keys) for column in columns.values() for keys in column),
        holds=exported.holds or dict.fromkeys(variants, common if scores else []),
        warnings=list(warnings_about(rows, scores, variants)),
        **picked(exported, "rules recorded tried"),
    )
    return Run(spec, store)


def given(attempt: Attempt) -> Mark:
    if (reply := attempt.reply).score is None:
        return Mark(None, "judge_error", "the table has no preference")
    return Mark(reply.score, checks=reply.checks)


def stand_in(card: Scorecard, names: Sequence[str]) -> Part | None:
    """The other tool's scorer is not at hand. One of ours will do if it gives the same scores."""
    sample = range(min(100, card.reached(*names)))
    made = [(a, o) for name in names for n in sample for a, o in card.attempts(name, n)]
    made = [(a, o) for a, o in made if o.score is not None and a.answer and a.expected is not None]
    parts = (AnswerScorer(name) for name in ("exact", "loose", "contains", "number"))
    alike = (p for p in parts if made and mean([p(a).score == o.score for a, o in made]) >= 0.9)
    return next(alike, None)
