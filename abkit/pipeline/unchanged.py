"""A gate on prompts that make identical requests. Calls could only fail it by chance."""

from dataclasses import replace

from abkit.analysis.claim import REGRESSION_GATES
from abkit.analysis.difference import Rate
from abkit.analysis.stopping import Pairings
from abkit.holds.decision import Result, result_of
from abkit.pipeline.job import Job
from abkit.running.store import Ending, InMemory
from abkit.scoring.table import ScoreTable


def passes_unasked(job: Job) -> Result | None:
    """A result with no scores, or None if the calls are needed."""
    rules = job.experiment.rules
    needs_scores = rules.min_score is not None or rules.saves
    if rules.fail_if not in REGRESSION_GATES or needs_scores or not job.asks_the_same():
        return None
    table = ScoreTable(job.scorer(InMemory({})))
    rates = dict.fromkeys(table.columns, Rate())
    result = result_of(Pairings(table), rates, [], Ending(), floor=None)
    return replace(result, incomplete=False, is_unchanged=True)
