"""When a call may go, and when it is time to give up."""

import threading
import time
from collections import Counter
from collections.abc import Callable

from abkit.base.console import note
from abkit.base.text import duration
from abkit.calls.model import CallError, Host, Model

GIVE_UP_AFTER = 8  # Failed calls in a row at one endpoint.
REJECTIONS = 3  # Of a variant that has never had a reply: its settings are wrong, not a case.


class Pacer:
    """Hands out evenly spaced turns, first come first served, and holds one shared pause."""

    def __init__(self, rpm: float | None, halted: threading.Event) -> None:
        self.gap, self.halted = 60 / rpm if rpm else 0.0, halted
        self.next_turn = self.paused_until = self.quiet_until = 0.0
        self.lock = threading.Lock()

    def wait_turn(self) -> bool:
        """False if the run stops first."""
        while self.gap or self.paused_until:
            with self.lock:
                now = time.monotonic()
                turn = max(now, self.next_turn, self.paused_until)
                self.next_turn = turn + self.gap
            if self.halted.wait(turn - now) or self.paused_until <= turn:
                break
        return not self.halted.is_set()

    def back_off(self, error: CallError, seconds: float) -> None:
        shared = error.status == 429 or error.wait is not None
        with self.lock:
            now = time.monotonic()
            if shared:  # The limit is on all of us, and refused calls often count against it.
                self.paused_until = max(self.paused_until, now + seconds)
            if seconds >= 0.75 and now >= self.quiet_until:
                self.quiet_until = now + max(seconds, 5)
                note(f"Waiting {duration(seconds)} to retry: {error.cause}")
        if not shared:
            self.halted.wait(seconds)


class Patience:
    """One failure is a missing score. A run of them means that going on wastes calls."""

    def __init__(self, concurrency: int, cases: int, has_replied: Callable[[str], bool]) -> None:
        self.most = max(GIVE_UP_AFTER, 2 * concurrency)
        self.most_rejections, self.has_replied = min(REJECTIONS, cases), has_replied
        self.proven: set[str] = set()  # Variants that have had a reply.
        self.in_a_row: Counter[Host | str] = Counter()
        self.rejections: Counter[str] = Counter()

    def fatal(self, model: Model, error: CallError | None, hopeless: bool) -> CallError | None:
        """Count the end of one call. Returns the reason to stop, if there now is one."""
        name = model.variant.name
        if error and name not in self.proven and self.has_replied(name):
            self.proven.add(name)
        # Too long is the prompt's fault for some cases, and a setting's if for all.
        if error is None or (error.kind == "too_long" and name in self.proven):
            self.proven.add(name)
            self.in_a_row[model.host] = self.in_a_row[name] = 0
        elif error.kind in ("settings", "quota"):
            return error
        elif hopeless:
            return None
        elif error.kind in ("rejected", "too_long") and name not in self.proven:
            self.rejections[name] += 1
            if self.rejections[name] >= self.most_rejections:
                return CallError("settings", error.cause, error.fix)
        else:
            whose: Host | str = name if error.kind == "unusable" else model.host
            self.in_a_row[whose] += 1
            if (times := self.in_a_row[whose]) >= self.most * (4 if whose == name else 1):
                cause = f"{times} calls in a row failed ({error.cause})"
                return CallError("outage", cause, error.fix)
        return None
