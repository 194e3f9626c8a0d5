"""The log of a run: its records, in every form that was released, and how to find them again."""

import os
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.experiment import CarriedHold, Experiment, Keys, Past
from abkit.inputs.options import Judging, Marking, Rules
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, as_object, checked, children, dig, read_record
from abkit.models.reply import NOT_CALLED, Kind, Reply
from abkit.models.server import ADAPTATIONS, Adaptation, public
from abkit.running.logfile import LogLines, logged_reply, new_header
from abkit.running.store import Sample, Store
from abkit.text import digest

Identity = tuple[str, str]  # A run's plan and baseline. A resumed run has the same.


def header_of(experiment: Experiment) -> Json:
    """Return the record with which a run starts. It has no key in it."""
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
    case = experiment.cases[position]
    calls = {name: column[position] for name, column in experiment.keys.items()}
    return {"type": "case", "id": case.id, "fields": case.fields, "calls": calls}


def with_plan(experiment: Experiment) -> Experiment:
    """Add the fingerprint of an experiment's cases and calls. Logs depend on it."""
    cases = [digest(case_record(experiment, n)) for n in range(len(experiment.cases))]
    return replace(experiment, plan=digest(cases))


def identity_of(header: Json) -> Identity:
    """Return what tells one run in a log from another."""
    return str(header.get("plan")), str(dig(header, "rules", "baseline"))


def experiment_from(header: Json, listed: Iterable[Json]) -> Experiment:
    """Read a logged run. A record out of shape raises KeyError, TypeError or ValueError."""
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
    """Return what a run knew of earlier ones when it began."""
    recorded = header.get("recorded")
    return Past(
        tried=[str(mark) for mark in children(header.get("tried"))],
        picked=header.get("picked") is True,
        holds=holds_from(header.get("holds")),
        recorded=str(recorded) if recorded else None,
    )


def marking_record(marking: Marking) -> Json:
    """Write the scoring as a record, with the judge's settings among the others."""
    record = asdict(replace(marking, judging=replace(marking.judging, judge_variant=None)))
    record |= record.pop("judging")
    judge = marking.judging.judge_variant
    return record | {"judge_variant": judge.as_json() if judge else None}


def marking_from(record: Json) -> Marking:
    """Read the scoring from a record, or raise ValueError if it is out of shape."""
    return replace(read_record(Marking, record), judging=read_record(Judging, record))


def holds_record(holds: Mapping[str, Sequence[CarriedHold]]) -> Json:
    return {variant: [asdict(hold) for hold in some] for variant, some in holds.items()}


def holds_from(record: object) -> dict[str, list[CarriedHold]]:
    """Read the holds that a log or an export carries.

    Up to release 1.1, a log or an export kept each hold as the sentence that it printed.
    """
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
    """Write a record of a setting that had to be changed."""
    return {"type": "note", "text": str(adaptation), **asdict(adaptation)}


def adaptation_from(record: Json) -> Adaptation:
    """Read a record of a setting that had to be changed.

    Up to release 1.1, a note had only its sentence, which named the setting after "refuses".
    """
    if "setting" not in record:
        model, _, refused = str(record["text"]).rpartition(" refuses ")
        setting = next((name for name in ADAPTATIONS if name in refused), "")
        record = {"model": model, "setting": setting}
    adaptation = read_record(Adaptation, record)
    if adaptation.setting not in ADAPTATIONS:
        raise ValueError("not a setting that the kit changes")
    return adaptation


@dataclass(frozen=True)
class Exported:
    """The defaults are those of a table that came from elsewhere."""

    rules: Rules = Rules()
    cases: int = 0
    variants: list[str] = field(default_factory=list)
    recorded: str | None = None
    holds: dict[str, list[CarriedHold]] = field(default_factory=dict)
    relative: bool = False
    units: int = 0
    tried: list[str] = field(default_factory=list)
    people: bool = False


