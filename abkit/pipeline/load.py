"""Turn a request into a job. Whatever is wrong with the input is found before a paid call."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any

from abkit.errors import InputError
from abkit.inputs.cases import Case, CaseSource, Check, check_unit, load_cases, root_of
from abkit.inputs.experiment import Experiment, case_warnings, half_of, with_default_unit
from abkit.inputs.options import (
    OF_FORM,
    OPINIONS,
    RELATIVE,
    VALID_LABEL,
    WITH_ANSWERS,
    CheckSpec,
    Marking,
    Rules,
    ScoreOptions,
    Sweep,
    check_floor,
    comma_list,
    named_values,
)
from abkit.inputs.settings import GIT, Committed
from abkit.inputs.templates import looks_like_field
from abkit.inputs.variants import (
    Variant,
    check_fills,
    confounds,
    prompt_slips,
    slots_of,
    with_own_answer,
)
from abkit.jsondata import read_record
from abkit.judge.asking import Judge, with_opinions
from abkit.models.client import Models, Prompts, load_variants, located, with_template
from abkit.models.own_code import FUNCTION, Function, load_function
from abkit.models.request import request_body
from abkit.models.server import Model
from abkit.pipeline.request import Options, Request
from abkit.running.dispatch import Round, answering_round, call_keys
from abkit.running.log import with_plan
from abkit.running.logfile import first_header, now
from abkit.running.store import Store
from abkit.scoring.compare import AnswerKey
from abkit.scoring.expected import answer_checks, answer_warnings, with_labels
from abkit.scoring.find import pattern_fault
from abkit.scoring.scorers import INTERNAL, built_in, form_test
from abkit.scoring.table import Reader, Scorer
from abkit.tester.sweep import (
    Condition,
    choose_labels,
    conditions_of,
    listed_labels,
    with_json_keys,
)
from abkit.text import as_text, fold, nearest, plain_name

Functions = dict[str, Function]


@dataclass(frozen=True)
class Job:
    """A log can hold the experiment, and none of the rest."""

    experiment: Experiment
    functions: Mapping[str, Function] = field(default_factory=dict)  # The user's own scorers.
    judge: Model | None = None
    models: Mapping[str, Model] = field(default_factory=dict)  # By variant.
    remark: str = ""  # For the line before the run.
    further: Callable[[Scorer], list[Round]] | None = None  # Calls that depend on the scores.

    def rounds(self, store: Store) -> list[Round]:
        """Return the rounds of calls: the variants answer, and then any judge weighs them."""
        rounds = [answering_round(self.experiment, self.models)] if self.models else []
        if self.judge:
            rounds.append(Judge(Reader(self.experiment, store)).round(self.judge))
        return rounds

    def later_rounds(self, store: Store) -> list[Round]:
        """Return the calls that depend on the scores so far. It may run the user's own scorer."""
        return self.further(self.scorer(store)) if self.further else []

    def asks_the_same(self) -> bool:
        """Say whether the variants make identical requests, and have their replies read alike."""
        variants = self.experiment.variants
        if len(variants) < 2 or any(variant.code for variant in variants):
            return False  # The kit cannot see all that the user's own code depends on.
        return all(len({sent(v, case) for v in variants}) == 1 for case in self.experiment.cases)

    def scorer(self, store: Store) -> Scorer:
        reader = Reader(self.experiment, store)
        return Scorer(reader, self.functions, Judge(reader).mark)


def sent(variant: Variant, case: Case) -> str:
    """Return the request as it is written, with every setting that is not wording."""
    others = replace(variant, template="", system=None, price=None)
    return as_text([request_body(variant, case), others.settings()])


NAMES = [*WITH_ANSWERS, *OPINIONS, *OF_FORM]


def marking_for(options: ScoreOptions, logged: Marking | None = None) -> tuple[Marking, Functions]:
    """Settle the scoring, and load those of the user's scorers that were named in person."""
    marking = logged or Marking([(1.0, "exact")])
    chooser = Chooser(marking.name)
    if options.score is not None:
        blend = [(share, chooser.name_of(one, "--score")) for share, one in blend_in(options.score)]
        marking = replace(marking, blend=blend, chosen=True)
    asked = {} if options.check is None else options.check
    given = named_values("--check", asked, "NAME=HOW, as in short=max-words:50")
    marking = replace(
        marking,
        checks=marking.checks | {name: chooser.check(name, how) for name, how in given.items()},
        extract=marking.extract if options.extract is None else options.extract,
        expected=options.expected or marking.expected,
        lists=options.lists or marking.lists,
    )
    check_marking(marking)
    return marking, chooser.functions


