"""Report what blame found, and write the new prompt without its harmful edits."""

import json
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

from abkit.blame.edits import TURN, Edit, Edits, Mix, fault_with, may_have_several_edits
from abkit.blame.effects import Blamed, Effect
from abkit.console import kit_command
from abkit.errors import InputError
from abkit.holds.decision import Result
from abkit.holds.hold import Hold
from abkit.inputs.templates import conversation
from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.models.client import has_no_field
from abkit.models.server import public
from abkit.reports.comparison import example_cases, footer, report_opening
from abkit.reports.document import (
    Appendix,
    Blocks,
    Change,
    Diff,
    Lines,
    Table,
    Text,
    how_to_finish,
    p_value,
    points,
)
from abkit.reports.report import check_target, replacing
from abkit.reports.verdicts import headlines
from abkit.text import as_text, count, one_line

EDIT_TONES = {"harms": "bad", "helps": "good", "unclear": ""}


@dataclass(frozen=True)
class Keeper:
    """`written` are the two prompts as the user wrote them, before any flag was applied."""

    path: Path
    written: list[Variant]
    under_template: bool  # The user gave --template.

    @property
    def own_settings(self) -> list[str]:
        names = [name for variant in self.written for name in variant.settings()]
        return [name for name in dict.fromkeys(names) if name != "template"]

    def check(self, inputs: object) -> None:
        """Refuse, before any call, a file that --keep cannot or must not write."""
        suffix = self.path.suffix.lower()
        check_target(self.path, [suffix], inputs)
        if self.own_settings and suffix != ".toml":
            raise InputError(
                f"{self.path}: these prompts have settings, so give --keep a .toml file"
            )

    def write(self, edits: Edits, mix: Mix) -> None:
        kept = edits.variant(mix)
        text = self.text_of(kept)
        if self.path.suffix.lower() == ".toml":
            settings = self.settings_of(kept, taken=edits.taken(mix))
            text = "\n".join(f"{name} = {toml_value(name, settings[name])}" for name in settings)
        with replacing(self.path) as draft:
            draft.write_text(text + "\n", encoding="utf-8", newline="")

    def text_of(self, kept: Variant) -> str:
        """Return the prompt to keep, without what --template added."""
        new = self.written[1]
        if not self.under_template or not has_no_field(new):
            return kept.template
        if conversation(new.template):
            return as_text(conversation(kept.template)[:-1])
        return kept.system or ""

    def settings_of(self, kept: Variant, taken: Container[str]) -> Json:
        """Return only the settings that the user wrote. The environment's may hold a key."""
        old, new = self.written
        settings = {
            name: getattr(new if name in taken else old, name) for name in self.own_settings
        }
        settings |= {"system": kept.system} if "system" in settings or self.under_template else {}
        chosen = {name: value for name, value in settings.items() if value is not None}
        return {"template": kept.template} | chosen


def toml_value(name: str, value: object) -> str:
    """Write a setting for a TOML file.

    TOML has no null, so a schema, tools and parameters are written as JSON text.
    """
    if isinstance(value, dict) and name == "header":
        return "{ " + ", ".join(f'"{key}" = "{one}"' for key, one in value.items()) + " }"
    if name in ("schema", "params", "tools"):
        value = as_text(value)
    if isinstance(value, str) and "\n" in value:
        lines = [toml_value("", line)[1:-1] for line in value.split("\n")]
        return '"""\n' + "\n".join(lines) + '"""'
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def sides(edits: Edits, edit: Edit) -> tuple[str, str]:
    """Return what an edit takes out, and what it puts in."""
    if edit.settings:
        old, new = (public(one).settings() for one in (edits.old, edits.new))
        return settings_text(old, edit), settings_text(new, edit)
    pieces = [edits.pieces[place] for place in edit.places]
    removed = "".join(piece.old for piece in pieces)
    added = "".join(piece.new for piece in pieces)
    return shown(removed).strip(), shown(added).strip()


def settings_text(settings: Json, edit: Edit) -> str:
    return ", ".join(
        f"{name} = {as_text(settings[name])}" for name in edit.settings if name in settings
    )


def shown(text: str) -> str:
    return text.replace(TURN, "\n")


def changed_words(old: str, new: str) -> str:
    """Say what an edit does, by quoting just the words that it changes."""
    before, after = old.split(), new.split()
    if before == after:
        return f"moves or respaces {one_line(new, 60)!r}" if after else "changes the spacing"
    if not before or not after:
        return f"{'removes' if before else 'adds'} {one_line(old or new, 120)!r}"
    changes = []
    # One word is kept on each side of a change, so that it can be found.
    for group in SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(1):
        _, old_start, _, new_start, _ = group[0]
        _, _, old_end, _, new_end = group[-1]
        was = " ".join(before[old_start:old_end])
        now = " ".join(after[new_start:new_end])
        changes.append(f"{one_line(was, 60)!r} to {one_line(now, 60)!r}")
    more = f", and {len(changes) - 4} more" if changes[4:] else ""
    return f"changes {', '.join(changes[:4])}{more}"


def edits_json(found: Blamed) -> list[Json]:
    edits = []
    for edit, effect in zip(found.edits.all, found.effects, strict=True):
        old, new = sides(found.edits, edit)
        figures = {"effect": effect.size, "p": effect.p, "verdict": effect.verdict}
        edits.append({"old": old, "new": new, **figures})
    return edits


