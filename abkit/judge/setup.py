"""Choosing the judge, and what it is shown."""

import os
import re
from dataclasses import replace

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.conversations import holds_media
from abkit.inputs.experiment import Experiment
from abkit.inputs.marking import JudgeOptions, Judging, Marking
from abkit.inputs.options import comma_list
from abkit.inputs.related import input_columns
from abkit.inputs.settings import checked_settings
from abkit.inputs.tables import read_text
from abkit.inputs.templates import fields_in
from abkit.inputs.variants import columns_used
from abkit.judge.wording import judge_variant
from abkit.models.client import Models
from abkit.models.endpoint import public
from abkit.models.model import Model
from abkit.text import digest, find_name, plain_name

CRITERIA = ["relevance", "clarity", "completeness", "tone"]
RUBRIC_FILE = re.compile(r"\S+\.(txt|md)")
RANGE = r"\b([01])\s*(?:\([^)]*\)\s*)?(?:to|and|-|\u2013|\.\.)\s*(\d+)\b"
SCALE = re.compile(
    rf"(?i)\b(?:scale|scor\w+|rat(?:e|ed|ing)|grade|marks?|points?|stars?)\b[^.\n]{{0,40}}?{RANGE}"
    rf"(?!\s*(?:sentence|word|line|paragraph|item|step|bullet|day|example|error|mistake))"
    rf"|{RANGE}[ -]*(?:scale|points?|stars?)|^\W*{RANGE}\W|\bout of (\d+)|\b(\d+)[ -]point scale"
)


def with_opinions(
    experiment: Experiment, options: JudgeOptions, models: Models
) -> tuple[Experiment, Model | None]:
    """The experiment with its judging settled, and the judge, if its scorers need one."""
    marking = experiment.marking
    if marking.uses("judge", "prefer"):
        judging, model = with_a_judge(experiment, options, models)
        return replace(experiment, marking=replace(marking, judging=judging)), model
    if marking.name == "people":
        experiment = for_people(experiment, options)
        options = replace(options, rubric=None, judge_sees=None)  # A rater is shown these too.
    if options != JudgeOptions():
        raise InputError("--criteria, --rubric and the --judge flags need --score judge or prefer")
    return experiment, None


def what_is_shown(experiment: Experiment, options: JudgeOptions) -> Judging:
    """The marking may have the rubric and the columns of an earlier judge, as defaults."""
    judging = experiment.marking.judging
    if options.rubric:
        rubric = str(options.rubric)
        is_file = os.path.exists(rubric) or RUBRIC_FILE.fullmatch(rubric)
        judging = replace(judging, rubric=read_text(rubric).strip() if is_file else rubric)
        for name in fields_in(judging.rubric or "", experiment.cases[0]):
            fix = f"call it 'the {name}' there, and show that column with --judge-sees"
            raise InputError(f"the rubric has {{{name}}}, but a rubric is not filled in; {fix}")
    if options.judge_sees is not None:
        judging = replace(judging, sees=comma_list(options.judge_sees))
    for column in judging.sees or []:
        experiment.cases[0].need(column, "name some of them with --judge-sees")
    return judging


def for_people(experiment: Experiment, options: JudgeOptions) -> Experiment:
    marking = replace(experiment.marking, judging=what_is_shown(experiment, options))
    if experiment.rules.adaptive:
        warning = "People rate after the run, so it has no scores to stop by, and makes every call."
        rules = replace(experiment.rules, stop_early=False, pick_best=False)
        experiment = replace(experiment, rules=rules).warning(warning)
    return replace(experiment, marking=marking)


def with_a_judge(
    experiment: Experiment, options: JudgeOptions, models: Models
) -> tuple[Judging, Model]:
    is_pairwise = experiment.marking.uses("prefer")
    criteria = criteria_for(experiment.marking, options)
    judging = what_is_shown(experiment, options)
    if not is_pairwise and (scale := other_scale(judging.rubric or "")):
        fix = "the judge rates from 1 to 10; rewrite it for 1 to 10"
        raise InputError(f"the rubric's scale ends at {scale}, but {fix}")
    sees = task_columns(experiment) if judging.sees is None and is_pairwise else judging.sees
    check_no_media(experiment.cases, sees)
    model = judge_model(options, models, criteria, is_pairwise)
    unpriced = public(replace(model.variant, price=None, api_key_env=None, header=None))
    fingerprint = digest([unpriced.settings(), judging.rubric])
    return Judging(criteria, judging.rubric, sees, fingerprint, public(model.variant)), model


