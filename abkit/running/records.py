"""An experiment to the records of its log, and back. Every released form of them is read here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace

from abkit.inputs.cases import Case
from abkit.inputs.experiment import CarriedHold, Experiment, Keys, Past
from abkit.inputs.marking import Judging, Marking
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, as_object, checked, children, dig, read_record
from abkit.models.endpoint import public
from abkit.models.model import ADAPTATIONS, Adaptation
from abkit.running.logfile import new_header
from abkit.text import digest

Identity = tuple[str, str]  # A run's plan and baseline. A resumed run has the same.


def header_of(experiment: Experiment) -> Json:
    """The record with which a run starts. It has no key in it."""
    scoring, past = marking_record(experiment.marking), experiment.past
    content = {
        "variants": [public(variant).as_json() for variant in experiment.variants],
        "rules": asdict(experiment.rules),
        "judge": scoring.pop("judge_variant"),
        "scoring": scoring,
        "tool": experiment.tool,
        "source": experiment.source,
        "date": experiment.date,
        "seed": experiment.seed,
        "repeats": experiment.repeats,
        "warnings": list(experiment.warnings),
        "recorded": past.recorded,
        "tried": list(past.tried),
        "holds": holds_record(past.holds),
        "picked": past.picked,
        "cases": len(experiment.cases),
        "plan": experiment.plan,
    }
    return new_header("run", content)


def case_record(experiment: Experiment, position: int) -> Json:
    """A case, with the keys of its calls."""
    case = experiment.cases[position]
    calls = {name: column[position] for name, column in experiment.keys.items()}
    return {"type": "case", "id": case.id, "fields": case.fields, "calls": calls}


def with_plan(experiment: Experiment) -> Experiment:
    """With the fingerprint of its cases and their calls. Logs depend on it."""
    cases = [digest(case_record(experiment, n)) for n in range(len(experiment.cases))]
    return replace(experiment, plan=digest(cases))


def identity_of(header: Json) -> Identity:
    """Which run a header is of."""
    return str(header.get("plan")), str(dig(header, "rules", "baseline"))


def experiment_from(header: Json, listed: Iterable[Json]) -> Experiment:
    """Raises KeyError, TypeError or ValueError if a record is out of shape."""
    variants = checked(list[Variant], header["variants"])
    marking = marking_from(header["scoring"] | {"judge_variant": header.get("judge")})
    check_variants(variants, marking.judging.judge_variant)
    source = checked(str | None, header.get("source"))
    cases, keys = cases_from(listed, [variant.name for variant in variants], source)
    if len({case.id for case in cases}) != header["cases"]:
        raise ValueError("a case is missing, or comes twice")
    experiment = Experiment(
        variants=variants,
        cases=cases,
        rules=read_record(Rules, header["rules"]),
        marking=marking,
        keys=keys,
        plan=str(header["plan"]),
        tool=checked(str, header.get("tool", Experiment.tool)),
        source=source,
        date=checked(str | None, header.get("date")),
        seed=checked(int, header.get("seed", 0)),
        repeats=checked(int, header.get("repeats", 1)),
        warnings=checked(list[str], header.get("warnings", [])),
        past=past_in(header),
    )
    return experiment.under(experiment.rules)


def check_variants(variants: list[Variant], judge: Variant | None) -> None:
    if len({variant.name for variant in variants}) < len(variants):
        raise ValueError("a name comes twice")
    for variant in [*variants, judge]:
        if variant and variant.price and len(variant.price) not in (2, 3):
            raise ValueError("a price is out of shape")


def cases_from(
    listed: Iterable[Json], names: list[str], source: str | None
) -> tuple[list[Case], dict[str, list[Keys]]]:
    cases = []
    keys: dict[str, list[Keys]] = {name: [] for name in names}
    place = f"{source}, row" if source else ""
    for record in listed:
        if not isinstance(record["id"], str) or not isinstance(record["fields"], dict):
            raise ValueError("a case is out of shape")
        row = record["row"] if type(record.get("row")) is int else None
        cases.append(Case(record["id"], record["fields"], place if row else "", row))
        for name in names:
            keys[name].append(tuple(map(str, record["calls"][name])))
    return cases, keys


def past_in(header: Json) -> Past:
    """What a run knew of earlier ones when it began."""
    recorded = header.get("recorded")
    return Past(
        tried=[str(mark) for mark in children(header.get("tried"))],
        picked=header.get("picked") is True,
        holds=holds_from(header.get("holds")),
        recorded=str(recorded) if recorded else None,
    )


def marking_record(marking: Marking) -> Json:
    """The judge's settings stand among the others."""
    record = asdict(replace(marking, judging=replace(marking.judging, judge_variant=None)))
    record |= record.pop("judging")
    judge = marking.judging.judge_variant
    return record | {"judge_variant": judge.as_json() if judge else None}


def marking_from(record: Json) -> Marking:
    """Raises ValueError if the record is out of shape."""
    return replace(read_record(Marking, record), judging=read_record(Judging, record))


def holds_record(holds: Mapping[str, Sequence[CarriedHold]]) -> Json:
    """Carried holds, by variant."""
    return {variant: [asdict(hold) for hold in some] for variant, some in holds.items()}


def holds_from(record: object) -> dict[str, list[CarriedHold]]:
    """Up to release 1.1, a log or an export kept each hold as the sentence that it printed."""
    holds: dict[str, list[CarriedHold]] = {}
    for variant, some in as_object(record).items():
        holds[variant] = []
        for hold in children(some):
            if isinstance(hold, str):
                reason, named, name = hold.rpartition(", or --accept ")
                hold = {"name": name, "reason": reason} if named else {"reason": hold}
            hold = {"name": "exported"} | as_object(hold)
            holds[variant].append(read_record(CarriedHold, hold))
    return holds


def note_record(adaptation: Adaptation) -> Json:
    """A setting that had to be changed."""
    return {"type": "note", "text": str(adaptation), **asdict(adaptation)}


def adaptation_from(record: Json) -> Adaptation:
    """Up to release 1.1, a note had only its sentence, which named the setting after "refuses"."""
    if "setting" not in record:
        model, _, refused = str(record["text"]).rpartition(" refuses ")
        setting = next((name for name in ADAPTATIONS if name in refused), "")
        record = {"model": model, "setting": setting}
    adaptation = read_record(Adaptation, record)
    if adaptation.setting not in ADAPTATIONS:
        raise ValueError("not a setting that the kit changes")
    return adaptation
