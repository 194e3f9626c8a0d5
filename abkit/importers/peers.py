"""What the readers of other tools' files share."""

from dataclasses import replace

from abkit.importers.rows import Traits
from abkit.inputs.conversations import text_length
from abkit.inputs.result_tables import VERDICTS, number_in
from abkit.jsondata import Json, amount, as_object
from abkit.models.faults import prompt_fault_in
from abkit.models.reply import PROMPT_FAULTS, Kind, Reply
from abkit.models.response import kind_of_ending
from abkit.models.usage import Usage
from abkit.text import as_text, fold

GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, **VERDICTS}  # Inspect's letters, and plain words.
Scores = dict[str, float | None]


def scores_in(named: object, prefix: str = "") -> dict[str, float | None]:
    """Scores by name. One that is a table of scores gives each of them."""
    scores: dict[str, float | None] = {}
    for name, value in as_object(named).items():
        if isinstance(value, dict):
            scores |= scores_in(value, f"{prefix}{name}.")
        elif not isinstance(value, list):  # One that is not a number is missing.
            score = GRADES.get(fold(as_text(value)), number_in(value))
            scores[prefix + name] = None if score is None else float(score)
    return scores


def reply_with(text: object, error: object = None, ending: object = None) -> Reply:
    """Of the kind that the same call would have in our own run."""
    said = "" if text is None else as_text(text)
    if error:
        return Reply(said, prompt_fault_in(as_text(error)) or Kind.ERROR, as_text(error))
    kind = kind_of_ending(as_text(ending or ""))
    return Reply(said, Kind.SCORED if text is None and kind == Kind.OK else kind)


def with_usage(
    reply: Reply, usage: Usage, seconds: object, prompt: object, is_cached: bool
) -> Reply:
    """A reply from another tool's cache has no known cost or time."""
    reply = replace(reply, input_characters=text_length(prompt) or None)
    if usage.input_tokens or not is_cached:
        reply = replace(reply, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    if is_cached:
        return reply
    return replace(
        reply,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cost=usage.cost,
        latency=amount(seconds),
    )


def against_the_prompt(reply: Reply, scores: Scores) -> Scores:
    """Score 0 for a request that was filtered or over the context. A refusal may be wanted."""
    return dict.fromkeys(scores, 0.0) if reply.kind in PROMPT_FAULTS else scores


def as_traits(traits: Json) -> Traits:
    """What is known of a variant."""
    return tuple((kind, "" if value is None else str(value)) for kind, value in traits.items())