def criteria_for(marking: Marking, options: JudgeOptions) -> list[str]:
    if options.criteria is None:
        return marking.judging.criteria or ([] if marking.uses("prefer") else CRITERIA)
    criteria = comma_list(options.criteria)
    if not criteria or len(set(map(plain_name, criteria))) < len(criteria):
        raise InputError("--criteria needs distinct names, such as accuracy,tone")
    return criteria


def judge_model(
    options: JudgeOptions, models: Models, criteria: list[str], is_pairwise: bool
) -> Model:
    settings = {
        "model": options.judge_model,
        "base_url": options.judge_base_url,
        "api_key_env": options.judge_api_key_env,
        "max_tokens": options.judge_max_tokens,
        "price": options.judge_price,
    }
    if not isinstance(options.judge_model, str | None):  # From Python: a client or a function.
        models = Models(settings.pop("model"), {}, models.timeout)
    judge = judge_variant(checked_settings(settings, "the judge's "), criteria, is_pairwise)
    return models.connect(models.with_version(models.complete_judge(judge)), is_judge=True)


def check_no_media(cases: list[Case], sees: list[str] | None) -> None:
    """The judge is sent text alone."""
    for case in cases:
        for column in case.fields if sees is None else sees:
            if holds_media(case.get(column)):
                problem = f"{case.place}: the judge would get the image or file in {column} as text"
                fix = "name other columns with --judge-sees, or use --score people"
                raise InputError(f"{problem}; {fix}")


def task_columns(experiment: Experiment) -> list[str]:
    """What the variants were asked, without answers and notes that could sway a judge or rater."""
    variants, case = experiment.variants, experiment.cases[0]
    if all(columns_used([variant], case) for variant in variants):
        for_people = experiment.marking.name == "people"
        return input_columns(experiment) if for_people else columns_used(variants, case)
    if not any(v.code for v in variants) and (column := find_name(case.fields, "input")):
        return [column]
    return list(case.without(["id", *experiment.marking.answer_columns]))


def other_scale(rubric: str) -> str | None:
    """A judge told of a 1-to-5 scale gives 5 for perfect, which would read as 44%."""
    tops = [int(next(filter(None, found.groups()[::-1]))[:9]) for found in SCALE.finditer(rubric)]
    anchor = r"(?<![\w.-])(\d{1,3}) ?(?:[=:]|is\b|means\b|if\b|for\b)"
    anchors = list(map(int, re.findall(anchor, rubric)))
    if not tops and len(anchors) > 1 and min(anchors) <= 1:
        tops = anchors
    top = max(tops, default=10)
    return None if top == 10 or 10 in anchors else str(top)


def logged_marking(
    experiment: Experiment, judgings: list[Marking], score: object, is_rated: bool
) -> Marking:
    """The run's own marking, with the latest judge that a report brought to it, if wanted."""
    marking = experiment.marking
    if score is None:
        score = implied_score(experiment, judgings, is_rated)
        if score is None:
            return marking
        marking = replace(marking, blend=[(1.0, score)])
    for judged in reversed([experiment.marking, *judgings]):
        if judged.judging.judge and judged.uses("prefer") == (score == "prefer"):
            return replace(marking, judging=judged.judging)
    if score == experiment.marking.name == "people":
        return marking
    return replace(marking, judging=Judging())


def implied_score(experiment: Experiment, judgings: list[Marking], is_rated: bool) -> str | None:
    """The scorer for results that were rated, or that have no answers to be scored by."""
    marking = experiment.marking
    if marking.name == "exact" and not find_name(experiment.cases[0].fields, marking.expected):
        if judgings:
            return judgings[-1].name
        return "people" if is_rated else None
    has_preferred = any(judged.name == "prefer" for judged in judgings)
    return "prefer" if has_preferred and (is_rated or marking.name == "people") else None