def exported_record(exported: Exported) -> Json:
    """Write an export's settings, which go in one cell of its table."""
    return asdict(exported)


def exported_from(record: object) -> Exported:
    """Read an export's settings, or raise ValueError if they are out of shape."""
    if not isinstance(record, dict):
        raise ValueError("not an object")
    holds = holds_from(as_object(record).get("holds"))
    return replace(read_record(Exported, record | {"holds": {}}), holds=holds)


@dataclass
class Runs:
    """The starts of runs that a log holds. A resumed run does not list its cases again."""

    headers: list[Json] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # Of the headers.
    whole: dict[Identity, Json] = field(default_factory=dict)  # Those whose cases are all listed.
    latest: Json = field(default_factory=dict)  # The last of those.
    cases: dict[str, list[int]] = field(default_factory=dict)  # The places of each plan's cases.
    listing: list[int] = field(default_factory=list)  # Those of the last header, so far.

    def add_header(self, header: Json, place: int) -> None:
        self.headers.append(header)
        self.places.append(place)
        self.listing = []
        if self.latest and header["plan"] == self.latest.get("plan"):
            self.latest = self.whole[identity_of(header)] = header

    def add_case(self, place: int) -> None:
        self.listing.append(place)
        if self.headers and len(self.listing) == self.headers[-1].get("cases"):
            header = self.headers[-1]
            self.cases[str(header.get("plan"))] = self.listing
            self.latest = self.whole[identity_of(header)] = header

    def header_at(self, place: int) -> Json:
        """Return the header of the run that wrote here."""
        return self.headers[bisect(self.places, place) - 1]

    def origin_at(self, place: int) -> str | None:
        """Return the date and the id of the run that wrote here."""
        number = bisect(self.places, place)
        if number == 0:
            return None
        header = self.headers[number - 1]
        return f"{header.get('date')} {header.get('id', '')}".strip()


