"""The packages import one way, and what the scripts compute is what decides."""

import ast
import subprocess
import sys
import unittest
from unittest import mock

from tests.support import ROOT, KitTest

HELPERS = {"", "errors", "text", "redact", "stats", "jsondata", "console"}
FEATURES = {"tester", "judge", "importers", "history", "live", "blame", "plan"}
LAYERS = [
    HELPERS,
    {"inputs"},
    {"models"},
    {"running"},
    {"scoring"},
    {"analysis"},
    {"holds"},
    {"reports"},
    FEATURES,
    {"pipeline"},
    {"cli"},
]
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in (ROOT / "abkit").rglob("*.py")}


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = set(map(module_of, SOURCES))


def imports_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in MODULES else node.module


def package_of(module):
    return "".join(module.split(".")[1:2])


def layer_of(module):
    return next(number for number, layer in enumerate(LAYERS) if package_of(module) in layer)


class Imports(unittest.TestCase):
    def test_each_package_imports_only_from_those_before_it(self):
        for path, tree in SOURCES.items():
            ours = module_of(path)
            for theirs in MODULES.intersection(imports_in(tree)):
                with self.subTest(ours, imports=theirs):
                    self.assertLessEqual(layer_of(theirs), layer_of(ours))
                    if package_of(theirs) in FEATURES and package_of(ours) in FEATURES:
                        self.assertEqual(package_of(theirs), package_of(ours))

    def test_no_module_lies_on_a_cycle(self):
        left = {module_of(path): MODULES & set(imports_in(tree)) for path, tree in SOURCES.items()}
        while leaves := [name for name, needs in left.items() if needs.isdisjoint(left)]:
            for name in leaves:
                del left[name]
        self.assertEqual(left, {})

    def test_nothing_is_imported_by_string(self):
        for path, tree in SOURCES.items():
            with self.subTest(module_of(path)):
                calls = [ast.unparse(n.func) for n in ast.walk(tree) if isinstance(n, ast.Call)]
                self.assertNotRegex(" ".join(calls), r"import_module\b|__import__")

    def test_the_analysis_touches_no_file_thread_or_report(self):
        plain = {"collections", "dataclasses", "enum", "functools", "itertools", "math"}
        plain |= {"random", "re", "statistics", "abkit"}
        barred = ("abkit.running.log", "abkit.running.dispatch", "abkit.reports")
        for path, tree in SOURCES.items():
            if package_of(module_of(path)) in ("analysis", "holds"):
                with self.subTest(module_of(path)):
                    names = [name for name in imports_in(tree) if name != "os.path"]
                    self.assertLessEqual({name.split(".")[0] for name in names}, plain)
                    self.assertEqual([name for name in names if name.startswith(barred)], [])
                    self.assertNotRegex(path.read_text("utf-8"), r"\b(open|print)\(")

    def test_an_old_python_gets_one_line(self):
        code = "import sys; sys.version_info = (3, 9); import abkit"
        ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
        self.assertEqual(ran.returncode, 2)
        self.assertIn("needs Python 3.11", ran.stderr)


class TheScriptDecides(KitTest):
    def test_another_interval_gives_another_verdict(self):
        self.assertTrue(self.harness().comparison["ship"])
        with mock.patch("paired_harness.paired_interval", return_value=(-0.9, 0.9)):
            found = self.harness().comparison
        self.assertEqual((found["verdict"], found["ship"]), ("inconclusive", False))

    def test_so_it_does_in_the_tester(self):
        command = (self.cases(), "old {q}", "new {q}", "--labels", "yes", *self.endpoint)
        with mock.patch("paired_harness.paired_interval", return_value=(-0.9, -0.8)):
            ran = self.cli("prompt_ab", *command, "--format", "json")
        self.assertEqual(ran.comparison["verdict"], "worse")
