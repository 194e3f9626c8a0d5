"""Choosing the judge and what it is shown, for a new run or for results that exist already."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from abkit.cli.flags import Options
from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.conversations import holds_media
from abkit.inputs.experiment import Marking, RunSpec
from abkit.inputs.options import comma_list
from abkit.inputs.tables import read_text
from abkit.inputs.variants import checked_settings, columns_used
from abkit.jsondata import as_json, picked
from abkit.judge.asking import judge_variant
from abkit.models.client import Models
from abkit.models.request import is_configured, public
from abkit.pipeline.choose_scorers import JudgeOptions, with_opinions
from abkit.pipeline.load import input_columns
from abkit.pipeline.reread import respecified
from abkit.running import logfile
from abkit.running.dispatch import Dispatcher
from abkit.running.log import RunLog
from abkit.running.run import REPORT, Run
from abkit.scoring.pipeline import Scorer
from abkit.text import digest, find_name, plain_name

CRITERIA = ["relevance", "clarity", "completeness", "tone"]
RUBRIC_FILE = re.compile(r"\S+\.(txt|md)")
RANGE = r"\b([01])\s*(?:\([^)]*\)\s*)?(?:to|and|-|\u2013|\.\.)\s*(\d+)\b"
SCALE = re.compile(
    rf"(?i)\b(?:scale|scor\w+|rat(?:e|ed|ing)|grade|marks?|points?|stars?)\b[^.\n]{{0,40}}?{RANGE}"
    rf"(?!\s*(?:sentence|word|line|paragraph|item|step|bullet|day|example|error|mistake))"
    rf"|{RANGE}[ -]*(?:scale|points?|stars?)|^\W*{RANGE}\W|\bout of (\d+)|\b(\d+)[ -]point scale"
)


def with_judge(spec: RunSpec, options: JudgeOptions, models: Models) -> RunSpec:
    """The marking may have the criteria, rubric and columns of an earlier judge, as defaults."""
    marking, case = spec.scoring, spec.cases[0]
    pairwise = marking.uses("prefer", "people")
    criteria = marking.criteria or ([] if pairwise else CRITERIA)
    if options.criteria is not None:
        criteria = comma_list(options.criteria)
        if not criteria or len(set(map(plain_name, criteria))) < len(criteria):
            raise InputError("--criteria needs distinct names, such as accuracy,tone")
    guide = str(options.rubric) if options.rubric else marking.rubric
    if options.rubric and guide and (os.path.exists(guide) or RUBRIC_FILE.fullmatch(guide)):
        guide = read_text(guide).strip()
    if not pairwise and (scale := other_scale(guide or "")):
        fix = "the judge rates from 1 to 10; rewrite it for 1 to 10"
        raise InputError(f"the rubric's scale ends at {scale}, but {fix}")
    sees = marking.sees if options.judge_sees is None else comma_list(options.judge_sees)
    for column in sees or []:
        case.need(column, "name some of them with --judge-sees")
    if marking.name == "people":
        warning = "People rate after the run, so it has no scores to stop by, and makes every call."
        if spec.rules.adaptive:
            rules = replace(spec.rules, stop_early=False, pick_best=False)
            spec = replace(spec, rules=rules, warnings=[*spec.warnings, warning])
        return replace(spec, scoring=replace(marking, rubric=guide, sees=sees))
    if sees is None and pairwise:
        sees = task_columns(spec)

    check_no_media(spec.cases, sees)

    asked = {key.removeprefix("judge_"): v for key, v in vars(options).items() if "judge_" in key}
    del asked["sees"]
    if not isinstance(asked["model"], str | None):  # From Python: a client or a function.
        models = Models(asked.pop("model"), {}, models.timeout)
    judge = judge_variant(checked_settings(asked, "the judge's "), criteria, pairwise)
    judge = models.complete(judge, endpoint_only=True)
    unpriced = public(replace(judge, price=None, api_key_env=None, header=None))
    marking = replace(marking, criteria=criteria, rubric=guide, sees=sees)
    marking = replace(marking, judge_model=models.connect(judge, prefix="--judge-"))
    mark = digest([unpriced.settings(), guide])
    return replace(spec, scoring=replace(marking, judge=mark, judge_variant=public(judge)))


def check_no_media(cases: list[Case], sees: list[str] | None) -> None:
    """The judge is sent text alone."""
    for case in cases:
        for column in case.fields if sees is None else sees:
            if holds_media(case.get(column)):
                problem = f"{case.place}: the judge would get the image or file in {column} as text"
                fix = "name other columns with --judge-sees, or use --score people"
                raise InputError(f"{problem}; {fix}")


def task_columns(spec: RunSpec) -> list[str]:
    """What the variants were asked, without answers and notes that could sway a judge or rater."""
    variants, case = spec.variants, spec.cases[0]
    if all(columns_used([variant], case) for variant in variants):
        for_people = spec.scoring.name == "people"
        return input_columns(spec) if for_people else columns_used(variants, case)
    if not any(v.code for v in variants) and (column := find_name(case.fields, "input")):
        return [column]
    return list(case.without(["id", *spec.scoring.answer_columns]))


def other_scale(rubric: str) -> str | None:
    """A judge told of a 1-to-5 scale gives 5 for perfect, which would read as 44%."""
    tops = [int(next(filter(None, found.groups()[::-1]))[:9]) for found in SCALE.finditer(rubric)]
    anchor = r"(?<![\w.-])(\d{1,3}) ?(?:[=:]|is\b|means\b|if\b|for\b)"
    anchors = list(map(int, re.findall(anchor, rubric)))
    top = max(tops or anchors * (len(anchors) > 1 and min(anchors) <= 1), default=10)
    return None if top == 10 or 10 in anchors else str(top)


def keeping(run: Run, path: Path) -> RunLog:
    """The log in which a judge's replies and ratings are kept. Other results are copied into it."""
    log = RunLog(path)
    try:
        return with_results(log, run, path)
    except BaseException:
        log.close()
        raise


def with_results(log: RunLog, run: Run, path: Path) -> RunLog:
    log.ratings, log.lenders = run.store.ratings | log.ratings, run.store.lenders
    if not (run.store.path and path.samefile(run.store.path)):
        if log.latest and log.latest.get("tool") != "report":
            raise InputError(f"{path} is the log of another run; name a new file for --log")
        if log.latest.get("plan") != run.spec.plan:
            log.begin(replace(run.spec, tool="report", date=logfile.now()))
        for key in run.spec.all_keys():
            if run.store.holds(key) and (reply := run.store.reply(key)).kind != log.reply(key).kind:
                log.append({"type": "reply", "key": key, **logfile.reply_record(reply)})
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
            return replace(marking, **picked(judged, "criteria rubric sees judge judge_variant"))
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
        with closing(Dispatcher(spec, log, sources, options.calls)) as calls:
            calls.progress.total = sources[0].most(spec.trial(0, spec.keys)) * len(spec.cases)
            log.origin = REPORT
            yield Run(spec, log, calls)
    finally:
        log.close()
