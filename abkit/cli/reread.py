"""Results that exist already, opened to be weighed again: a log, several, or another tool's."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from abkit.base.console import note
from abkit.base.errors import InputError
from abkit.base.jsontext import Json
from abkit.base.options import own, take
from abkit.base.records import as_json
from abkit.base.seams import extra
from abkit.base.text import digest, find_name
from abkit.calls.client import Models
from abkit.calls.endpoint import is_configured
from abkit.calls.model import Model
from abkit.cli.flags import keywords
from abkit.cli.launch import judging
from abkit.inputs.cases import check_cases
from abkit.inputs.variants import checked_settings
from abkit.running import logfile
from abkit.running.earlier import earlier_tries
from abkit.running.log import RunLog
from abkit.running.prepare import rule_checks
from abkit.running.rules import CallOptions, Rules
from abkit.running.run import REPORT, Run, execute
from abkit.running.spec import Marking, RunSpec
from abkit.scoring.marking import (
    JudgeOptions,
    ScoreOptions,
    answer_checks,
    marking_for,
    with_labels,
)
from abkit.scoring.parts import JUDGED, LABEL
from abkit.scoring.scorer import Scorer


def are_logs(paths: Sequence[Path]) -> bool:
    kinds = [logfile.log_kind(path) for path in paths]
    if "live" in kinds:
        raise InputError(
            f"{paths[kinds.index('live')]} holds a live experiment; report on it with ab_live.py"
        )
    if "run" in kinds and set(kinds) != {"run"}:
        stray = next(path for path, kind in zip(paths, kinds, strict=True) if kind != "run")
        raise InputError(f"{stray} is not a run log, and the other files are; report on it alone")
    return "run" in kinds


def open_results(paths: Sequence[Path], pair: bool, options: Json) -> tuple[Run, list[RunLog]]:
    if not are_logs(paths):
        return extra("imports.results", f"{paths[0]} is no run log, and so")(paths, options), []
    logs = [RunLog(path, write=False) for path in dict.fromkeys(paths)]
    if pair:
        return extra("imports.paired", "--pair")(logs), []
    if "log" in options:
        raise InputError("a judge's replies are kept in the log that they judge; drop --log")
    if options.get("seed", (spec := logs[0].spec()).seed) != spec.seed:
        raise InputError("a log keeps the order in which it ran; --seed shuffles tables only")
    return Run(spec, logs[0]), logs


def keeping(run: Run, path: Path) -> RunLog:
    """The log in which a judge's replies and ratings are kept. Other results are copied into it."""
    log = RunLog(path)
    log.ratings, log.lenders = run.store.ratings | log.ratings, run.store.lenders
    if not (run.store.path and path.samefile(run.store.path)):
        if log.latest and log.latest.header.get("tool") != "report":
            raise InputError(f"{path} is the log of another run; name a new file for --log")
        if not log.latest or log.latest.header["plan"] != run.spec.plan:
            log.begin(replace(run.spec, tool="report", date=logfile.now()))
        for key in run.spec.all_keys():
            if run.store.holds(key) and log.reply(key).kind != run.store.reply(key).kind:
                log.append(
                    {"type": "reply", "key": key, **logfile.reply_record(run.store.reply(key))}
                )
    return log


def logged_marking(spec: RunSpec, judgings: list[Marking], score: object, rated: bool) -> Marking:
    """The run's own marking, with the latest judge that was brought to it, if wanted."""
    marking = spec.scoring
    unscorable = marking.name == "exact" and not find_name(spec.cases[0].fields, marking.expected)
    if score is None and (rated or unscorable or marking.name == "people"):
        score = next((m.name for m in reversed(judgings) if m.name == "prefer" or unscorable), None)
        score = score or ("people" if unscorable and rated else None)
        marking = replace(marking, blend=[(1.0, score)]) if score else marking
    for judged in (m for m in reversed([spec.scoring, *judgings]) if m.judge and score is not None):
        if judged.uses("prefer") == (score == "prefer"):
            same = {
                key: getattr(judged, key)
                for key in ("criteria", "rubric", "sees", "judge", "judge_variant")
            }
            return replace(marking, **same)
    return (
        marking
        if score is None
        else replace(marking, criteria=[], rubric=None, sees=None, judge=None)
    )


