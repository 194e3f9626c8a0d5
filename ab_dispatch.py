"""Many calls at once: workers, pacing, the call budget, and knowing when to give up."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ab_cases import Case
from ab_client import Model, ask_with_retries
from ab_console import Progress, duration, note
from ab_input import check_number, digest
from ab_prompts import Messages
from ab_runlog import Planned, RunLog, reply_record
from ab_wire import CallError, Reply

__all__: list[str] = []

GIVE_UP_AFTER = 8  # Failed calls in a row at one endpoint.
REJECTIONS = 3  # Of a variant that has never had a reply: its settings are wrong, not a case.


@dataclass(frozen=True)
class CallOptions:
    concurrency: int = 4
    repeats: int = 1
    seed: int = 0
    limit: int | None = None
    timeout: float | None = None
    retries: int = 4
    rpm: float | None = None
    max_calls: int | None = None
    log: str | Path | None = None
    encoding: str | None = None
    dry_run: bool = False
    recording: Path | None = None  # A log to replay in place of a model.

    def __post_init__(self) -> None:
        check_number("--concurrency", self.concurrency, 1, 512)
        check_number("--repeats", self.repeats, 1, 10_000)
        check_number("--limit", self.limit, 1)
        check_number("--timeout", self.timeout, 0.001, 86_400)
        check_number("--retries", self.retries, 0)
        check_number("--rpm", self.rpm, 0.01)
        check_number("--max-calls", self.max_calls, 1)


@dataclass(slots=True)
class Call:
    key: str
    case: Case
    variant: str
    repeat: int
    messages: Messages | None = None  # A judge's call brings its own.
    vet: Callable[[str], object] | None = None  # Raises ValueError for a reply of no use.


def objection(call: Call, reply: Reply) -> CallError | None:
    """Why a reply should not count as a sign that all is well."""
    try:
        if call.vet:
            call.vet(reply.text)
    except ValueError as error:
        return CallError("unusable", f"unusable judge reply: {error}", "use a stronger judge")
    if reply.kind == "too_long":  # A prompt's fault for some cases; a setting's, if for all.
        return CallError("too_long", reply.error or "", "shorten the prompt or lower --max-tokens")
    return None


class Pacer:
    """Hands out evenly spaced turns, first come first served, and holds one shared pause."""

    def __init__(self, rpm: float | None, halted: threading.Event) -> None:
        self.gap, self.halted = 60 / rpm if rpm else 0.0, halted
        self.next_turn = self.paused_until = self.quiet_until = 0.0
        self.lock = threading.Lock()

    def wait_turn(self) -> None:
        while True:
            with self.lock:
                now = time.monotonic()
                turn = max(now, self.next_turn, self.paused_until)
                self.next_turn = turn + self.gap
            if self.halted.wait(turn - now) if turn > now else self.halted.is_set():
                raise CallError("halted", "the run stopped")
            if self.paused_until <= turn:
                return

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


class Dispatcher:
    """Makes the calls that a log lacks, case by case, so that a stop leaves whole pairs."""

    def __init__(
        self,
        plan: list[Planned],
        log: RunLog,
        models: dict[str, Model],
        options: CallOptions,
        progress: Progress,
        judge: tuple[Model, Callable[[Call], Call | None]] | None = None,
    ) -> None:
        self.plan, self.log, self.models, self.options = plan, log, models, options
        self.judge, self.salt = judge, int(digest(options.seed), 16)
        self.progress = progress
        self.active = set(models)  # A decided variant is taken out.
        self.ahead = len(plan)  # How many cases may start before the first is used.
        self.stop: BaseException | None = None
        self.reserved = self.ended = 0
        self.sent: set[str] = set()
        self.halted = threading.Event()
        self.pacer = Pacer(options.rpm, self.halted)
        self.changed = threading.Condition()
        self.queue: deque[tuple[int, Call]] = deque()
        self.unfinished: Counter[int] = Counter()
        self.opened = self.used = self.working = 0
        self.started = False
        self.in_a_row: Counter[int | str] = Counter()  # Failures of an endpoint, or of the judge.
        self.rejections: Counter[str] = Counter()
        self.proven = {  # Variants that have had a reply.
            name
            for name in models
            if any(log.has_reply(key) for item in plan for key in item.keys[name])
        }
        if judge and any(self.judging(c, done=True) for item in plan for c in self.calls_of(item)):
            self.proven.add(judge[0].variant.name)

    def cases(self) -> Iterator[Planned]:
        """Each case once its calls have ended, in shuffled order and not in order of finishing."""
        for index, item in enumerate(self.plan):
            with self.changed:
                self.used = index
                if not self.started and self.wanted(item):
                    self.start_workers(index)
                if self.ahead < len(self.plan):
                    self.changed.notify_all()
                while self.working and (index >= self.opened or self.unfinished[index]):
                    self.changed.wait(0.05)
                    self.progress.show(self.ended)
            yield item

    def finish(self, wait: bool) -> None:
        """Start nothing more. Calls in flight are paid for, so wait for them if there is time."""
        self.halted.set()
        with self.changed:
            self.changed.notify_all()
            while wait and self.working:
                self.changed.wait(0.1)

    def start_workers(self, first: int) -> None:
        self.started, self.opened, self.working = True, first, self.options.concurrency
        for _ in range(self.working):
            # Daemons, so that Ctrl-C need not wait for a slow reply.
            threading.Thread(target=self.work, daemon=True).start()

    def calls_of(self, item: Planned) -> Iterator[Call]:
        for name, keys in item.keys.items():
            for repeat, key in enumerate(keys if name in self.active else []):
                yield Call(key, item.case, name, repeat)

    def wanted(self, item: Planned) -> list[Call]:
        """The calls that this case still needs, in random order."""
        calls = [c for c in self.calls_of(item) if not self.log.has_reply(c.key) or self.judging(c)]
        return sorted(calls, key=lambda call: int(call.key, 16) ^ self.salt)  # Keys are hashes.

    def judging(self, call: Call, done: bool = False) -> Call | None:
        """The judge's call for this reply, if there is one to make (or one that is done)."""
        follow_up = self.judge[1](call) if self.judge else None
        return follow_up if follow_up and self.log.has_reply(follow_up.key) == done else None

    def reserve(self, requests: int) -> bool:
        """Take requests from the --max-calls budget: all of them or none."""
        with self.changed:
            budget = self.options.max_calls
            if budget is not None and self.reserved + requests > budget:
                self.stop = self.stop or CallError("budget", f"--max-calls {budget} is used up")
                return False
            self.reserved += requests
            return True

    def next_call(self) -> tuple[int, Call] | None:
        with self.changed:
            while not self.halted.is_set():
                if self.queue:
                    return self.queue.popleft()
                if self.stop or self.opened == len(self.plan):
                    break
                if self.opened >= self.used + self.ahead:
                    self.changed.wait()
                    continue
                calls = self.wanted(self.plan[self.opened])
                fresh = sum(not self.log.has_reply(call.key) for call in calls)
                if self.reserve(fresh + (len(calls) if self.judge else 0)):
                    self.queue.extend((self.opened, call) for call in calls)
                    self.unfinished[self.opened] = len(calls)
                    self.opened += 1
            return None

    def work(self) -> None:
        try:
            while task := self.next_call():
                index, call = task
                if not self.log.has_reply(call.key):
                    self.make(call, self.models[call.variant])
                if self.judge and (follow_up := self.judging(call)):
                    self.make(follow_up, self.judge[0])
                elif self.judge:
                    self.reserve(-1)
                with self.changed:
                    self.ended += 1
                    self.unfinished[index] -= 1
                    # Otherwise the reader catches up in batches, which is cheaper.
                    if self.ahead < len(self.plan):
                        self.changed.notify_all()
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

    def make(self, call: Call, model: Model) -> None:
        def before_retry(error: CallError, seconds: float) -> None:
            if not self.reserve(1):
                raise error
            self.pacer.back_off(error, seconds)
            self.pacer.wait_turn()

        try:
            self.pacer.wait_turn()
        except CallError:
            return
        self.sent.add(call.key)
        messages = call.messages or model.variant.messages(call.case.fields)
        retries = 0 if self.is_hopeless(call) else self.options.retries
        try:
            reply = ask_with_retries(model, messages, retries, before_retry)
            failure = objection(call, reply)
        except CallError as error:
            reply, failure = Reply(kind="error", error=str(error)), error
        if failure and failure.kind == "unusable":
            reply.kind, reply.error = "error", failure.cause
        self.keep_count(call, model, failure)
        kind = "judge" if call.vet else "reply"
        place = {"case": call.case.id, "variant": call.variant, "repeat": call.repeat}
        self.log.append({"type": kind, "key": call.key, **place, **reply_record(reply)})

    def keep_count(self, call: Call, model: Model, error: CallError | None) -> None:
        """One failure is a missing score. A run of them means that going on wastes calls."""
        name, endpoint = model.variant.name, id(model.host)
        patience = max(GIVE_UP_AFTER, 2 * self.options.concurrency)
        with self.changed:
            if error is None or (error.kind == "too_long" and name in self.proven):
                self.proven.add(name)
                self.in_a_row[endpoint] = self.in_a_row[name] = 0
            elif error.kind in ("settings", "quota"):
                self.halt(error)
            elif self.is_hopeless(call):
                return
            elif error.kind in ("rejected", "too_long") and name not in self.proven:
                self.rejections[name] += 1
                if self.rejections[name] >= min(REJECTIONS, len(self.plan)):
                    self.halt(CallError("settings", error.cause, error.fix))
            else:
                whose, limit = (name, 4) if error.kind == "unusable" else (endpoint, 1)
                self.in_a_row[whose] += 1
                if self.in_a_row[whose] >= limit * patience:
                    cause = f"{self.in_a_row[whose]} calls in a row failed ({error.cause})"
                    self.halt(CallError("outage", cause, error.fix))

    def is_hopeless(self, call: Call) -> bool:
        """A call that two runs failed at gets one try, and must not keep the rest from theirs."""
        return self.log.failed[call.key] >= 2