def blame_blocks(result: Result, found: Blamed, next_step: Lines) -> Blocks:
    """Write blame's report: what to take back, the ordinary comparison, and a row for each edit."""
    verdict, *others = headlines(result)
    holds = [block for block in others if isinstance(block, Hold)]
    is_answered = found.has_harm and not result.decisions[0].doubts.in_doubt
    if isinstance(verdict, Text) and (is_answered or result.decisions[0].ship):
        verdict = replace(verdict, advice="")  # Whether to ship is for `run` to say.
    if is_answered:
        yield from report_opening(result, [*answer(result, found), verdict, *holds])
    else:
        yield from report_opening(result, [verdict, *holds, *answer(result, found)])
    rows = []
    for number, effect in enumerate(found.effects):
        words = changed_words(*sides(found.edits, found.edits.all[number]))
        figures = [points(effect.size), p_value(effect.p)]
        rows.append([f"edit {number + 1}", words, effect.verdict, *figures])
    harmful = set(range(len(rows))) - found.harmless
    broken = [effect.broke for effect in found.effects]
    yield Table(["", "what it does", "verdict", "points", ""], rows, 3, broken, harmful)
    for number, positions in enumerate(broken, 1):
        some = result.decisions[0].examples(positions[:1], -1)
        yield example_cases(f"Broken by edit {number} (1 of {len(positions):,})", some)
    yield next_step
    yield Diff("The edits in the prompt", list(marked_changes(found)))
    yield Appendix([], result.table)
    yield footer(result, True, [f"{count(found.answered, 'reply')} to mixes of the edits"])


def answer(result: Result, found: Blamed) -> Blocks:
    """Name each edit that does harm, with its words, and say what is missing."""
    for number, effect in enumerate(found.effects):
        if effect.verdict != "harms":
            continue
        edit = f"{number + 1} of {len(found.edits)}"
        words = f"It {changed_words(*sides(found.edits, found.edits.all[number]))}"
        words += "" if words.endswith(".'") else "."
        if result.decisions[0].doubts.in_doubt:
            step = "That rests on the same scores, so settle the hold first."
            yield Text(f"Edit {edit} costs about {size_of(effect)}. {words}", "undecided", step)
        else:
            text = f"Take back edit {edit}. That edit loses about {size_of(effect)}."
            yield Text(text, "bad", words)
    if not found.has_harm:
        yield Text(f"No edit is shown to do harm. {too_few(result, found)}".strip(), "undecided")
    if found.not_made:
        text = f"Incomplete: {count(found.not_made, 'call')} on the mixes remain to be made."
        yield Text(text, "undecided", how_to_finish(result.table.store.path))
    failed = f"{count(found.failed, 'call')} on the mixes failed"
    if found.too_many_failed:
        text = f"Incomplete: {failed}, which is too many to tell the edits apart."
        yield Text(text, "undecided", how_to_finish(result.table.store.path))
    elif found.failed:
        yield Text(f"{failed}. They count against no edit.", "warning")


def size_of(effect: Effect) -> str:
    size = -effect.size * 100
    return count(round(size), "point") if size >= 1 else f"{size:.1f} points"


def too_few(result: Result, found: Blamed) -> str:
    if found.changed >= found.needed or result.incomplete:
        return ""
    noun, units = "unit" if result.rules.unit else "case", result.experiment.units
    fact = f"The score changed on only {count(found.changed, noun)}"
    if not found.changed:
        return f"The score changed on none of the {count(units, noun)}."
    more = count(math.ceil(units * found.needed / found.changed) - units, f"more {noun}")
    return f"{fact}, and it takes at least {found.needed} to tell. At this rate that is {more}."


def marked_changes(found: Blamed) -> Iterator[Change]:
    numbers = {place: n for n, edit in enumerate(found.edits.all) for place in edit.places}

    def marked(old: str, new: str, number: int) -> Change:
        effect = found.effects[number]
        label = f"edit {number + 1}: {effect.verdict}, {points(effect.size)} points"
        return Change(old, new, label, EDIT_TONES[effect.verdict])

    for place, piece in enumerate(found.edits.pieces):
        old, new = shown(piece.old), shown(piece.new)
        yield marked(old, new, numbers[place]) if place in numbers else Change(old, new)
    for number, edit in enumerate(found.edits.all):
        if edit.settings:
            old, new = sides(found.edits, edit)
            yield marked(f"\n{old}", f"\n{new}", number)


def what_was_kept(found: Blamed, keeper: Keeper | None, step: str, command: str) -> Lines:
    """Say what --keep wrote. That prompt has not been run, so this never says to ship it."""
    if not found.has_harm:
        return Lines(["No edit is to be taken back, so --keep wrote nothing."] if keeper else [])
    if keeper is None:
        return Lines(["To write the prompt without the harmful edits, add --keep FILE."])
    fact = f"{keeper.path.name} has the other edits, and is not tested yet. {step}"
    return Lines([fact], command or kit_command("run", "CASES", "OLD", str(keeper.path)))


def offer_of_blame(result: Result, command: str) -> Lines:
    """Offer blame at the end of a comparison that found a prompt of several edits worse."""
    experiment = result.experiment
    sound = [decision for decision in result.decisions if not decision.doubts.in_doubt]
    is_worse = any(decision.difference.verdict == "worse" for decision in sound)
    has_prompts = all(variant.template for variant in experiment.variants)
    if not is_worse or not has_prompts or fault_with(experiment):
        return Lines([])
    if experiment.baseline != experiment.names[0] or not may_have_several_edits(
        *experiment.variants
    ):
        return Lines([])
    return Lines(["To find which of the edits did it, run"], command)
