"""The conditions that the tester runs: each wording, at each temperature."""

from dataclasses import dataclass, replace

from abkit.errors import InputError
from abkit.inputs.options import comma_list
from abkit.inputs.reword import rewordings
from abkit.inputs.rules import Sweep
from abkit.inputs.variants import Variant


@dataclass(frozen=True)
class Condition:
    """A wording at a temperature. `edit` says how a rewording was made."""

    prompt: str
    variant: Variant
    edit: str | None = None


def conditions_of(
    variants: list[Variant], labels: list[str], sweep: Sweep, seed: int
) -> list[Condition]:
    """Vary one thing: the wording, or the temperature."""
    wordings = [Condition(variant.name, variant) for variant in variants]
    if sweep.reword:
        if len(variants) > 1 or sweep.temperatures is not None:
            raise InputError("--reword takes one prompt at one temperature; vary one thing")
        return wordings + reworded(variants[0], labels, sweep.reword, seed)
    if sweep.temperatures is None:
        return wordings
    conditions = []
    for wording in wordings:
        for heat in temperatures_in(sweep.temperatures):
            variant = replace(
                wording.variant, name=f"{wording.prompt} at {heat:g}", temperature=heat
            )
            conditions.append(Condition(wording.prompt, variant))
    return conditions


def reworded(original: Variant, labels: list[str], wanted: int, seed: int) -> list[Condition]:
    conditions = []
    for number, (text, edit) in enumerate(rewordings(original.template, labels, wanted, seed), 1):
        name = f"{original.name}.{number}"
        conditions.append(Condition(name, replace(original, name=name, template=text), edit))
    return conditions


def temperatures_in(given: object) -> list[float]:
    try:
        heats = sorted(set(map(float, comma_list(given))))
    except ValueError:
        heats = []
    if not heats or not all(0 <= heat < 100 for heat in heats):
        raise InputError(f"--temperatures takes numbers such as 0,0.7,1.2, not {given!r}")
    return heats
