"""Bringing a judge, or people's ratings, to results that exist already."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from abkit.base.console import note
from abkit.base.errors import InputError
from abkit.base.records import as_json
from abkit.base.text import find_name
from abkit.calls.client import Models
from abkit.calls.request import is_configured
from abkit.cli.flags import Options
from abkit.cli.reread import respecified
from abkit.running import logfile
from abkit.running.log import RunLog
from abkit.running.run import REPORT, Run, execute
from abkit.running.spec import Marking, RunSpec
from abkit.scoring.marking import JudgeOptions, with_opinions
from abkit.scoring.scorer import Scorer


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
            same = ("criteria", "rubric", "sees", "judge", "judge_variant")
            return replace(marking, **{key: getattr(judged, key) for key in same})
    if score is None or score == spec.scoring.name == "people":
        return marking
    return replace(marking, criteria=[], rubric=None, sees=None, judge=None)


def judge_for(spec: RunSpec, options: Options) -> RunSpec:
    """Only a judge that the user configures is called, never one that a log names."""
    logged = spec.scoring.judge
    settings = {k: v for k, v in options.settings.items() if k not in ("price", "json_key")}
    where = settings | ({"model": options.model} if options.model else {})
    asked = options.opinions != JudgeOptions() or (where and is_configured(where))
    if logged and not asked and not (options.scoring.score is not None and is_configured({})):
        return spec
    models = Models(options.model, settings, options.calls.timeout)
    wanted = with_opinions(spec, options.opinions, models)
    if logged and not asked and wanted.scoring.judge != logged:
        return spec  # The environment names another model; the log's judge has answered.
    if model := wanted.scoring.judge_model:
        model.check()
    return wanted


@contextmanager
def reopened(found: Run, options: Options, kept: Path, rating: bool) -> Iterator[Run]:
    """`kept` is the log for the judge's replies and the ratings."""
    log = found.store if kept == found.store.path or not kept.exists() else keeping(found, kept)
    try:
        rated = rating or bool(log.samples)
        marking = logged_marking(found.spec, log.judgings, options.scoring.score, rated)
        spec = judge_for(respecified(replace(found.spec, scoring=marking), options, log), options)
        sources = Scorer(spec).sources
        if (sources or rating) and not (log.path and log.writable):
            log = keeping(found, kept)
        if not sources:
            yield Run(spec, log)
            return
        if spec.scoring not in log.judgings[-1:]:
            log.append({"type": "judging", **as_json(spec.scoring)})
        note(f"Judging with {sources[0].about}; its replies are kept in {kept}.")
        log.origin, most = REPORT, sources[0].most(spec.trial(0, spec.keys)) * len(spec.cases)
        with execute(spec, log, sources, options.calls, most) as run:
            yield run
    finally:
        log.release()
