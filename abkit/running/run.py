"""A run as the scripts see it: units of cases, in their shuffled order, as their calls end."""

from collections.abc import Iterator
from itertools import groupby

from abkit.inputs.experiment import RunSpec, Trial
from abkit.models.model import CallError
from abkit.running.dispatch import Dispatcher
from abkit.running.log import RunLog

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
            trials = []
            for position in unit:
                if self.dispatcher:
                    self.dispatcher.wait_for(position)
                trials.append(self.spec.trial(position, self.active))
            yield trials

    def finish(self) -> None:
        """Waits for the calls in flight, which are paid for, and raises any fatal error."""
        if not self.dispatcher:
            return
        self.dispatcher.close(wait=True)
        stop = self.dispatcher.stop
        if stop and (not isinstance(stop, CallError) or stop.kind == "settings"):
            raise stop
        self.stopped = str(stop) if stop else None

    def drop(self, variant: str) -> None:
        self.active = [name for name in self.active if name != variant]
        if self.dispatcher:
            self.dispatcher.active = self.active
            # So that calls which a rule spared can be told from those of an unfinished run.
            plan, after = self.spec.plan, self.dispatcher.used + 1
            if self.store.origin != REPORT and self.store.stops.get((plan, variant)) != after:
                stop = {"type": "stop", "plan": plan, "variant": variant, "after": after}
                self.store.append(stop)
