"""Many calls at once, within a pace and a budget. It knows nothing of what they are for."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from abkit.console import Progress, note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.experiment import RunSpec, Trial
from abkit.inputs.rules import CallOptions
from abkit.jsondata import Record
from abkit.models.client import ask_with_retries
from abkit.models.model import ADAPTATIONS, CallError, Host, Model, Reply
from abkit.running.log import RunLog
from abkit.running.logfile import reply_record
from abkit.text import digest, duration

GIVE_UP_AFTER = 8  # Failed calls in a row at one endpoint.
REJECTIONS = 3  # Of a variant that has never had a reply: its settings are wrong, not a case.
Task = tuple[int, int, "Call"]  # A call, after the position of its case and its round.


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

    def back_off(self, error: CallError, seconds: float) -> bool:
        shared = error.status == 429 or error.wait is not None
        with self.lock:
            now = time.monotonic()
            if shared:  # The limit is on all of us, and refused calls often count against it.
                self.paused_until = max(self.paused_until, now + seconds)
            if seconds >= 0.75 and now >= self.quiet_until:
                self.quiet_until = now + max(seconds, 5)
                note(f"Waiting {duration(seconds)} to retry: {error.cause}")
        self.halted.wait(0 if shared else seconds)
        return self.wait_turn()


class Patience:
    """One failure is a missing score. A run of them means that going on wastes calls."""

    def __init__(self, concurrency: int, spec: RunSpec, log: RunLog) -> None:
        self.most, self.spec, self.log = max(GIVE_UP_AFTER, 2 * concurrency), spec, log
        self.proven: set[str] = set()  # Variants that have had a reply.
        self.in_a_row: Counter[Host | str] = Counter()
        self.rejections: Counter[str] = Counter()

    def fatal(self, model: Model, error: CallError | None, hopeless: bool) -> CallError | None:
        """Count the end of one call. Returns the reason to stop, if there now is one."""
        name = model.variant.name
        unproven = self.spec.keys.get(name, ()) if error and name not in self.proven else ()
        if any(self.log.is_done(key) for keys in unproven for key in keys):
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
            if self.rejections[name] >= min(REJECTIONS, len(self.spec.cases)):
                return CallError("settings", error.cause, error.fix)
        else:
            whose: Host | str = name if error.kind == "unusable" else model.host
            self.in_a_row[whose] += 1
            if (times := self.in_a_row[whose]) >= self.most * (4 if whose == name else 1):
                cause = f"{times} calls in a row failed ({error.cause})"
                return CallError("outage", cause, error.fix)
        return None


class Call(Record):
    """One request to make, and where it belongs in the log."""

    key: str
    model: Model
    case: Case
    variant: str
    repeat: int
    role: str = "reply"
    validate: Callable[[Reply], None] | None = None  # Raises CallError for a reply of no use.


class Source(Record):
    """One round of calls for each case. It starts when the round before it has ended."""

    models: Sequence[Model]
    calls: Callable[[Trial, RunLog], Iterable[Call]]
    most: Callable[[Trial], int]
    about: str = ""  # For the line before a run.


class Dispatcher:
    """Makes the calls that a log lacks, case by case, so that a stop leaves whole pairs."""

    def __init__(self, spec: RunSpec, log: RunLog, sources: list[Source], options: CallOptions):
        self.spec, self.log, self.sources, self.options = spec, log, sources, options
        self.active = list(spec.names)  # A decided variant is taken out.
        self.salt, self.progress = int(digest(spec.seed), 16), Progress()
        # Calls past a stop are wasted, so a run that may stop keeps close to its reader.
        near = max(2, 8 * options.concurrency // (len(spec.names) * spec.repeats))
        self.ahead = near if spec.rules.adaptive else len(spec.cases)
        self.stop: BaseException | None = None
        self.halted, self.changed = threading.Event(), threading.Condition()
        self.pacer = Pacer(options.rpm, self.halted)
        self.patience = Patience(options.concurrency, spec, log)
        self.queue: deque[Task] = deque()
        self.unfinished: Counter[int] = Counter()
        self.set_aside: dict[int, int] = {}  # Of the budget, for each case's later rounds.
        self.opened = self.used = self.working = self.reserved = self.made = 0
        self.started = False
        self.hosts = dict.fromkeys(model.host for source in sources for model in source.models)
        for host in self.hosts:  # A resumed run does not pay to be refused again.
            host.refused |= {key for key in ADAPTATIONS if host.sentence(key) in log.notes}

    def wait_for(self, position: int) -> None:
        """Returns once this case's calls have ended, or never will."""
        with self.changed:
            self.used = position
            if not self.started and self.wanted(self.spec.trial(position, self.active), 0)[1]:
                self.started, self.opened = True, position
                self.start_workers()
            if self.spec.rules.adaptive:
                self.changed.notify_all()
            while self.working and (position >= self.opened or position in self.unfinished):
                self.changed.wait(0.05)
                self.progress.show(self.made)

    def start_workers(self) -> None:
        for _ in range(self.options.concurrency):
            try:  # Daemons, so that Ctrl-C need not wait for a reply.
                threading.Thread(target=self.work, daemon=True).start()
            except RuntimeError:
                self.halted.set()
                problem = f"this machine cannot start {self.options.concurrency} threads"
                raise InputError(f"{problem}; lower --concurrency") from None
            self.working += 1

    def close(self, wait: bool = False) -> None:
        """Start nothing more. Calls in flight are paid for, so wait for them if there is time."""
        self.halted.set()
        with self.changed:
            self.changed.notify_all()
            while wait and self.working:
                self.changed.wait(0.1)
        self.progress.clear()
        for text in [host.sentence(key) for host in self.hosts for key in sorted(host.refused)]:
            if text not in self.log.notes and not self.log.broken:
                self.log.append({"type": "note", "text": text})

    def wanted(self, trial: Trial, first: int) -> tuple[int, list[Call]]:
        """The next round in which this case lacks calls, and those calls in random order."""
        for number, source in enumerate(self.sources[first:], first):
            calls = {}
            for call in source.calls(trial, self.log):
                if self.log.borrow(call.key):
                    self.patience.proven.add(call.model.variant.name)
                else:
                    calls[int(call.key, 16) ^ self.salt] = call  # Keys are hashes.
            if calls:
                return number, [calls[order] for order in sorted(calls)]
        return len(self.sources), []

    def open_round(self, position: int, first: int) -> bool:
        """A case starts only if the budget can finish it."""
        number, calls = self.wanted(trial := self.spec.trial(position, self.active), first)
        later = sum(source.most(trial) for source in self.sources[number + 1 :])
        if not self.reserve(len(calls) + later - self.set_aside.pop(position, 0)):
            return False
        if calls:
            self.queue.extend((position, number, call) for call in calls)
            self.unfinished[position], self.set_aside[position] = len(calls), later
        return True

    def reserve(self, requests: int) -> bool:
        """Take requests from the --max-calls budget: all of them or none."""
        with self.changed:
            budget = self.options.max_calls
            if budget is not None and self.reserved + requests > budget:
                self.stop = self.stop or CallError("budget", f"--max-calls {budget} is used up")
                return False
            self.reserved += requests
            return True

    def next_call(self, after: Task | None) -> Task | None:
        with self.changed:
            if after:
                position, number, _ = after
                self.unfinished[position] -= 1
                if not self.unfinished[position]:
                    del self.unfinished[position]
                    self.open_round(position, number + 1)
                    # In a plain run the reader catches up in batches, which is cheaper.
                    if self.spec.rules.adaptive or len(self.sources) > 1:
                        self.changed.notify_all()
            while not self.halted.is_set() and not self.queue:
                closed = self.stop or self.opened == len(self.spec.cases)
                if closed and not any(self.set_aside.values()):
                    return None
                if closed or self.opened >= self.used + self.ahead:
                    self.changed.wait()
                elif self.open_round(self.opened, 0):
                    self.opened += 1
            return None if self.halted.is_set() else self.queue.popleft()

    def work(self) -> None:
        try:
            task = None
            while task := self.next_call(after=task):
                if task[2].variant not in self.active:
                    self.reserve(-1)
                elif self.pacer.wait_turn():
                    self.make(task[2])
        except OSError as error:
            self.halt(CallError("disk", f"cannot write the log ({error.strerror})", "make room"))
        except BaseException as error:  # The main thread raises it again.
            self.halt(error)
        finally:
            with self.changed:
                self.working -= 1
                self.changed.notify_all()

    def halt(self, reason: BaseException) -> None:
        with self.changed:
            if not self.halted.is_set():
                self.stop = reason
                self.halted.set()

    def make(self, call: Call) -> None:
        # A call that two runs failed at gets one try, and must not keep the rest from theirs.
        hopeless = self.log.failed[call.key] >= 2
        reply, failure, started, wasted = Reply(), None, time.monotonic(), 0.0

        def wait(seconds: float, error: CallError) -> None:
            nonlocal wasted
            if not self.reserve(1) or not self.pacer.back_off(error, seconds):
                raise error
            wasted = time.monotonic() - started if error.kind != "adapted" else wasted

        try:
            retries = 0 if hopeless else self.options.retries
            reply = ask_with_retries(call.model, call.case, retries, wait)
            if call.validate:
                call.validate(reply)
        except CallError as error:
            reply, failure = replace(reply, kind="error", error=str(error)), error
            wasted = time.monotonic() - started
        reply = replace(reply, wasted=round(wasted, 4)) if wasted else reply
        if reply.kind == "too_long":
            fix = "shorten the prompt or lower --max-tokens"
            failure = CallError("too_long", reply.error or "", fix)
        with self.changed:
            self.made += 1
            if reason := self.patience.fatal(call.model, failure, hopeless):
                self.halt(reason)
        place = {"case": call.case.id, "variant": call.variant, "repeat": call.repeat}
        self.log.append({"type": call.role, "key": call.key, **place, **reply_record(reply)})
