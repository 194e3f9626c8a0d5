"""Turn rows of results, from any tool, into the cases and the replies of a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from abkit.analysis.summary import FEW
from abkit.errors import InputError
from abkit.inputs.cases import VERDICTS, Case, in_units, number_in, shuffled
from abkit.inputs.experiment import CarriedHold, Experiment, Keys, Past
from abkit.inputs.options import PREFERENCE, Marking
from abkit.inputs.templates import text_length
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, amount, as_object
from abkit.models.reply import NO_REPLY, PROMPT_FAULTS, Kind, Reply, Usage
from abkit.models.response import kind_of_ending, prompt_fault_in
from abkit.running.log import Exported
from abkit.running.logfile import reply_record
from abkit.running.store import InMemory
from abkit.text import as_text, digest, find_name, fold, listing, one_line, plain_name

# What is known of a variant, the most telling first. Only what sets it apart goes in its name.
Traits = tuple[tuple[str, str], ...]
MOST_SPARED = 2_000_000

GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, **VERDICTS}  # Inspect's letters, and plain words.
Scores = dict[str, float | None]


@dataclass(frozen=True, slots=True)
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
    doubt: CarriedHold | None = None  # Why its scores are not what they seem.


def names_of(variants: list[Traits]) -> dict[Traits, str]:
    parts: list[tuple[str, ...]] = [()] * len(variants)
    for kind in dict.fromkeys(kind for traits in variants for kind, _ in traits):
        longer = [(*part, trait(one, kind)) for part, one in zip(parts, variants, strict=True)]
        if len(set(longer)) > len(set(parts)) or kind == "variant":
            parts = longer
    names = [" ".join(filter(None, part)) for part in parts]
    return dict(zip(variants, numbered(names), strict=True))


def trait(traits: Traits, kind: str) -> str:
    """Return one trait of a variant, shortened if it is a whole template."""
    value = dict(traits).get(kind, "")
    return value if kind == "variant" else one_line(value, 40)


def numbered(names: list[str]) -> Iterator[str]:
    for number, name in enumerate(names, 1):
        yield name.strip() if name and names.count(name) == 1 else f"{name} {number}".strip()


def score_names(rows: list[Row]) -> list[str]:
    """List the names of the scores that any row has."""
    return list(dict.fromkeys(name for row in rows for name in row.scores))


def usable_scores(rows: list[Row], where: str, chosen: str | None) -> list[str]:
    """Return the scores from 0 to 1, the primary first. No other ever stands in for that one."""
    names = score_names(rows)
    usable = [name for name in names if all(0 <= (row.scores.get(name) or 0) <= 1 for row in rows)]
    primary = chosen or next(iter(names), "")
    if primary in usable and all_variants_have(rows, primary):
        return list(dict.fromkeys([primary, *usable]))
    fault = f"its score {primary} is not from 0 to 1 for every variant"
    if not names:
        fault = "it has no score from 0 to 1 where more is better, as far as the kit knows"
    others = [name for name in usable if name != primary]
    choices = f" or one of {listing(others)}" if others else ""
    raise InputError(f"{where}: {fault}; give --score a scorer{choices}")


def all_variants_have(rows: list[Row], score: str) -> bool:
    having = {row.traits for row in rows if score in row.scores}
    return all(row.traits in having for row in rows if row.scores)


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
    """Turn a row into a reply. A row without a result is an error, never a wrong answer."""
    reply, score = row.reply, row.scores.get(scores[0]) if scores else None
    if reply.kind in NO_REPLY:
        return reply
    # A pair that only its judge failed on can still be rated.
    has_result = (score is not None or relative) if scores else reply.kind != Kind.SCORED
    if not has_result:
        error = reply.error or "the results have no score for it"
        return replace(reply, kind=Kind.ERROR, error=error)
    checks = {name: row.scores[name] for name in scores[1:] if name in row.scores}
    return replace(reply, score=score, checks=checks or None)


def first_rows(rows: list[Row]) -> dict[str, Row]:
    """Return the first row of each case, by its id. Its other rows have to agree with that one."""
    firsts: dict[str, Row] = {}
    for row in rows:
        first = firsts.setdefault(row.case.id, row)
        if row.same and first.same != row.same:
            problem = f"case {row.case.id} has another {row.same[0]} at {first.case.place}"
            fix = "compare results on the same cases, each with its own id"
            raise InputError(f"{row.case.place}: {problem}; {fix}")
    return firsts


def ordered_cases(firsts: dict[str, Row], seed: int, exported: Exported, where: str) -> list[Case]:
    """Shuffle the cases, unless they are our own export, which keeps its order."""
    cases = shuffled([row.case for row in firsts.values()], seed)
    if exported.cases > MOST_SPARED:
        raise InputError(f"{where}: its last column was edited; empty that column")
    if exported.cases:
        cases.sort(key=lambda case: firsts[case.id].order)
    return [*cases, *spared(cases, exported)] if exported.rules.adaptive else cases


def spared(cases: list[Case], exported: Exported) -> Iterator[Case]:
    """Make stand-ins for the cases that a stop spared, since intervals depend on their number."""
    column = find_name(cases[0].fields, exported.rules.unit or "")
    seen = len(list(in_units(cases, column))) if column else len(cases)
    units = max(1, exported.units - seen)
    for number in range(len(cases), exported.cases):
        fields = cases[0].fields
        if column:
            fields = fields | {column: f"not run {number % units}"}
        yield Case(f"not run {number}", fields)


class Replies:
    """Gives each row's reply a key."""

    def __init__(self, names: dict[Traits, str], firsts: dict[str, Row]) -> None:
        self.names = names
        self.firsts = firsts
        self.store = InMemory({})
        self.keys: dict[str, dict[str, list[str]]] = {name: {} for name in names.values()}

    def add(self, row: Row, reply: Reply) -> None:
        name = self.names[row.traits]
        keys = self.keys[name].setdefault(row.case.id, [])
        # The content is in the key, so that nothing is kept of a row that has since been edited.
        key = digest([row.case.id, name, len(keys), reply_record(reply)])
        keys.append(key)
        self.store.replies[key] = reply
        if row.rating is not None:
            rival = self.keys[self.names[self.firsts[row.case.id].traits]][row.case.id][-1]
            better = key if row.rating > 0 else rival
            self.store.ratings.better[frozenset((rival, key))] = better if row.rating else None

    def column(self, name: str, cases: list[Case]) -> list[Keys]:
        return [self.keys[name].get(case.id, ["absent"]) for case in cases]


