"""The shape of the kit: what is at its root, which way imports run, and what a run loads."""

import ast
import subprocess
import sys

from tests.support import PROMPTS, ROOT, KitTest

WINGS = ["base", "inputs", "calls", "running", "scoring", "analysis", "reports", "cli", "extras"]
FORWARDERS = {"ab_client", "ab_input", "ab_live", "ab_output", "ab_prompts", "ab_runlog"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


class Layout(KitTest):
    def python(self, code, *args):
        command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); {code}"]
        return subprocess.run([*command, *args], capture_output=True, text=True)

    def test_the_root_has_two_scripts_and_six_short_forwarders(self):
        lines = {path.stem: len(path.read_text().splitlines()) for path in ROOT.glob("*.py")}
        self.assertEqual(set(lines), FORWARDERS | {"paired_harness", "prompt_ab"})
        self.assertLess(max(lines[name] for name in FORWARDERS), 20)

    def test_a_wing_imports_only_earlier_wings_and_the_standard_library(self):
        self.assertEqual({path.parent.name for path in ROOT.glob("abkit/*/*.py")}, set(WINGS))
        for path in ROOT.glob("abkit/**/*.py"):
            wing = path.parent.name
            for top, *rest in imports(path):
                self.assertIn(top, {"abkit", *sys.stdlib_module_names}, path)
                if top == "abkit" and wing in WINGS and rest[0] != "extras":
                    self.assertIn(rest[0], WINGS[: WINGS.index(wing) + 1], path)

    def test_a_plain_run_loads_only_what_it_uses(self):
        code = "import paired_harness; paired_harness.main(sys.argv[1:]); print(*sys.modules)"
        out = self.python(code, "run", self.cases(), *PROMPTS, *self.endpoint).stdout
        self.assertIn("Ship it.", out)
        self.assertIn("abkit.running.dispatch", loaded := out.splitlines()[-1])
        unused = (
            "judge|rating|preference|imports|peers|pairing|page|markdown|export|live|tools|sqlite"
        )
        self.assertNotRegex(loaded, rf"abkit[\w.]*\.({unused})\b|sqlite3|tomllib|subprocess")

    def test_an_old_python_is_told_which_it_needs(self):
        for script in ("paired_harness", "prompt_ab", "ab_live"):
            ast.parse((ROOT / f"{script}.py").read_text(), feature_version=(3, 7))
            ran = self.python(f"sys.version_info = (3, 9, 0); import {script}")
            self.assertEqual((ran.returncode, len(ran.stderr.splitlines())), (2, 1))
            self.assertIn("3.11", ran.stderr)
