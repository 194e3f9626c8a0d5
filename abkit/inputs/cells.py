"""A cell that holds a list or an object, as JSON or as Python and pandas print one."""

import ast
import json
import re
from typing import Any

from abkit.jsondata import parse_json, unpacked

LITERAL = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{LITERAL})\s*)+\]")  # It has no commas.


def cell_value(cell: Any) -> Any:
    """The list or the object that a cell holds. Any other cell stays as it is.

    >>> cell_value("['red', 'blue']")
    ['red', 'blue']
    """
    value = unpacked(cell)
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    text = value.strip()
    if NUMPY_LIST.fullmatch(text):
        text = "[" + ", ".join(re.findall(LITERAL, text)) + "]"
    text = re.sub(r"\}\r?\n \{", "}, {", text)  # NumPy puts none between objects either.
    if "'" not in text and not re.search("True|False|None", text):
        return cell
    try:
        # Through JSON, which refuses what a table cannot hold, such as a set.
        return parse_json(json.dumps(ast.literal_eval(text)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return cell