def judge_for(
    marking: Marking,
    options: JudgeOptions,
    settings: Json,
    spec: RunSpec,
    calls: CallOptions,
    named: bool,
) -> tuple[Marking, Model | None]:
    """Only a judge that the user configures is called, never one that a log names."""
    asked = options != JudgeOptions() or is_configured(settings) and bool(settings)
    if not marking.uses(*JUDGED):
        options.refuse_any()
        return marking, None
    if marking.judge and not asked and not (named and is_configured({})):
        return marking, None
    from abkit.extras.judge.setup import with_judge

    models = Models(settings.pop("model", None), settings, calls.timeout)
    wanted, model = with_judge(marking, options, spec.variants, spec.cases[0], models)
    if marking.judge and not asked and wanted.judge != marking.judge:
        return marking, None  # The environment names another model; the log's judge has answered.
    model.check()
    return wanted, model


@contextmanager
def reread(
    files: Sequence[str | Path], given: Json, rating: bool = False
) -> Iterator[tuple[Run, Scorer]]:
    """The results' own settings, bar their gates, hold unless an option replaces them."""
    paths, pair = list(map(Path, files)), bool(given.pop("pair", False))
    options = keywords(given, CallOptions, Rules, ScoreOptions, JudgeOptions)
    run, logs = open_results(paths, pair, options)
    changed = own(Rules, options)
    rules = replace(replace(run.spec.rules, fail_if=None, min_score=None), **changed)
    calls, scoring, judge_options = (
        take(CallOptions, options),
        take(ScoreOptions, options),
        take(JudgeOptions, options),
    )
    settings = checked_settings(
        {key: value for key, value in options.items() if key not in changed}
    )
    of_variants = {key: settings.pop(key) for key in ("price", "json_key") if key in settings}
    spec = replace(run.spec, variants=[replace(v, **of_variants) for v in run.spec.variants]).under(
        rules
    )

    name = f"{paths[0].stem[:40]}-{digest(list(map(os.path.abspath, paths)))[:6]}.jsonl"
    kept = Path(calls.log or run.store.path or Path("runs", name))
    store = run.store if kept == run.store.path or not kept.exists() else keeping(run, kept)
    judgings = store.judgings
    marking = logged_marking(spec, judgings, scoring.score, rating or bool(store.samples))
    marking, functions = marking_for(scoring, marking)
    if (
        not marking.labels
        or scoring.expected
        or of_variants.get("json_key")
        or spec.scoring.name == LABEL
    ):
        marking = with_labels(marking, spec.cases, spec.variants)
    check_cases(spec.cases, [*answer_checks(marking, spec.variants), *rule_checks(rules)])
    marking, judge = judge_for(
        marking, judge_options, settings, spec, calls, scoring.score is not None
    )
    scorer = Scorer(spec := replace(spec, scoring=marking), functions, judge)
    if judge or rating:
        store = store if store.path and store.writable else keeping(run, kept)
    try:
        if judge and isinstance(store, RunLog):
            if marking not in store.judgings[-1:]:
                store.append({"type": "judging", **as_json(marking)})
            note(f"Judging with {judging(spec)}; its replies are kept in {kept}.")
            store.origin, (source,) = REPORT, scorer.sources()
            most = source.most(spec.trial(0, spec.keys)) * len(spec.cases)
            with execute(spec, store, [source], calls, most) as run:
                yield run, scorer
        else:
            yield (run := Run(spec, store)), scorer
    finally:
        if isinstance(store, RunLog):
            store.release()
    # Only now: where a run stopped depended on the tries that it knew of.
    run.spec = replace(spec, tried=earlier_tries(logs, spec) if logs else spec.tried)
