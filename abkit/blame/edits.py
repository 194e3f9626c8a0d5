"""The difference between two prompts as edits, any subset of which gives a prompt: a mix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from abkit.blame.grouping import at_most, grouped
from abkit.blame.pieces import TURN, Piece, flattened, likeness, pieces_of, restored, units_of
from abkit.errors import InputError
from abkit.inputs.experiment import Experiment
from abkit.inputs.marking import RELATIVE
from abkit.inputs.templates import SLOT
from abkit.inputs.variants import ENDPOINT_SETTINGS, SETTINGS, Variant, text_of
from abkit.jsondata import Json
from abkit.models.endpoint import public
from abkit.text import as_text

MOST_EDITS = 16
EDITED_TEXTS = ("system", "template")
# These go together, so that no mix sends one server's key or model to another.
WHERE = ("model", "api", *ENDPOINT_SETTINGS)
IN_COMMON = 0.2  # Prompts that share fewer of their words are two prompts, and not one edited.
Mix = frozenset[int]  # The numbers of the edits that it has, from 0.


@dataclass(frozen=True)
class Edit:
    """Some pieces of the wording, by their places, or some settings."""

    places: Sequence[int] = ()
    settings: Sequence[str] = ()


class Edits:
    """They stand in the prompt's order, and the settings last. Logs depend on this split."""

    def __init__(self, old: Variant, new: Variant) -> None:
        self.old = old
        self.new = new
        self.pieces = [piece for setting in EDITED_TEXTS for piece in self.pieces_in(setting)]
        settings = changed_settings(old, new)
        groups = at_most(max(1, MOST_EDITS - len(settings)), grouped(self.pieces), self.pieces)
        self.all = [Edit(places=group) for group in groups] + settings

    def __len__(self) -> int:
        return len(self.all)

    def pieces_in(self, setting: str) -> list[Piece]:
        old, new = (flattened(getattr(one, setting) or "") for one in (self.old, self.new))
        if (TURN in old) != (TURN in new):  # A chat and a plain text cannot be mixed.
            return [Piece(setting, old, new)]
        return pieces_of(setting, old, new)

    def mirror(self, mix: Mix) -> Mix:
        """It has just the other edits."""
        return frozenset(range(len(self))) - mix

    def taken(self, mix: Mix) -> Json:
        """The settings in which a mix differs from the old prompt."""
        places = {place for number in mix for place in self.all[number].places}
        taken: Json = {}
        for setting in EDITED_TEXTS:
            own = [(n, piece) for n, piece in enumerate(self.pieces) if piece.setting == setting]
            changed = {n for n, piece in own if piece.old != piece.new}
            if changed & places:
                text = restored("".join(p.new if n in places else p.old for n, p in own))
                # A chat's JSON can be spaced in many ways, so the whole of it is taken as written.
                taken[setting] = getattr(self.new, setting) if changed <= places else text
        for number in mix:
            taken |= {name: getattr(self.new, name) for name in self.all[number].settings}
        return taken

    def variant(self, mix: Mix) -> Variant:
        """No edits give the old prompt, and all of them the new one."""
        return replace(self.old, name="a mix", **self.taken(mix))


def changed_settings(old: Variant, new: Variant) -> list[Edit]:
    """As a log shows them, so that a report finds the same edits. The order of keys counts."""
    before, after = public(old).settings(), public(new).settings()
    names = [name for name in SETTINGS if name not in (*EDITED_TEXTS, "price")]
    changed = [name for name in names if as_text([before.get(name)]) != as_text([after.get(name)])]
    where = [name for name in changed if name in WHERE]
    edits = [Edit(settings=[name]) for name in changed if name not in where]
    return [*edits, Edit(settings=where)] if where else edits


def may_have_several_edits(old: Variant, new: Variant) -> bool:
    """Say whether the changes reach over more than one sentence or setting. It makes no diff."""
    before, after = (units_of(text_of(variant)) for variant in (old, new))
    start = len(commonprefix([before, after]))
    end = len(commonprefix([before[start:][::-1], after[start:][::-1]]))
    return max(len(before), len(after)) - start - end + len(changed_settings(old, new)) > 1


def fault_with(experiment: Experiment) -> str | None:
    """Why blame cannot be put on these prompts' edits, if it cannot."""
    if len(experiment.variants) != 2:
        return "blame takes the cases and two prompts, the old one and then the new one"
    old, new = experiment.variants
    if old.code or new.code:
        return "blame mixes the wording of two prompts, so it cannot take your own code; use run"
    if experiment.marking.uses(*RELATIVE):
        scorer = f"--score {experiment.marking.name} only compares two replies"
        return f"blame scores each reply by itself, and {scorer}; choose another scorer"
    if not changed_settings(old, new) and text_of(old) == text_of(new):
        return f"{old.name} and {new.name} are the same prompt, so there is no edit to blame"
    before, after = (SLOT.sub("", f"{one.system or ''} {one.template}") for one in (old, new))
    if before.strip() and after.strip() and before != after and likeness(before, after) < IN_COMMON:
        return (
            f"{new.name} has next to nothing in common with {old.name}, so it is one edit; "
            "compare them with run"
        )
    return None


def edits_in(experiment: Experiment) -> Edits:
    """Raises InputError if there are none to blame."""
    if fault := fault_with(experiment):
        raise InputError(fault)
    edits = Edits(*experiment.variants)
    if not len(edits):
        raise InputError("the two prompts send the same messages, so there is no edit to blame")
    return edits
