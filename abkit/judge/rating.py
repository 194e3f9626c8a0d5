"""Put pairs of replies to a person, blind, in a terminal or on a page, and keep the answers."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TextIO

from abkit.analysis.preference import RATINGS, disagreements_of, rating_order
from abkit.console import kit_command, note, visible, write_safely
from abkit.errors import InputError, Problems
from abkit.holds.decision import Result
from abkit.inputs.cases import Case
from abkit.inputs.experiment import Names
from abkit.inputs.tables import read_rows
from abkit.inputs.templates import SLOT, conversation, transcript
from abkit.inputs.variants import Variant
from abkit.judge.asking import task_columns
from abkit.models.reply import Kind
from abkit.reports.page import asset, document, escape, runs_of
from abkit.reports.report import replacing
from abkit.running.log import RunLog
from abkit.running.store import Sample
from abkit.scoring.find import calls_as_text, without_thinking
from abkit.text import as_text, count, digest, fold, listing, one_line

CHOICES = {"1": 0, "2": 1, "t": None, "tie": None}


@dataclass(frozen=True)
class BlindPair:
    """The id and the order come from a secret in the log, so neither tells which side is which."""

    id: str
    task: Mapping[str, str]
    replies: tuple[str, str]
    keys: tuple[str, str]  # Of the replies, in the order in which they are shown.
    title: str  # Of its case.

    def chosen(self, choice: str) -> str | None:
        """Return the key of the better reply, or None for a tie."""
        side = CHOICES[choice]
        return None if side is None else self.keys[side]


def instructions_of(variants: list[Variant]) -> str:
    """Return the sentences that all the prompts share, since the others could give a side away.

    If they share none, a rater is shown all of them, with nothing to say whose they are.
    """
    prompts = []
    for variant in variants:
        template = transcript(conversation(variant.template)) or variant.template
        sentences = re.split(r"\n|(?<=[.!?]) ", f"{variant.system or ''}\n{template}")
        prompts.append([one for one in sentences if len(SLOT.sub("", one).split()) > 1])
    shared = [one for one in prompts[0] if all(one in prompt for prompt in prompts)]
    return " ".join(shared) or "\nor: ".join(sorted(" ".join(one) for one in prompts if one))


def aligned(one: str, two: str) -> list[tuple[str, str]]:
    """Split long replies that are much alike into runs of words that are the same or not."""
    first, second = (re.findall(r"\w+\s*|\W\s*", text) for text in (one, two))
    is_long = 200 < len(one + two) // 2 < 50_000
    if not is_long or SequenceMatcher(None, first, second).ratio() < 0.5:
        return [(one, two)]
    return [("".join(old), "".join(new)) for _, old, new in runs_of(first, second)]


def pair_text(pair: BlindPair, number: int, total: int) -> str:
    parts, runs = list(pair.task.items()), aligned(*pair.replies)
    places = [
        f"{runs[n - 1][0][-30:] if n else ''}[1: {one[:200]}] [2: {two[:200]}]"
        for n, (one, two) in enumerate(runs)
        if one != two
    ]
    if len(runs) > 1:
        more = [f"and {len(places) - 8} more"] if len(places) > 8 else []
        parts.append(("Where they differ", "\n".join([*map(one_line, places[:8]), *more])))
    parts += [("Reply 1", pair.replies[0]), ("Reply 2", pair.replies[1])]
    # The bar keeps a reply from passing itself off as one of our headings.
    quoted = (f"{name}:\n  | " + text.replace("\n", "\n  | ") for name, text in parts)
    return visible("\n\n".join([f"\n=== Pair {number} of {total} ===", *quoted])) + "\n\n"


def rating_page(pairs: Sequence[BlindPair], sample: str) -> Iterator[str]:
    """Build the page for rating. The browser keeps the choices under the name `sample`."""
    script = asset("abkit.judge", "rate.js")
    return document("Which reply is better?", page_body(pairs, sample), script)


def page_body(pairs: Sequence[BlindPair], sample: str) -> Iterator[str]:
    yield '<noscript><p class="warning">To rate, open this file with scripts on.</p></noscript>'
    yield f'<progress id="progress" max="{len(pairs)}" data-sample="{sample}"></progress>'
    yield '<p class="aside" role="status"><span id="count"></span> <b id="made"></b></p>'
    for pair in pairs:
        yield from pair_html(pair)
    yield '<p id="done" class="verdict good" hidden>That was the last. Download the ratings, '
    yield 'and send the file to whoever gave you this page.</p><div class="choices">'
    for number in (1, 2):
        yield f'<button data-choice="{number}">{number} is better</button>'
    yield '<button data-choice="t">Tie</button><button id="undo">Undo</button>'
    yield '<button id="download">Download</button>'
    yield '<div class="aside">Keys: 1, 2, T for a tie, U to undo.</div></div>'


def pair_html(pair: BlindPair) -> Iterator[str]:
    runs = aligned(*pair.replies)
    yield f'<article data-item="{pair.id}" hidden><dl>'
    for name, text in pair.task.items():
        yield f'<dt>{escape(name)}</dt><dd><pre dir="auto">\n{escape(text)}</pre></dd>'
    yield '</dl><div class="side">'
    for side in (0, 1):
        yield f'<div><b>Reply {side + 1}</b><pre dir="auto">\n{marked(runs, side)}</pre></div>'
    yield "</div></article>\n"


def marked(runs: list[tuple[str, str]], side: int) -> str:
    parts = []
    for run in runs:
        differs = run[0] != run[1] and len(runs) > 1
        parts.append(f"<mark>{escape(run[side])}</mark>" if differs else escape(run[side]))
    return "".join(parts)


@dataclass(frozen=True)
class Choice:
    """One line of a page's download."""

    line: int
    item: str
    choice: str


