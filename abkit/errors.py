"""Mistakes that the user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_PROBLEMS = 10


class InputError(ValueError):
    """A mistake that the user can put right. Its text names the place and the fix."""


class MissingColumn(InputError):
    """If the first row lacks a column, they probably all do, and once is enough to say it.

    Several prompts may miss the same thing. They have one `subject`, and the first speaks for all.
    """

    def __init__(self, message: str, subject: str = "") -> None:
        super().__init__(message)
        self.subject = subject or message


class Problems:
    """Gathers a file's mistakes, so that the user need not find them one run at a time."""

    def __init__(self) -> None:
        self.found: dict[str, InputError] = {}
        self.last: InputError | None = None  # What ended the last `gathering`, if anything did.

    def add(self, problem: InputError | str) -> None:
        error = InputError(problem) if isinstance(problem, str) else problem
        subject = error.subject if isinstance(error, MissingColumn) else str(error)
        if subject not in self.found and len(self.found) == MOST_PROBLEMS:
            self.raise_any(" (and more problems follow)")
        self.found.setdefault(subject, error)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Catch a mistake in the block, and keep it for later."""
        self.last = None
        try:
            yield
        except InputError as error:
            self.last = error
            self.add(error)

    @property
    def column_is_missing(self) -> bool:
        return isinstance(self.last, MissingColumn)

    def raise_any(self, ending: str = "") -> None:
        """Raise all the mistakes so far as one error, with a line for each."""
        if self.found:
            lines = [str(problem).replace("\n", "\\n") for problem in self.found.values()]
            raise InputError("\n".join(lines) + ending)