def check_marking(marking: Marking) -> None:
    for pattern in (marking.extract, *(check.extract for check in marking.checks.values())):
        if pattern and (fault := pattern_fault(pattern)):
            raise InputError(f"--extract {pattern!r} {fault}; correct it")
    is_mixed = marking.uses(*RELATIVE) and (marking.name not in RELATIVE or marking.uses("judge"))
    if is_mixed or any(check.score in RELATIVE for check in marking.checks.values()):
        raise InputError("prefer and people weigh two replies: use one as the whole --score")


def blend_in(score: object) -> list[tuple[float, object]]:
    """Read `f1`, a function, `0.7*judge+0.3*f1` or a dict of weights, as shares of 1."""
    terms = terms_of(score)
    try:
        weights = [float(weight) for weight, _ in terms]
    except (TypeError, ValueError):
        weights = []
    if not weights or not all(0 < weight < math.inf for weight in weights):
        raise InputError("a blend needs positive weights, as in --score '0.7*judge+0.3*f1'")
    return [(weight / sum(weights), one) for weight, (_, one) in zip(weights, terms, strict=True)]


def terms_of(score: object) -> list[tuple[Any, object]]:
    if isinstance(score, Mapping):
        return [(weight, scorer) for scorer, weight in score.items()]
    if isinstance(score, str) and "*" in score and not score.startswith(("matches:", "lacks:")):
        return [term.strip().partition("*")[::2] for term in score.split("+")]
    return [(1, score)]


class Chooser:
    """Gives each scorer its name, and loads those that are the user's own."""

    def __init__(self, logged: str) -> None:
        self.logged = logged
        self.functions: Functions = {}

    def name_of(self, scorer: object, flag: str) -> str:
        if callable(scorer):
            name = f"python:{getattr(scorer, '__name__', 'scorer')}"
            name += "+" * sum(known.startswith(name) for known in self.functions)
            self.functions[name] = scorer
            return name
        name = str(scorer).strip() if flag == "--score" else str(scorer)
        if name.lower() in NAMES:
            name = name.lower()
        if FUNCTION.fullmatch(name):
            self.functions[name] = load_function(name, "reply, case")
        elif name not in (*OPINIONS, self.logged) and (
            name in INTERNAL or not built_in(name, AnswerKey())
        ):
            choices = f"{', '.join(NAMES)}, or FILE.py:FUNCTION"
            raise InputError(f"unknown {flag} {name!r} ({nearest(name, NAMES)}); use {choices}")
        return name

    def check(self, name: str, given: object) -> CheckSpec:
        written = given if isinstance(given, Mapping) else {"score": given}
        table = {plain_name(key): value for key, value in written.items()}
        keys = [field.name for field in fields(CheckSpec)]
        unknown = [key for key in table if key not in keys]
        if unknown:
            raise InputError(
                f"check {name}: unknown key {unknown[0]!r}; {nearest(unknown[0], keys)}"
            )
        try:
            scorer = self.name_of(table.get("score", "exact"), "--check")
            return read_record(CheckSpec, table | {"score": scorer})
        except ValueError as error:
            raise InputError(f"check {name}: {error}") from None


@dataclass(frozen=True)
class Draft:
    """A job whose cases are in the order of their file, and have no calls yet."""

    job: Job
    models: Models

    @property
    def experiment(self) -> Experiment:
        return self.job.experiment


