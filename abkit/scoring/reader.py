"""Replies from a store, each with the part that is scored and the answer that it should have."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.experiment import Experiment
from abkit.inputs.marking import RELATIVE, CheckSpec
from abkit.inputs.variants import Variant
from abkit.running.store import Store
from abkit.scoring.expected import expected_in
from abkit.scoring.find import part_to_score
from abkit.scoring.patterns import SlowPattern
from abkit.scoring.score import Attempt
from abkit.text import as_text


class Reader:
    """It reads only from the store, so a run and a later report cannot disagree."""

    def __init__(self, experiment: Experiment, store: Store) -> None:
        self.experiment = experiment
        self.store = store
        self.marking = experiment.marking
        self.relative = self.marking.uses(*RELATIVE)  # Replies are scored in pairs.

    def attempts(self, name: str, position: int) -> list[Attempt]:
        """One variant's replies to one case, as the primary score reads them."""
        case, variant = self.experiment.cases[position], self.experiment.variant(name)
        keys = self.experiment.keys[name][position]
        return [self.attempt(key, case, variant) for key in keys]

    def attempt(self, key: str, case: Case, variant: Variant) -> Attempt:
        return self.seen_by(None, Attempt(key, self.store.reply(key), case, variant, None, None))

    def side_by_side(self, names: Sequence[str], position: int) -> dict[str, list[Attempt]]:
        """Several variants' replies to one case. Scored in pairs, each gets its rival."""
        made = {name: self.attempts(name, position) for name in names}
        rivals = made[self.experiment.baseline] if self.relative else []
        for name in names:
            if rivals and name != self.experiment.baseline:
                pairs = zip(made[name], cycle(rivals))
                made[name] = [replace(attempt, rival=rival) for attempt, rival in pairs]
        return made

    def seen_by(self, check: CheckSpec | None, attempt: Attempt) -> Attempt:
        """With the part of its reply, and the answer, that a check or else the score reads."""
        pattern, key = self.marking.narrowing(check, attempt.variant)
        scorer = check.score if check else self.marking.name
        column = (check.expected if check else None) or self.marking.expected
        with self.naming(attempt.case):
            part = part_to_score(attempt.reply, pattern, key, scorer)
        value = part.value if part else None
        text = json.dumps(value) if key and scorer == "json" else as_text(value)
        return replace(
            attempt,
            answer=text if part else None,
            expected=expected_in(attempt.case, column, key, scorer),
            is_json_number=type(value) in (int, float),
        )

    @contextmanager
    def naming(self, case: Case) -> Iterator[None]:
        """A pattern that takes too long is reported with its case."""
        try:
            yield
        except SlowPattern as error:
            kept = f", and give it to report with {self.store.path}" if self.store.path else ""
            raise InputError(f"{case.place}: {error}{kept}") from None
