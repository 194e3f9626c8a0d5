"""Conversations and content parts, in the shapes in which data sets keep them."""

import re
from typing import Any

from abkit.inputs.cells import cell_value
from abkit.jsondata import Json, children, dig, everything_in
from abkit.text import as_text

Messages = list[Json]
ITEMS = ("function_call", "function_call_output", "reasoning")  # The Responses API's, with no role.
WRAPPERS = ("messages", "conversations", "conversation", "contents")
ROLE_KEYS = ("role", "from", "speaker", "sender", "type")
TEXT_KEYS = ("content", "value", "text", "message", "parts")
ROLES = {
    "system": "system",
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "ai", "bot", "model"], "assistant"),
}
MEDIA_PARTS = ("image_url", "input_image", "input_audio", "file", "input_file")
MEDIA_PARTS_OF_OTHER_APIS = ("image", "audio", "video", "document")
PART_TYPES = ("text", "input_text", *MEDIA_PARTS, *MEDIA_PARTS_OF_OTHER_APIS)
IMAGE_URL = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=\s-]+")
# A data URL, or the start of a PNG, JPEG, GIF, WebP or PDF file in base64.
ENCODED_FILE = re.compile(r"data:[\w/.+-]+;base64,|(?:iVBORw0KG|/9j/4|R0lGOD|UklGR|JVBERi0)\S{20}")


def conversation(value: Any) -> Messages:
    """The chat messages that a value holds, as a list or as its text in a cell. Else none."""
    value = cell_value(value)
    while isinstance(value, dict | list) and len(value) == 1 and not is_turn(dig(value, 0)):
        if isinstance(value, dict) and min(value) not in WRAPPERS:
            return []
        value = next(children(value))
    turns = [as_turn(turn) for turn in value] if isinstance(value, list) else []
    if not any(map(has_role, turns)):
        return []
    # A turn of ShareGPT's that has no twin here stays as it is, so that it can be refused.
    known = (has_role(turn) or dig(turn, "type") in ITEMS or dig(turn, "from") for turn in turns)
    return turns if all(known) else []


def has_role(turn: Any) -> bool:
    return isinstance(dig(turn, "role"), str)


def is_turn(value: Any) -> bool:
    return has_role(as_turn(value))


def role_of(turn: Json) -> str:
    """In lower case, and empty for an item of the Responses API."""
    return str(turn.get("role", "")).lower()


def as_turn(turn: Any) -> Any:
    """ShareGPT's, Gemini's or LangChain's turn as a chat message. Anything else stays as it is."""
    match turn:
        case [speaker, str(text)]:
            turn = {"speaker": speaker, "text": text}
    if not isinstance(turn, dict):
        return turn
    role_key = next((key for key in ROLE_KEYS if key in turn), "")
    speaker = str(turn.get(role_key)).lower()
    if speaker not in ROLES:
        return turn
    fields = turn["data"] if isinstance(turn.get("data"), dict) else turn
    text_key = next((key for key in TEXT_KEYS if key in fields), None)
    if role_key == "role" and text_key in ("content", None):
        return turn if ROLES[speaker] == speaker else turn | {"role": ROLES[speaker]}
    if text_key is None:
        return turn
    content = fields[text_key]
    return {"role": ROLES[speaker], "content": joined(content) if text_key == "parts" else content}


def joined(parts: object) -> object:
    """Gemini's parts as one text, if they are all text."""
    texts = [dig(part, "text") for part in children(parts)]
    return "".join(texts) if all(isinstance(text, str) for text in texts) else parts


def unanswered(turns: Messages) -> Messages:
    """Return a conversation without the assistant's turns that close it."""
    turns = list(turns)
    while turns and role_of(turns[-1]) == "assistant":
        turns.pop()
    return turns


def answer_in(turn: Json) -> object:
    """Return what a turn says: its tool calls, or its text."""
    if turn.get("tool_calls"):
        return turn["tool_calls"]
    content = turn.get("content")
    if isinstance(content, list):
        return "".join(as_text(dig(part, "text") or "") for part in content)
    return content


def closing_answer(turns: Messages) -> object:
    """Return what the assistant says at the end of a conversation, if it has the last turn."""
    return answer_in(turns[-1]) if turns and role_of(turns[-1]) == "assistant" else None


def transcript(turns: Messages) -> str:
    """Write a conversation out as text, with a paragraph for each turn."""
    lines = []
    for turn in turns:
        said = [answer_in(turn | {"tool_calls": None}), turn.get("tool_calls")]
        text = " ".join(as_text(part) for part in said if part) or as_text(turn)
        lines.append(f"{turn.get('role') or turn.get('from') or 'tool'}: {text}")
    return "\n\n".join(lines)


def hides_a_conversation(value: Any) -> bool:
    """Say whether a value has a user's turn somewhere in it, and yet is no conversation."""
    value = cell_value(value)
    if not isinstance(value, dict | list) or conversation(value):
        return False
    items = (item for inner in everything_in(value) if isinstance(inner, list) for item in inner)
    turns = map(as_turn, items)
    return any(
        turn == "HumanMessage" or (dig(turn, "role") == "user" and dig(turn, "content"))
        for turn in turns
    )


def content_parts(value: Any) -> list[Json]:
    """The parts that a field holds, if an image or a file is among them. Else none."""
    if isinstance(value, str) and IMAGE_URL.fullmatch(value):
        return [{"type": "image_url", "image_url": {"url": value}}]
    value = cell_value(value)
    parts = value if isinstance(value, list) else [value]
    if all(dig(part, "type") in PART_TYPES for part in parts) and any(map(is_media, parts)):
        return list(parts)
    return []


def is_media(part: Any) -> bool:
    """A record that merely has "type": "file" is data. A part has its content under a known key."""
    keys = {*MEDIA_PARTS, "image", "source", "file_id", "file_data"}
    return dig(part, "type") not in ("text", "input_text") and not keys.isdisjoint(part)


def holds_media(value: Any) -> bool:
    """Whether there is an image or a file in it, which would be nonsense as text."""
    for inner in everything_in(cell_value(value)):
        if isinstance(inner, str) and ENCODED_FILE.match(inner):
            return True
        if isinstance(inner, dict) and inner.get("type") in PART_TYPES and is_media(inner):
            return True
    return False


def turn_fault(turn: Json) -> str | None:
    """Why a server would not get all of this turn, if it would not."""
    form = '{"type": "image_url", "image_url": {"url": "data:..."}}'
    if "role" not in turn and "from" in turn:
        return f"has a turn from {as_text(turn['from'])!r:.30}; write it as a chat message"
    if any(turn.get(key) for key in ("images", "image", "audios", "videos")):
        return f"has an image beside a turn's content; put it in the content, as {form}"
    for part in children(turn.get("content")):
        if isinstance(part, dict) and part.get("type") in (None, *MEDIA_PARTS_OF_OTHER_APIS):
            return f"has a content part in another API's form; write an image as {form}"
    return None


def text_length(value: Any) -> int:
    """The characters of text in a prompt. A run of one mark, such as spaces, counts once."""
    turns = conversation(value) or [{"content": value}]
    texts = []
    for content in (turn.get("content") for turn in turns):
        texts += [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    return sum(len(re.sub(r"(\W)\1+", r"\1", text)) for text in texts if isinstance(text, str))
