"""Long texts, narrowed to where they differ."""

import json
import os
from typing import Any

from abkit.base.records import Json, children, unpacked


def leaves(value: Any, path: str = "") -> Json:
    if not value or not isinstance(value, dict | list):
        return {path.lstrip("."): json.dumps(value, ensure_ascii=False)}
    steps = (f".{k}" if isinstance(value, dict) else f"[{n}]" for n, k in enumerate(value))
    inner = zip(steps, children(value), strict=True)
    return {at: leaf for step, child in inner for at, leaf in leaves(child, path + step).items()}


def told_apart(texts: dict[str, str]) -> list[tuple[str, str]]:
    """Texts that are too long to show whole, narrowed to where the last two differ."""
    if len(texts) < 2 or max(map(len, texts.values())) <= 60:
        return list(texts.items())
    flat = {name: leaves(unpacked(text)) for name, text in texts.items()}
    *_, old, new = flat.values()
    paths = [path for path in old | new if old.get(path) != new.get(path)]
    paths.sort(key=lambda path: sum(path not in fields for fields in flat.values()))
    if paths and "" not in old | new:
        more = f" (and {len(paths) - 1} more)" if paths[1:] else ""
        said = {n: f"{paths[0]} = {f.get(paths[0], '(absent)')}{more}" for n, f in flat.items()}
        return [(name, texts[name] if "" in flat[name] else said[name]) for name in texts]
    start = os.path.commonprefix(list(texts.values())[-2:])[:-15]
    alike = {name for name, text in texts.items() if len(start) > 10 and text.startswith(start)}
    return [(n, "..." + text[len(start) :] if n in alike else text) for n, text in texts.items()]
