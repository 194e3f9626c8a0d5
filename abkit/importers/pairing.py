"""Several logs as one run, so that any of their variants can be compared with any other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from abkit.analysis.doubt import Doubt
from abkit.errors import InputError
from abkit.inputs.cases import Case, shuffled
from abkit.inputs.experiment import Keys, RunSpec, own_key
from abkit.inputs.variants import Variant, columns_used
from abkit.jsondata import Record
from abkit.models.model import NOT_CALLED, Reply
from abkit.running.earlier import comparisons
from abkit.running.log import RunLog
from abkit.running.run import Run
from abkit.text import digest, plain_name


class Paired(RunLog):
    """Two logs can hold different replies under one key, so here a key starts with its log."""

    def __init__(self, logs: list[RunLog]) -> None:
        super().__init__(None, write=False)
        self.lenders, self.damaged = logs, sum(log.damaged for log in logs)
        self.notes = list(dict.fromkeys(text for log in logs for text in log.notes))
        # Another log under the same name has another mark.
        self.marked = {f"{n}.{digest(log.origins[:2])[:8]}": log for n, log in enumerate(logs)}

    def owner(self, key: str) -> RunLog:
        return self.marked[key.partition(":")[0]]

    def holds(self, key: str) -> bool:
        return self.owner(key).holds(own_key(key)) if ":" in key else super().holds(key)

    def is_done(self, key: str) -> bool:
        return self.owner(key).is_done(own_key(key))

    def reply(self, key: str) -> Reply:
        if ":" in key:
            return self.owner(key).reply(own_key(key))
        # The user's own scorer may have been edited between the runs, so its scores are not kept.
        return reply if (reply := super().reply(key)).score is None else NOT_CALLED


class Column(Record):
    """One variant's calls, by case."""

    variant: Variant
    keys: dict[str, Keys]


def same_replies(store: Paired, a: Column, b: Column) -> bool:
    """Whether the two are one variant that was resumed, extended or reused."""

    def differ(one: str, other: str) -> bool:
        done = store.is_done(one) and store.is_done(other)
        made_twice = done and store.reply(one).origin != store.reply(other).origin
        return made_twice or own_key(one) != own_key(other)

    shared = (zip(a.keys[c], b.keys[c], strict=False) for c in a.keys if c in b.keys)
    old, new = (replace(column.variant, price=None).settings() for column in (a, b))
    return old == new and not any(differ(*pair) for pairs in shared for pair in pairs)


def add_column(store: Paired, columns: dict[str, Column], new: Column) -> str:
    """Returns the name that it has among the others."""
    for old in columns.values():
        if same_replies(store, old, new):
            for case, keys in new.keys.items():
                choices = (old.keys.get(case, keys), keys)
                old.keys[case] = max(choices, key=lambda k: sum(map(store.is_done, k)))
            return old.variant.name
    name, number = new.variant.name, 1
    while name in columns:
        name = f"{new.variant.name}-{(number := number + 1)}"
    columns[name] = replace(new, variant=replace(new.variant, name=name))
    return name


def marks_of(spec: RunSpec, columns: list[str]) -> list[str]:
    """A case is known by its content here, since an id may have gone to another question."""
    seen, marks = Counter[str](), []
    for case in spec.cases:
        seen[content := digest([case.get(column) for column in columns])] += 1
        marks.append(f"{content} {seen[content]}")
    return marks


def shared_columns(specs: list[RunSpec]) -> list[str]:
    asked = (spec.cases[0].without(spec.scoring.answer_columns) for spec in specs)
    shared = set.intersection(*({*map(plain_name, fields)} for fields in asked))
    for spec in specs:
        used = set(map(plain_name, columns_used(spec.variants, spec.cases[0])))
        if not shared & (used or shared - {"id"}):
            problem = f"the cases of {spec.source or 'one run'} share no input column"
            raise InputError(f"{problem} with the others; run the variants on one case file")
    return sorted(shared)


def reach_of(log: RunLog, spec: RunSpec) -> dict[str, int]:
    """The cases that each variant was due. What a stop spared is not missing."""
    stops, whole = log.stops if spec.rules.adaptive else {}, len(spec.cases)
    reach = {n: stops.get((spec.plan, n), whole) for n in spec.names if n != spec.baseline}
    return reach | {spec.baseline: max(reach.values(), default=whole)}


def in_order(cases: dict[str, Case], seed: int) -> dict[str, Case]:
    """Shuffled, and each with an id of its own."""
    renamed: dict[str, tuple[str, Case]] = {}
    for mark, case in cases.items():
        while case.id in renamed:
            case = replace(case, id=case.id + "'")
        renamed[case.id] = mark, case
    return dict(renamed[case.id] for case in shuffled([c for _, c in renamed.values()], seed))


def paired_logs(paths: Sequence[Path]) -> Run:
    """The scorer and the rules are those of the last log."""
    logs = [RunLog(path, write=False) for path in dict.fromkeys(paths)]
    store, last = Paired(logs), [log.spec() for log in logs][-1]
    runs = [(prefix, log, spec) for prefix, log in store.marked.items() for spec in log.specs()]
    shared = shared_columns([spec for _, _, spec in runs])
    cases, columns = dict[str, Case](), dict[str, Column]()
    tried, latest, holds = set[str](), dict[str, str](), dict[str, list[str]]()
    for prefix, log, spec in runs:
        marks, reach, own = marks_of(spec, shared), reach_of(log, spec), comparisons(spec)
        for mark, case in zip(marks, spec.cases, strict=True):  # A corrected answer wins.
            cases[mark] = replace(case, fields=cases.get(mark, case).fields | case.fields)
        tried.update(spec.tried, own.values())
        for variant in spec.variants:
            due = zip(marks[: reach[variant.name]], spec.keys[variant.name], strict=False)
            keys: dict[str, Keys] = {mark: [f"{prefix}:{k}" for k in calls] for mark, calls in due}
            name = add_column(store, columns, Column(variant, keys))
            if variant.name in own:
                latest[name] = own[variant.name]
                if log.ratings:
                    reason = f"--pair leaves out the ratings: report on {log.path} alone"
                    holds[name] = [Doubt("ratings", reason).as_json()]
    cases = in_order(cases, last.seed)
    # Where the data chose the end of a run, the interval must be one that holds at any moment.
    stop_early = any(spec.rules.adaptive for _, _, spec in runs)
    split = next((spec.rules.split for _, _, spec in runs if spec.rules.split == "dev"), None)
    rules = replace(last.rules, baseline=None, stop_early=stop_early, pick_best=False, split=split)
    spec = replace(
        last,
        variants=[column.variant for column in columns.values()],
        cases=list(cases.values()),
        keys={name: [c.keys.get(mark, ()) for mark in cases] for name, c in columns.items()},
        rules=rules,
        tried=sorted(tried - set(latest.values())),  # The variants here pay for themselves.
        holds=holds,
        picked=all(spec.picked for _, _, spec in runs),
    )
    return Run(spec, store)
