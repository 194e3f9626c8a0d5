"""The calls of a run: what each is known by, and the rounds in which they are made."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from abkit.inputs.cases import Case
from abkit.inputs.experiment import Experiment, Keys
from abkit.models.model import Model
from abkit.models.reply import Reply
from abkit.text import digest


@dataclass(frozen=True)
class Call:
    """One request to make, and where it belongs in the log."""

    key: str
    model: Model
    case: Case
    variant: str
    repeat: int
    role: str = "reply"
    validate: Callable[[Reply], None] | None = None  # Raises CallError for a reply of no use.


@dataclass(frozen=True)
class Round:
    """Some calls for each case. They start when that case's round before has ended.

    Both functions take the case's position, and the variants that are still running.
    """

    models: Sequence[Model]
    calls: Callable[[int, Sequence[str]], Iterable[Call]]
    most: Callable[[int, Sequence[str]], int]
    about: str = ""  # For the line before a run.
    likely: int | None = None  # The calls still to make, where that is far less than the most.


def call_keys(
    cases: list[Case], models: Mapping[str, Model], repeats: int, with_order: bool = True
) -> dict[str, list[Keys]]:
    """A log knows its calls by these, so they must not change."""
    asked: Counter[str] = Counter()  # Twin variants and duplicate cases get calls of their own.
    keys: dict[str, list[Keys]] = {name: [] for name in models}
    for case in cases:
        for name, model in models.items():
            request = model.identity(case, with_order)
            asked[request] += 1
            keys[name].append(tuple(digest([request, asked[request], n]) for n in range(repeats)))
    return keys


def answering_round(experiment: Experiment, models: Mapping[str, Model]) -> Round:
    """Every variant answers the case, so that a hard case is hard for them all."""

    def calls(position: int, names: Sequence[str]) -> Iterator[Call]:
        for name in names:
            for repeat, key in enumerate(experiment.keys[name][position]):
                yield Call(key, models[name], experiment.cases[position], name, repeat)

    def most(position: int, names: Sequence[str]) -> int:
        return len(names) * experiment.repeats

    return Round(list(models.values()), calls, most)
