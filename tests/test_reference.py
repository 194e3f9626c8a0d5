"""The reference and the code name the same JSON keys."""

import json
import re

from abkit.inputs.variants import SETTINGS
from tests.support import ROOT, KitTest

PAGE = (ROOT / "docs/reference.md").read_text("utf-8")
# What stands under these keys has a section of its own, or is named by the user.
ELSEWHERE = {"variants", "rows", "comparisons", "accuracy_comparisons", "settings", "rules"}
ELSEWHERE |= {"failed_examples", "fixed_examples", "broken_examples"}
ELSEWHERE |= {"confusion", "kinds", "label_counts", "near_misses", "expected"}


def documented(heading):
    """Keys stand in backticks. A value has quotes there too, and a flag has dashes."""
    text = re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^#|\Z)", PAGE)[1]
    return set(re.findall(r"`\[?(\w+)\]?`", text))


def keys_in(value, skipped=ELSEWHERE):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, skipped)}
    if not isinstance(value, dict):
        return set()
    return set(value) | keys_in([value[key] for key in value.keys() - skipped], skipped)


def saved_reports():
    for path in (ROOT / "tests/saved").iterdir():
        printed = path.read_text("utf-8").partition("==== json\n")[2].partition("\nexit")[0]
        lines = (line.partition(": ") for line in printed.splitlines())
        yield {key: json.loads(value) for key, _, value in lines}


def all_of(reports, *keys):
    return [item for report in reports for key in keys for item in report.get(key, ())]


class Reference(KitTest):
    def setUp(self):
        super().setUp()
        rarer = "--by kind --goal tokens --min-score 1 --check short=max-words:1"
        self.reports = [*saved_reports(), self.harness(*rarer.split()).json]
        self.server.respond = lambda request: (400, "no", {}) if request.number == 1 else "no"
        self.reports.append(self.harness(prompts=["old {q}"]).json)
        self.runs = self.having("scorer")

    def having(self, key):
        return [report for report in self.reports if key in report]

    def test_a_run(self):
        self.assertEqual(keys_in(self.runs), documented("A run"))

    def test_a_variant(self):
        found = keys_in(all_of(self.runs, "variants"), ELSEWHERE | {"checks", "groups"})
        self.assertEqual(found, documented("A variant"))

    def test_a_comparison(self):
        self.assertEqual(keys_in(all_of(self.runs, "comparisons")), documented("A comparison"))

    def test_an_example(self):
        examples = all_of(all_of(self.runs, "comparisons"), "fixed_examples", "broken_examples")
        replies = [reply for example in examples for reply in example["replies"].values()]
        found = keys_in([examples, replies], {"expected", "replies", "checks"})
        self.assertEqual(found, documented("An example"))

    def test_the_tester(self):
        testers = self.having("rows")
        lacking = set(self.runs[0]) - set(testers[0]) - {"edits"}
        own = [{key: one[key] for key in one.keys() - self.runs[0].keys()} for one in testers]
        found = keys_in([own, all_of(testers, "rows")]) | {"comparisons"}
        self.assertEqual(found | lacking, documented("The tester"))
        compared = keys_in(all_of(testers, "comparisons", "accuracy_comparisons"))
        self.assertLessEqual(compared, documented("A comparison"))

    def test_a_plan(self):
        self.assertEqual(keys_in(self.having("power")), documented("A plan"))

    def test_a_history(self):
        found = keys_in(self.having("runs"), {"comparisons", "gates"})
        self.assertEqual(found, documented("A history"))

    def test_live_traffic(self):
        found = keys_in(self.having("planned_users"), {"settings", "rules"})
        self.assertEqual(found, documented("Live traffic"))

    def test_the_settings(self):
        self.assertEqual({*SETTINGS, "function"}, documented("Settings"))
