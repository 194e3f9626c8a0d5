import tempfile
import unittest

from tests.browser import BROWSER, browser
from tests.support import KitTest
from tests.test_live import experiment, traffic

SHOWN = "[...document.querySelectorAll('article')].filter(a => a.offsetHeight)"


@unittest.skipUnless(BROWSER, "needs chromium on PATH, or its name in CHROMIUM")
class InABrowser(KitTest):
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
            ("paired_harness", "--by", "topic"),
            ("prompt_ab", "--temperatures", "0,0.7,1.2"),
            ("prompt_ab", "--reword", 8),
            ("ab_live", "log"),
        ):
            self.write("page.html", self.cli(*command, "--format", "html").out)
            for width, scheme, paper in ((1200, "light", "255"), (360, "dark", "19")):
                self.page.open("page.html", width, scheme)
                facts = self.page.evaluate("""[
                    document.documentElement.scrollWidth <= innerWidth,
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
