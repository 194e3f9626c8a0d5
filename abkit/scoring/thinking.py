"""What a reply says, once a reasoning model's thinking is taken out."""

import json
import re

from abkit.jsondata import unpacked
from abkit.models.reply import Kind, Reply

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
WRAPPED = re.compile(r"(?is)<\|(?:start_response|begin_of_solution)\|>(.*?)(?:<\|end_\w+\|>)?")
OPENS = re.compile(r"(?i)[\s\ufeff]*(?:" + "|".join(f"({start})" for start in MARKERS) + ")")
CLOSINGS = [re.compile(closing, re.IGNORECASE) for closing in MARKERS.values()]
ANY_MARKER = re.compile(f"(?i)(?P<closing>{'|'.join(MARKERS.values())})|{'|'.join(MARKERS)}")
# Channels, with their special tokens or with those stripped out.
CHANNELS = re.compile(r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=[A-Z]))")
FINAL = re.compile(r"<\|channel\|>final(?:\s*<\|constrain\|>\w*)?<\|message\|>|assistantfinal")
REFUSAL = re.compile(
    r"\W*((i['’]m|i am) (sorry|afraid)|sorry|i apologi[sz]e|unfortunately|as an ai[^,]{0,30})?"
    r"[ ,.]*(but )?i ?((can|won)['’]t|cannot|will not|refuse|(['’]m|am) (not able|unable))( to)? "
    r"(help(?! but)|assist|answer|comply|provide|fulfil|do that|engage|discuss|generate|create)",
    re.IGNORECASE,
)
SCORABLE = (Kind.OK, Kind.CUT_OFF, Kind.SCORED)  # The others score 0 whatever their text.


def without_thinking(text: str) -> str:
    """Leading reasoning is not the answer, whether its block is whole, cut off, or only closed."""
    text = final_channel(text)
    text = text[end_of_thinking(text) :].strip()
    wrapped = WRAPPED.fullmatch(text)
    return wrapped[1].strip() if wrapped else text


def final_channel(text: str) -> str:
    """A model that writes in channels has no answer unless it reached the final one."""
    if not (CHANNELS.match(text) or "assistantfinal" in text or "<|channel|>final" in text):
        return text
    _, *finals = FINAL.split(text)
    return re.split(r"<\|(?:return|end)\|>", finals[-1])[0] if finals else ""


def end_of_thinking(text: str) -> int:
    if not any(mark in text for mark in "<[\u25c1"):  # Every marker starts with one of these.
        return 0
    end = 0
    while opening := OPENS.match(text, end):
        closing = CLOSINGS[(opening.lastindex or 1) - 1].search(text, opening.end())
        end = closing.end() if closing else len(text)
    first = None if end else ANY_MARKER.search(text)
    if first and first["closing"]:  # The server's template opened the block.
        return first.end()
    return end


def calls_as_text(reply: Reply) -> str:
    """A reply's tool calls as JSON, or nothing if it has none."""
    calls = [{"name": c.name, "arguments": unpacked(c.arguments)} for c in reply.tool_calls or ()]
    return json.dumps(calls, ensure_ascii=False) if calls else ""


def readable(reply: Reply) -> str:
    """What the reply says, or if it only calls tools, those calls as JSON."""
    return without_thinking(reply.text) or calls_as_text(reply)
