"""How a reply would score if it were read another way.

With no scorer chosen, the kit cannot know whether the form of a reply matters. So each failed reply
is also read in the fair ways, and last as a near miss, which needs no language.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from abkit.inputs.marking import Marking
from abkit.jsondata import unpacked
from abkit.scoring.answer import AnswerKey
from abkit.scoring.compare import COMPARERS, AnswerKind, kind_of
from abkit.scoring.lists import alternatives, bare_forms, is_among, items_for, listed_items
from abkit.scoring.score import Attempt, Reading, Way
from abkit.scoring.scorers import AnswerScorer
from abkit.scoring.thinking import SCORABLE, readable
from abkit.scoring.words import has_every_word
from abkit.text import as_text

FENCED = r"(?s)```(?:\w*\n)?(.*?)```"
MOST_KEYS = 50  # Of a JSON reply, that are tried as the answer.


class Readings:
    """The other readings of a run's replies. `numeric` says that every answer is a number."""

    def __init__(self, marking: Marking, numeric: bool) -> None:
        self.marking = marking
        self.labels = tuple(marking.labels or ())
        self.bare_labels = bare_forms(self.labels)
        self.scorers = {
            name: AnswerScorer(name, AnswerKey((), self.labels), marking.lists)
            for name in [*COMPARERS, "answer"]
        }
        self.lenient = ["loose", "answer", "number" if numeric else "contains"]

    def values(self, attempt: Attempt, score: float) -> dict[Reading, float]:
        """The reply's score under each reading that has something to say of it."""
        scores = {}
        if score == 0 and self.marking.name in self.scorers:
            scores = dict.fromkeys(self.passing(attempt), 1.0)
        if self.marking.lists is None and attempt.answer:
            scores |= self.as_all_items(attempt, score)
        return scores

    def passes(self, attempt: Attempt, answer: str, scorer: str = "") -> bool:
        reread = replace(attempt, answer=answer.strip())
        return self.scorers[scorer or self.marking.name](reread).value == 1

    def passing(self, attempt: Attempt) -> Iterator[Reading]:
        """The readings under which a failed reply would pass, the strictest first."""
        if attempt.answer is None:
            if attempt.reply.kind in SCORABLE and self.passes(attempt, readable(attempt.reply)):
                yield Reading(Way.WHOLE_REPLY)
            return
        if self.marking.name not in ("exact", "loose", "json"):
            return
        fair = list(self.narrower(attempt, attempt.answer))
        if self.marking.name == "json":
            yield from fair
            return
        accepted = alternatives(attempt.expected)
        is_near = any(has_every_word(attempt.answer, as_text(one)) for one in accepted)
        # Only a number, a date or JSON can be right without having the answer's words.
        if is_near or kind_of(as_text(accepted[0])) not in (AnswerKind.TEXT, AnswerKind.LABEL):
            fair += self.more_lenient(attempt, attempt.answer)
        yield from fair
        # "not spam" has every word of "spam", and is simply another label.
        if fair or (is_near and not is_among(attempt.answer, self.bare_labels)):
            yield Reading(Way.NEAR_MISS)

    def narrower(self, attempt: Attempt, answer: str) -> Iterator[Reading]:
        """The inside of a code fence, one field of a JSON reply, or the JSON inside prose."""
        fenced = re.search(FENCED, answer)
        if fenced and self.passes(attempt, fenced[1]):
            yield Reading(Way.EXTRACT, FENCED)
        value = unpacked(answer)
        if isinstance(value, dict):
            for key in list(value)[:MOST_KEYS]:
                if len(key) < 40 and self.passes(attempt, as_text(value[key]), "exact"):
                    yield Reading(Way.JSON_KEY, key)
        elif self.marking.name == "json" and not fenced and not isinstance(value, list):
            in_braces = answer[answer.find("{") : answer.rfind("}") + 1]
            if self.passes(attempt, in_braces):
                yield Reading(Way.EXTRACT, r"(?s)\{.*\}")

    def more_lenient(self, attempt: Attempt, answer: str) -> Iterator[Reading]:
        for scorer in self.lenient:
            if scorer != self.marking.name and self.passes(attempt, answer, scorer):
                yield Reading(Way.SCORER, scorer)

    def as_all_items(self, attempt: Attempt, score: float) -> dict[Reading, float]:
        """The score if every item of a list were needed, and whether that meaning is in question.

        It is if this reply would score more, or if it gives the whole list as a list.
        """
        other, gives_all = score, False
        for share, name in self.marking.blend:
            items = listed_items(attempt.expected, name) if name in self.scorers else None
            if not items:
                continue
            with_all = AnswerScorer(name, AnswerKey((), self.labels), "all")(attempt).value or 0
            other += share * (with_all - (self.scorers[name](attempt).value or 0))
            if with_all == 1 and len(items) > 1:
                given = items_for(name, attempt.answer or "", bare_forms(items))
                gives_all |= bare_forms(given) == bare_forms(items) and len(bare_forms(items)) > 1
        other = round(other, 12)
        return {Reading(Way.ALL_ITEMS): other} if other != score or gives_all else {}
