"""Many calls at once, within a pace and a budget. It knows nothing of what they are for."""

import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, replace

from abkit.console import Progress
from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.rules import CallOptions
from abkit.models.client import ask_with_retries
from abkit.models.model import Adaptation
from abkit.models.reply import CallError, Kind, Reply
from abkit.running.calls import Call, Round
from abkit.running.limits import Pacer, Patience
from abkit.running.log import RunLog
from abkit.running.logfile import reply_record
from abkit.running.records import note_record
from abkit.text import digest

MINUTE = 60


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
        """Returns once this case's calls have ended, or never will."""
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
        """The calls of the next round in which this case lacks any, in random order."""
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
        """A case starts only if the budget can finish it."""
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
        """Calls past a stop are wasted, so a run that may stop keeps close to its reader."""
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
        """What to log, with the time that failed tries took; and the error, if it is one."""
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
