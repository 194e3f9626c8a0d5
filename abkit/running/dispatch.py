"""Make the calls that a log lacks, many at once, within a pace and a budget."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from abkit.console import Progress, note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.experiment import Experiment, Keys
from abkit.inputs.options import CallOptions
from abkit.models.client import ask_with_retries
from abkit.models.reply import CallError, Kind, Reply
from abkit.models.server import Adaptation, Host, Model
from abkit.running.log import RunLog, note_record
from abkit.running.logfile import reply_record
from abkit.running.store import Ending, Store
from abkit.text import digest, duration

GIVE_UP_AFTER = 8  # Failed calls in a row at one endpoint.
REJECTIONS = 3  # Of a variant that has never had a reply: its settings are wrong, not a case.

MINUTE = 60

REPORT = "this report"  # The origin of the replies that a report adds to a log.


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
    """Make the key of every call. A log knows its calls by these, so they must not change."""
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
        """Wait until a call may start, or return False if the run stops first."""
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


@dataclass(frozen=True)
class Task:
    """A call, with the position of its case and the number of its round."""

    call: Call
    position: int
    round: int


class Dispatcher:
    """Makes the calls that a log lacks, case by case, so that a stop leaves whole pairs.

    Workers take tasks from one queue. `changed` guards the queue and all the counts.
    """

    def __init__(
        self, experiment: Experiment, log: RunLog, rounds: list[Round], options: CallOptions
    ) -> None:
        self.experiment = experiment
        self.log = log
        self.rounds = rounds
        self.options = options
        self.active = list(experiment.names)  # A decided variant is taken out.
        self.progress = Progress()
        self.stop: BaseException | None = None  # Why no more calls are made.
        self.halted = threading.Event()
        self.changed = threading.Condition()
        self.pacer = Pacer(options.rpm, self.halted)
        self.patience = Patience(options.concurrency, experiment, log)
        self.queue: deque[Task] = deque()
        self.unfinished: Counter[int] = Counter()  # Each open case's calls that have not ended.
        self.set_aside: dict[int, int] = {}  # Of the budget, for each case's later rounds.
        self.opened = 0  # Cases whose calls have been queued.
        self.awaited = 0  # The position of the case that the reader has reached.
        self.workers: int | None = None  # None until the first call is needed.
        self.reserved = 0  # Of the budget.
        self.made = 0
        self.hosts = list(dict.fromkeys(model.host for one in rounds for model in one.models))
        for host in self.hosts:  # A resumed run does not pay to be refused again.
            host.refused |= {one.setting for one in log.adaptations if one.model == host.name}

    # The reader's side

    def wait_for(self, position: int) -> None:
        """Return once this case's calls have ended, or never will."""
        with self.changed:
            self.awaited = position
            if self.workers is None and self.missing_calls(position, 0):
                self.opened = position
                self.start_workers()
            self.changed.notify_all()
            while self.workers and (position >= self.opened or position in self.unfinished):
                self.changed.wait(0.05)
                self.progress.show(self.made)

    def start_workers(self) -> None:
        for number in range(self.options.concurrency):
            try:  # Daemons, so that Ctrl-C need not wait for a reply.
                threading.Thread(target=self.work, daemon=True).start()
            except RuntimeError:
                self.halted.set()
                problem = f"this machine cannot start {self.options.concurrency} threads"
                raise InputError(f"{problem}; lower --concurrency") from None
            self.workers = number + 1

    def close(self, wait: bool = False) -> None:
        """Start nothing more. Calls in flight are paid for, so wait for them if there is time."""
        self.halted.set()
        with self.changed:
            self.changed.notify_all()
            while wait and self.workers:
                self.changed.wait(0.1)
        self.progress.clear()
        for host in self.hosts:
            for setting in sorted(host.refused):
                adaptation = Adaptation(host.name, setting)
                if adaptation not in self.log.adaptations and not self.log.lines.broken:
                    self.log.append(note_record(adaptation))

    # The queue

    def missing_calls(self, position: int, first_round: int) -> list[Task]:
        """Return the calls of the next round in which this case lacks any, in random order."""
        salt = int(digest(self.experiment.seed), 16)
        for number in range(first_round, len(self.rounds)):
            missing = {}
            for call in self.rounds[number].calls(position, self.active):
                if self.log.borrow(call.key):
                    self.patience.proven.add(call.model.variant.name)
                else:
                    missing[int(call.key, 16) ^ salt] = Task(call, position, number)
            if missing:
                return [missing[order] for order in sorted(missing)]  # Keys are hashes.
        return []

    def open_round(self, position: int, first_round: int) -> bool:
        """Queue a case's next calls. A case starts only if the budget can finish it."""
        tasks = self.missing_calls(position, first_round)
        later_rounds = self.rounds[tasks[0].round + 1 :] if tasks else []
        later = sum(one.most(position, self.active) for one in later_rounds)
        if not self.reserve(len(tasks) + later - self.set_aside.pop(position, 0)):
            return False
        if tasks:
            self.queue.extend(tasks)
            self.unfinished[position] = len(tasks)
            self.set_aside[position] = later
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

    def is_far_ahead(self) -> bool:
        """Say whether the calls are far ahead of the scoring. Any past a stop are wasted."""
        per_case = len(self.experiment.names) * self.experiment.repeats
        ahead = max(2, 8 * self.options.concurrency // per_case)
        return self.experiment.rules.adaptive and self.opened >= self.awaited + ahead

    def next_task(self) -> Task | None:
        with self.changed:
            while not self.halted.is_set() and not self.queue:
                is_closed = self.stop or self.opened == len(self.experiment.cases)
                if is_closed and not any(self.set_aside.values()):
                    return None
                if is_closed or self.is_far_ahead():
                    self.changed.wait()
                elif self.open_round(self.opened, 0):
                    self.opened += 1
            return None if self.halted.is_set() else self.queue.popleft()

    def end_task(self, task: Task) -> None:
        with self.changed:
            self.unfinished[task.position] -= 1
            if not self.unfinished[task.position]:
                del self.unfinished[task.position]
                self.open_round(task.position, task.round + 1)
                self.changed.notify_all()

    # The workers' side

    def work(self) -> None:
        try:
            while task := self.next_task():
                if task.call.variant not in self.active:
                    self.reserve(-1)
                elif self.pacer.wait_turn():
                    self.make(task.call)
                self.end_task(task)
        except OSError as error:
            self.halt(CallError("disk", f"cannot write the log ({error.strerror})", "make room"))
        except BaseException as error:  # The main thread raises it again.
            self.halt(error)
        finally:
            with self.changed:
                self.workers = (self.workers or 1) - 1
                self.changed.notify_all()

    def halt(self, reason: BaseException) -> None:
        with self.changed:
            if not self.halted.is_set():
                self.stop = reason
                self.halted.set()

    def make(self, call: Call) -> None:
        # A call that two runs failed at gets one try, and must not keep the rest from theirs.
        hopeless = self.log.failed[call.key] >= 2
        reply, failure = self.ask(call, retries=0 if hopeless else self.options.retries)
        if reply.kind == Kind.TOO_LONG:
            fix = "shorten the prompt or lower --max-tokens"
            failure = CallError("too_long", reply.error or "", fix)
        with self.changed:
            self.made += 1
            if reason := self.patience.fatal(call.model, failure, hopeless):
                self.halt(reason)
        place = {"case": call.case.id, "variant": call.variant, "repeat": call.repeat}
        self.log.append({"type": call.role, "key": call.key, **place, **reply_record(reply)})

    def ask(self, call: Call, retries: int) -> tuple[Reply, CallError | None]:
        """Return what to log, with the time that failed tries took; and the error, if it is one."""
        reply, failure = Reply(), None
        started, wasted, waits = time.monotonic(), 0.0, 0

        def wait(seconds: float, error: CallError) -> None:
            nonlocal wasted, waits
            waits += error.kind != "adapted"
            if error.status == 429 and error.wait is None and waits == retries:
                seconds = MINUTE  # Most limits are for each minute, so the last try outwaits that.
            if not self.reserve(1) or not self.pacer.back_off(error, seconds):
                raise error
            if error.kind != "adapted":
                wasted = time.monotonic() - started

        try:
            reply = ask_with_retries(call.model, call.case, retries, wait)
            if call.validate:
                call.validate(reply)
        except CallError as error:
            reply, failure = replace(reply, kind=Kind.ERROR, error=str(error)), error
            wasted = time.monotonic() - started
        return replace(reply, wasted=round(wasted, 4) or None), failure


class Run:
    """A run that is being made, if it has a dispatcher, or else is being read."""

    def __init__(
        self, experiment: Experiment, store: Store, dispatcher: Dispatcher | None = None
    ) -> None:
        self.experiment = experiment
        self.store = store
        self.dispatcher = dispatcher
        self.active = list(experiment.names)

    def in_shuffled_order(self) -> Iterator[list[int]]:
        """Yield the positions of each unit's cases, once their replies are in.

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
        """Log a stop, so that spared calls can be told from those of an unfinished run."""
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
        """Wait for the calls in flight, which are paid for, and raise any fatal error."""
        if not self.dispatcher:
            return Ending()
        self.dispatcher.close(wait=True)
        stop = self.dispatcher.stop
        if stop and (not isinstance(stop, CallError) or stop.kind == "settings"):
            raise stop
        return Ending(self.dispatcher.made, str(stop) if stop else None)
