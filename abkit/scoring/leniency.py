"""Other fair ways to read a reply. If one changes the verdict, the scorer made that verdict."""

import re
from collections.abc import Iterator
from dataclasses import replace

from abkit.base.records import unpacked
from abkit.base.text import as_text
from abkit.scoring.matching import same_json, same_value
from abkit.scoring.outcome import SCORABLE, Attempt
from abkit.scoring.parts import compare_text
from abkit.scoring.reading import readable

FENCED = r"(?s)```(?:\w*\n)?(.*?)```"
# Each reading is named by what the user would do to get it.
UNFENCED = f"--extract '{FENCED}'"
WHOLE_REPLY = "the whole reply, where nothing could be extracted"
WHOLE_LIST = "the whole list"


def flipping(
    scorer: str, labels: tuple[str, ...], numeric: bool, attempt: Attempt, passed: bool
) -> Iterator[str]:
    """The readings under which this reply would score the other way, the strictest first."""

    def passes(answer: str, how: str = scorer) -> bool:
        return compare_text(how, labels, replace(attempt, answer=answer.strip())).score == 1

    answer = attempt.answer
    if passed:
        is_list = scorer == "json" and isinstance(items := unpacked(attempt.expected), list)
        if is_list and not same_json(answer or "", items):
            # [["a", "b"]] accepts just that list, and is the way to say so.
            given = unpacked(answer)
            if not (isinstance(given, list) and any(same_value(given, item) for item in items)):
                yield WHOLE_LIST
    elif answer is None:
        if attempt.reply.kind in SCORABLE and passes(readable(attempt.reply)):
            yield WHOLE_REPLY
    elif scorer in ("exact", "loose", "json"):
        if "```" in answer and (fenced := re.search(FENCED, answer)) and passes(fenced[1]):
            yield UNFENCED
        if isinstance(fields := unpacked(answer), dict):
            keys = (key for key, value in fields.items() if passes(as_text(value), "exact"))
            yield from (f"--json-key {key}" for key in keys if len(key) < 40)
        for how in ("loose", "number" if numeric else "contains") if scorer != "json" else ():
            if how != scorer and passes(answer, how):
                yield f"--score {how}"
        in_prose = scorer == "json" and not isinstance(fields, dict | list) and "```" not in answer
        if in_prose and passes(answer[answer.find("{") : answer.rfind("}") + 1]):
            yield r"--extract '(?s)\{.*\}'"
