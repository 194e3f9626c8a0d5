"""A run's specification to the header of its log, and back."""

from collections.abc import Iterable
from dataclasses import replace

from abkit.base.records import Json, as_json, dig, from_json
from abkit.calls.request import public
from abkit.inputs.cases import Case
from abkit.running.logfile import new_header
from abkit.running.spec import Keys, RunSpec


def header_of(spec: RunSpec) -> Json:
    shown = replace(spec, variants=list(map(public, spec.variants)), cases=[], keys={})
    content = as_json(shown) | {"cases": len(spec.cases), "plan": spec.plan}
    content["judge"] = content["scoring"].pop("judge_variant")
    del content["keys"], content["ran_in_full"]
    return new_header("run", **content)


def spec_from(header: Json, listed: Iterable[Json], known_keys: Iterable[str]) -> RunSpec:
    """Raises KeyError, TypeError or ValueError if a record is out of shape."""
    scoring = header["scoring"] | {"judge_variant": header.get("judge")}
    spec: RunSpec = from_json(RunSpec, header | {"cases": [], "keys": {}, "scoring": scoring})
    keys: dict[str, list[Keys]] = {name: [] for name in spec.names}
    # Equal keys, names and cells, such as labels and passages, are held once.
    cases, same = dict[str, Case](), {key: key for key in known_keys}
    place = f"{spec.source}, row" if spec.source else ""
    for record in listed:
        fields, row = record["fields"], record.get("row")
        if not isinstance(record["id"], str) or not isinstance(fields, dict):
            raise ValueError("a case is out of shape")
        fields = {
            same.setdefault(name, name): same.setdefault(v, v) if isinstance(v, str) else v
            for name, v in fields.items()
        }
        row = row if type(row) is int else None
        cases[record["id"]] = Case(record["id"], fields, place if row else "", row)
        for name, column in keys.items():
            column.append(tuple([same.get(key, key) for key in map(str, record["calls"][name])]))
    prices = {len(v.price) for v in (*spec.variants, spec.scoring.judge_variant) if v and v.price}
    if len(keys) < len(spec.names) or len(cases) != header["cases"] or prices - {2}:
        raise ValueError("a name comes twice, or a price is out of shape")
    spec = replace(spec, cases=list(cases.values()), keys=keys).under(spec.rules)
    spec = replace(spec, ran_in_full=False)
    vars(spec)["plan"] = str(header["plan"])  # Known already, and slow to work out again.
    return spec


def identity_of(header: Json) -> tuple[str, str]:
    return str(header.get("plan")), str(dig(header, "rules", "baseline"))
