"""An experiment, with the models and the functions that it takes to run and to score it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from abkit.inputs.cases import Case
from abkit.inputs.experiment import Experiment
from abkit.inputs.variants import Variant
from abkit.judge.asking import Judge
from abkit.models.loading import Function
from abkit.models.model import Model
from abkit.models.request import request_body
from abkit.running.calls import Round, answering_round
from abkit.running.store import Store
from abkit.scoring.pipeline import Scorer
from abkit.scoring.reader import Reader
from abkit.text import as_text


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
        """The variants answer, and then any judge weighs their replies."""
        rounds = [answering_round(self.experiment, self.models)] if self.models else []
        if self.judge:
            rounds.append(Judge(Reader(self.experiment, store)).round(self.judge))
        return rounds

    def later_rounds(self, store: Store) -> list[Round]:
        """Return the calls that depend on the scores so far. It may run the user's own scorer."""
        return self.further(self.scorer(store)) if self.further else []

    def asks_the_same(self) -> bool:
        """Whether the variants make identical requests, and have their replies read alike."""
        variants = self.experiment.variants
        if len(variants) < 2 or any(variant.code for variant in variants):
            return False  # The kit cannot see all that the user's own code depends on.
        return all(len({sent(v, case) for v in variants}) == 1 for case in self.experiment.cases)

    def scorer(self, store: Store) -> Scorer:
        reader = Reader(self.experiment, store)
        return Scorer(reader, self.functions, Judge(reader).mark)


def sent(variant: Variant, case: Case) -> str:
    """The request as it is written, with every setting that is not wording."""
    others = replace(variant, template="", system=None, price=None)
    return as_text([request_body(variant, case), others.settings()])
