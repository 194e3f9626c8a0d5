"""Fill a template from a case, as text or as chat messages. A field may hold a conversation."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from abkit.errors import InputError, MissingColumn
from abkit.inputs.cases import Case, root_of
from abkit.inputs.tables import cell_value
from abkit.jsondata import Json, children, dig, everything_in
from abkit.text import as_text, find_name, listing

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

# Other tools' syntax: {% if x %}, {{#each x}}, {{ x | upper }}, {x!r}, {x:>10}, <%= x %>, %(x)s.
FOREIGN = (
    r"""\{%[^\n]{0,200}?%\}|<%[^\n]{0,200}?%>|%\(\w+\)[sdrf]|\{\{[-#^/&>~][^{}\n]+\}\}"""
    r"""|\{\{ *[\w.]+(?: *[|(]| +(?:if|or|[-+~*]) | *\[ *['":])[^{}\n]*\}\}"""
    r"""|\{\w+(?:![rsa]|:.?[<>^]\d+|:,?\.\d+[sfg%]|\|\w+\([^{}\n]*)\}"""
)
# {name} or {{name}}. A backslash in front keeps the braces.
SLOT = re.compile(
    rf"(?P<escape>\\?)(?P<whole>(?P<foreign>{FOREIGN})"
    r"|\{\{[ ]*(?P<double>[^{}\n]+?)[ ]*\}\}|\{(?P<single>[^{}\n]+)\})"
)


def conversation(value: Any) -> Messages:
    """Return the chat messages that a value holds, as a list or as its text in a cell.

    Else none.
    """
    value = cell_value(value)
    if isinstance(value, str):
        return []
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
    """Return a turn's role in lower case. An item of the Responses API has none."""
    return str(turn.get("role", "")).lower()


def as_turn(turn: Any) -> Any:
    """Convert ShareGPT's, Gemini's or LangChain's turn to a chat message."""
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
    """Join Gemini's parts into one text, if they are all text."""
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
    """Return the parts that a field holds, if an image or a file is among them. Else none."""
    if isinstance(value, str) and IMAGE_URL.fullmatch(value):
        return [{"type": "image_url", "image_url": {"url": value}}]
    value = cell_value(value)
    if isinstance(value, str):
        return []
    parts = value if isinstance(value, list) else [value]
    if all(dig(part, "type") in PART_TYPES for part in parts) and any(map(is_media, parts)):
        return list(parts)
    return []


def is_media(part: Any) -> bool:
    """Say whether a part holds an image or a file. A record with "type": "file" alone is data."""
    keys = {*MEDIA_PARTS, "image", "source", "file_id", "file_data"}
    return dig(part, "type") not in ("text", "input_text") and not keys.isdisjoint(part)


def holds_media(value: Any) -> bool:
    """Say whether there is an image or a file in it, which would be nonsense as text."""
    for inner in everything_in(cell_value(value)):
        if isinstance(inner, str) and ENCODED_FILE.match(inner):
            return True
        if isinstance(inner, dict) and inner.get("type") in PART_TYPES and is_media(inner):
            return True
    return False


def turn_fault(turn: Json) -> str | None:
    """Say why a server would not get all of this turn, if it would not."""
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
    """Return the characters of text in a prompt. A run of one mark, such as spaces, counts once."""
    turns = conversation(value) or [{"content": value}]
    texts = []
    for content in (turn.get("content") for turn in turns):
        texts += [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    return sum(len(re.sub(r"(\W)\1+", r"\1", text)) for text in texts if isinstance(text, str))


def slot_name(slot: re.Match[str]) -> str | None:
    """Return what stands in the braces, unless they are escaped or another tool's."""
    return None if slot["escape"] else slot["double"] or slot["single"]


@lru_cache(maxsize=256)
def slots_in(template: str) -> tuple[str, ...]:
    """Return all that stands in braces, whether or not it turns out to be a column."""
    texts = [as_text(turn.get("content")) for turn in conversation(template)] or [template]
    names = (slot_name(slot) for text in texts for slot in SLOT.finditer(text))
    return tuple(name for name in names if name)


def looks_like_field(name: str) -> bool:
    """Say whether braces around this are meant as a field, and not as part of some JSON."""
    return name == name.strip() and name.replace(" ", "_").replace("-", "_").isidentifier()


def column_for(name: str, fields: Json) -> str | None:
    """Return the column that a field, or a path such as user.name, reads."""
    return find_name(fields, name) or find_name(fields, root_of(name))


def fill(template: str, case: Case, prompt: str) -> str:
    """Fill in one pass, so that braces in a case's own text are never read as fields."""
    unknown = []

    def value(slot: re.Match[str]) -> str:
        if not is_for_this_case(slot, case):
            return slot[0]
        if slot["escape"]:
            return slot["whole"]
        if slot["foreign"]:
            fix = "plain {fields}, with the rest worked out in a column, or put a \\ in front"
            problem = f"prompt {prompt}: {slot[0]} is another tool's template syntax"
            raise MissingColumn(f"{problem}; use {fix}")
        try:
            return as_text(case.find(slot["double"] or slot["single"]))
        except KeyError:
            unknown.append(slot[0])
            return ""

    filled = SLOT.sub(value, template)
    if unknown:
        subject = f"{case.place}: no column for {listing(unknown)}"
        problem = f"{subject} in prompt {prompt} (the columns are {listing(case.fields)})"
        fix = f"to send the braces as they are, write \\{unknown[0]}"
        for path in (f"{column}.{unknown[0].strip('{ }')}" for column in case.fields):
            if case.get(path) is not None:
                fix = f"write {{{path}}}"
        raise MissingColumn(f"{problem}; {fix}", subject)
    return filled


def is_for_this_case(slot: re.Match[str], case: Case) -> bool:
    if slot["foreign"]:
        return any(find_name(case.fields, word) for word in re.findall(r"\w+", slot[0]))
    name = slot["double"] or slot["single"]
    return looks_like_field(name) or column_for(name, case.fields) is not None


def fill_text(template: str, case: Case, prompt: str) -> str:
    """Fill a place where only text can stand."""
    for name in slots_in(template):
        if holds_media(case.get(name)):
            problem = (
                f"{case.place}: prompt {prompt} would send the image or file in {name} as text"
            )
            fix = "put it in the user's message, as a data URL or a list of content parts"
            raise InputError(f"{problem}; {fix}")
    return fill(template, case, prompt)


def fill_content(template: str, case: Case, prompt: str) -> str | list[Json]:
    """Fill a user's message, as text, or as parts if a field holds an image or a file."""
    pieces: list[Json] = []
    done = 0
    for slot in SLOT.finditer(template):
        name = slot_name(slot)
        parts = content_parts(case.get(name)) if name else []
        if parts:
            pieces += text_part(fill_text(template[done : slot.start()], case, prompt)) + parts
            done = slot.end()
    rest = fill_text(template[done:], case, prompt)
    return pieces + text_part(rest) if pieces else rest


def text_part(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def fields_in(template: str, case: Case) -> list[str]:
    """List the fields of a template that this case fills."""
    return [name for name in dict.fromkeys(slots_in(template)) if column_for(name, case.fields)]


def fill_turns(template: str, case: Case, prompt: str) -> Messages:
    """Return the turns that follow the system message."""
    if turns := conversation(template):
        return [fill_json(turn, case, prompt) for turn in turns]
    names, transcripts = fields_in(template, case), {}
    for name in names:
        value, column = cell_value(case.get(name)), find_name(case.fields, name) or name
        turns = conversation(value)
        if not turns:
            if isinstance(value, list) and any(map(conversation, value)):
                raise InputError(
                    f"{case.place}: {name} holds several conversations; give each a case"
                )
            continue
        answer, is_alone = closing_answer(turns), SLOT.fullmatch(template.strip())
        if is_alone or (answer is not None and answer == case.get("expected")):
            turns = unanswered(turns)
        # The model goes on with a conversation that waits for its reply. Any other it reads.
        if len(names) == 1 and turns == unanswered(turns):
            return wrapped(turns, template, column, case, prompt)
        if not holds_media(value):  # An image cannot be written out, and is refused below.
            transcripts[column] = transcript(turns)
    filled = replace(case, fields=case.fields | transcripts) if transcripts else case
    return [{"role": "user", "content": fill_content(template, filled, prompt)}]


def fill_json(value: Any, case: Case, prompt: str, key: str = "") -> Any:
    """Fill every text in a chat message. Its key says whether an image can stand there."""
    if isinstance(value, dict):
        return {name: fill_json(item, case, prompt, name) for name, item in value.items()}
    if isinstance(value, list):
        return [fill_json(item, case, prompt) for item in value]
    if not isinstance(value, str):
        return value
    if key == "content":
        return fill_content(value, case, prompt)
    return fill_text(value, case, prompt) if key == "text" else fill(value, case, prompt)


def wrapped(turns: Messages, template: str, column: str, case: Case, prompt: str) -> Messages:
    """Put the last user turn of a conversation into the template."""

    def around(text: Any) -> Case:
        return replace(case, fields=case.fields | {column: text})

    turns = list(turns)
    if not turns:
        raise InputError(f"{case.place}: {column} has only the assistant's turns; add the user's")
    last = max((n for n, turn in enumerate(turns) if role_of(turn) == "user"), default=-1)
    content = turns[last].get("content")
    if not isinstance(content, list):
        content = fill_content(template, around(content or ""), prompt)
    elif texts := [n for n, part in enumerate(content) if isinstance(dig(part, "text"), str)]:
        content = list(content)
        part = content[texts[-1]]
        content[texts[-1]] = part | {"text": fill_text(template, around(part["text"]), prompt)}
    elif wording := fill_text(template, around(""), prompt):
        content = [{"type": "text", "text": wording}, *content]
    turns[last] = turns[last] | {"content": content}
    return turns
