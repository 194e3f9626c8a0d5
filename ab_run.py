"""One run from start to end, for both scripts: plan its calls, log them, hand back the cases."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ab_cases import Case, case_warnings, shuffled
from ab_client import Models
from ab_console import Progress, count, note
from ab_dispatch import CallOptions, Dispatcher
from ab_endpoint import call_url, public
from ab_input import InputError, Json, as_text, digest, find_name
from ab_judge import Judge
from ab_prompts import SETTINGS, Variant, check_uses_case, columns_used
from ab_runlog import Planned, RunLog, new_header
from ab_wire import CallError, request_body

__all__: list[str] = []


class DryRun(Exception):
    """Carries the filled prompts out of a run that is to make no calls."""


@dataclass
class Run:
    """A log with its plan. With a dispatcher it is being made; without, it is being read."""

    log: RunLog
    plan: list[Planned]
    dispatcher: Dispatcher | None = None
    stopped: str | None = None  # Why calls are still to be made.

    @property
    def header(self) -> Json:
        return self.log.header

    @property
    def variants(self) -> list[Variant]:
        return [Variant(**settings) for settings in self.header["variants"]]

    def cases(self) -> Iterator[Planned]:
        return self.dispatcher.cases() if self.dispatcher else iter(self.plan)

    def drop(self, variant: str) -> None:
        if self.dispatcher:
            self.dispatcher.active.discard(variant)


def split_options(options: Json, *groups: Any) -> list[Any]:
    """Deal keyword options out to the dataclasses that own them; the last item is the settings."""
    left = {name: value for name, value in options.items() if value is not None}
    dealt = [
        group(**{f.name: left.pop(f.name) for f in fields(group) if f.name in left})
        for group in groups
    ]
    if unknown := [name for name in left if name not in SETTINGS]:
        known = [f.name for group in groups for f in fields(group)] + SETTINGS
        raise InputError(f"unknown option {unknown[0]!r}; use {', '.join(known)}")
    return [*dealt, left]


def plan_calls(cases: list[Case], variants: list[Variant], options: CallOptions) -> list[Planned]:
    """Shuffle the cases and name each call by all that could change its reply, and nothing else."""
    for variant in variants:
        variant.messages(cases[0].fields, cases[0].place)
        check_uses_case(variant, cases[0])
    urls = [variant.base_url and call_url(variant) for variant in variants]
    asked: Counter[str] = Counter()  # Twin variants and duplicate cases get calls of their own.
    plan = []
    for case in shuffled(cases, options.seed)[: options.limit]:
        keys = {}
        for variant, url in zip(variants, urls, strict=True):
            body = request_body(variant, variant.messages(case.fields, case.place))
            request = digest([url, body])
            asked[request] += 1
            keys[variant.name] = [
                digest([request, asked[request], repeat]) for repeat in range(options.repeats)
            ]
        plan.append(Planned(case, keys))
    return plan


def keys_of(plan: list[Planned]) -> Iterator[str]:
    return (key for item in plan for keys in item.keys.values() for key in keys)


def inputs_of(variants: list[Variant]) -> list[str]:
    return list(dict.fromkeys(name for variant in variants for name in variant.inputs()))


@contextmanager
def start_run(
    plan: list[Planned],
    variants: list[Variant],
    models: Models,
    options: CallOptions,
    header: Json,
    outlook: str,
    judge: Judge | None = None,
) -> Iterator[Run]:
    """Check what can be checked, open the log, and on the way out wait for calls in flight."""
    replies = len(variants) * options.repeats
    per_case = replies * (2 if judge else 1)
    if options.max_calls and options.max_calls < per_case:
        raise InputError(f"one case takes {per_case} calls; raise --max-calls to at least that")
    askable = [variant for variant in variants if variant.model or not options.dry_run]
    connected = {variant.name: models.connect(variant) for variant in askable}
    judging = judge.connect() if judge and judge.connect and askable else None

    path = Path(options.log) if options.log else None
    if options.dry_run:
        log = RunLog(path, write=False) if path and path.is_file() else RunLog(None)
    else:
        log = RunLog(path)
    try:
        used = {variant.name: columns_used(variant, plan[0].case) for variant in variants}
        inputs = dict.fromkeys(column for columns in used.values() for column in columns)
        header["warnings"] += case_warnings([item.case for item in plan], inputs)
        header["warnings"] += leaks(used, header["scoring"]["expected"])
        header["warnings"] += moved_goalposts(log.header, len(plan))
        header |= {
            "variants": [describe(variant) for variant in variants],
            "judge": judge and describe(judge.variant),
            "seed": options.seed,
            "repeats": options.repeats,
        }
        to_make = sum(not log.has_reply(key) for key in keys_of(plan))
        if options.recording and not options.dry_run:
            replay(options.recording, plan, log, header)
        else:
            for warning in header["warnings"]:
                note(f"Warning: {warning}")
            if changes := changes_since(log.header, header):
                note(f"Changed since the last run in this log: {', '.join(changes)}.")
            note(announcement(len(plan) * replies, to_make, judge, outlook))
            if options.dry_run:
                raise DryRun(preview(plan[0].case, variants))
            log.begin(new_header("run", **header), plan)

        follow_up = (judging, lambda call: judge.call(call, log)) if judge and judging else None
        asked = [*connected.values(), *filter(None, [judging])]
        for model in asked:
            model.host.recall(model.variant.model, log.notes)
        dispatcher = Dispatcher(plan, log, connected, options, Progress(to_make), follow_up)
        if header["rules"]["stop_early"]:
            dispatcher.ahead = 4 * options.concurrency  # Calls past the stop would be wasted.
        run = Run(log, plan, dispatcher)
        try:
            yield run
            dispatcher.finish(wait=True)
        finally:
            dispatcher.finish(wait=False)
            dispatcher.progress.clear()
            for model in asked:
                for text in model.host.adaptations(model.variant.model):
                    if text not in log.notes and not log.broken:
                        log.append({"type": "note", "text": text})
        stop = dispatcher.stop
        if stop and (not isinstance(stop, CallError) or stop.kind == "settings"):
            raise stop
        run.stopped = str(stop) if stop else None
    finally:
        log.release()


def describe(variant: Variant) -> Json:
    return {"name": variant.name, **public(variant).settings()}


def leaks(used: dict[str, list[str]], expected: str) -> list[str]:
    leaky = (name for name, columns in used.items() if find_name(columns, expected))
    return [f"Prompt {name} contains {{{expected}}}, the expected answer." for name in leaky]


def changes_since(earlier: Json, header: Json) -> list[str]:
    """Why a resumed run may reuse less than its user expects."""
    before = {variant["name"]: variant for variant in earlier.get("variants", [])}
    return [
        f"{key} of {variant['name']}"
        for variant in header["variants"]
        for key in SETTINGS
        if variant["name"] in before and variant.get(key) != before[variant["name"]].get(key)
    ]


def moved_goalposts(earlier: Json, cases: int) -> list[str]:
    if not earlier.get("rules", {}).get("stop_early") or cases == earlier["cases"]:
        return []
    return [
        f"This log began with --stop-early on {earlier['cases']} cases and now has {cases}. "
        "Changing that number after a look makes a false verdict more likely."
    ]


def announcement(calls: int, to_make: int, judge: Judge | None, outlook: str) -> str:
    text = count(to_make, "call")
    if to_make < calls:
        text += f" to make ({calls - to_make:,} in the log)"
    if judge:
        text += ", and a judge's call for each reply"
    return f"{text}; {outlook}."


def preview(case: Case, variants: list[Variant]) -> str:
    sections = []
    for variant in variants:
        turns = variant.messages(case.fields)
        lines = [f"[{turn['role']}]\n{as_text(turn.get('content'))}" for turn in turns]
        sections.append("\n".join([f"--- {variant.name}, case {case.id}", *lines]))
    return "\n\n".join(sections)


def recorded_settings(recording: Path) -> Json:
    """The settings that make a built-in example ask exactly what its recording holds."""
    variant = RunLog(recording, write=False).header["variants"][0]
    return {"model": variant["model"], "base_url": variant["base_url"]}


def replay(recording: Path, plan: list[Planned], log: RunLog, header: Json) -> None:
    """Copy the recorded replies into the log; the run then finds nothing left to call."""
    source = RunLog(recording, write=False)
    if not all(source.has_reply(key) for key in keys_of(plan)) or header["judge"]:
        raise InputError(
            "the recording has no replies for these settings; drop the flags that change the "
            "calls, or call a model with --model and --base-url"
        )
    log.begin(new_header("run", **header, recorded=source.header["date"]), plan)
    for key in keys_of(plan):
        if not log.has_reply(key):
            log.append(source.record(key) or {})


def read_run(path: Path) -> Run:
    log = RunLog(path, write=False)
    return Run(log, log.plan())
