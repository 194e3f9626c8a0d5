"""How fast calls may go, and when a run of failures means that it is time to stop."""

import threading
import time
from collections import Counter

from abkit.console import note
from abkit.inputs.experiment import Experiment
from abkit.models.model import Host, Model
from abkit.models.reply import CallError
from abkit.running.log import RunLog
from abkit.text import duration

GIVE_UP_AFTER = 8  # Failed calls in a row at one endpoint.
REJECTIONS = 3  # Of a variant that has never had a reply: its settings are wrong, not a case.


class Pacer:
    """Hands out evenly spaced turns, first come first served, and holds one shared pause."""

    def __init__(self, rpm: float | None, halted: threading.Event) -> None:
        self.gap = 60 / rpm if rpm else 0.0
        self.halted = halted
        self.next_turn = 0.0
        self.paused_until = 0.0
        self.quiet_until = 0.0
        self.lock = threading.Lock()

    def wait_turn(self) -> bool:
        """False if the run stops first."""
        while True:
            with self.lock:
                now = time.monotonic()
                turn = max(now, self.next_turn, self.paused_until)
                self.next_turn = turn + self.gap
            if self.halted.wait(turn - now):
                return False
            if self.paused_until <= turn:  # No further pause began while it waited.
                return True

    def back_off(self, error: CallError, seconds: float) -> bool:
        """Wait before a retry. False if the run stops first."""
        is_shared = error.status == 429 or error.wait is not None
        with self.lock:
            now = time.monotonic()
            if is_shared:  # The limit is on all of us, and refused calls often count against it.
                self.paused_until = max(self.paused_until, now + seconds)
            if seconds >= 0.75 and (
                now >= self.quiet_until or now + seconds > self.quiet_until + 30
            ):
                self.quiet_until = now + max(seconds, 5)
                hint = " To stay under a limit, add --rpm." if error.status == 429 else ""
                note(f"Waiting {duration(seconds)} to retry: {error.cause}{hint}")
        if not is_shared:
            self.halted.wait(seconds)
        return self.wait_turn()


class Patience:
    """One failure is a missing score. A run of them means that going on wastes calls."""

    def __init__(self, concurrency: int, experiment: Experiment, log: RunLog) -> None:
        self.most = max(GIVE_UP_AFTER, 2 * concurrency)
        self.experiment = experiment
        self.log = log
        self.proven: set[str] = set()  # Variants that have had a reply.
        self.in_a_row: Counter[Host | str] = Counter()
        self.rejections: Counter[str] = Counter()

    def is_proven(self, name: str) -> bool:
        if name not in self.proven and name in self.experiment.keys:
            if any(map(self.log.is_done, self.experiment.keys_of(name))):
                self.proven.add(name)
        return name in self.proven

    def fatal(self, model: Model, error: CallError | None, hopeless: bool) -> CallError | None:
        """Count the end of one call. Gives the reason to stop, if there now is one."""
        name = model.variant.name
        # Too long is the prompt's fault for some cases, and a setting's if for all.
        if error is None or (error.kind == "too_long" and self.is_proven(name)):
            self.proven.add(name)
            self.in_a_row[model.host] = self.in_a_row[name] = 0
            return None
        if error.kind in ("settings", "quota"):
            return error
        if hopeless:
            return None
        if error.kind in ("rejected", "too_long") and not self.is_proven(name):
            return self.after_rejection(name, error)
        return self.after_failure(model, error)

    def after_rejection(self, name: str, error: CallError) -> CallError | None:
        self.rejections[name] += 1
        if self.rejections[name] < min(REJECTIONS, len(self.experiment.cases)):
            return None
        return CallError("settings", error.cause, error.fix)

    def after_failure(self, model: Model, error: CallError) -> CallError | None:
        """A judge's unusable replies count against the judge, and it gets four times as many."""
        is_unusable = error.kind == "unusable"
        whose: Host | str = model.variant.name if is_unusable else model.host
        self.in_a_row[whose] += 1
        times = self.in_a_row[whose]
        if times < self.most * (4 if is_unusable else 1):
            return None
        return CallError("outage", f"{times} calls in a row failed ({error.cause})", error.fix)
