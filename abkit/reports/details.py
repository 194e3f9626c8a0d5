"""What a full comparison adds to the one screen, for --details and for the other formats."""

from abkit.analysis.decision import Decision
from abkit.analysis.signs import label_changes
from abkit.analysis.summary import Confusion
from abkit.holds.decision import Result
from abkit.reports.document import Blocks, Table, Text
from abkit.reports.phrases import confidence, percent

MOST_LABEL_ROWS = 12
# Each figure's title, its scale and its format.
CHANGE_UNITS = {
    "cost": ("cost of 1,000 calls", 1000, "+.4f"),
    "tokens": ("tokens a call", 1, "+.1f"),
    "latency": ("seconds a call", 1, "+.3f"),
}


def label_table(result: Result) -> Blocks:
    baseline = result.summary(result.experiment.baseline)
    # One that a race dropped has seen too few of each label to stand beside the others.
    whole = [
        one for one in result.variants if result.table.reached(one.name) == result.table.length
    ]
    labels = label_changes(baseline, [one for one in whole if one is not baseline])
    if not labels:
        return
    confusions = {one.name: one.confusion for one in whole if one.confusion}
    part = f" ({MOST_LABEL_ROWS} of {len(labels)})" if len(labels) > MOST_LABEL_ROWS else ""
    yield Text(f"Right answers for each label, the worst first{part}", "heading")
    rows = []
    for change in labels[:MOST_LABEL_ROWS]:
        shares = [share_right(confusion, change.label) for confusion in confusions.values()]
        rows.append([change.label, f"{change.replies:,}", *shares])
    yield Table(["expected", "replies", *confusions], rows, leads_to_cases=True)


def share_right(confusion: Confusion, label: str) -> str:
    given = confusion.get(label)
    return percent(given.get(label, 0) / sum(given.values()) if given else None)


def change_table(decision: Decision) -> Blocks:
    rows = []
    for name, (title, scale, form) in CHANGE_UNITS.items():
        if change := decision.claim.changes[name]:
            ends = [format(e * scale, form) for e in (change.low, change.high) if e is not None]
            relative = "-" if change.relative is None else f"{change.relative:+.0%}"
            difference = format(change.difference * scale, form)
            rows.append([title, difference, " to ".join(ends) or "-", relative])
    if rows:
        interval = f"{confidence(decision.claim.rules.alpha)} t interval"
        yield Table(["", "change", interval, "relative"], rows)
