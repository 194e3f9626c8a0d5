"""The new prompt without its harmful edits, in the form that it came in."""

import json
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from abkit.blame.edits import Edits, Mix
from abkit.errors import InputError
from abkit.inputs.conversations import conversation
from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.models.prompts import has_no_field
from abkit.reports.files import check_target, replacing
from abkit.text import as_text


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
        """Before any call."""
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
        """Without what --template added."""
        new = self.written[1]
        if not self.under_template or not has_no_field(new):
            return kept.template
        if conversation(new.template):
            return as_text(conversation(kept.template)[:-1])
        return kept.system or ""

    def settings_of(self, kept: Variant, taken: Container[str]) -> Json:
        """Only what the user wrote. What came from the environment may hold a key."""
        old, new = self.written
        settings = {
            name: getattr(new if name in taken else old, name) for name in self.own_settings
        }
        settings |= {"system": kept.system} if "system" in settings or self.under_template else {}
        chosen = {name: value for name, value in settings.items() if value is not None}
        return {"template": kept.template} | chosen


def toml_value(name: str, value: object) -> str:
    """TOML has no null, so a schema, tools and parameters are written as JSON text."""
    if isinstance(value, dict) and name == "header":
        return "{ " + ", ".join(f'"{key}" = "{one}"' for key, one in value.items()) + " }"
    if name in ("schema", "params", "tools"):
        value = as_text(value)
    if isinstance(value, str) and "\n" in value:
        lines = [toml_value("", line)[1:-1] for line in value.split("\n")]
        return '"""\n' + "\n".join(lines) + '"""'
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
