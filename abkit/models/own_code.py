"""The user's own code as what answers: a function of the prompt or the case, or a command."""

import asyncio
import copy
import time
from collections.abc import Callable, Collection, Coroutine
from typing import Any

from abkit.console import note
from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.conversations import holds_media
from abkit.inputs.variants import Variant, messages_for
from abkit.jsondata import Json, amount, children, dig, unpacked
from abkit.models.loading import Function, describe_error
from abkit.models.model import Model
from abkit.models.process import output_of, program_of
from abkit.models.reply import CallError, Reply, tool_calls
from abkit.text import as_text, digest, find_name

SAMPLING = ("temperature", "max_tokens", "reasoning_effort", "schema", "params", "tools")
REPORT_KEYS = {"text", "tool_calls", "input_tokens", "output_tokens", "cost"}


class FunctionModel(Model):
    """A function from the prompt's text to the reply's."""

    def __init__(self, variant: Variant, function: Function, is_judge: bool) -> None:
        super().__init__(variant)
        self.function = function
        lost = [key for key in SAMPLING if key in variant.settings()]
        if lost and not is_judge:
            note(f"Warning: a function gets text alone; {variant.name} loses {', '.join(lost)}.")

    def identity(self, case: Case, with_order: bool = True) -> str:
        if holds_media(messages_for(self.variant, case)):
            problem = "a function as the model gets text alone, not an image or a file"
            fix = "call a server, or make the function a variant"
            raise InputError(f"{case.place}: {problem}; {fix}")
        return super().identity(case, with_order=False)  # It is given no schema or tools.

    def ask(self, case: Case) -> Reply:
        texts = [as_text(turn.get("content")) for turn in messages_for(self.variant, case)]
        return timed_reply(lambda: self.function("\n\n".join(texts)))


class Fields(dict[str, Any]):
    """A case as a function gets it: case["question"] also finds a column called Question."""

    def __missing__(self, name: object) -> Any:
        column = find_name(self.keys(), str(name))
        if column is None or column == name:
            raise KeyError(name)
        return self[column]


class CodeModel(Model):
    """A function or a command that takes the case itself, without its `hidden` columns."""

    def __init__(self, variant: Variant, hidden: Collection[str], timeout: float) -> None:
        super().__init__(variant)
        self.hidden = hidden
        self.timeout = timeout

    def identity(self, case: Case, with_order: bool = True) -> str:
        return digest([self.variant.code, self.variant.version, case.without(self.hidden)])

    def check(self) -> None:
        if self.variant.command and not program_of(self.variant):
            problem = f"prompt {self.variant.name}: cannot run {self.variant.command[0]!r}"
            fix = "check the first word of its command, and give each word its own quotes"
            raise InputError(f"{problem}; {fix}")

    def ask(self, case: Case) -> Reply:
        fields = Fields(copy.deepcopy(case.without(self.hidden)))
        function = self.variant.function or self.run_command
        return timed_reply(lambda: function(fields))

    def run_command(self, fields: Json) -> object:
        """JSON is the reply itself, unless it is exactly a report of text and its usage."""
        text = output_of(self.variant, fields, self.timeout, self.secrets)
        value = unpacked(text)
        is_report = isinstance(value, dict) and {"text"} < value.keys() <= REPORT_KEYS
        return value if is_report else text.rstrip("\r\n")


def timed_reply(call: Callable[[], object]) -> Reply:
    """The code gives text, or a dict of `text` with any of the other REPORT_KEYS."""
    started = time.monotonic()
    result = outcome_of(call)
    if said := dig(result, "error"):
        raise CallError("failed", as_text(said))
    text = result if isinstance(result, str) else dig(result, "text")
    if not isinstance(text, str):
        fix = 'return a string, or {"text": ..., "input_tokens": ..., "output_tokens": ...}'
        raise CallError("failed", f"the function returned {type(result).__name__}, not text", fix)
    calls = [dig(one, "function") or one for one in children(dig(result, "tool_calls"))]
    return Reply(
        text=text,
        latency=round(time.monotonic() - started, 4),
        input_tokens=amount(dig(result, "input_tokens")),
        output_tokens=amount(dig(result, "output_tokens")),
        cost=amount(dig(result, "cost")),
        tool_calls=tool_calls(calls),
    )


def outcome_of(call: Callable[[], object]) -> object:
    try:
        result = call()
        return asyncio.run(result) if isinstance(result, Coroutine) else result
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Also SystemExit, and asyncio's CancelledError.
        is_ours = isinstance(error, CallError) and error.kind == "failed"
        raise CallError("failed", str(error) if is_ours else describe_error(error)) from None
