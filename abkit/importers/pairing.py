"""Several logs as one run, so that any of their variants can be compared with any other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.cases import Case, shuffled
from abkit.inputs.experiment import CarriedHold, Experiment, Keys
from abkit.inputs.options import Rules
from abkit.inputs.variants import Variant, columns_used
from abkit.models.reply import NOT_CALLED, Reply
from abkit.running.earlier import comparisons
from abkit.running.log import RunLog
from abkit.running.store import Store, own_key
from abkit.text import digest, plain_name


class Paired(Store):
    """Two logs can hold different replies under one key, so here a key starts with its log."""

    def __init__(self, logs: list[RunLog]) -> None:
        super().__init__()
        self.logs = {f"{n}.{digest(first_origins(log))[:8]}": log for n, log in enumerate(logs)}
        self.damaged = sum(log.damaged for log in logs)
        self.adaptations = list(dict.fromkeys(one for log in logs for one in log.adaptations))

    def owner(self, key: str) -> RunLog:
        return self.logs[key.partition(":")[0]]

    def holds(self, key: str) -> bool:
        return ":" in key and self.owner(key).holds(own_key(key))

    def is_done(self, key: str) -> bool:
        return self.owner(key).is_done(own_key(key))

    def reply(self, key: str) -> Reply:
        if ":" in key:
            return self.owner(key).reply(own_key(key))
        for log in reversed(self.logs.values()):  # It is a judge's or a scorer's.
            # The user's own scorer may have been edited between the runs, so it scores afresh.
            if log.is_done(key) and log.reply(key).score is None:
                return log.reply(key)
        return NOT_CALLED


def first_origins(log: RunLog) -> list[str | None]:
    """Return the runs with which a log began, which tell it from another of the same name."""
    return [None, log.runs.origin_at(log.runs.places[0])]


@dataclass(frozen=True)
class Column:
    """One variant's calls, by case."""

    variant: Variant
    keys: dict[str, Keys]


def same_replies(store: Paired, a: Column, b: Column) -> bool:
    """Say whether the two are one variant that was resumed, extended or reused."""

    def differ(one: str, other: str) -> bool:
        done = store.is_done(one) and store.is_done(other)
        made_twice = done and store.reply(one).origin != store.reply(other).origin
        return made_twice or own_key(one) != own_key(other)

    shared = (zip(a.keys[c], b.keys[c], strict=False) for c in a.keys if c in b.keys)
    old, new = (replace(column.variant, price=None).settings() for column in (a, b))
    return old == new and not any(differ(*pair) for pairs in shared for pair in pairs)


def add_column(store: Paired, columns: dict[str, Column], new: Column) -> str:
    """Add a variant's calls, and return the name that it has among the others."""
    for old in columns.values():
        if same_replies(store, old, new):
            for case, keys in new.keys.items():
                choices = (old.keys.get(case, keys), keys)
                old.keys[case] = max(choices, key=lambda k: sum(map(store.is_done, k)))
            return old.variant.name
    name, number = new.variant.name, 1
    while name in columns:
        number += 1
        name = f"{new.variant.name}-{number}"
    columns[name] = replace(new, variant=replace(new.variant, name=name))
    return name


def contents_of(experiment: Experiment, columns: list[str]) -> list[str]:
    """Identify each case by its content, since an id may have gone to another question."""
    seen, contents = Counter[str](), []
    for case in experiment.cases:
        content = digest([case.get(column) for column in columns])
        seen[content] += 1
        contents.append(f"{content} {seen[content]}")
    return contents


def shared_columns(experiments: list[Experiment]) -> list[str]:
    asked = (
        experiment.cases[0].without(experiment.marking.answer_columns) for experiment in experiments
    )
    shared = set.intersection(*({*map(plain_name, fields)} for fields in asked))
    for experiment in experiments:
        used = set(map(plain_name, columns_used(experiment.variants, experiment.cases[0])))
        if not shared & (used or shared - {"id"}):
            problem = f"the cases of {experiment.source or 'one run'} share no input column"
            raise InputError(f"{problem} with the others; run the variants on one case file")
    return sorted(shared)


