"""Read a user's file as people really save it: as text, as TOML settings, or as rows."""

import ast
import csv
import io
import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from abkit.errors import InputError, Problems
from abkit.jsondata import UNAMBIGUOUS, Json, everything_in, json_at, parse_json, unpacked
from abkit.text import listing, one_line, plain_name

LITERAL = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{LITERAL})\s*)+\]")  # It has no commas.

File = str | Path
MAX_FILE_BYTES = 256 * 2**20
# Each row has its place, for messages, as in ("cases.csv, line", 7). A bad row is skipped.
Rows = Iterator[tuple[str, int, Json]]

BINARY_TABLES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
HEADER_WITHIN = 30  # Lines. Titles and export details may stand above the header.
UNMEANT_ESCAPE = re.compile(r"[\b\f]\w*|\r\w+|\t(?:imes|heta|ext\w*\{)")  # As in "\boxed".
NOT_SPACE = re.compile(r"\S")
QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def cell_value(cell: Any) -> Any:
    """Return the list or the object that a cell holds. Any other cell stays as it is.

    >>> cell_value("['red', 'blue']")
    ['red', 'blue']
    """
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    value = unpacked(cell)
    if not isinstance(value, str):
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


def read_text(path: File, encoding: str | None = None) -> str:
    try:
        with open(path, "rb") as file:
            data = bytearray()
            while chunk := file.read(2**20):  # A pipe does not tell its size.
                data += chunk
                if max(len(data), os.path.getsize(path)) > MAX_FILE_BYTES:
                    limit = MAX_FILE_BYTES // 2**20
                    raise InputError(f"{path} is over the limit of {limit} MB; use a sample of it")
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError as error:
        raise not_text(path, error.object.count(b"\n", 0, error.start) + 1, encoding) from None
    except (LookupError, UnicodeError):
        raise InputError(f"--encoding {encoding} does not fit; try cp1252 or utf-16") from None
    if "\0" in text[:4]:  # UTF-16 without its mark is valid UTF-8, and nonsense.
        raise not_text(path, 1, encoding)
    return text


def not_text(path: File, line: int, encoding: str | None) -> InputError:
    fix = "for a table name its encoding, as in --encoding cp1252 or --encoding utf-16"
    problem = f"{path}, line {line}: not {encoding or 'UTF-8'} text"
    return InputError(f"{problem}; save it as UTF-8, or {fix}")


