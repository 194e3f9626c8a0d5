"""A run as the scripts see it: units of cases, in their shuffled order, as their calls end."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from abkit.inputs.experiment import Experiment
from abkit.models.reply import CallError
from abkit.running.calls import Round
from abkit.running.dispatch import Dispatcher
from abkit.running.store import Ending, Store

REPORT = "this report"  # The origin of the replies that a report adds to a log.


class Run:
    """With a dispatcher it is being made; without, it is being read."""

    def __init__(
        self, experiment: Experiment, store: Store, dispatcher: Dispatcher | None = None
    ) -> None:
        self.experiment = experiment
        self.store = store
        self.dispatcher = dispatcher
        self.active = list(experiment.names)

    def in_shuffled_order(self) -> Iterator[list[int]]:
        """The positions of each unit's cases, once their replies are in.

        Never in order of finishing, or quick cases would decide an early stop.
        """
        cases, has_units = self.experiment.cases, self.experiment.rules.unit
        for _, group in groupby(range(len(cases)), lambda n: cases[n].unit if has_units else n):
            if len(self.active) == 1 < len(self.experiment.names):  # Every question is closed.
                return
            unit = list(group)
            if self.dispatcher:
                for position in unit:
                    self.dispatcher.wait_for(position)
            yield unit

    def drop(self, names: Iterable[str]) -> None:
        """Call these variants no more. The others go on without them."""
        for name in names:
            self.active = [other for other in self.active if other != name]
            if self.dispatcher:
                self.dispatcher.active = self.active
                self.log_the_stop(name, self.dispatcher)

    def log_the_stop(self, name: str, dispatcher: Dispatcher) -> None:
        """So that calls which a rule spared can be told from those of an unfinished run."""
        log, plan, after = dispatcher.log, self.experiment.plan, dispatcher.awaited + 1
        if log.origin != REPORT and log.stops.get((plan, name)) != after:
            log.append({"type": "stop", "plan": plan, "variant": name, "after": after})

    def continue_with(self, rounds: Callable[[], list[Round]]) -> None:
        """Finish these calls, and then make others that depend on their scores."""
        for _ in self.in_shuffled_order():
            pass
        first = self.dispatcher
        if first and not self.finish().stopped:
            self.dispatcher = Dispatcher(self.experiment, first.log, rounds(), first.options)
            self.dispatcher.made, self.dispatcher.reserved = first.made, first.reserved
            self.dispatcher.progress.total = first.progress.total

    def close(self) -> None:
        if self.dispatcher:
            self.dispatcher.close()

    def finish(self) -> Ending:
        """Waits for the calls in flight, which are paid for, and raises any fatal error."""
        if not self.dispatcher:
            return Ending()
        self.dispatcher.close(wait=True)
        stop = self.dispatcher.stop
        if stop and (not isinstance(stop, CallError) or stop.kind == "settings"):
            raise stop
        return Ending(self.dispatcher.made, str(stop) if stop else None)
