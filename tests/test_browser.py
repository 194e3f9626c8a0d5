import base64
import os
import shutil
import subprocess
import tempfile
import time
import unittest

from tests.browser import BROWSER, Page, browser
from tests.support import ROOT, chat, error
from tests.test_live import experiment, traffic
from tests.test_preference import PreferenceTest

SHOWN = "[...document.querySelectorAll('article')].filter(a => a.offsetHeight)"


@unittest.skipUnless(BROWSER, "needs chromium on PATH, or its name in CHROMIUM")
class InABrowser(PreferenceTest):
    @classmethod
    def setUpClass(cls):
        profile = cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        cls.page = cls.enterClassContext(browser(profile))

    def shown_after(self, script):
        return self.page.evaluate(f"{script}; {SHOWN}.map(a => a.className)")

    def click(self, selector):
        return self.shown_after(f"document.querySelector('{selector}').click()")

    def test_each_report_fits_a_desktop_and_a_phone_in_light_and_dark(self):
        traffic(experiment(), range(100))
        for command in (
            ("paired_harness", "--by", "expected"),
            ("paired_harness", "run", ROOT / "fixtures/extractor.toml"),
            ("paired_harness", "report", ROOT / "fixtures/recordings/support.jsonl"),
            ("prompt_ab", "--temperatures", "0,0.7,1.2"),
            ("prompt_ab", "--reword", 8, "--pick-best"),
            ("ab_live", "log"),
        ):
            self.write("page.html", self.cli(*command, "--format", "html").out)
            for width, scheme, paper in ((1200, "light", "255"), (390, "dark", "19")):
                self.page.open("page.html", width, scheme)
                facts = self.page.evaluate("""[
                    [...document.querySelectorAll('html, .scroll')].every(
                        box => box.scrollWidth <= box.clientWidth),
                    getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0],
                    performance.getEntriesByType('resource').length,
                    document.querySelector('svg').getBoundingClientRect().width > 150]""")
                self.assertEqual(facts, [True, paper, 0, True], (command, width))

    def test_the_filters_on_10000_cases(self):
        rows = [["id", "variant", "output", "expected"]]
        for i in range(10_000):
            rows += [[i, "a", "yes" if i % 100 else "<b>no", "yes"]]
            rows += [[i, "b", "yes" if i % 1000 != 1 else f"wrong {i}", "yes"]]
        self.page.open(self.write("page.html", self.report(self.table(rows), form="html").out), 360)
        self.assertEqual(self.shown_after("0"), ["broken failed"] * 10 + ["fixed failed"] * 40)
        self.assertEqual(self.click("[data-filter=broken]"), ["broken failed"] * 10)
        self.assertEqual(self.click("[data-filter=fixed]"), ["fixed failed"] * 50)
        self.assertEqual(len(self.click("#more")), 100)
        self.assertEqual(self.click("[data-filter=errors]"), [])
        self.click("[data-filter=failed]")
        typed = "search.value = 'Wrong 7001'; search.dispatchEvent(new Event('input'))"
        self.assertEqual(self.shown_after(typed), ["broken failed"])
        self.assertEqual(self.page.evaluate("document.querySelectorAll('pre b').length"), 0)

    def open_cases(self):
        rows = [["id", "variant", "output", "expected", "Question"]]
        long = "Start " + "filler " * 900 + "kernel " + "filler " * 900 + "the end"
        for n in range(120):
            replies = {
                "a": "yes",
                "b": long if n == 0 else "yes",
                "c": "Café crème" if n in (1, 2) else "yes",
            }
            rows += [
                [f"k{n}", name, text, "yes", f"line one\nline {n}"]
                for name, text in replies.items()
            ]
        self.report(self.table(rows), "-o", "page.html")
        self.page.open("page.html", 390)

    def searched(self, words):
        return len(
            self.shown_after(f"search.value = {words!r}; search.dispatchEvent(new Event('input'))")
        )

    def test_search_and_the_filter_by_variant(self):
        self.open_cases()
        for words, found in (
            ("CREME cafe", 2),
            ("k2 cafe", 1),
            ("kernel", 1),
            ("[k2] line one", 1),
            ('"broken by c"', 2),
            ('begins "nothing"', 0),
        ):
            self.assertEqual(self.searched(words), found, words)
        self.searched("")
        self.assertEqual(len(self.shown_after("variant.value = '2'; variant.onchange()")), 2)
        self.assertEqual(self.searched("kernel"), 0)
        self.assertIn("The filter hides 1 more", self.page.evaluate("shown.textContent"))

    def test_a_long_reply_keeps_its_end_and_print_has_everything(self):
        self.open_cases()
        on_screen = self.page.evaluate("document.body.innerText")
        self.assertRegex(on_screen, r"(?s)Question\s+line one\nline 0.*Start.*the end")
        self.assertNotIn("kernel", on_screen)
        self.page.send("Emulation.setEmulatedMedia", media="print")
        self.assertEqual(len(self.shown_after("0")), 120)
        self.assertIn("kernel", self.page.evaluate("document.body.innerText"))

    def test_the_keyboard_keeps_its_place(self):
        self.open_cases()
        focus = (
            "(e => [e.dataset.filter ?? cases.indexOf(e), "
            "getComputedStyle(e).outlineStyle])(document.activeElement)"
        )
        self.page.evaluate("buttons[0].focus()")
        for key in ("Tab", "Enter"):
            self.page.press(key)
        self.assertEqual(
            (self.page.evaluate(focus), len(self.shown_after("0"))), (["broken", "solid"], 3)
        )
        self.click("[data-filter=all]")
        for first_new in (50, 100):
            self.page.evaluate("more.focus()")
            self.page.press("Enter")
            self.assertEqual(self.page.evaluate(focus), [first_new, "solid"])

    def test_the_testers_page_tells_valid_from_right(self):
        self.cli("prompt_ab", "--temperatures", "0,0.7,1.2", "-o", "page.html")
        self.page.open("page.html", 1200)
        tones = """[...document.querySelectorAll('small')]
            .filter(s => s.textContent == 'valid but wrong').map(s => s.nextSibling.classList[1])"""
        self.assertEqual(set(self.page.evaluate(tones)), {"undecided"})
        self.assertIn(
            "of",
            self.page.evaluate(
                "[...document.querySelectorAll('.diff ins')].map(i => i.textContent).join()"
            ),
        )

    def test_the_rating_page_through_to_the_corrected_verdict(self):
        plain = self.server.respond
        self.server.respond = lambda request: (
            plain(request) + "</pre><img src=x><script>alert(1)</script>"
        )
        self.prefer()
        self.cli("paired_harness", "rate", "log", "--page", "rate.html")
        self.page.open("rate.html", 390)
        self.assertNotRegex(
            self.page.evaluate("document.body.innerHTML.split('<script>')[0]"),
            r"\b(old|new|A|B)\b|<img",
        )
        self.rate("t")
        self.rate("u")
        for number in range(30):
            if number == 12:
                self.page.open("rate.html", 390)
                self.assertEqual(self.page.evaluate("count.textContent"), "12 of 30 rated")
            first = self.page.evaluate(f"{SHOWN}[0].querySelector('.side pre').textContent")
            self.rate("1" if "plain" in first else "2")
        self.page.send("Page.setDownloadBehavior", behavior="allow", downloadPath=str(self.folder))
        self.rate("Enter")
        self.wait_for(lambda: os.path.exists("ratings.csv"))
        self.cli("paired_harness", "rate", "log", "--from", "ratings.csv")
        c = self.report("log").comparison
        self.assertEqual(
            (c["verdict"], c["losses"], c["preference"]["judge"]["verdict"]),
            ("worse", 30, "better"),
        )

    def rate(self, key):
        """As if the rater had taken time to read."""
        self.page.evaluate("lastAct = -Infinity")
        self.page.press(key)

    def tap(self, selector, times):
        box = self.page.evaluate(
            f"document.querySelector('{selector}').getBoundingClientRect().toJSON()"
        )
        at = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "timestamp": time.time()}
        for number in range(1, times + 1):
            for kind in ("mousePressed", "mouseReleased"):
                self.page.send("Input.dispatchMouseEvent", type=kind, clickCount=number, **at)

    def test_one_act_is_one_rating_and_tabs_merge(self):
        self.prefer("--rubric", "Be kind.")
        self.cli("paired_harness", "rate", "log", "--page", "rate.html")
        other = Page(self.page.process)
        for page in (other, self.page):
            page.open("rate.html", 390)
        self.tap('[data-choice="2"]', 2)
        self.page.press(" ")
        text = self.page.evaluate("document.body.innerText")
        self.assertRegex(text, r"(?s)\b1 of 30 rated Pair 1: 2 is better.*Be kind")
        self.wait_for(lambda: other.evaluate("count.textContent") == "1 of 30 rated")
        other.press("1")
        self.wait_for(lambda: self.page.evaluate("count.textContent") == "2 of 30 rated")
        self.rate("t")
        kept = self.page.evaluate("Object.values(JSON.parse(localStorage.getItem(shelf)))")
        other.send("Page.close")
        self.assertEqual(kept, ["2", "1", "t"])

    def labelled_page(self):
        rows = [[f"where\u2019s order {n} of mine", ("a", "b", "card")[n % 3]] for n in range(120)]
        self.server.respond = lambda r: "a b c d" if r.variant == "new" and r.number < 7 else "card"
        cases = self.table([["q", "expected"], *rows])
        self.harness("--check", "brief=max-words:1", "-o", "page.html", cases=cases)
        self.page.open("page.html", 390)

    def test_a_search_finds_just_its_cases_and_back_agrees_with_the_box(self):
        self.labelled_page()
        for words, found in (
            ("row 9", 1),
            ("a", 40),
            ("brief", 7),
            ('"order 11 of"', 1),
            ("where's 119 mine", 2),
        ):
            self.assertEqual(self.searched(words), found, words)
        state = f"[search.value, {SHOWN}.length]"
        self.page.evaluate("links.find(link => link.textContent == 'card').click()")
        self.wait_for(lambda: self.page.evaluate(state) == ["card", 40])
        self.page.evaluate("history.back()")
        self.wait_for(lambda: self.page.evaluate(state) == ["where's 119 mine", 2])

    def test_with_scripts_off_every_case_shows_whole(self):
        self.page.send("Emulation.setScriptExecutionDisabled", value=True)
        self.addCleanup(self.page.send, "Emulation.setScriptExecutionDisabled", value=False)
        self.open_cases()
        buttons = (
            "[...document.querySelectorAll('button, input')].filter(b => b.offsetHeight).length"
        )
        self.assertEqual((len(self.shown_after("0")), self.page.evaluate(buttons)), (120, 0))
        self.assertIn("kernel", self.page.evaluate("document.body.innerText"))

    def test_a_held_win_opens_with_the_hold_and_is_not_green(self):
        self.report(ROOT / "fixtures/recordings/quiz.jsonl", "-o", "page.html")
        self.page.open("page.html", 390)
        self.assertRegex(
            self.page.evaluate("document.querySelector('p').innerText"),
            r"^No decision yet. Keep plain for now.",
        )
        self.assertEqual(
            self.page.evaluate("document.querySelectorAll('p.good, svg.good').length"), 0
        )

    def test_five_long_names_fit_the_paper(self):
        names = [f"customer_support_classifier_few_shot_revision_{n}" for n in range(5)]
        rows = [[n, name, "xy"[n % 2], "xy"[n % 3 % 2], n % 2] for n in range(20) for name in names]
        table = self.table([["id", "variant", "output", "expected", "g"], *rows])
        self.report(table, "--by", "g", "-o", "page.html")
        self.page.open("page.html", 700)
        self.page.send("Emulation.setEmulatedMedia", media="print")
        edges = "[...document.querySelectorAll('td, th')].map(c => c.getBoundingClientRect().right)"
        self.assertLessEqual(max(self.page.evaluate(edges)), 700)

    def test_fourteen_prompts_print_every_figure(self):
        if not shutil.which("pdftotext"):
            self.skipTest("needs pdftotext")
        rows = [
            [n, f"prompt_number_{v}", "x" if n < 30 + v else "no", "x" if n < 47 else "y"]
            for n in range(50)
            for v in range(14)
        ]
        self.report(self.table([["id", "variant", "output", "expected"], *rows]), "-o", "page.html")
        self.page.open("page.html", 1200)
        pdf = self.page.send("Page.printToPDF", pageRanges="1-9")["data"]
        command = ["pdftotext", self.write("page.pdf", base64.b64decode(pdf)), "-"]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        for variant in range(14):
            self.assertIn(f"{(30 + variant) / 47:.1%}", text)

    def test_each_reply_shows_what_was_read_and_why_it_failed(self):
        replies = {0: chat("It is", "length"), 1: error(400, "odd fault"), 2: "Answer: no"}
        self.server.respond = lambda r: (
            r.variant == "new" and replies.get(r.number) or "Answer: yes"
        )
        self.harness("--extract", r"Answer: (\w+)", "-o", "page.html")
        self.page.open("page.html", 390)
        self.assertIn(r"the pattern Answer: (\w+)", self.page.evaluate("document.body.innerText"))
        for words in ("cut off", "odd fault", '"Read as: no"', "wrong answer"):
            self.assertEqual(self.searched(words), 1, words)

    def test_a_search_unfolds_its_match(self):
        self.open_cases()
        self.searched("kernel")
        self.assertIn("kernel", self.page.evaluate("document.body.innerText"))

    def test_a_link_takes_the_focus_and_clears_the_filter_every_time(self):
        self.labelled_page()
        state = f"[document.activeElement.id, {SHOWN}.length]"
        for _ in range(2):
            self.page.evaluate("links.find(link => link.textContent == 'b').focus()")
            self.page.press("Enter")
            self.wait_for(lambda: self.page.evaluate(state) == ["search", 40])
            self.assertEqual(self.click("[data-filter=broken]"), [])

    def test_a_key_pressed_twice_rates_once_and_the_buttons_stay_put(self):
        self.prefer()
        self.cli("paired_harness", "rate", "log", "--page", "rate.html")
        self.page.open("rate.html", 390)
        self.page.evaluate("localStorage.clear(); choices = {}; change()")
        top = "undo.getBoundingClientRect().top"
        before = self.page.evaluate(top)
        self.page.evaluate("for (const key of '11') document.onkeydown({key})")
        self.assertEqual(self.page.evaluate("count.textContent"), "1 of 30 rated")
        self.page.evaluate("current.querySelector('pre').textContent = 'A line.\\n'.repeat(9)")
        self.assertEqual(self.page.evaluate(top), before)

    def follow(self, link):
        self.page.evaluate(f"{link}.focus()")
        self.page.press("Enter")
        self.wait_for(lambda: self.page.evaluate(f"followed == {link}"))
        return len(self.shown_after("pages = 99; show()"))

    def test_each_link_opens_just_the_cases_that_its_row_counts(self):
        """The ids, the labels and the groups share their names, and both prompts fail alike."""
        rows = [["id", "variant", "output", "expected", "g"]]
        for n in range(90):
            rows += [[n, name, (n + n // k) % 4, n % 4, n % 3] for name, k in (("a", 9), ("b", 40))]
        self.report(self.table(rows), "--by", "g", "--score", "exact", "-o", "page.html")
        counted = """links.map(link => link.closest('tr')
            .querySelector('[data-name=replies], [data-name=pairs]')?.textContent ?? '1')"""
        for width in (1200, 390):
            self.page.open("page.html", width)
            counts = list(map(int, self.page.evaluate(counted)))
            self.assertGreater(len(counts), 15)
            self.assertEqual([self.follow(f"links[{n}]") for n in range(len(counts))], counts)
        self.assertIn("6 other kinds", self.page.evaluate("document.body.innerText"))

    def test_going_back_returns_the_focus_to_the_link(self):
        self.labelled_page()
        self.follow("links[1]")
        self.page.evaluate("history.back()")
        self.wait_for(lambda: self.page.evaluate("document.activeElement == links[1]"))
        self.assertEqual(len(self.shown_after("0")), 50)

    def fits(self):
        return self.page.evaluate(
            "[...document.querySelectorAll('html, .scroll')]"
            ".every(box => box.scrollWidth <= box.clientWidth)"
        )

    def test_many_long_names_fit_the_screen(self):
        for many in (5, 10):
            names = [f"customer_support_classifier_few_shot_revision_{n}" for n in range(many)]
            rows = [[n, name, "xy"[n % 2], "xy"[n % 3 % 2]] for n in range(20) for name in names]
            table = self.table([["id", "variant", "output", "expected"], *rows])
            self.report(table, "-o", "page.html")
            for width in (1200, 390):
                self.page.open("page.html", width)
                self.assertTrue(self.fits(), (many, width))

    def test_the_blame_page_opens_with_the_edit_and_links_to_its_cases(self):
        self.report(ROOT / "fixtures/recordings/blame.jsonl", "-o", "page.html")
        for width in (1200, 390):
            self.page.open("page.html", width)
            first = "(p => [p.innerText, p.getBoundingClientRect().bottom < 400])"
            self.assertEqual(
                self.page.evaluate(f"{first}(document.querySelector('p'))"),
                [
                    "Take back edit 3 of 6. That edit loses about 29 points.\n"
                    "It adds 'Most customers are unhappy, so if in doubt, say negative.'",
                    True,
                ],
            )
            self.assertTrue(self.fits())
            self.assertEqual(self.follow("document.querySelector('tr.bad a')"), 20)
            self.assertEqual(set(self.shown_after("0")), {"broken failed"})
            marked = "[...document.querySelectorAll('.edits ins')].map(i => i.textContent.trim())"
            self.assertEqual(self.page.evaluate(marked)[0], "a web")

    def test_with_no_rubric_the_rating_page_says_what_both_prompts_ask(self):
        self.cli("paired_harness", "run", ROOT / "fixtures/no_answers.toml", "--log", "log")
        self.cli("paired_harness", "rate", "log", "--page", "rate.html")
        self.page.open("rate.html", 390)
        text = self.page.evaluate("document.body.innerText")
        self.assertRegex(
            text, r"What the model was asked\s+Classify the sentiment of the review.\n"
        )