def read_toml(path: Path) -> dict[str, object]:
    """Read a file of settings. A mistake in it is named with its line."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    try:
        settings = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fix = 'write each as key = "value"'
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
            if re.search(r'"[^"]*\\', text.split("\n")[int(place[1]) - 1]):
                fix = (
                    "in double quotes a backslash starts an escape, so put a path in single quotes"
                )
            elif found == "`" or not found.isascii():  # Pasted from a chat or a word processor.
                what = "code fence" if found == "`" else unicodedata.name(found, "mark").lower()
                fix = f"remove or retype the {what} there"
        raise InputError(f"{path}: not valid TOML: {error}; {fix}") from None
    for key, value in settings.items():
        texts = (inner for inner in everything_in(value) if isinstance(inner, str))
        if escape := next(filter(None, map(UNMEANT_ESCAPE.search, texts)), None):
            problem = f"in double quotes, {json.dumps(escape[0])[1:-1]} starts with a control code"
            raise InputError(f"{path}: {key}: {problem}; use single quotes, as in '''text'''")
    return settings


def read_rows(path: File, wanted: list[str], encoding: str | None, bad: Problems, fix: str) -> Rows:
    """Return the rows of a file.

    The `wanted` column names tell the header from what surrounds it.
    """
    suffix, names = Path(path).suffix.lower(), set(map(plain_name, wanted))
    if suffix in (*BINARY_TABLES, ".yaml", ".yml"):
        raise InputError(f"{path}: {suffix} files are not read; save it as CSV (UTF-8) or JSON")
    text = read_text(path, encoding)
    if text.startswith("```"):
        raise InputError(f"{path}, line 1: remove the ``` code fence around the data")
    if "json" in suffix or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return json_rows(path, text, names, bad)
    return delimited_rows(path, text, names, bad, fix) if text.strip() else iter(())


def json_values(path: File, text: str, bad: Problems) -> Iterator[tuple[int, Any]]:
    """Read JSON or JSON Lines as a run of values, each with its line."""
    counted, end, line = 0, 0, 1
    while found := NOT_SPACE.search(text, end):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, end = json_at(text, counted, UNAMBIGUOUS)
        except ValueError as error:
            line_by_line = not re.search(r"(?m)^[ \t]*[^{\s]", text)
            problem = f"{error}; correct that value"
            if isinstance(error, json.JSONDecodeError):
                fix = "look for a comment, a stray comma or a missing quote or bracket"
                problem = f"not valid JSON ({error.msg}); {fix}"
            at = line if line_by_line else getattr(error, "lineno", line)
            bad.add(f"{path}, line {at}: {problem}")
            if not line_by_line or (end := text.find("\n", counted)) < 0:
                return
        else:
            yield line, value


def json_rows(path: File, text: str, wanted: set[str], bad: Problems) -> Rows:
    values = list(json_values(path, text, bad))
    if len(values) == 1 and isinstance(values[0][1], dict) and wanted and not bad.found:
        values = [(values[0][0], unwrapped(path, values[0][1], wanted))]
    for at, value in values:
        place = f"{path}, {'item' if isinstance(value, list) else 'line'}"
        for number, row in enumerate(value, 1) if isinstance(value, list) else [(at, value)]:
            if isinstance(row, dict):
                yield place, number, row
            else:
                bad.add(f'{place} {number}: each row must be an object, such as {{"text": "..."}}')


def unwrapped(path: File, value: Json, wanted: set[str]) -> Any:
    """A file of one object is one row, or a wrapper around the list of rows."""

    def known(names: Iterable[str]) -> int:
        return len(wanted.intersection(map(plain_name, names)))

    lists = dict(lists_in(value))
    fitting = [key for key in lists if known(lists[key][0]) > known(value)]
    choices = fitting or ([] if known(value) else list(lists))
    if len(choices) == 1:
        return lists[choices[0]]
    if not choices and not is_by_column(value):
        return value
    shape = "is one object keyed by column or by id"
    if choices:
        shape = f"has several lists of rows ({listing(choices)})"
    raise InputError(f"{path} {shape}; save one list, with an object for each case")


def lists_in(wrapper: Json) -> Iterator[tuple[str, list[Any]]]:
    for key, inner in wrapper.items():
        if isinstance(inner, dict):
            yield from ((f"{key}.{name}", rows) for name, rows in lists_in(inner))
        elif isinstance(inner, list) and inner and all(isinstance(row, dict) for row in inner):
            yield key, inner


def is_by_column(value: Json) -> bool:
    """Say whether an object holds a table by column. Columns are all equally long."""
    shapes: list[object] = []
    for column in value.values():
        if not column or not isinstance(column, list | dict):
            return False
        shapes.append(len(column) if isinstance(column, list) else list(column))
    return len(shapes) > 1 and shapes.count(shapes[0]) == len(shapes)


def find_header(lines: list[str], wanted: set[str]) -> tuple[int, str, bool]:
    """Return the line and separator that give the most wanted names, and whether they give any."""

    def merit(choice: tuple[int, str]) -> tuple[int, int]:
        number, separator = choice
        row = next(csv.reader([lines[number]], delimiter=separator, skipinitialspace=True), [])
        cells = {plain_name(cell) for cell in row if cell.strip()}
        found = len(cells & wanted)
        # With no name to go by, a ragged row further down must not pass for the header.
        return found, len(cells) if found else min(len(cells), 2)

    numbers = range(min(len(lines), HEADER_WITHIN))
    best = max(((number, separator) for number in numbers for separator in ",;\t"), key=merit)
    return *best, merit(best)[0] > 0


def split_lines(lines: list[str], separator: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Split lines into rows of cells, each with the number of lines before it."""
    tabs = {line.count("\t") for line in lines if line.strip()}
    if separator == "\t" and len(tabs) == 1:  # Many programs write quotes in a TSV as they are.
        for number, line in enumerate(lines):
            cells = [(cell, QUOTED.fullmatch(cell)) for cell in line.rstrip("\r\n").split("\t")]
            yield number, [quoted[1].replace('""', '"') if quoted else c for c, quoted in cells]
        return
    padded = separator + " " in lines[0]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    while (number := reader.line_num) < len(lines):
        try:
            yield number, next(reader)
        except csv.Error as error:
            yield number, error


def delimited_rows(path: File, text: str, wanted: set[str], bad: Problems, needs: str) -> Rows:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    top, separator, recognised = find_header(lines, wanted)
    if not recognised and wanted - {"id", "expected"}:
        names, seen = listing(sorted(wanted), 6), f"line {top + 1} is {one_line(lines[top], 60)!r}"
        raise InputError(f"{path}: no header row names any of {names} ({seen}); {needs}")
    header: list[str] = []
    place, same = f"{path}, line", dict[str, str]()
    for before, cells in split_lines(lines[top:], separator):
        line = top + before + 1
        if isinstance(cells, csv.Error):
            fix = 'end a quoted cell with a quote, and write a quote inside it as ""'
            bad.add(f"{place} {line}: a quote is unclosed or misplaced ({cells}); {fix}")
        elif not before:
            header = column_names(f"{place} {line}", cells)
        elif not header or not any(map(str.strip, cells)):
            continue
        elif len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            fix = f"give each column a cell, and put quotes around any that holds {separator!r}"
            bad.add(f"{place} {line}: {len(cells)} cells, but the header has {len(header)}; {fix}")
        elif len(header) > 1 and [cell.strip() for cell in cells[: len(header)]] == header:
            bad.add(f"{place} {line}: the header appears again; remove that row")
        else:  # Equal cells, such as labels and passages, are held once.
            named = zip(header, cells, strict=False)
            yield place, line, {name: same.setdefault(cell, cell) for name, cell in named if name}


def column_names(place: str, cells: list[str]) -> list[str]:
    header, first = [cell.strip() for cell in cells], dict[str, int]()
    for number, name in enumerate(header):
        if name and first.setdefault(plain_name(name), number) != number:
            raise InputError(f"{place}: the column {name!r} appears twice; rename one")
    return header[: max(first.values(), default=-1) + 1]
