#!/usr/bin/env python3
"""Does the prompt that won offline also win with real users?

  python ab_live.py runs/live-greeting.jsonl
  python ab_live.py host1.jsonl host2.jsonl -o report.html

Reports on the logs that ab_live.PromptExperiment writes. Logs of several hosts
merge. The verdict is per user, and stays valid however often you look.
"""

# Part of prompt-ab. MIT licence.

import copy
import hashlib
import json
import math
import os
import random
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

from abkit.cli.command import Command, Parser
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.options import Option, Output, Rules, check_number, flags_of, only, without
from abkit.inputs.settings import checked_settings
from abkit.inputs.variants import Variant, messages_for
from abkit.jsondata import Json
from abkit.live.traffic import LiveLog
from abkit.live.verdict import LiveReport
from abkit.models.client import Models, Prompts, ask_with_retries, load_variants
from abkit.models.reply import CallError, Kind, Reply, Usage
from abkit.models.server import Model, public
from abkit.scoring.find import without_thinking
from abkit.text import digest, find_name

__all__ = ["LiveReply", "PromptExperiment", "main"]


@dataclass(frozen=True)
class LiveReply:
    """A reply to one user, with the variant that gave it."""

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
        model: object = None,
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
        self._log = LiveLog(self.log, {"experiment": name, "setup": self._setup, **design})

    def assign_variant(self, user_id: object = None) -> str:
        """Return a user's variant, the same in every process. With no id it is a random one."""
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
        self, text: object, user_id: object = None, schema: Json | None = None, **fields: object
    ) -> LiveReply:
        """Ask the user's variant. `text` fills the one field that `fields` leaves open.

        Raises CallError if the model gives no reply; the failure is logged too.
        """
        name = self.assign_variant(user_id)
        variant = self._variants[name]
        case = Case("", filled_fields(variant, text, fields), "run()")
        messages_for(variant, case)  # A missing field is no call error.
        model = self._model_for(variant, schema)
        if self._log.size is None:  # A log that cannot be written should fail before a paid call.
            self._log.append(None)

        request_id = os.urandom(10).hex()
        request: Json = {"type": "request", "id": request_id, "setup": self._setup, "variant": name}
        request |= {"user": None if user_id in (None, "") else str(user_id), "input": case.fields}
        try:
            reply = ask_with_retries(model, case, self._retries)
        except CallError as error:
            self._log.append_request(request, Reply(kind=Kind.ERROR, error=str(error)))
            raise
        cost = Usage.on(reply).cost(variant.price)
        self._log.append_request(request, replace(reply, cost=cost))
        usage = (reply.latency, reply.input_tokens, reply.output_tokens)
        return LiveReply(request_id, name, without_thinking(reply.text), reply.kind.value, *usage)

    def record(self, request_id: str, score: float) -> None:
        """Add a request's outcome: a bool, or a number from 0 to 1. A later one replaces it."""
        if not isinstance(request_id, str):
            raise InputError("record() takes the request_id of the reply that run() returned")
        if not isinstance(score, Real) or not 0 <= float(score) <= 1:
            raise InputError(f"score must be a bool or a number from 0 to 1, not {score!r}")
        self._log.append({"type": "outcome", "id": request_id, "score": float(score)})

    def get_stats(self, alpha: float = 0.05, margin: float = 5, ship_at: float = 5) -> Json:
        """Return what `python ab_live.py LOG --format json` prints."""
        if not self.log.exists():
            self._log.append(None)
        rules = Rules(alpha, margin, ship_at)
        return LiveReport([self.log], self.name, rules, self._log.header).to_dict()

    def _model_for(self, variant: Variant, schema: Json | None) -> Model:
        model = self._connected.get(variant.name)
        if model is None:
            model = self._models.connect(variant)
            model.check()
            self._connected[variant.name] = model
        if schema is not None:
            model = copy.copy(model)
            model.variant = replace(variant, **checked_settings({"schema": schema}))
        return model


def filled_fields(variant: Variant, text: object, fields: Json) -> Json:
    if isinstance(text, Mapping):
        return dict(text) | fields
    left = [field for field in variant.inputs() if not find_name(fields, field)]
    name = "input" if "input" in left or not left else left[0]
    return {name: text} | fields


def shares_of(
    names: list[str], weights: Mapping[str, float] | Sequence[float] | None
) -> dict[str, float]:
    """Return each variant's share of users, sorted by name so that a dict's order moves nobody."""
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


# The command line

FLAGS = {
    "reading": {"experiment": Option("NAME", "which one, if the logs hold several")},
    "deciding": only(flags_of(Rules), "alpha", "margin", "ship_at"),
    "output": without(flags_of(Output), "details"),
}


def report_command(command: Command) -> LiveReport:
    parser = Parser("LOG... [flags]", __doc__, FLAGS)
    files, flags = command.parse(parser, globs=True)
    if not files:
        parser.error("give at least one log")
    name = flags.pop("experiment", None)
    return LiveReport([Path(file) for file in files], name, Rules(**flags))


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return Command("ab_live.py", argv).run(report_command)


if __name__ == "__main__":
    sys.exit(main())
