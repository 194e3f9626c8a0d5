"""An experiment, with the models and the functions that it takes to run and to score it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from abkit.inputs.experiment import Experiment
from abkit.judge.asking import Judge
from abkit.models.loading import Function
from abkit.models.model import Model
from abkit.running.calls import Round, answering_round
from abkit.running.store import Store
from abkit.scoring.pipeline import Scorer
from abkit.scoring.reader import Reader


@dataclass(frozen=True)
class Job:
    """A log can hold the experiment, and none of the rest."""

    experiment: Experiment
    functions: Mapping[str, Function] = field(default_factory=dict)  # The user's own scorers.
    judge: Model | None = None
    models: Mapping[str, Model] = field(default_factory=dict)  # By variant.
    remark: str = ""  # For the line before the run.

    def rounds(self, store: Store) -> list[Round]:
        """The variants answer, and then any judge weighs their replies."""
        rounds = [answering_round(self.experiment, self.models)] if self.models else []
        if self.judge:
            rounds.append(Judge(Reader(self.experiment, store)).round(self.judge))
        return rounds

    def scorer(self, store: Store) -> Scorer:
        reader = Reader(self.experiment, store)
        return Scorer(reader, self.functions, Judge(reader).mark)
