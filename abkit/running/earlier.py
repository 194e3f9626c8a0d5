"""What earlier runs mean for this one: the tries so far, what changed, and what is paid for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from abkit.base.console import shell_words
from abkit.base.jsontext import children, dig
from abkit.base.records import as_json
from abkit.base.text import digest
from abkit.calls.endpoint import public
from abkit.inputs.variants import SETTINGS
from abkit.running.log import RunLog
from abkit.running.spec import RunSpec, own_key

LATEST_LOGS = 5
REPLY = b'{"type":"reply","key":"'  # How the line of a reply starts.


def keys_of(spec: RunSpec, name: str) -> Iterator[str]:
    return (own_key(key) for keys in spec.keys[name] for key in keys)


def comparisons(spec: RunSpec) -> dict[str, str]:
    """For each variant, a fingerprint of its comparison that a resume or a new order keeps."""

    def fingerprint(name: str) -> str:
        pairs = zip(spec.keys[spec.baseline], spec.keys[name], strict=True)
        return digest(sorted(list(map(own_key, (*a, *b))) for a, b in pairs if a and b))

    return {name: fingerprint(name) for name in spec.names if name != spec.baseline}


def earlier_tries(logs: Iterable[RunLog], spec: RunSpec) -> list[str]:
    """The other finished comparisons with this baseline, on some of these cases."""
    tried = set(spec.tried)
    for log in (log for log in logs if log.sittings):
        for sitting in log.sittings:  # A resumed run keeps the tries that it knew of.
            if sitting.identity == (spec.plan, str(spec.rules.baseline)):
                tried.update(map(str, children(sitting.header.get("tried"))))
        for other in log.specs(but=spec):
            if set(keys_of(spec, spec.baseline)).isdisjoint(keys_of(other, other.baseline)):
                continue
            finished = any if other.rules.adaptive else all  # It may have stopped at any case.
            tried.update(other.tried)
            for name, fingerprint in comparisons(other).items():
                if finished(map(log.holds, keys_of(other, name))):
                    tried.add(fingerprint)
    return sorted(tried - set(comparisons(spec).values())) if tried else []


def moved_goalposts(log: RunLog, spec: RunSpec) -> Iterator[str]:
    header = log.latest.header if log.latest else {}
    if dig(header, "rules", "stop_early") and header.get("cases") != len(spec.cases):
        yield (
            f"This log began with --stop-early on {header.get('cases')} cases and now has "
            f"{len(spec.cases)}. Changing that number after a look makes a false verdict more "
            "likely."
        )


def changes_since(log: RunLog, spec: RunSpec) -> list[str]:
    """Why a resumed run may reuse less than its user expects."""
    logged = children(log.latest.header.get("variants")) if log.latest else ()
    before = {str(dig(variant, "name")): variant for variant in logged}
    return [
        f"{key} of {variant.name}"
        for variant in spec.variants
        if variant.name in before
        for key in SETTINGS
        if as_json(getattr(public(variant), key)) != dig(before[variant.name], key)
    ]


def reuse_hint(log: RunLog, spec: RunSpec) -> str:
    """Names the latest log that holds most of the calls that are about to be made."""
    known = {other.path.resolve() for other in (log, *log.lenders) if other.path}
    best, hint = 0, ""
    with suppress(OSError):  # It is only a hint.
        paths = [path for path in Path("runs").glob("*.jsonl") if path.resolve() not in known]
        paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
        wanted = {key.encode() for key in spec.all_keys() if paths and not log.is_done(key)}
        for path in paths[:LATEST_LOGS]:
            held, same_plan = glance(path, wanted, spec.plan.encode())
            if held > best:
                unfinished = same_plan and held < len(wanted)
                aim, flag = ("continue it", "--log") if unfinished else ("pay only once", "--reuse")
                words = shell_words([flag, str(path)])
                best, hint = (
                    held,
                    f" An earlier run made {held:,} of these calls; to {aim}, add {words}",
                )
            if best == len(wanted):
                break
    return hint


def glance(path: Path, wanted: set[bytes], plan: bytes) -> tuple[int, bool]:
    """How many of these calls a log holds, and whether it had this plan. Parsing would be slow."""
    held, same_plan = set(), False
    with open(path, "rb") as lines:
        for line in lines:
            if line.startswith(REPLY) and b'"kind":"error"' not in line:
                held.add(line[len(REPLY) : len(REPLY) + 20])
            elif line.startswith(b'{"kit"'):
                if b'"type":"run"' not in line:
                    break
                same_plan = plan in line
    return len(held & wanted), same_plan