class RunLog(Store):
    """Replies stay on disk and only their places in memory, so a long run fits a small server.

    A log that is only read holds no file open, unless it is told to. With no path it is a
    temporary file.
    """

    def __init__(self, path: Path | None, write: bool = True, stay_open: bool = False) -> None:
        super().__init__(path)
        self.lines = LogLines(path, write)
        self.runs = Runs()
        self.places: dict[str, int] = {}  # By key; a later record replaces an earlier one.
        self.failed: Counter[str] = Counter()  # In how many runs, for calls that never worked.
        self.stops: dict[tuple[str, str], int] = {}  # A plan and a variant, to the cases it ran.
        self.lenders: list[RunLog] = []  # Other logs, whose replies are reused.
        for place, record in self.lines.scan():
            try:
                self.index(record or {}, place)
            except (KeyError, ValueError):
                self.damaged += 1
        self.found_end = self.lines.end  # What lies beyond it, this process has written.
        if not write and not stay_open:
            self.close()

    def close(self) -> None:
        self.lines.close()

    def index(self, record: Json, place: int) -> None:
        """Take in one record, or raise KeyError or ValueError if it is out of shape."""
        kind, key = record["type"], record.get("key")
        if isinstance(key, str):
            self.places[key] = place
            if record.get("kind") in (Kind.ERROR, Kind.TOO_LONG):  # A context can be raised.
                self.failed[key] += 1
            else:
                self.failed.pop(key, None)
        elif kind == "case":
            self.runs.add_case(place)
        elif kind == "run":
            self.runs.add_header(record, place)
        elif kind == "note":
            self.adaptations.append(adaptation_from(record))
        elif kind == "stop":
            self.stops[str(record["plan"]), str(record["variant"])] = checked(int, record["after"])
        elif kind == "judging":
            self.judgings.append(marking_from(record))
        elif kind == "sample":
            self.ratings.samples.append(read_record(Sample, record))
        elif kind == "rating":
            pair = frozenset(checked(tuple[str, str], record["pair"]))
            if pair not in self.ratings.better or record.get("corrects") is True:
                self.ratings.better[pair] = checked(str | None, record["better"])
        else:
            raise ValueError("not a record of a run")

    # Writing

    def append(self, record: Json) -> None:
        """A log that is closed, or only read, keeps nothing."""
        with self.lines.guard:
            if self.lines.writable:
                self.index(record, self.lines.append(record))

    def begin(self, experiment: Experiment) -> None:
        """Record what this run means to ask, and copy in what it reuses."""
        is_listed = self.runs.latest.get("plan") == experiment.plan
        self.append(header_of(experiment) | {"id": os.urandom(4).hex()})
        self.origin = self.runs.origin_at(self.lines.end)
        if not is_listed:
            for position, case in enumerate(experiment.cases):
                self.append(case_record(experiment, position) | {"row": case.row})
        if self.lenders:
            for key in experiment.all_keys():
                self.borrow(key)
        for lender in self.lenders:
            self.borrow_ratings(lender)

    def borrow(self, key: str) -> bool:
        """Say whether the call is done.

        A lender's reply is copied, so that this log stands alone.
        """
        if self.has_own(key):
            return True
        lender = self.lender_of(key)
        if lender:
            record = lender.lines.read(lender.places[key])
            self.append(record | {"origin": lender.reply(key).origin})
        return lender is not None

    def borrow_ratings(self, lender: "RunLog") -> None:
        theirs, ours = lender.ratings, self.ratings
        pairs = [p for p in theirs.better if p not in ours.better and p <= self.places.keys()]
        if pairs and not ours.samples:
            for sample in theirs.samples:
                self.keep_sample(sample)
        for pair in pairs:
            self.keep_rating(list(pair), theirs.better[pair])

    def keep_sample(self, sample: Sample) -> None:
        self.append({"type": "sample", **asdict(sample)})

    def keep_rating(self, pair: list[str], better: str | None) -> None:
        """Log a rating, which replaces any earlier one of that pair."""
        record: Json = {"type": "rating", "pair": pair, "better": better}
        self.append(
            record | {"corrects": True} if frozenset(pair) in self.ratings.better else record
        )

    def keep_score(self, key: str, result: Reply) -> None:
        said = {"score": result.score, "checks": result.checks, "error": result.error}
        self.append({"type": "score", "key": key, **said})

    # Reading

    def holds(self, key: str) -> bool:
        return key in self.places

    def has_own(self, key: str) -> bool:
        return key in self.places and key not in self.failed

    def lender_of(self, key: str) -> "RunLog | None":
        return next((log for log in reversed(self.lenders) if log.has_own(key)), None)

    def is_done(self, key: str) -> bool:
        """Say whether this log or a lender has a reply that need not be asked for again."""
        return self.has_own(key) or self.lender_of(key) is not None

    def reply(self, key: str) -> Reply:
        place = self.places.get(key)
        if place is None:
            lender = self.lender_of(key)
            return lender.reply(key) if lender else NOT_CALLED
        origin = self.origin if place >= self.found_end else self.runs.origin_at(place)
        return logged_reply(self.lines.read(place), origin)

    def experiment(self, header: Json | None = None) -> Experiment:
        """Return the latest run in the file, unless another is asked for."""
        header = header or self.runs.latest
        if not header:
            raise InputError(f"{self.path} lacks its list of cases; run again with it as --log")
        try:
            listed = map(self.lines.read, self.runs.cases[str(header["plan"])])
            return experiment_from(header, listed)
        except (KeyError, TypeError, ValueError) as error:
            problem = f"the run's settings or cases are damaged ({error})"
            fix = "run again with it as --reuse, which keeps its replies"
            raise InputError(f"{self.path}: {problem}; {fix}") from None

    def experiments(self, but: Identity | None = None) -> Iterator[Experiment]:
        """Yield each different run that can be read. `but` is one that the caller already has."""
        for identity, header in self.runs.whole.items():
            if identity != but:
                with suppress(InputError):
                    yield self.experiment(header)
