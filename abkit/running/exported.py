"""What our own export carries beside its rows, so that it is decided as its run was."""

from dataclasses import asdict, dataclass, field, replace

from abkit.inputs.experiment import CarriedHold
from abkit.inputs.rules import Rules
from abkit.jsondata import Json, as_object, read_record
from abkit.running.records import holds_from


@dataclass(frozen=True)
class Exported:
    """The defaults are those of a table that came from elsewhere."""

    rules: Rules = Rules()
    cases: int = 0
    variants: list[str] = field(default_factory=list)
    recorded: str | None = None
    holds: dict[str, list[CarriedHold]] = field(default_factory=dict)
    relative: bool = False
    units: int = 0
    tried: list[str] = field(default_factory=list)
    people: bool = False


def exported_record(exported: Exported) -> Json:
    """For one cell of the table."""
    return asdict(exported)


def exported_from(record: object) -> Exported:
    """Raises ValueError if it is out of shape."""
    if not isinstance(record, dict):
        raise ValueError("not an object")
    holds = holds_from(as_object(record).get("holds"))
    return replace(read_record(Exported, record | {"holds": {}}), holds=holds)
