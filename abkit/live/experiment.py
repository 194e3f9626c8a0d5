"""Splitting users between prompts, and logging each request and outcome."""

import copy
import hashlib
import json
import math
import os
import random
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import IO, Any

from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.options import check_number
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Prompts, checked_settings, load_variants, messages_for
from abkit.jsondata import Json
from abkit.live.report import live_result
from abkit.models.client import Models, ask_with_retries
from abkit.models.cost import cost_of
from abkit.models.model import CallError, Model, Reply
from abkit.models.request import public
from abkit.running import logfile
from abkit.scoring.thinking import without_thinking
from abkit.text import digest, find_name


@dataclass(frozen=True)
class LiveReply:
    """What `run` returns."""

    request_id: str
    variant: str
    text: str
    kind: str  # ok, cut_off, refusal, filtered, failed_json or too_long
    latency: float | None
    input_tokens: int | None
    output_tokens: int | None


class PromptExperiment:
    """Splits users between prompts, logs each request, and weighs the outcomes.

    The first variant is the baseline. `planned_users` is how many users with an outcome you
    expect; the verdict is sharpest near that number.
    """

    def __init__(
        self,
        name: str,
        variants: Prompts,
        weights: Mapping[str, float] | Sequence[float] | None = None,
        model: Any = None,
        log: str | Path | None = None,
        planned_users: int = 1000,
        retries: int = 2,
    ) -> None:
        check_number("planned_users", planned_users, 1)
        check_number("retries", retries, 0)
        self.name, self._retries, self._models = name, retries, Models(model, {})
        file_name = re.sub(r"[^\w-]", "_", name)
        self.log = Path(log or f"runs/live-{file_name}.jsonl").absolute()
        self._variants = {v.name: self._models.complete(v) for v in load_variants(variants)}
        self._shares = shares_of(list(self._variants), weights)
        self._connected: dict[str, Model] = {}
        shown = [public(variant).as_json() for variant in self._variants.values()]
        design = {"variants": shown, "weights": self._shares, "planned_users": planned_users}
        self._setup = digest(design)
        self._header = {"experiment": name, "setup": self._setup, **design}
        self._size: int | None = None  # Of the log, when this process last wrote to it.

    def assign_variant(self, user_id: object = None) -> str:
        """The same variant for a user in every process and release; a random one without an id."""
        if user_id is None or user_id == "":
            point = random.SystemRandom().random()  # Forked workers may share a seeded one.
        else:
            # The experiment's name is in the hash, so that experiments split independently.
            hashed = hashlib.sha256(json.dumps([self.name, str(user_id)]).encode()).digest()
            point = int.from_bytes(hashed[:8], "big") / 2**64
        for variant, share in self._shares.items():
            point -= share
            if point < 0:
                return variant
        return variant

    def run(
        self, text: Any, user_id: object = None, schema: Json | None = None, **fields: Any
    ) -> LiveReply:
        """Ask the user's variant. `text` fills the one field that `fields` leaves open.

        Raises CallError if the model gives no reply; the failure is logged too.
        """
        name = self.assign_variant(user_id)
        variant = self._variants[name]
        if isinstance(text, Mapping):
            fields = dict(text) | fields
        else:
            left = [field for field in variant.inputs() if not find_name(fields, field)]
            fields = {"input" if "input" in left or not left else left[0]: text} | fields
        case = Case("", fields, "run()")
        messages_for(variant, case)  # A missing field is no call error.
        if not (model := self._connected.get(name)):
            (model := self._models.connect(variant)).check()
            self._connected[name] = model
        if schema is not None:
            model = copy.copy(model)
            model.variant = replace(variant, **checked_settings({"schema": schema}))
        if self._size is None:  # A log that cannot be written should fail before a paid call.
            self._append(None)

        request_id = os.urandom(10).hex()
        request: Json = {"type": "request", "id": request_id, "setup": self._setup, "variant": name}
        request |= {"user": None if user_id in (None, "") else str(user_id), "input": fields}
        try:
            reply = ask_with_retries(model, case, self._retries)
        except CallError as error:
            self._log_request(request, Reply(kind="error", error=str(error)))
            raise
        cost = cost_of(reply, variant.price)
        self._log_request(request, replace(reply, cost=cost))
        usage = (reply.latency, reply.input_tokens, reply.output_tokens)
        return LiveReply(request_id, name, without_thinking(reply.text), reply.kind, *usage)

    def record(self, request_id: str, score: float) -> None:
        """Add a request's outcome: a bool, or a number from 0 to 1. A later one replaces it."""
        if not isinstance(request_id, str):
            raise InputError("record() takes the request_id of the reply that run() returned")
        if not isinstance(score, Real) or not 0 <= float(score) <= 1:
            raise InputError(f"score must be a bool or a number from 0 to 1, not {score!r}")
        self._append({"type": "outcome", "id": request_id, "score": float(score)})

    def get_stats(self, alpha: float = 0.05, margin: float = 5, ship_at: float = 5) -> Json:
        """What `python ab_live.py LOG --format json` prints."""
        if not self.log.exists():
            self._append(None)
        rules = Rules(alpha, margin, ship_at)
        return live_result([self.log], self.name, rules, self._header).to_dict()

    def _log_request(self, request: Json, reply: Reply) -> None:
        try:
            self._append(request | logfile.reply_record(reply))
        except (OSError, InputError) as error:  # The user still gets the reply that was paid for.
            note(f"prompt-ab could not log a request to {self.log}: {error}")

    def _append(self, record: Json | None) -> None:
        """Opened and locked for each record, so threads, forks and log rotation are all safe."""
        stamp = {"experiment": self.name, "time": round(time.time(), 6)}
        data = logfile.encode(record | stamp) if record else b""
        with logfile.open_for_append(self.log, "live") as file:
            logfile.lock(file, logfile.WAIT)
            try:
                self._write(file, data)
            finally:
                logfile.lock(file, logfile.FREE)

    def _write(self, file: IO[bytes], data: bytes) -> None:
        size = file.seek(0, os.SEEK_END)
        # A log that has shrunk was rotated, and may not know this process's settings.
        if not size or self._size is None or size < self._size:
            data = logfile.encode(logfile.new_header("live", **self._header)) + data
        if size and file.seek(size - 1) >= 0 and file.read(1) != b"\n":
            if logfile.log_kind(self.log) == "empty":
                size = file.truncate(0)
            else:
                data = b"\n" + data  # A crash tore the last line; do not join it.
        logfile.write_all(file, data)
        self._size = size


def shares_of(names: list[str], weights: Any) -> dict[str, float]:
    """Each variant's share of users, by sorted name: the order of a dict must not move users."""
    if len(names) < 2:
        raise InputError("an experiment needs at least two variants")
    if not isinstance(weights, Mapping):
        given = [1] * len(names) if weights is None else list(weights)
        weights = dict(zip(names, given, strict=True)) if len(given) == len(names) else {}
    if set(weights) != set(names):
        raise InputError(f"give one weight for each of {', '.join(names)}")
    for name in names:
        check_number(f"the weight of {name}", weights[name] or 0, 1e-9)
    return {name: weights[name] / math.fsum(weights.values()) for name in sorted(names)}