def common_doubts(rows: list[Row]) -> list[CarriedHold]:
    doubts = Counter(row.doubt for row in rows if row.doubt)
    return [doubt for doubt, times in doubts.items() if times > FEW * len(rows)]


def build(
    rows: list[Row], where: str, marking: Marking, seed: int, exported: Exported, chosen: str | None
) -> tuple[Experiment, InMemory]:
    """Build an experiment from rows. `chosen` names the score that is to decide."""
    names = names_of(list(dict.fromkeys(row.traits for row in rows)))
    if len(names) < (1 if exported.cases else 2):
        fix = "give a file for each variant, or a table with a variant column"
        raise InputError(f"{where} has rows for fewer than two variants; {fix}")
    scores = [] if marking.name in ("exact", "people") else usable_scores(rows, where, chosen)
    whole_first = sorted(rows, key=lambda row: row.same is None)
    replies = Replies(names, first_rows(whole_first))
    for row in whole_first:
        replies.add(row, reply_of(row, scores, relative=marking.name == PREFERENCE))
    cases = ordered_cases(replies.firsts, seed, exported, where)
    in_order = dict.fromkeys([*exported.variants, *replies.keys])
    keys = {name: replies.column(name, cases) for name in in_order if name in replies.keys}
    holds = exported.holds or dict.fromkeys(keys, common_doubts(rows) if scores else [])
    experiment = Experiment(
        variants=[Variant(name, "") for name in keys],
        cases=cases,
        rules=exported.rules,
        marking=marking,
        keys=keys,
        seed=seed,
        repeats=max(max(map(len, column)) for column in keys.values()),
        warnings=list(warnings_about(rows, scores, list(keys))),
        past=Past(tried=exported.tried, holds=holds, recorded=exported.recorded),
    )
    return experiment, replies.store


def scores_in(named: object, prefix: str = "") -> dict[str, float | None]:
    """Collect scores by name. One that is a table of scores gives each of them."""
    scores: dict[str, float | None] = {}
    for name, value in as_object(named).items():
        if isinstance(value, dict):
            scores |= scores_in(value, f"{prefix}{name}.")
        elif not isinstance(value, list):  # One that is not a number is missing.
            score = GRADES.get(fold(as_text(value)), number_in(value))
            scores[prefix + name] = None if score is None else float(score)
    return scores


def reply_with(text: object, error: object = None, ending: object = None) -> Reply:
    """Build a reply of the kind that the same call would have in our own run."""
    said = "" if text is None else as_text(text)
    if error:
        return Reply(said, prompt_fault_in(as_text(error)) or Kind.ERROR, as_text(error))
    kind = kind_of_ending(as_text(ending or ""))
    return Reply(said, Kind.SCORED if text is None and kind == Kind.OK else kind)


def with_usage(
    reply: Reply, usage: Usage, seconds: object, prompt: object, is_cached: bool
) -> Reply:
    """Add usage to a reply. One from another tool's cache has no known cost or time."""
    reply = replace(reply, input_characters=text_length(prompt) or None)
    if usage.input_tokens or not is_cached:
        reply = replace(reply, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    if is_cached:
        return reply
    return replace(
        reply,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cost=usage.billed,
        latency=amount(seconds),
    )


def against_the_prompt(reply: Reply, scores: Scores) -> Scores:
    """Score 0 for a request that was filtered or over the context. A refusal may be wanted."""
    return dict.fromkeys(scores, 0.0) if reply.kind in PROMPT_FAULTS else scores


def as_traits(traits: Json) -> Traits:
    return tuple((kind, "" if value is None else str(value)) for kind, value in traits.items())