def choices_in(path: str) -> list[Choice]:
    choices, problems, fix = [], Problems(), "use the page's download"
    for place, number, fields in read_rows(path, ["item", "choice"], None, problems, fix):
        row = Case("", fields, place, number)
        item, choice = (fold(as_text(row.need(key, fix))) for key in ("item", "choice"))
        if choice in CHOICES:
            choices.append(Choice(number, item, choice))
        elif choice:
            problems.add(f"{row.place}: the choice {choice!r:.20} is not 1, 2 or t; correct it")
    problems.raise_any()
    return choices


class Rater:
    """Puts a run's pairs to a person, and keeps each answer in the log."""

    def __init__(self, result: Result, log: RunLog, sees: list[str] | None) -> None:
        self.table, self.log, experiment = result.table, log, result.experiment
        self.better, samples = log.ratings.better, log.ratings.samples
        self.differing = not log.ratings.are_of_all_cases
        compared = [d.claim.names for d in result.decisions if d.claim.pairing.stopped != "dropped"]
        if not compared:
            raise InputError("there is no pair to rate; it takes two prompts")
        for column in sees or []:
            experiment.cases[0].need(column, "name some of them with --judge-sees")
        self.columns = sees or experiment.marking.judging.sees or task_columns(experiment)
        self.salt = samples[0].salt if samples else os.urandom(10).hex()
        self.size = max((one.size for one in samples if one.plan == experiment.plan), default=0)
        self.order = [self.pairs_of(names) for names in compared]

    def pairs_of(self, names: Names) -> list[tuple[int, Sequence[str]]]:
        """Return the positions and keys of the pairs to rate, in their random order."""
        found, keys = disagreements_of(self.table, names), self.table.experiment.keys
        if self.differing:
            return [(pair.position, pair.keys) for pair in found.differing]
        firsts = sorted(found.pairs, key=lambda position: rating_order(self.table, position))
        return [(n, [keys[name][n][0] for name in names]) for n in firsts]

    def sample(self, size: int | None) -> list[BlindPair]:
        """Return so many pairs of each comparison."""
        items = [self.blinded(*pair) for pairs in self.order for pair in pairs[:size]]
        return sorted(items, key=lambda item: item.id) if len(self.order) > 1 else items

    def blinded(self, position: int, keys: Sequence[str]) -> BlindPair:
        a, b = sorted(keys, key=lambda key: digest([self.salt, key]))
        case, replies = self.table.cases[position], [self.log.reply(a), self.log.reply(b)]
        if any(reply.kind == Kind.SCORED for reply in replies):
            raise InputError("these results have scores and no replies, so nothing can be rated")
        task = {column: as_text(case.get(column)) for column in self.columns}
        if rubric := self.table.marking.judging.rubric:
            task["Rubric"] = rubric
        elif asked := instructions_of(self.table.experiment.variants):
            task = {"What the model was asked": asked} | task
        one, two = (f"{without_thinking(r.text)}\n{calls_as_text(r)}".strip() for r in replies)
        return BlindPair("r" + digest([self.salt, a, b]), task, (one, two), (a, b), case.title)

    def waiting(self, size: int) -> list[BlindPair]:
        return [item for item in self.sample(size) if frozenset(item.keys) not in self.better]

    def fix_sample(self, wanted: int | None) -> list[BlindPair]:
        """Fix the number of pairs before anyone rates. Once those are done, more can be added."""
        size = wanted or self.size + (0 if self.waiting(self.size) else RATINGS)
        if size > self.size:
            self.size = size
            self.log.keep_sample(
                Sample(self.table.experiment.plan, size, self.salt, self.differing)
            )
        for item in self.waiting(self.size):
            if item.replies[0] == item.replies[1]:
                self.keep(item, "t")
        return self.waiting(self.size)

    def keep(self, item: BlindPair, choice: str) -> None:
        self.log.keep_rating(list(item.keys), item.chosen(choice))

    def ask(self, wanted: int | None, screen: TextIO) -> None:
        items, total = self.fix_sample(wanted), len(self.sample(self.size))
        for number, item in enumerate(items, total - len(items) + 1):
            write_safely(pair_text(item, number, total), screen)
            choice = ""
            while choice not in CHOICES:
                screen.write("Which is better? 1, 2, t for a tie, q to quit: ")
                screen.flush()
                if (choice := fold(sys.stdin.readline() or "q")) == "q":
                    return
            self.keep(item, choice)

    def write_page(self, wanted: int | None, path: str) -> None:
        if not (items := self.fix_sample(wanted)):
            raise InputError("every pair that differs has been rated; a page would be empty")
        page = rating_page(items, digest([self.salt, "page"]))
        with replacing(path) as draft:
            draft.write_text("".join(page), encoding="utf-8")
        step = "Read its download back with --from ratings.csv."
        note(f"Wrote {count(len(items), 'pair')} to {path}. {step}")

    def read_download(self, path: str, corrects: bool) -> None:
        """Read a page's download. Nothing is kept unless the whole file is sound."""
        items, choices = {item.id: item for item in self.sample(None)}, choices_in(path)
        known = [one for one in choices if one.item in items]
        if choices and not known:
            raise InputError(f"{path} holds ratings of another run; use the log that made its page")
        before, conflicts = len(self.better), []
        for one in known:
            item = items[one.item]
            if frozenset(item.keys) not in self.better:
                self.keep(item, one.choice)
            elif self.better[frozenset(item.keys)] != item.chosen(one.choice):
                conflicts.append(f"line {one.line} ({item.title})")
                if corrects:
                    self.keep(item, one.choice)
        added = len(self.better) - before
        note(f"Kept {count(added, 'rating')} from {path}.")
        if again := len(known) - added - len(conflicts):
            note(f"{again:,} had been rated the same way before, and count once.")
        if conflicts and corrects:
            note(f"Corrected {count(len(conflicts), 'rating')}: {listing(conflicts)}.")
        elif conflicts:
            times, fix = count(len(conflicts), "conflict"), "To take the new ones, add --correct."
            note(f"{times} with an earlier rating, which stands: {listing(conflicts)}. {fix}")
        if stale := len(choices) - len(known):
            note(f"Left out {count(stale, 'rating')} of replies that this run no longer has.")

    def progress(self) -> str:
        total, left = len(self.sample(size := self.size or RATINGS)), len(self.waiting(size))
        command = kit_command("rate" if left else "report", str(self.log.path))
        step = "To go on" if left else "For the verdict"
        if left and len(self.better) > total - left:
            step = f"The others lie outside this run's sample, and count later. {step}"
        return f"\n{total - left} of {total} rated. {step}: {command}\n"
