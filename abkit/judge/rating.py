"""Blind ratings by a person: choosing the sample, showing a pair, and keeping the answers."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import TextIO

from abkit.analysis.disagreements import changes_between, draws_from_all
from abkit.analysis.pairing import Contest
from abkit.analysis.preference import RATINGS
from abkit.analysis.stopping import Weighing, weigh
from abkit.cli.command import Command
from abkit.cli.flags import Parser, flags_of
from abkit.console import note, visible, write_safely
from abkit.errors import InputError, Problems, extra
from abkit.inputs.cases import Case
from abkit.inputs.options import Option, check_number, comma_list
from abkit.inputs.rules import CallOptions, Rules
from abkit.inputs.tables import read_rows
from abkit.jsondata import Record, as_json
from abkit.judge.setup import task_columns
from abkit.pipeline.reread import are_logs, reread
from abkit.reports.preference import kit_command
from abkit.reports.report import check_target, replacing
from abkit.running.log import Sample
from abkit.scoring.thinking import calls_as_text, without_thinking
from abkit.text import as_text, count, digest, fold, listing, one_line

CHOICES = {"1": 0, "2": 1, "t": None, "tie": None}


class Pair(Record):
    """The id and the order come from a secret in the log, so neither tells which side is which."""

    id: str
    task: Mapping[str, str]
    replies: tuple[str, str]
    keys: tuple[str, str]  # Of the replies, in the order in which they are shown.
    title: str  # Of its case.


def aligned(one: str, two: str) -> list[tuple[str, str]]:
    """Long replies that are much alike, as runs of words that are the same or not."""
    a, b = (re.findall(r"\w+\s*|\W\s*", text) for text in (one, two))
    is_long = 200 < len(one + two) // 2 < 50_000
    if not is_long or (matcher := SequenceMatcher(None, a, b)).ratio() < 0.5:
        return [(one, two)]
    return [("".join(a[i:j]), "".join(b[k:m])) for _, i, j, k, m in matcher.get_opcodes()]


def pair_text(pair: Pair, number: int, total: int) -> str:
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


def rating_page(pairs: Sequence[Pair], sample: str) -> Iterator[str]:
    markup = extra("pages.markup", "--page")
    escape = markup.escape

    def marked(runs: list[tuple[str, str]], side: int) -> str:
        texts = ((escape(run[side]), run[0] != run[1] and len(runs) > 1) for run in runs)
        return "".join(f"<mark>{text}</mark>" if differs else text for text, differs in texts)

    def body() -> Iterator[str]:
        yield '<noscript><p class="warning">To rate, open this file with scripts on.</p></noscript>'
        yield f'<progress id="progress" max="{len(pairs)}" data-sample="{sample}"></progress>'
        yield '<p class="aside" role="status"><span id="count"></span> <b id="made"></b></p>'
        for pair in pairs:
            runs = aligned(*pair.replies)
            yield f'<article data-item="{pair.id}" hidden><dl>'
            for name, text in pair.task.items():
                yield f'<dt>{escape(name)}</dt><dd><pre dir="auto">\n{escape(text)}</pre></dd>'
            yield '</dl><div class="side">'
            for n in (0, 1):
                yield f'<div><b>Reply {n + 1}</b><pre dir="auto">\n{marked(runs, n)}</pre></div>'
            yield "</div></article>\n"
        yield '<p id="done" class="verdict good" hidden>That was the last. Download the ratings, '
        yield 'and send the file to whoever gave you this page.</p><div class="choices">'
        yield from (f'<button data-choice="{n}">{n} is better</button>' for n in (1, 2))
        yield '<button data-choice="t">Tie</button><button id="undo">Undo</button>'
        yield '<button id="download">Download</button>'
        yield '<div class="aside">Keys: 1, 2, T for a tie, U to undo.</div></div>'

    title = "Which reply is better?"
    yield from markup.document(title, body(), markup.asset(__package__, "rate.js"))


def chosen(pair: Pair, choice: str) -> str | None:
    return None if (side := CHOICES[choice]) is None else pair.keys[side]


def choices_in(path: str) -> list[tuple[int, str, str]]:
    """The line, the item and the choice of each rating in a page's download."""
    choices, bad, fix = [], Problems(), "use the page's download"
    for place, number, fields in read_rows(path, ["item", "choice"], None, bad, fix):
        row = Case("", fields, place, number)
        name, choice = (fold(as_text(row.need(key, fix))) for key in ("item", "choice"))
        if choice in CHOICES:
            choices.append((number, name, choice))
        elif choice:
            bad.add(f"{row.place}: the choice {choice!r:.20} is not 1, 2 or t; correct it")
    bad.raise_any()
    return choices


