"""A run as the scripts see it: units of cases, in their shuffled order, as their calls end."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby

from abkit.calls.model import CallError, Model
from abkit.running.dispatch import Call, Dispatcher, Source
from abkit.running.log import RunLog
from abkit.running.rules import CallOptions
from abkit.running.spec import RunSpec, Trial

REPORT = "this report"  # The origin of the replies that a report adds to a log.


class Run:
    """With a dispatcher it is being made; without, it is being read."""

    def __init__(self, spec: RunSpec, store: RunLog, dispatcher: Dispatcher | None = None) -> None:
        self.spec, self.store, self.dispatcher = spec, store, dispatcher
        self.active = list(spec.names)
        self.stopped: str | None = None  # Why calls are still to be made.
        # A run stops by the tries that it knew of. It ships by all that are known now.
        self.tried = spec.tried
        self.use_ratings = True

    def units(self) -> Iterator[list[Trial]]:
        """Never in order of finishing, or quick cases would decide an early stop."""
        cases, related = self.spec.cases, self.spec.rules.unit
        for _, unit in groupby(range(len(cases)), lambda n: cases[n].unit if related else n):
            yield list(map(self.trial, unit))

    def trial(self, position: int) -> Trial:
        if self.dispatcher:
            self.dispatcher.wait_for(position)
        return self.spec.trial(position, self.active)

    def finish(self) -> None:
        """Waits for the calls in flight, which are paid for, and raises any fatal error."""
        if not self.dispatcher:
            return
        self.dispatcher.finish(wait=True)
        stop = self.dispatcher.stop
        if stop and (not isinstance(stop, CallError) or stop.kind == "settings"):
            raise stop
        self.stopped = str(stop) if stop else None

    def drop(self, variant: str) -> None:
        self.active = [name for name in self.active if name != variant]
        if self.dispatcher:
            self.dispatcher.active = self.active
            if self.store.origin != REPORT:
                self.dispatcher.log.keep_stop(self.spec.plan, variant, self.dispatcher.used + 1)


def answers(models: Mapping[str, Model]) -> Source:
    """The first round: each variant answers the case."""

    def calls(trial: Trial, log: RunLog) -> Iterator[Call]:
        for name, keys in trial.keys.items():
            for repeat, key in enumerate(keys):
                yield Call(key, models[name], trial.case, name, repeat)

    return Source(list(models.values()), calls, lambda trial: sum(map(len, trial.keys.values())))


@contextmanager
def execute(
    spec: RunSpec, log: RunLog, sources: list[Source], options: CallOptions, total: int
) -> Iterator[Run]:
    dispatcher = Dispatcher(spec, log, sources, options, total)
    try:
        yield Run(spec, log, dispatcher)
    finally:
        dispatcher.finish(wait=False)
