"""How replies are to be scored: the options, and the settled form that a log keeps."""

from dataclasses import dataclass, field

from abkit.inputs.options import option
from abkit.inputs.variants import Variant

# The scorers of results that bring their own scores: plain ones, or a judge's between two replies.
GIVEN, PREFERENCE = "given", "preference"
VALID_LABEL = "valid-label"  # The sensitivity tester's scorer.
OPINIONS = ("judge", "prefer", "people")  # The scorers that are a model's or a person's opinion.
RELATIVE = ("prefer", "people", PREFERENCE)  # The score is against the baseline's reply.
# Those that compare a reply with its expected answer.
WITH_ANSWERS = (
    "exact",
    "answer",
    "loose",
    "contains",
    "number",
    "regex",
    "json",
    "f1",
    "fields",
    "tools",
)
OF_FORM = ("valid-json", "max-words:N", "matches:REGEX", "lacks:REGEX")  # They need no answer.
SCORE_HELP = (
    f"{', '.join([*WITH_ANSWERS, *OPINIONS])}, FILE.py:FUNCTION, "
    "or a blend such as '0.7*judge+0.3*f1' (exact)"
)
CHECK_HELP = f"another check: a scorer, or {', '.join(OF_FORM)}"


@dataclass(frozen=True)
class ScoreOptions:
    """What is unset stays as the log has it, or else takes its default."""

    score: object = option("HOW", SCORE_HELP)
    expected: str | None = option("PATH", "the column of answers, or a path into one (expected)")
    extract: str | None = option("REGEX", "score only the group of the last match")
    lists: str | None = option(("any", "all"), "whether a list of answers needs any item or all")
    check: object = option("NAME=HOW", CHECK_HELP, many=True)


@dataclass(frozen=True)
class JudgeOptions:
    """The judge is the model under test, unless these say otherwise."""

    judge_model: object = option("NAME", "the judge (the model under test)")
    judge_base_url: str | None = option("URL", "the judge's own server")
    judge_api_key_env: str | None = option("NAME", "the variable with the judge's key")
    judge_max_tokens: int | None = option("N", "the judge's longest reply", 1)
    judge_price: object = option("IN,OUT", "for a million of the judge's tokens")
    judge_sees: object = option("A,B", "the columns that the judge is shown")
    criteria: object = option("A,B", "what is rated (relevance,clarity,completeness,tone)")
    rubric: str | None = option("TEXT", "guidance for the judge, or a file of it")


@dataclass(frozen=True)
class CheckSpec:
    """A secondary check."""

    score: str
    expected: str | None = None
    extract: str | None = None
    json_key: str | None = None


@dataclass(frozen=True)
class Judging:
    """What a judge or a rater is shown, and which judge it is."""

    criteria: list[str] = field(default_factory=list)
    rubric: str | None = None
    sees: list[str] | None = None
    judge: str | None = None  # The fingerprint of the judge's settings.
    judge_variant: Variant | None = None


@dataclass(frozen=True)
class Marking:
    """How replies are scored, by name only: a log holds this, and must not be able to run code."""

    blend: list[tuple[float, str]]  # Each scorer, after its share.
    expected: str = "expected"
    extract: str | None = None
    chosen: bool = False  # The user named the scorer.
    labels: list[str] | None = None
    lists: str | None = None  # "any" or "all", if the user has said what a list of answers means.
    checks: dict[str, CheckSpec] = field(default_factory=dict)
    judging: Judging = field(default_factory=Judging)

    def __post_init__(self) -> None:
        if not self.blend or not all(0 < share <= 1 for share, _ in self.blend):
            raise ValueError("the scorers' shares are out of range")
        if self.judging.judge and self.uses("judge") and not self.judging.criteria:
            raise ValueError("the judge has no criteria")

    @property
    def scorers(self) -> list[str]:
        """Those of the primary score."""
        return [name for _, name in self.blend]

    @property
    def name(self) -> str:
        if len(self.blend) == 1:
            return self.blend[0][1]
        return " + ".join(f"{share:.2g} {name}" for share, name in self.blend)

    @property
    def answer_columns(self) -> list[str]:
        return [self.expected, *(c.expected for c in self.checks.values() if c.expected)]

    @property
    def has_opinions(self) -> bool:
        return self.uses(*OPINIONS)

    def uses(self, *scorers: str) -> bool:
        """Whether the score or a check is one of these."""
        used = [*self.scorers, *(check.score for check in self.checks.values())]
        return any(name in scorers for name in used)

    def narrowing(self, check: CheckSpec | None, variant: Variant) -> tuple[str | None, str | None]:
        """The pattern and the field by which a check, or else the score, reads a reply.

        A check that compares with the answer, and sets nothing, reads what the score reads.
        """
        if check is None or (check == CheckSpec(check.score) and check.score in WITH_ANSWERS):
            return self.extract, variant.json_key
        return check.extract, check.json_key
