"""A day, written as ISO or with its month's name."""

import re
from collections.abc import Iterator
from functools import lru_cache

from abkit.scoring.vocabulary import LANGUAGES, entries
from abkit.text import fold, normalized

DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o|\.)?"
MONTH_NAME = r"(?P<month>[^\s\d.,*()]{2,15})\.?"
YEAR = r"(?P<year>\d{4})"
FORMS = [
    rf"{YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?)",
    rf"{DAY}[ -](?:of |de )?{MONTH_NAME},?[ -](?:del? )?{YEAR}",
    rf"(?<!\w){MONTH_NAME} (?:the )?{DAY},? {YEAR}",
    rf"(?P<day>\d\d?) tháng (?P<month>\d\d?),? (?:năm )?{YEAR}",
]
DATES = [re.compile(rf"(?i)(?<!\d){form}(?!\d)") for form in FORMS]
# 03/04/2025 is in March or in April, depending on the country, so it equals only itself.
AMBIGUOUS = re.compile(r"(?<![\d./-])\d\d?([-/.])\d\d?\1\d{4}(?!\d)")


@lru_cache(maxsize=1024)
def month_named(name: str) -> int | None:
    """The month that a name, or the start of one, means in every language that has it."""
    name = fold(name)
    months = set()
    for language in LANGUAGES.values():
        for number, month in enumerate(entries(language.months), 1):
            if name == fold(month) or (len(name) >= 3 and fold(month).startswith(name)):
                months.add(number)
    return months.pop() if len(months) == 1 else None


def found_dates(text: str) -> Iterator[tuple[re.Match[str], str]]:
    for pattern in DATES:
        for found in pattern.finditer(text):
            name = found["month"]
            month = int(name) if name.isdecimal() else month_named(name)
            if month and month <= 12 and 1 <= int(found["day"]) <= 31:
                yield found, f"{int(found['year'])}-{month:02}-{int(found['day']):02}"
    for found in AMBIGUOUS.finditer(text):
        yield found, found[0]


def dates_in(text: str) -> list[str]:
    """The days that a text names, in its order.

    >>> dates_in("From 3. April 2025 to May 1st, 2025")
    ['2025-04-03', '2025-05-01']
    """
    found = sorted(found_dates(normalized("NFKC", text)), key=lambda item: item[0].start())
    return [date for _, date in found]


def date_expected(answer: str) -> str | None:
    """The day, if an expected answer is a date and nothing else."""
    text = normalized("NFKC", answer).strip().rstrip(".日일")
    return next((date for found, date in found_dates(text) if found[0] == text), None)