def reach_of(log: RunLog, experiment: Experiment) -> dict[str, int]:
    """Return the cases that each variant was due. What a stop spared is not missing."""
    stops, whole = log.stops if experiment.rules.adaptive else {}, len(experiment.cases)
    reach = {
        n: stops.get((experiment.plan, n), whole)
        for n in experiment.names
        if n != experiment.baseline
    }
    return reach | {experiment.baseline: max(reach.values(), default=whole)}


def in_order(cases: dict[str, Case], seed: int) -> dict[str, Case]:
    """Shuffle the cases, and give each an id of its own."""
    renamed: dict[str, tuple[str, Case]] = {}
    for content, case in cases.items():
        while case.id in renamed:
            case = replace(case, id=case.id + "'")
        renamed[case.id] = content, case
    return dict(renamed[case.id] for case in shuffled([c for _, c in renamed.values()], seed))


class Merger:
    """Gathers the runs' cases by content, and their variants by name."""

    def __init__(self, store: Paired, shared: list[str]) -> None:
        self.store = store
        self.shared = shared
        self.cases: dict[str, Case] = {}
        self.columns: dict[str, Column] = {}
        self.tried: set[str] = set()
        self.latest: dict[str, str] = {}  # Each variant's own comparison.
        self.holds: dict[str, list[CarriedHold]] = {}

    def add(self, prefix: str, experiment: Experiment) -> None:
        log, contents = self.store.logs[prefix], contents_of(experiment, self.shared)
        for content, case in zip(contents, experiment.cases, strict=True):
            earlier = self.cases.get(content, case)  # A corrected answer wins.
            self.cases[content] = replace(case, fields=earlier.fields | case.fields)
        reach, own = reach_of(log, experiment), comparisons(experiment)
        self.tried.update(experiment.past.tried, own.values())
        for variant in experiment.variants:
            due = zip(contents[: reach[variant.name]], experiment.keys[variant.name], strict=False)
            keys: dict[str, Keys] = {case: [f"{prefix}:{k}" for k in some] for case, some in due}
            name = add_column(self.store, self.columns, Column(variant, keys))
            if variant.name in own:
                self.latest[name] = own[variant.name]
            if variant.name in own and log.ratings.better:
                reason = f"The file {str(log.path)!r} has people's ratings, which are left out here"
                self.holds[name] = [CarriedHold("ratings", reason)]

    def keys_on(self, contents: Sequence[str]) -> dict[str, list[Keys]]:
        return {name: [one.keys.get(c, ()) for c in contents] for name, one in self.columns.items()}


def joint_rules(last: Rules, runs: list[Experiment]) -> Rules:
    """Return the rules for comparing several logs.

    Where the data chose the end of a run, the interval must be one that holds at any moment.
    """
    return replace(
        last,
        baseline=None,
        stop_early=any(run.rules.adaptive for run in runs),
        pick_best=False,
        split="dev" if any(run.rules.split == "dev" for run in runs) else None,
    )


def paired_logs(paths: Sequence[Path]) -> tuple[Experiment, Paired]:
    """Join several logs into one experiment, with the scorer and the rules of the last."""
    logs = [RunLog(path, write=False) for path in dict.fromkeys(paths)]
    last = [log.experiment() for log in logs][-1]
    store = Paired(logs)
    runs = [(prefix, one) for prefix, log in store.logs.items() for one in log.experiments()]
    experiments = [experiment for _, experiment in runs]
    merger = Merger(store, shared_columns(experiments))
    for prefix, experiment in runs:
        merger.add(prefix, experiment)
    cases = in_order(merger.cases, last.seed)
    past = replace(
        last.past,
        tried=sorted(merger.tried - set(merger.latest.values())),  # Those here pay for themselves.
        holds=merger.holds,
        picked=all(experiment.past.picked for experiment in experiments),
    )
    joint = replace(
        last,
        variants=[column.variant for column in merger.columns.values()],
        cases=list(cases.values()),
        keys=merger.keys_on(list(cases)),
        rules=joint_rules(last.rules, experiments),
        past=past,
        tool=Experiment.tool,
    )
    return joint, store
