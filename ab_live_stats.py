"""Live logs to a verdict per user."""

import sqlite3
import weakref
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ab_cases import is_blank
from ab_console import count
from ab_input import InputError, Json
from ab_output import Result
from ab_prompts import ENDPOINT_SETTINGS
from ab_report_live import live_report
from ab_results import SETTINGS_COLUMN, figure_in, score_in, table_settings, unguarded_rows
from ab_runlog import decode, log_kind
from ab_stats import Arm, anytime, guarded_error, sample_ratio_p, welch, wilson
from ab_verdict import Rules, classify

__all__: list[str] = []

MINIMUM_USERS = 30  # With an outcome, in each arm: the method is a large-sample one.
MISMATCH_P = 0.001
# Hosts may reach the same model by different addresses, keys and prices.
LOCAL_SETTINGS = (*ENDPOINT_SETTINGS, "price")
FIGURES = ("time", "latency", "input_tokens", "output_tokens", "cost")
REQUEST = ("id", "experiment", "setup", "variant", "user", "kind", *FIGURES)

# Outcomes arrive later, from any process, in any log. A temporary database joins them to their
# requests on disk, so that a million records fit in a small server's memory.
TABLES = f"""
CREATE TABLE request ({", ".join(REQUEST)}, PRIMARY KEY (id));
CREATE TABLE outcome (id PRIMARY KEY, score, time);
CREATE VIEW joined AS SELECT request.*, score FROM request LEFT JOIN outcome USING (id);
"""
ADD_REQUEST = f"INSERT OR IGNORE INTO request VALUES ({', '.join('?' * len(REQUEST))})"
ADD_OUTCOME = """INSERT INTO outcome VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
SET score = excluded.score, time = excluded.time WHERE excluded.time >= time"""
PER_USER = """SELECT variant, avg(score), count(score) FROM joined WHERE experiment = ?
GROUP BY variant, user, CASE WHEN user IS NULL THEN id END"""
PER_VARIANT = """SELECT count(*), total(kind = 'error'), avg(latency),
total(input_tokens + output_tokens), count(input_tokens + output_tokens), total(cost), count(cost),
total(kind IN ('ok', 'cut_off', 'refusal')) FROM request WHERE experiment = ? AND variant = ?"""


class Store:
    """The requests and outcomes of some logs. A record that two of them hold counts once."""

    def __init__(self, paths: list[Path]) -> None:
        self.db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.db.close)
        self.db.executescript(TABLES)
        self.setups: dict[tuple[str, str], Json] = {}
        self.damaged = 0
        for path in paths:
            for record in records_in(path):
                self.add(record or {})

    def add(self, record: Json) -> None:
        kind = record.get("type")
        if kind == "live":
            self.setups.setdefault((record["experiment"], record["setup"]), record)
        elif kind == "request":
            if user := record.get("user"):
                record["user"] = user.encode(errors="backslashreplace").decode()
            self.db.execute(ADD_REQUEST, [record.get(column) for column in REQUEST])
        elif kind == "outcome":
            self.db.execute(ADD_OUTCOME, (record["id"], record["score"], record["time"]))
        else:
            self.damaged += 1

    def rows(self, name: str, setups: list[Json]) -> Iterator[Json]:
        settings: Json | None = {"experiment": name, "setups": setups}
        for values in self.db.execute("SELECT * FROM joined WHERE experiment = ?", [name]):
            row = dict(zip((*REQUEST, "score"), values, strict=True))
            # Prefixed, so that a spreadsheet does not take a digest for a number.
            yield row | {"setup": f"s{row['setup']}", SETTINGS_COLUMN: settings}
            settings = None


def records_in(path: Path) -> Iterator[Json | None]:
    if path.suffix.lower() == ".csv":  # Our own export.
        for row in unguarded_rows(path, REQUEST, None):
            yield from table_settings(row).get("setups", [])
            texts = {key: row.need(key, "use a CSV from ab_live.py") for key in REQUEST[:6]}
            request = texts | {key: figure_in(row, key) for key in FIGURES}
            user = None if is_blank(texts["user"]) else texts["user"]
            yield request | {"type": "request", "setup": texts["setup"][1:], "user": user}
            if (score := score_in(row)) is not None:
                yield {"type": "outcome", "id": request["id"], "score": score, "time": 0}
    elif log_kind(path) in ("live", "empty"):
        with open(path, "rb") as lines:
            yield from map(decode, lines)
    else:
        raise InputError(f"{path} is not a live log; for a run log use paired_harness.py report")


def live_result(
    paths: list[Path], name: str | None, rules: Rules, own: Json | None = None
) -> Result:
    store = Store(paths)
    if own:
        store.add({"type": "live", **own})
    names = sorted({experiment for experiment, _ in store.setups})
    if name not in names and (name or len(names) != 1):
        held = ", ".join(names) or "nothing yet"
        raise InputError(f"name one experiment with --experiment; these logs hold {held}")
    name = name or names[0]
    query = "SELECT setup FROM request WHERE experiment = ? GROUP BY setup ORDER BY min(time)"
    used = [setup for (setup,) in store.db.execute(query, [name])]
    known = {setup: header for (exp, setup), header in store.setups.items() if exp == name}
    # A process that only records outcomes may have other settings; it served nobody.
    setups = [known[setup] for setup in used if setup in known] or list(known.values())[-1:]
    data = weigh_users(store, name, setups, rules)
    return Result(data, lambda: live_report(data), lambda: store.rows(name, setups))


