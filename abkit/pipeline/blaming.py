"""A comparison's job, with the further calls that blame needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from abkit.blame.edits import Edits
from abkit.blame.keep import Keeper
from abkit.blame.mixes import Mixer
from abkit.inputs.variants import Variant
from abkit.judge.asking import Judge
from abkit.models.client import Models
from abkit.models.model import Model
from abkit.models.prompts import load_variants
from abkit.pipeline.job import Job
from abkit.pipeline.options import KEEP, Options
from abkit.pipeline.request import Request
from abkit.pipeline.results import BLAME
from abkit.running.calls import Call, Round
from abkit.scoring.pipeline import Scorer


def keeper_for(request: Request, options: Options) -> Keeper | None:
    """Of --keep, checked before any call."""
    if not options.named.get("keep"):
        return None
    KEEP.check("--keep", options.named["keep"])
    path = Path(options.named["keep"]).absolute()
    keeper = Keeper(path, load_variants(request.prompts), "template" in options.named)
    others = {name: value for name, value in options.named.items() if name != "keep"}
    keeper.check([request.inputs, request.cases, request.prompts, request.output, others])
    return keeper


def with_mixes(job: Job, edits: Edits, models: Models) -> Job:
    """Each case that changed is then put to mixes, and any judge scores those too."""

    def connect(variant: Variant) -> Model:
        model = models.connect(variant)
        model.check()
        return model

    def further(scorer: Scorer) -> list[Round]:
        mixer = Mixer(edits, scorer)
        mixing = mixer.round(connect)
        return [mixing, judging_round(mixer, job.judge, mixing)] if job.judge else [mixing]

    return replace(job, experiment=replace(job.experiment, tool=BLAME), further=further)


def judging_round(mixer: Mixer, model: Model, mixing: Round) -> Round:
    judge = Judge(mixer.reader)

    def calls(position: int, names: Sequence[str]) -> Iterator[Call]:
        for repeat, attempt in mixer.wanted(position):
            yield from judge.calls_on(attempt, model, mixer.edits.new.name, repeat)

    def most(position: int, names: Sequence[str]) -> int:
        return mixer.calls_a_case * len(judge.uses)

    likely = (mixing.likely or 0) * len(judge.uses)
    return Round([], calls, most, "a judge's call for each of those", likely)