class Ratings:
    def __init__(self, weighing: Weighing, sees: list[str] | None) -> None:
        self.card, log, spec = weighing.card, weighing.card.store, weighing.card.spec
        self.log, self.differing = log, not draws_from_all(log)
        if not (contests := [c for c in weighing.contests if c.stopped != "dropped"]):
            raise InputError("there is no pair to rate; it takes two prompts")
        for column in sees or []:
            spec.cases[0].need(column, "name some of them with --judge-sees")
        self.columns = sees or spec.scoring.sees or task_columns(spec)
        self.salt = log.samples[0].salt if log.samples else os.urandom(10).hex()
        self.size = max((s.size for s in log.samples if s.plan == spec.plan), default=0)
        self.order = [list(self.pairs(contest)) for contest in contests]

    def sample(self, size: int | None) -> list[Pair]:
        """So many pairs of each comparison."""
        items = [self.item(*pair) for pairs in self.order for pair in pairs[:size]]
        return sorted(items, key=lambda item: item.id) if len(self.order) > 1 else items

    def pairs(self, contest: Contest) -> Iterator[tuple[int, Sequence[str]]]:
        """The positions and keys of the pairs to rate, in their random order."""
        spec, names = self.card.spec, contest.names
        changes = changes_between(self.card, *names)
        if self.differing:
            return ((d.position, d.keys) for d in changes.differences)
        firsts = sorted(changes.pairs, key=lambda n: digest([spec.seed, "rate", spec.cases[n].id]))
        return ((n, [spec.keys[name][n][0] for name in names]) for n in firsts)

    def item(self, n: int, keys: Sequence[str]) -> Pair:
        a, b = sorted(keys, key=lambda key: digest([self.salt, key]))
        case, replies = self.card.cases[n], [self.log.reply(a), self.log.reply(b)]
        if any(reply.kind == "scored" for reply in replies):
            raise InputError("these results have scores and no replies, so nothing can be rated")
        task = {column: as_text(case.get(column)) for column in self.columns}
        if rubric := self.card.marking.rubric:
            task["Rubric"] = rubric
        one, two = (f"{without_thinking(r.text)}\n{calls_as_text(r)}".strip() for r in replies)
        return Pair("r" + digest([self.salt, a, b]), task, (one, two), (a, b), case.title)

    def waiting(self, size: int) -> list[Pair]:
        return [item for item in self.sample(size) if frozenset(item.keys) not in self.log.ratings]

    def fix_sample(self, wanted: int | None) -> list[Pair]:
        """The number is fixed before anyone rates. Once those are done, more can be asked for."""
        more = RATINGS * (not self.waiting(self.size))
        if (size := wanted or self.size + more) > self.size:
            self.size = size
            sample = Sample(self.card.spec.plan, size, self.salt, self.differing)
            self.log.append({"type": "sample", **as_json(sample)})
        for item in self.waiting(self.size):
            if item.replies[0] == item.replies[1]:
                self.keep(item, "t")
        return self.waiting(self.size)

    def keep(self, item: Pair, choice: str) -> None:
        self.log.append({"type": "rating", "pair": list(item.keys), "better": chosen(item, choice)})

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

    def read_download(self, path: str) -> None:
        """Nothing is kept unless the whole file is sound."""
        items, choices = {item.id: item for item in self.sample(None)}, choices_in(path)
        known = [(line, items[name], choice) for line, name, choice in choices if name in items]
        if choices and not known:
            raise InputError(f"{path} holds ratings of another run; use the log that made its page")
        before, conflicts = len(self.log.ratings), []
        for line, item, choice in known:
            if (pair := frozenset(item.keys)) not in self.log.ratings:
                self.keep(item, choice)
            elif self.log.ratings[pair] != chosen(item, choice):
                conflicts.append(f"line {line} ({item.title})")
        added = len(self.log.ratings) - before
        note(f"Kept {count(added, 'rating')} from {path}.")
        if again := len(known) - added - len(conflicts):
            note(f"{again:,} had been rated the same way before, and count once.")
        if conflicts:
            times = count(len(conflicts), "conflict")
            note(f"{times} with an earlier rating, which stands: {listing(conflicts)}.")
        if stale := len(choices) - len(known):
            note(f"Left out {count(stale, 'rating')} of replies that this run no longer has.")

    def progress(self) -> str:
        total, left = len(self.sample(size := self.size or RATINGS)), len(self.waiting(size))
        command = kit_command("rate" if left else "report", str(self.log.path))
        step = "To go on" if left else "For the verdict"
        if left and len(self.log.ratings) > total - left:
            step = f"The others lie outside this run's sample, and count later. {step}"
        return f"\n{total - left} of {total} rated. {step}: {command}\n"


RATE = """Rate pairs whose replies differ, blind. `report` then gives people's verdict.

  python paired_harness.py rate runs/LOG.jsonl
  python paired_harness.py rate runs/LOG.jsonl --page rate.html
  python paired_harness.py rate runs/LOG.jsonl --from ratings.csv

Each rating is saved at once, so you can quit and come back."""
RATING = {
    "page": Option("FILE.html", "write a page on which someone else can rate"),
    "from": Option("FILE.csv", "read that page's download"),
    "limit": Option("N", "how many pairs to rate in all (30)", 1),
    "judge_sees": Option("A,B", "the columns to show (those that the judge sees)"),
}


def rate_command(command: Command) -> None:
    pairs = flags_of(Rules, CallOptions, only="baseline unit encoding")
    groups = {"rating": RATING, "the pairs": pairs}
    files, options = command.parse(parser := Parser("rate LOG [flags]", RATE, groups), skip=1)
    page, download, size, sees = (options.pop(name, None) for name in RATING)
    if not files or (page and download) or (len(files) > 1 and are_logs(list(map(Path, files)))):
        parser.error("rate takes one log or table, and at most one of --page and --from")
    check_number("--limit", size, 1)
    if page:
        check_target(page, (".html", ".htm"), files)
    with reread(files, options, rating=True) as run:
        ratings = Ratings(weigh(run), sees and comma_list(sees))
        if page:
            return ratings.write_page(size, page)
        ratings.read_download(download) if download else ratings.ask(size, command.stdout)
        write_safely(ratings.progress(), command.stdout)
