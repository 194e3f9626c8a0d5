"""Several runs of one experiment in order of date, and where the verdict flipped."""

from abkit.analysis.findings import Decision, Findings
from abkit.analysis.gates import Gate
from abkit.base.records import frozen


@frozen
class Entry:
    """One comparison of one run."""

    date: str
    log: str | None
    baseline: str
    variant: str
    verdict: str
    difference: float
    low: float
    high: float
    p: float
    pairs: int
    flipped_from: str | None


@frozen
class History:
    """All but `runs` is of the latest run, and so a gate applies to that."""

    runs: list[Entry]
    comparisons: list[Decision]
    gates: list[Gate]
    incomplete: bool


def history(runs: list[Findings]) -> History:
    entries, last = [], dict[tuple[str, str], str]()
    for found in runs:
        for c in (decision.contrast for decision in found.comparisons):
            pair, before = (c.baseline, c.variant), c.verdict
            if c.verdict != "incomplete":  # An outage is no flip.
                before, last[pair] = last.get(pair, c.verdict), c.verdict
            flip = None if before == c.verdict else before
            figures = (
                c.baseline,
                c.variant,
                c.verdict,
                c.difference,
                c.low,
                c.high,
                c.p,
                c.pairs,
                flip,
            )
            entries.append(Entry(found.run.date or "", found.run.log, *figures))
    return History(entries, runs[-1].comparisons, runs[-1].gates, runs[-1].incomplete)
