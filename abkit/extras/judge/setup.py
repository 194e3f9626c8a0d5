"""Choosing the judge: its model, its criteria and what it is shown."""

import os
import re
from dataclasses import replace

from abkit.base.errors import InputError
from abkit.base.options import comma_list
from abkit.base.text import digest, find_name, plain_name
from abkit.calls.client import Models
from abkit.calls.request import public
from abkit.extras.judge.asking import judge_variant
from abkit.inputs.tables import read_text
from abkit.inputs.variants import checked_settings, columns_used
from abkit.running.prepare import input_columns
from abkit.running.spec import RunSpec
from abkit.scoring.marking import JudgeOptions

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
        return for_people(replace(spec, scoring=replace(marking, rubric=guide, sees=sees)))
    if sees is None and pairwise:
        sees = task_columns(spec)

    asked = {key.removeprefix("judge_"): v for key, v in vars(options).items() if "judge_" in key}
    del asked["sees"]
    if not isinstance(asked["model"], str | None):  # From Python: a client or a function.
        models = Models(asked.pop("model"), {}, models.timeout)
    judge = judge_variant(checked_settings(asked, "the judge's "), criteria, pairwise)
    judge = models.complete(judge, endpoint_only=True)
    unpriced = public(replace(judge, price=None, api_key_env=None, header=None))
    marking = replace(marking, criteria=criteria, rubric=guide, sees=sees)
    marking = replace(
        marking, judge=digest([unpriced.settings(), guide]), judge_variant=public(judge)
    )
    model = models.connect(judge, prefix="--judge-")
    return replace(spec, scoring=replace(marking, judge_model=model))


def for_people(spec: RunSpec) -> RunSpec:
    if not spec.rules.adaptive:
        return spec
    warning = "People rate after the run, so it has no scores to stop by, and makes every call."
    rules = replace(spec.rules, stop_early=False, pick_best=False)
    return replace(spec, rules=rules, warnings=[*spec.warnings, warning])


def task_columns(spec: RunSpec) -> list[str]:
    """What the variants were asked, without answers and notes that could sway a judge or rater."""
    variants, case = spec.variants, spec.cases[0]
    if all(columns_used([variant], case) for variant in variants):
        return (
            input_columns(spec) if spec.scoring.name == "people" else columns_used(variants, case)
        )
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
