"""The steps that narrow a reply to its answer."""

import json
import re

from abkit.base.records import unpacked
from abkit.calls.model import Reply

# What opens and what closes a model's reasoning, as patterns. A new model's markers go here.
TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)(?::\w+)?"
MARKERS = {
    rf"<{TAG}>": rf"</{TAG}>",
    r"\[THINK\]": r"\[/THINK\]",
    r"\u25c1think\u25b7": r"\u25c1/think\u25b7",
    r"<\|think\|>": r"<\|/think\|>",
    r"<\|channel>thought": r"<channel\|>",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|start_thinking\|>": r"<\|end_thinking\|>",
    r"<\|inner_prefix\|>": r"<\|inner_suffix\|>",
    r"<unused94>": r"<unused95>",
}
WRAPPED = r"(?is)<\|(?:start_response|begin_of_solution)\|>(.*?)(?:<\|end_\w+\|>)?"
OPENS = r"(?i)[\s\ufeff]*(?:" + "|".join(f"({opening})" for opening in MARKERS) + ")"
ANY_MARKER = f"(?i)({'|'.join(MARKERS.values())})|{'|'.join(MARKERS)}"
# Channels, with their special tokens or with those stripped out.
CHANNELS = re.compile(r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=[A-Z]))")
FINAL = re.compile(r"<\|channel\|>final(?:\s*<\|constrain\|>\w*)?<\|message\|>|assistantfinal")
REFUSAL = re.compile(
    r"\W*((i['’]m|i am) (sorry|afraid)|sorry|i apologi[sz]e|unfortunately|as an ai[^,]{0,30})?"
    r"[ ,.]*(but )?i ?((can|won)['’]t|cannot|will not|refuse|(['’]m|am) (not able|unable))( to)? "
    r"(help(?! but)|assist|answer|comply|provide|fulfil|do that|engage|discuss|generate|create)",
    re.IGNORECASE,
)
SCORABLE = ("ok", "cut_off", "scored")  # The other kinds of reply score 0 whatever their text.


def without_thinking(text: str) -> str:
    """Leading reasoning is not the answer, whether its block is whole, cut off, or only closed."""
    if CHANNELS.match(text) or "assistantfinal" in text or "<|channel|>final" in text:
        _, *finals = FINAL.split(text)
        text = re.split(r"<\|(?:return|end)\|>", finals[-1])[0] if finals else ""
    if not ("<" in text or "[" in text or "\u25c1" in text):
        return text.strip()
    start = 0
    while opening := re.compile(OPENS).match(text, start):
        closes = list(MARKERS.values())[(opening.lastindex or 1) - 1]
        closing = re.compile(closes, re.IGNORECASE).search(text, opening.end())
        start = closing.end() if closing else len(text)
    if not start and (first := re.search(ANY_MARKER, text)) and first[1]:
        start = first.end()  # The server's template opened the block.
    wrapped = re.fullmatch(WRAPPED, text := text[start:].strip())
    return wrapped[1].strip() if wrapped else text


def calls_as_text(reply: Reply) -> str:
    calls = [{"name": c.name, "arguments": unpacked(c.arguments)} for c in reply.tool_calls or ()]
    return json.dumps(calls, ensure_ascii=False) if calls else ""


def readable(reply: Reply) -> str:
    """What the reply says, or if it only calls tools, those calls as JSON."""
    return without_thinking(reply.text) or calls_as_text(reply)


def last_match(pattern: re.Pattern[str], text: str) -> str | None:
    # Patterns such as (.*) also match the empty end of the text, which nobody means.
    found = [match for match in pattern.finditer(text) if match[0]]
    return found[-1][1 if pattern.groups else 0] if found else None
