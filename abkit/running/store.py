"""Where scoring finds replies and ratings. This one is in memory; `RunLog` is on disk."""

from pathlib import Path
from typing import TYPE_CHECKING

from abkit.base.records import frozen
from abkit.calls.reply import Reply

if TYPE_CHECKING:
    from abkit.running.log import RunLog

NOT_CALLED = Reply(kind="not_called")


@frozen
class Sample:
    """A number of pairs to rate, fixed before anyone has looked. The salt shuffles their sides."""

    plan: str
    size: int
    salt: str


class Store:
    path: Path | None = None
    origin: str | None = None  # Of the replies that this process is making.

    def __init__(self) -> None:
        self.replies: dict[str, Reply] = {}
        self.lenders: list[RunLog] = []  # Logs that are only read.
        self.ratings: dict[frozenset[str], str | None] = {}  # A pair of keys to the better one.
        self.samples: list[Sample] = []
        self.notes: list[str] = []
        self.damaged = 0

    def holds(self, key: str) -> bool:
        """Whether the call was made, even if it failed."""
        return key in self.replies

    def lender_of(self, key: str) -> "RunLog | None":
        return next((log for log in reversed(self.lenders) if log.is_done(key)), None)

    def reply(self, key: str) -> Reply:
        if key in self.replies:
            return self.replies[key]
        return lender.reply(key) if (lender := self.lender_of(key)) else NOT_CALLED

    def keep_score(self, key: str, result: Reply) -> None:
        """What the user's own scorer said. Only a log that is being written has a use for it."""


def own_key(key: str) -> str:
    """A call's own key. Where several logs are paired, a prefix says whose it is."""
    return key.rpartition(":")[2]
