"""The five formats. Whatever a model or a user wrote stays text in each."""

import contextlib
import csv
import io
import os
import re
import unittest
from html.parser import HTMLParser
from pathlib import Path

from ab_live import PromptExperiment
from abkit.reports.terminal import width
from tests.support import PROMPTS, KitTest, error, new_is_better

MARKUP = '</td><b title="x">hi\x1b[31m | [a](http://e.test) @all `x`\n# 東京' + "長" * 90


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.attributes, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.attributes += [name for name, _ in attributes]

    def handle_data(self, data):
        self.text += data


class Formats(KitTest):
    def reports(self, form):
        """A report of each kind, with markup in every name, case, reply and error."""
        self.server.respond = lambda r: (
            error(500, MARKUP) if r.number == 5 else MARKUP if r.variant == "old" else "yes"
        )
        rows = [[f"{i} {MARKUP}", f"{i} {MARKUP}", "yes", MARKUP] for i in range(12)]
        cases = self.table([["id", "q", "expected", "kind"], *rows])
        prompts = [self.write("@a&b[c]`.txt", "old {q}" + MARKUP), "new {q}"]
        yield self.harness("--by", "kind", cases=cases, prompts=prompts, form=form).out
        sweep = ("--temperatures", "0,1", "--format", form)
        yield self.cli("prompt_ab", cases, *prompts, *self.endpoint, *sweep).out
        scores = [[i, name, int(name == "b")] for i in range(9) for name in (MARKUP, "b")]
        yield self.report(self.table([["id", "variant", "score"], *scores], "r.csv"), form=form).out
        live = PromptExperiment(MARKUP, {"b": "{x}", MARKUP: "{x}"}, model=str, log="live")
        for user in range(80):
            live.record(live.run("hi", user).request_id, user % 2)
        yield self.cli("ab_live", "live", "--format", form).out

    def test_text_fits_80_columns_and_carries_no_escape(self):
        for out in self.reports("text"):
            self.assertLessEqual(max(map(width, out.splitlines())), 80, out)
            self.assertNotIn("\x1b", out)
            self.assertRegex(out, r"(?m)^  .*\[[=:|]*o|Incomplete|^ +valid ")

    def test_html_shows_markup_literally_and_loads_nothing(self):
        for out in self.reports("html"):
            page = Tags(out)
            self.assertIn('</td><b title="x">hi', page.text)
            self.assertFalse({"title", "src", "href"} & set(page.attributes))
            self.assertIn("<svg", out)

    def test_markdown_makes_no_tag_link_mention_or_cell(self):
        for out in self.reports("markdown"):
            prose = re.sub(r"(?ms)^```text$.*?^```$", "", out)
            prose = re.sub(
                r"(?m)^<details><summary>The full report</summary>$|^</details>$", "", prose
            )
            self.assertNotRegex(prose, r"<\w|</|(?<!\\)[\[`]|@all|http://|\x1b|(?m:^# )")
            for table in re.findall(r"(?m)(?:^\|.*\n)+", prose):
                cells = {len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}
                self.assertEqual(len(cells), 1, table)

    def test_a_report_is_written_in_the_format_of_its_extension(self):
        for name, start in (
            ("r.html", "<!doctype"),
            ("r.MD", "**B is"),
            ("r.json", "{"),
            ("r.csv", "\ufefforder"),
        ):
            self.assertIn("Ship it", self.harness("-o", name, form="text").out)
            self.assertTrue(Path(name).read_text("utf-8").startswith(start), name)
        self.cli("prompt_ab", "-o", "w.json")
        self.assertIn('"rows"', Path("w.json").read_text())
        self.requests.clear()
        for name in ("r.pdf", "no/such.html", "cases.csv"):
            self.assert_refused(self.harness("-o", name), os.path.normpath(name))

    def test_labels_stay_whole_and_cases_without_an_id_go_by_their_row(self):
        label = "balance_not_updated_after_cheque_or_cash_deposit"
        cases = self.table(
            [["q", "expected", "kind"], *([f"case {n}", "yes", label] for n in range(9))]
        )
        out = self.harness("--by", "kind", cases=cases, form="text").out
        self.assertRegex(out, rf"(?m)^  {label} ")
        self.assertIn("[row 2] case 0", out)
        self.assertLessEqual(max(map(len, out.splitlines())), 80)

    def test_markdown_fits_a_comment(self):
        rows = [[i, f"variant {v} " * 20, i * v % 2] for i in range(8) for v in range(40)]
        out = self.report(self.table([["id", "variant", "score"], *rows]), form="markdown").out
        self.assertLess(len(out), 65_536)
        self.assertIn("would not fit", out)

    def test_csv_runs_no_formula_and_reads_back_to_the_same_verdict(self):
        replies = ["=2+3", " @A1", "-0.25", "'=x", "two\nlines é", error(500, "x")]
        self.server.respond = lambda r: replies[r.number] if r.number < 6 else new_is_better(r)
        out = self.harness("--log", "log", "--alpha", 0.01, "--repeats", 2, form="csv").out
        rows = list(csv.DictReader(io.StringIO(out.removeprefix("\ufeff"))))
        outputs = {row["id"]: row["output"] for row in rows}
        guarded = ["'=2+3", "' @A1", "'-0.25", "''=x", "two\nlines é", ""]
        self.assertEqual((out[0], len(rows)), ("\ufeff", 160))
        self.assertEqual([outputs[f"k{i}"] for i in range(6)], guarded)
        self.assertIn("=2+3", [record["text"] for record in self.records("log", "reply")])
        back, original = (
            self.report(self.write("r.csv", out)).comparison,
            self.report("log").comparison,
        )
        for key in ("verdict", "ship", "pairs", "left_out", "low", "high", "p", "guardrails"):
            self.assertEqual(back[key], original[key])
        self.assertEqual(self.report("r.csv", form="csv").out.count("''=x"), 4)

    @unittest.skipUnless(os.name == "posix", "needs a pseudo-terminal")
    def test_colour_and_progress_only_on_a_terminal(self):
        def on_terminal(**environment):
            screen, terminal = os.openpty()
            args = ("run", self.cases(4), *PROMPTS, *self.endpoint, "--rpm", 3000)
            options = {"stdout": terminal, "stderr": terminal, "env": os.environ | environment}
            self.spawn("paired_harness", *args, **options)
            os.close(terminal)
            shown = b""
            with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
                while chunk := file.read(4096):
                    shown += chunk
            return shown.decode()

        shown = on_terminal(TERM="xterm")
        self.assertIn("\x1b[1;33m", shown)
        self.assertRegex(shown, r"\d/8 calls, about .* left")
        self.assertNotIn("\x1b", on_terminal(TERM="xterm", NO_COLOR="1"))

    def test_help_fits_one_screen(self):
        for command in (
            "paired_harness",
            "paired_harness report",
            "paired_harness plan",
            "paired_harness rate",
            "prompt_ab",
            "ab_live",
        ):
            out = self.cli(*command.split(), "--help").out
            self.assertLessEqual(len(out.splitlines()), 30, out)
            out += self.cli(*command.split(), "--help-all").out
            self.assertLessEqual(max(map(len, out.splitlines())), 80, out)
        self.assertNotIn("no-ship", self.cli("prompt_ab", "--help-all").out)

    def test_an_export_with_a_column_that_looks_like_a_formula_reads_back(self):
        cases = self.table([["q", "expected", "@user"], *([f"c {n}", "yes", n] for n in range(9))])
        ran = self.harness("--unit", "@user", "-o", "out.csv", cases=cases)
        self.assertEqual(self.report("out.csv").comparison["low"], ran.comparison["low"])

    def test_odd_cells_of_a_table_of_results(self):
        rows = [["id", "variant", "score", "output", "expected", "input_tokens"]]
        for n in range(20):
            rows += [[n, "a", 0, "x", "[]", "1,234"], [n, "b\x01", 1, "[]", "[]", "1.234"]]
        variants = self.report(self.table(rows)).json["variants"]
        self.assertEqual([v["input_tokens"] for v in variants], [24_680] * 2)
        self.assertIn("b\\x01 is better", self.report("cases.csv", form="text").prose)
