"""What a prompt, a function and a command have in common: each answers a case."""

from abc import ABC, abstractmethod

from abkit.base.text import digest
from abkit.calls.reply import Reply
from abkit.calls.request import request_body
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant

ADAPTATIONS = {
    "temperature": "refuses temperature 0, so its prompts run at the model's own temperature",
    "max_tokens": "refuses max_tokens, so its prompts send max_completion_tokens",
    "schema": "refuses a JSON schema, so it judges from the prompt's text alone",
}


class Host:
    """What has been learnt about one model on one server, for requests of one kind."""

    def __init__(self, variant: Variant) -> None:
        extras = {"reasoning_effort": variant.reasoning_effort, **(variant.params or {})}
        settings = ", ".join(f"{key} {value!s:.40}" for key, value in extras.items() if value)
        self.name = f"{variant.model} with {settings}" if settings else variant.model
        self.refused: set[str] = set()
        self.accepted: set[str] = set()  # Fields of requests that got a reply.
        self.answered = False

    def sentence(self, setting: str) -> str:
        """What the user is told, and by which a log remembers the change."""
        return f"{self.name} {ADAPTATIONS[setting]}."

    def recall(self, notes: list[str]) -> None:
        """A resumed run goes on as it began, and does not pay to be refused again."""
        self.refused |= {setting for setting in ADAPTATIONS if self.sentence(setting) in notes}


class Model(ABC):
    url: str | None = None

    def __init__(self, variant: Variant, host: Host | None = None) -> None:
        self.variant, self.host = variant, host or Host(variant)

    def identity(self, case: Case) -> str:
        """Names a call by all that could change its reply, and nothing else."""
        version = [self.variant.version] if self.variant.version else []
        return digest([self.url, request_body(self.variant, case), *version])

    def check(self) -> None:  # noqa: B027
        """Raises InputError if no call could work. A dry run leaves this out."""

    @abstractmethod
    def ask(self, case: Case) -> Reply:
        """One attempt. Raises CallError."""