def load_comparison(request: Request, options: Options, for_blame: bool = False) -> Draft:
    """Read and check the prompts, the cases and the scoring of the harness."""
    draft = load_prompts(request, options)
    experiment = draft.experiment
    variants = experiment.variants
    experiment.rules.baseline_among(experiment.names)
    checks = answer_checks(experiment.marking, variants, first_header(options.calls.log))
    cases = cases_for(request.cases, experiment, options.calls.encoding, checks)
    marking = with_labels(experiment.marking, cases, variants)
    experiment = replace(experiment, cases=cases, marking=marking)
    if not for_blame:  # Blame exists to tell several changes apart.
        experiment = experiment.warning(
            *confounds(experiment.variant(experiment.baseline), variants)
        )
    experiment = experiment.warning(*answer_warnings(marking, cases, variants))
    if experiment.rules.split:
        experiment = replace(experiment, cases=half_of(experiment))
    experiment, judge = with_opinions(experiment, options.judge, draft.models)
    return replace(draft, job=replace(draft.job, experiment=experiment, judge=judge))


def load_sweep(request: Request, options: Options, sweep: Sweep) -> tuple[Draft, list[Condition]]:
    """Read and check the tester's prompts, cases and labels, and list its conditions."""
    check_floor("--min-valid", sweep.min_valid)
    draft = load_prompts(request, options)
    named = [] if sweep.labels is None else list(map(fold, listed_labels(sweep.labels)))
    cases = cases_for(request.cases, draft.experiment, options.calls.encoding, [], named)
    experiment = replace(draft.experiment, cases=cases)
    column = experiment.marking.expected
    if column != "expected":
        cases[0].need(column, "name the column of answers with --expected")
    labels, warnings = choose_labels(sweep.labels, experiment, sweep.json_key)
    variants = with_json_keys(experiment.variants, labels, sweep.json_key)
    conditions = conditions_of(variants, labels, sweep, experiment.seed)
    # Each wording is compared with the first one, at the same temperature.
    names = [condition.variant.name for condition in conditions]
    firsts = names[: sum(condition.prompt == conditions[0].prompt for condition in conditions)]
    pairs = list(zip(cycle(firsts), names[len(firsts) :]))
    experiment = replace(
        experiment.warning(*warnings, *confounds(variants[0], variants)),
        tool="prompt_ab",
        variants=[condition.variant for condition in conditions],
        rules=sweep_rules(experiment, sweep, has_pairs=bool(pairs)),
        marking=Marking([(1.0, VALID_LABEL)], column, chosen=True, labels=labels),
        chosen_pairs=pairs,
    )
    job = replace(draft.job, experiment=experiment, remark=keys_remark(conditions))
    return replace(draft, job=job), conditions


def sweep_rules(experiment: Experiment, sweep: Sweep, has_pairs: bool) -> Rules:
    rules = experiment.rules
    if not has_pairs and (sweep.fail_if or rules.pick_best):
        raise InputError("--fail-if and --pick-best take two prompts, or --reword; see --min-valid")
    if rules.pick_best and sweep.temperatures is not None:
        raise InputError("--pick-best races wordings at one temperature; drop --temperatures")
    has_answers = any(case.get(experiment.marking.expected) for case in experiment.cases)
    race_on = "accuracy" if rules.pick_best and has_answers else None
    return replace(rules, fail_if=sweep.fail_if, race_on=race_on)


def keys_remark(conditions: list[Condition]) -> str:
    keys = {one.prompt: one.variant.json_key for one in conditions if one.variant.json_key}
    return "".join(f"; {name} is read as JSON at {key!r}" for name, key in keys.items())


def load_prompts(request: Request, options: Options) -> Draft:
    """Start a draft from the prompts and the settings. It has no cases yet."""
    models = Models(options.model, options.settings, options.calls.timeout)
    written = load_variants(request.prompts)
    variants = with_template(written, options.settings.get("template"))
    variants = on_models(variants, options.calls.models)
    variants = priced(variants, options.prices, models.defaults.get("model"))
    variants = [models.complete(variant) for variant in variants]
    if options.calls.log or options.calls.reuse:
        variants = list(map(models.with_version, variants))
    marking, functions = marking_for(options.scoring)
    experiment = Experiment(
        variants=variants,
        cases=[],
        rules=options.rules,
        marking=marking,
        source=Path(request.cases).name if isinstance(request.cases, str | Path) else None,
        date=now(),
        seed=options.calls.seed,
        repeats=options.calls.repeats,
    ).warning(*about_the_files(request.prompts, written))
    if options.model and all(variant.code for variant in variants) and not marking.has_opinions:
        experiment = experiment.warning(
            "The model that you named is not called. Every variant is your own code, "
            "and what that returns is scored as the reply, not sent as a prompt."
        )
    shared = options.settings["price"]
    if shared and len({variant.model for variant in variants if variant.price == shared}) > 1:
        warning = "Several models have one price; give each its own: --price MODEL=IN,OUT."
        experiment = experiment.warning(warning)
    return Draft(Job(experiment, functions), models)