def changed_settings(setups: list[Json]) -> list[str]:
    def flat(setup: Json) -> Json:
        settings = {
            f"{key} of {variant['name']}": value
            for variant in setup["variants"]
            for key, value in variant.items()
            if key not in LOCAL_SETTINGS
        }
        return settings | {"weights": setup["weights"], "planned users": setup["planned_users"]}

    first, *later = map(flat, setups)
    return sorted({k for other in later for k in first | other if first.get(k) != other.get(k)})


def weigh_users(store: Store, name: str, setups: list[Json], rules: Rules) -> Json:
    """The user is the unit: one who sends a hundred requests is still one opinion."""
    settings = {v["name"]: v for setup in setups for v in setup["variants"]}
    arms = {variant: Arm() for variant in settings}
    users, outcomes = dict.fromkeys(settings, 0), dict.fromkeys(settings, 0)
    for variant, mean, scores in store.db.execute(PER_USER, [name]):
        if variant in arms:
            users[variant] += 1
            outcomes[variant] += scores
            if scores:
                arms[variant].add(mean)

    weights = setups[0]["weights"]
    ratio_p = sample_ratio_p([users[variant] for variant in weights], list(weights.values()))
    withheld = None
    if changes := changed_settings(setups):
        withheld = f"settings changed midway ({', '.join(changes)}); start under a new name"
    elif ratio_p < MISMATCH_P:
        split = ", ".join(f"{v} {users[v]:,} (planned {share:.0%})" for v, share in weights.items())
        withheld = f"sample-ratio mismatch in users: {split}; look for lost logs or failed calls"

    baseline, *others = settings
    looks = (sum(arm.n for arm in arms.values()), setups[0]["planned_users"], len(others))
    comparisons = [
        {"baseline": baseline, "variant": v}
        | compare_arms(arms[baseline], arms[v], looks, rules, withheld)
        for v in others
    ]
    variants = [
        variant_figures(store, name, settings[v], arms[v], outcomes[v], rules.alpha)
        | {"users": users[v]}
        for v in settings
    ]
    return {
        "experiment": name,
        "variants": variants,
        "comparisons": comparisons,
        "planned_users": looks[1],
        "sample_ratio_p": ratio_p,
        "rules": {key: asdict(rules)[key] for key in ("alpha", "margin", "ship_at")},
        "warnings": warnings_about(store, variants),
    }


def compare_arms(
    a: Arm, b: Arm, looks: tuple[int, int, int], rules: Rules, withheld: str | None
) -> Json:
    users, planned, comparisons = looks
    if not withheld and min(a.n, b.n) < MINIMUM_USERS:
        withheld = (
            f"each variant needs {MINIMUM_USERS} users with an outcome ({a.n} and {b.n} so far)"
        )
    t, df = welch(a, b) or (None, None)
    difference = b.mean - a.mean if a.n and b.n else None
    result = {"difference": difference, "t": t, "df": df, "withheld": withheld, "ship": False}
    if withheld or difference is None:
        return result | {"verdict": "withheld", "low": None, "high": None, "p": None}
    error = guarded_error(a, b)
    multiplier, p = anytime(difference / error, users, planned, rules.alpha / comparisons)
    low, high = (
        max(-1.0, difference - multiplier * error),
        min(1.0, difference + multiplier * error),
    )
    verdict = classify(low, high, rules.margin / 100)
    holds = rules.too_small(difference) if verdict == "better" else []
    figures = {"low": low, "high": high, "p": min(1.0, p * comparisons)}
    return (
        result
        | figures
        | {"verdict": verdict, "ship": verdict == "better" and not holds, "holds": holds}
    )


def variant_figures(
    store: Store, name: str, settings: Json, arm: Arm, outcomes: int, alpha: float
) -> Json:
    row = store.db.execute(PER_VARIANT, [name, settings["name"]]).fetchone()
    requests, errors, latency, tokens, with_tokens, cost, with_cost, served = row
    low, high = wilson(arm.mean * arm.n, arm.n, alpha) if arm.n else (None, None)
    return {
        "name": settings["name"],
        "requests": requests,
        "errors": int(errors),
        "served": int(served),
        "outcomes": outcomes,
        "outcome_share": outcomes / requests if requests else None,
        "users_with_outcome": arm.n,
        "mean": arm.mean if arm.n else None,
        "low": low,
        "high": high,
        "latency_mean": latency,
        "tokens": int(tokens) if with_tokens >= served > 0 else None,
        "cost": cost if with_cost >= served > 0 else None,
        "settings": settings,
    }


def warnings_about(store: Store, variants: list[Json]) -> list[str]:
    warnings = []
    spans = [wilson(v["users_with_outcome"], v["users"], 0.01) for v in variants if v["users"]]
    if spans and max(low for low, _ in spans) > min(high for _, high in spans):
        warnings.append(
            "Users of some variants give an outcome more often than others, so the scores may "
            "compare different kinds of user."
        )
    query = "SELECT count(*) FROM outcome WHERE id NOT IN (SELECT id FROM request)"
    if strays := store.db.execute(query).fetchone()[0]:
        warnings.append(
            f"No request found for {count(strays, 'outcome')}; is a host's log missing?"
        )
    if store.damaged:
        warnings.append(f"Skipped {count(store.damaged, 'damaged line')} of the logs.")
    return warnings
