"""Where a run's replies are read from: its log, several logs, or another tool's results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from abkit.inputs.options import Marking
from abkit.models.reply import NOT_CALLED, Reply
from abkit.models.server import Adaptation


@dataclass(frozen=True)
class Sample:
    """A number of pairs to rate, fixed before anyone has looked. The salt shuffles their sides."""

    plan: str
    size: int
    salt: str
    differing: bool = False  # It is drawn from the pairs that differ, and not from all.


@dataclass
class Ratings:
    """What people said of pairs of replies."""

    better: dict[frozenset[str], str | None] = field(default_factory=dict)  # None for a tie.
    samples: list[Sample] = field(default_factory=list)

    @property
    def are_of_all_cases(self) -> bool:
        """Ratings in a table, and those of release 565a0f8, are of a sample of all the cases."""
        if self.samples:
            return not all(sample.differing for sample in self.samples)
        return bool(self.better)

    def vote(self, baseline: str, variant: str) -> int | None:
        """Return +1 if the variant's reply won, -1 if it lost, 0 for a tie, or None if unrated."""
        pair = frozenset((baseline, variant))
        if pair not in self.better:
            return None
        if self.better[pair] is None:
            return 0
        return 1 if self.better[pair] == variant else -1


@dataclass(frozen=True)
class Ending:
    """The number of calls that were made, and why they stopped early, if they did."""

    made: int = 0
    stopped: str | None = None  # Why calls are still to be made.


class Store(ABC):
    """Replies by key, and what else is known of them."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.origin: str | None = None  # Of the replies that this process is making.
        self.ratings = Ratings()
        self.judgings: list[Marking] = []  # Judges that a report brought to these replies.
        self.adaptations: list[Adaptation] = []
        self.damaged = 0  # Lines that could not be read.

    @abstractmethod
    def reply(self, key: str) -> Reply:
        """Return the reply with this key, or NOT_CALLED."""

    @abstractmethod
    def holds(self, key: str) -> bool:
        """Say whether the call was made, even if it failed."""

    def keep_score(self, key: str, result: Reply) -> None:  # noqa: B027
        """Keep what the user's own scorer said, where there is a log to keep it in."""


class InMemory(Store):
    """A store for another tool's results, which have no log."""

    def __init__(self, replies: dict[str, Reply]) -> None:
        super().__init__()
        self.replies = replies

    def reply(self, key: str) -> Reply:
        return self.replies.get(key, NOT_CALLED)

    def holds(self, key: str) -> bool:
        return key in self.replies


def own_key(key: str) -> str:
    """Return a call's own key. Where several logs are paired, a prefix says whose it is."""
    return key.rpartition(":")[2]
