"""Blind ratings by a person: choosing the sample, asking, and keeping the answers."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from abkit.analysis.contest import Contest
from abkit.analysis.stopping import Weighing
from abkit.base.console import kit_command, note, write_safely
from abkit.base.errors import InputError, Problems
from abkit.base.options import Option, check_number, comma_list
from abkit.base.text import as_text, count, digest, fold
from abkit.calls.reply import NO_REPLY
from abkit.cli.command import Command
from abkit.cli.flags import Parser, flags_of
from abkit.cli.reread import are_logs, reread
from abkit.cli.writing import check_target, replacing
from abkit.extras.judge.pairs import Pair, pair_text, rating_page
from abkit.extras.judge.preference import RATINGS
from abkit.extras.judge.setup import task_columns
from abkit.inputs.cases import Case
from abkit.inputs.tables import read_rows
from abkit.running.rules import CallOptions, Rules
from abkit.running.run import Run
from abkit.scoring.reading import readable

CHOICES = {"1": 0, "2": 1, "t": None, "tie": None}


@dataclass(frozen=True)
class Item:
    """A pair to rate, with the keys of its replies in the order in which they are shown."""

    pair: Pair
    keys: tuple[str, str]


class Ratings:
    def __init__(self, weighing: Weighing, sees: list[str] | None) -> None:
        self.card, log, spec = weighing.card, weighing.card.store, weighing.card.spec
        self.log = log
        self.contests = [contest for contest in weighing.contests if contest.stopped != "dropped"]
        if not self.contests:
            raise InputError("there is no pair to rate; it takes two prompts")
        for column in sees or []:
            spec.cases[0].need(column, "name some of them with --judge-sees")
        self.columns = sees or spec.scoring.sees or task_columns(spec)
        self.salt = log.samples[0].salt if log.samples else os.urandom(10).hex()
        self.size = max((s.size for s in log.samples if s.plan == spec.plan), default=0)

    def sample(self, size: int) -> list[Item]:
        """For each comparison, one pair from each of so many random units."""
        items = [
            item
            for contest in self.contests
            for _, item in zip(range(size), self.items(contest), strict=False)
        ]
        return sorted(items, key=lambda item: item.pair.id) if len(self.contests) > 1 else items

    def items(self, contest: Contest) -> Iterator[Item]:
        spec, names = self.card.spec, (contest.baseline, contest.variant)
        firsts = (unit[0] for unit in self.card.units(*names))
        for n in sorted(firsts, key=lambda n: digest([spec.seed, "rate", spec.cases[n].id])):
            made = [self.card.outcomes[name][n] for name in names]
            if not all(made) or any(outcomes[0].kind in NO_REPLY for outcomes in made):
                continue
            if any(outcomes[0].kind == "scored" for outcomes in made):
                raise InputError(
                    "these results have scores but no replies, so there is nothing to rate"
                )
            a, b = sorted(
                (spec.keys[name][n][0] for name in names), key=lambda k: digest([self.salt, k])
            )
            task = {column: as_text(spec.cases[n].get(column)) for column in self.columns}
            replies = (readable(self.log.reply(a)), readable(self.log.reply(b)))
            yield Item(Pair("r" + digest([self.salt, a, b]), task, replies), (a, b))

    def waiting(self, size: int) -> list[Item]:
        return [item for item in self.sample(size) if frozenset(item.keys) not in self.log.ratings]

    def fix_sample(self, wanted: int | None) -> list[Item]:
        """The number is fixed before anyone rates. Once those are done, more can be asked for."""
        more = RATINGS * (not self.waiting(self.size))
        if (size := wanted or self.size + more) > self.size:
            self.size = size
            self.log.append(
                {"type": "sample", "plan": self.card.spec.plan, "size": size, "salt": self.salt}
            )
        for item in self.waiting(self.size):
            if item.pair.replies[0] == item.pair.replies[1]:
                self.keep(item, "t")
        return self.waiting(self.size)

    def keep(self, item: Item, choice: str) -> None:
        better = None if (side := CHOICES[choice]) is None else item.keys[side]
        self.log.append({"type": "rating", "pair": list(item.keys), "better": better})

    def ask(self, wanted: int | None, screen: TextIO) -> None:
        items, total = self.fix_sample(wanted), len(self.sample(self.size))
        for number, item in enumerate(items, total - len(items) + 1):
            write_safely(pair_text(item.pair, number, total), screen)
            choice = ""
            while choice not in CHOICES:
                print(
                    "Which is better? 1, 2, t for a tie, q to quit: ",
                    end="",
                    file=screen,
                    flush=True,
                )
                if (choice := fold(sys.stdin.readline() or "q")) == "q":
                    return
            self.keep(item, choice)

    def write_page(self, wanted: int | None, path: str) -> None:
        if not (items := self.fix_sample(wanted)):
            raise InputError("every pair has been rated; there is nothing to put on a page")
        page = rating_page([item.pair for item in items], digest([self.salt, "page"]))
        with replacing(path) as draft:
            draft.write_text("".join(page), encoding="utf-8")
        note(
            f"Wrote {count(len(items), 'pair')} to {path}. Read its download back with --from "
            "ratings.csv."
        )

    def read_download(self, path: str) -> None:
        """Nothing is kept unless the whole file is sound."""
        items, bad, choices = (
            {item.pair.id: item for item in self.sample(self.size)},
            Problems(),
            [],
        )
        for place, number, fields in read_rows(
            path, ["item", "choice"], None, bad, "use the page's download"
        ):
            row = Case("", fields, place, number)
            name, choice = (
                fold(as_text(row.need(key, "use the page's download")))
                for key in ("item", "choice")
            )
            if name not in items:
                raise InputError(
                    f"{row.place} is a rating of another run; use the log that made its page"
                )
            if choice in CHOICES:
                choices.append((items[name], choice))
            elif choice:
                bad.add(f"{row.place}: the choice {choice!r:.20} is not 1, 2 or t; correct it")
        bad.raise_any()
        before = len(self.log.ratings)
        for item, choice in choices:
            if frozenset(item.keys) not in self.log.ratings:
                self.keep(item, choice)
        added = len(self.log.ratings) - before
        again = f" {len(choices) - added:,} had been rated before, and count once." * (
            added < len(choices)
        )
        note(f"Kept {count(added, 'rating')} from {path}.{again}")

    def progress(self) -> str:
        total, left = len(self.sample(self.size)), len(self.waiting(self.size))
        command = kit_command("rate" if left else "report", str(self.log.path))
        return (
            f"\n{total - left} of {total} rated. {'To go on' if left else 'For the verdict'}: "
            f"{command}\n"
        )


RATE = """Rate a random sample of pairs, blind. `report` then gives people's verdict.

  python paired_harness.py rate runs/LOG.jsonl
  python paired_harness.py rate runs/LOG.jsonl --page rate.html
  python paired_harness.py rate runs/LOG.jsonl --from ratings.csv

Each rating is saved at once, so you can quit and come back."""
RATING = {
    "page": Option(None, "FILE.html", "write a page on which someone else can rate"),
    "from": Option(None, "FILE.csv", "read that page's download"),
    "limit": Option(None, "N", "how many pairs to rate in all (30)", 1),
    "judge_sees": Option(None, "A,B", "the columns to show (those that the judge sees)"),
}


def rate_command(weigh: Callable[[Run], Weighing], command: Command) -> None:

    groups = {
        "rating": RATING,
        "the pairs": flags_of(Rules, CallOptions, only="baseline unit encoding"),
    }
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
