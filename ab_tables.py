"""A CSV, TSV, JSON Lines or JSON file, as people save it, to rows."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ab_input import MAX_FILE_BYTES, UNAMBIGUOUS, InputError, Json, json_at, plain_name, read_text

__all__: list[str] = []

Rows = Iterator[tuple[str, Json]]  # Each row comes with its place, for messages.

HEADER_WITHIN = 30  # Lines. Titles and export details may stand above the header.
NOT_SPACE = re.compile(r"\S")


def read_rows(path: str | Path, wanted: Collection[str], encoding: str | None = None) -> Rows:
    """The rows of a file. The `wanted` column names tell a header from a title above it."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook; save the sheet as CSV (UTF-8)")
    text = read_text(path, encoding)
    if text.startswith("```"):
        raise InputError(f"{path}, line 1: remove the ``` code fence around the data")
    if "json" in suffix or (suffix not in (".csv", ".tsv") and re.match(r"\s*[\[{]", text)):
        return json_rows(path, text)
    return delimited_rows(path, text, wanted)


def json_rows(path: str | Path, text: str) -> Rows:
    """One rule reads JSON and JSON Lines: a run of values, each an object or a list of them."""
    counted, end, line = 0, 0, 1
    while found := NOT_SPACE.search(text, end):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, end = json_at(text, counted, UNAMBIGUOUS)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg}); "
                "look for a comment, a stray comma or a missing quote or bracket"
            ) from None
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}; correct that value") from None
        listed = isinstance(value, list)
        for number, row in enumerate(value if listed else [value], 1):
            place = f"{path}, item {number}" if listed else f"{path}, line {line}"
            if not isinstance(row, dict):
                raise InputError(f'{place}: each row must be an object, such as {{"text": "..."}}')
            yield place, row


def find_header(lines: list[str], wanted: Collection[str]) -> tuple[int, str]:
    """The line and separator that give the most wanted names, then the most columns."""
    names = {plain_name(name) for name in wanted}

    def merit(choice: tuple[int, str]) -> tuple[int, int]:
        number, separator = choice
        row = next(csv.reader([lines[number]], delimiter=separator, skipinitialspace=True), [])
        cells = {plain_name(cell) for cell in row if cell.strip()}
        found = len(cells & names)
        # With no name to go by, a ragged row further down must not pass for the header.
        return found, len(cells) if found else min(len(cells), 2)

    numbers = range(min(len(lines), HEADER_WITHIN))
    return max(((number, separator) for number in numbers for separator in ",;\t"), key=merit)


def delimited_rows(path: str | Path, text: str, wanted: Collection[str]) -> Rows:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    if not lines:
        return
    top, separator = find_header(lines, wanted)
    padded = separator + " " in lines[top]
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=padded, strict=True)
    header: list[str] = []
    place = f"{path}, line {top + 1}"
    try:
        for cells in reader:
            if not header:
                header = column_names(place, cells)
            elif any(cell.strip() for cell in cells):
                if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(
                        f"{place}: {len(cells)} cells, but the header has {len(header)}; give "
                        f"each column a cell, and put quotes around any that holds {separator!r}"
                    )
                if len(header) > 1 and [cell.strip() for cell in cells[: len(header)]] == header:
                    raise InputError(f"{place}: the header appears again; remove that row")
                yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name}
            place = f"{path}, line {top + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(
            f"{place}: a quote is unclosed or misplaced ({error}); end a quoted cell with a "
            'quote, and write a quote inside it as ""'
        ) from None


def column_names(place: str, cells: list[str]) -> list[str]:
    header = [cell.strip() for cell in cells]
    while header and not header[-1]:
        header.pop()
    seen = set()
    for name in filter(None, header):
        if plain_name(name) in seen:
            raise InputError(f"{place}: the column {name!r} appears twice; rename one")
        seen.add(plain_name(name))
    return header