def about_the_files(prompts: Prompts, variants: list[Variant]) -> Iterator[str]:
    """Warn of a prompt from git that may be the wrong one, and of two files that have one name."""
    given = prompts.values() if isinstance(prompts, Mapping) else prompts
    for prompt, variant in zip(given, variants, strict=False):
        source = located(prompt) if isinstance(prompt, str) and GIT.fullmatch(prompt) else prompt
        if isinstance(source, Committed):
            yield from source.warnings()
        elif isinstance(source, str | Path) and variant.name.startswith(f"{Path(source).stem}-"):
            yield f"Two prompts have the same name, so {source} is called {variant.name!r}."


def on_models(variants: list[Variant], given: object) -> list[Variant]:
    """Put each prompt on each model. The first of both is the baseline."""
    if given is None:
        return variants
    models = comma_list(given)
    if not models or len(set(models)) < len(models):
        raise InputError("--models takes different names, such as big,small")
    settled = [variant.name for variant in variants if variant.model or variant.code]
    if settled:
        raise InputError(f"prompt {settled[0]} chooses its own model; remove that, or --models")
    return [
        replace(v, name=f"{v.name}@{model}" if len(variants) > 1 else model, model=model)
        for v, model in product(variants, models)
    ]


def priced(
    variants: list[Variant], prices: dict[str, list[float]], usual: str | None = None
) -> list[Variant]:
    """Give each variant that has no price its model's. Other tools' variants go by name."""
    models = [v.name if v.code else v.model or usual or v.name for v in variants]
    strays = [model for model in prices if model not in models]
    if strays:
        hint = nearest(strays[0], models)
        raise InputError(f"--price names {strays[0]!r}, which is not run; {hint}")
    both = zip(variants, models, strict=True)
    return [replace(v, price=v.price or prices.get(model)) for v, model in both]


def rule_checks(rules: Rules) -> list[Check]:
    """Return checks that the cases have the columns which the rules name."""
    checks: list[Check] = []
    if rules.unit and not rules.unit_was_found:
        checks.append(partial(check_unit, column=rules.unit))
    if rules.by:
        checks.append(partial(Case.need, column=rules.by, fix="name one of them with --by"))
    return checks


def cases_for(
    source: CaseSource,
    experiment: Experiment,
    encoding: str | None,
    checks: list[Check],
    labels: Collection[str] = (),
) -> list[Case]:
    """Return the cases, once each is known to fill every prompt and to pass the checks."""
    variants, marking = experiment.variants, experiment.marking
    asked = (root_of(slot) for variant in variants for slot in slots_of(variant))
    wanted = [*filter(looks_like_field, asked), root_of(marking.expected)]
    fills = [partial(check_fills, variant) for variant in variants]
    # Code would see the closing turn, and a logged opinion is known by the columns that it saw.
    is_keyless = marking.has_opinions or any(variant.code for variant in variants)
    is_keyless = is_keyless or (all(map(form_test, marking.scorers)) and not marking.checks)
    finish = partial(with_own_answer, [] if is_keyless else variants, marking.expected, labels)
    all_checks: list[Check] = [*fills, *checks, *rule_checks(experiment.rules)]
    return load_cases(source, wanted, encoding, all_checks, finish)


def paired(draft: Draft, cases: list[Case]) -> Job:
    """Give each of these cases a call for each variant."""
    experiment = draft.experiment
    variants, marking = experiment.variants, experiment.marking
    models = {v.name: draft.models.connect(v, marking.answer_columns) for v in variants}
    keys = call_keys(cases, models, experiment.repeats)
    experiment = with_plan(with_default_unit(replace(experiment, cases=cases, keys=keys)))
    experiment = experiment.warning(*case_warnings(experiment))
    for variant in variants:
        experiment = experiment.warning(*prompt_slips(variant, cases, marking.expected))
    return replace(draft.job, experiment=experiment, models=models)
