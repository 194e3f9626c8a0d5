"""The shape of the kit: what is at its root, which way imports run, and what a run loads."""

import ast
import graphlib
import subprocess
import sys

from tests.support import PROMPTS, ROOT, KitTest

WINGS = ["base", "inputs", "calls", "running", "scoring", "analysis", "reports", "cli"]
EXTRAS = sorted(path.stem for path in (ROOT / "abkit/extras").iterdir() if path.name[0] != "_")
SOURCES = [*ROOT.glob("*.py"), *ROOT.glob("abkit/**/*.py")]
FORWARDERS = {"ab_client", "ab_input", "ab_live", "ab_output", "ab_prompts", "ab_runlog"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def extra_of(path):
    """None for a file of the core."""
    parts = path.relative_to(ROOT).with_suffix("").parts
    return parts[2] if parts[1:2] == ("extras",) and parts[2] != "__init__" else None


class Layout(KitTest):
    def python(self, code, *args):
        command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); {code}"]
        return subprocess.run([*command, *args], capture_output=True, text=True)

    def test_the_root_has_two_scripts_and_the_public_modules(self):
        names = {path.stem for path in ROOT.glob("*.py")}
        self.assertEqual(names, FORWARDERS | {"paired_harness", "prompt_ab"})

    def test_imports_run_one_way_and_reach_no_other_extra(self):
        self.assertEqual([path.name for path in ROOT.glob("abkit/*.py")], ["__init__.py"])
        folders = {path.parent.name for path in ROOT.glob("abkit/*/*.py")}
        self.assertEqual(folders, {*WINGS, "extras"})
        for path in SOURCES:
            wing, own = path.parent.name, "live" if path.stem == "ab_live" else extra_of(path)
            allowed = WINGS[: WINGS.index(wing) + 1] if wing in WINGS else WINGS
            for top, *rest in imports(path):
                self.assertIn(top, {"abkit", *sys.stdlib_module_names}, path)
                if top == "abkit" and rest[:2] != ["extras", own]:
                    self.assertIn(rest[0], [] if wing == "abkit" else allowed, path)

    def test_no_import_circle_and_no_twin_names(self):
        names = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in SOURCES}
        graph = {
            name: {".".join(i[:n]) for i in imports(path) for n in (-1, None)} & names.keys()
            for name, path in names.items()
        }
        graphlib.TopologicalSorter(graph).prepare()
        core = [p.stem.rstrip("s") for p in SOURCES if not extra_of(p) and p.stem != "__init__"]
        self.assertEqual(sorted(core), sorted(set(core)))

    def test_few_files_of_the_core_name_the_judge(self):
        core = (path for path in SOURCES if not extra_of(path))
        naming = [path.name for path in core if "judg" in path.read_text("utf-8").lower()]
        self.assertLessEqual(len(naming), 12, naming)

    def test_a_plain_run_loads_only_what_it_uses(self):
        code = "import paired_harness; paired_harness.main(sys.argv[1:]); print(*sys.modules)"
        out = self.python(code, "run", self.cases(), *PROMPTS, *self.endpoint).stdout
        self.assertIn("Ship it.", out)
        self.assertIn("abkit.running.dispatch", loaded := out.splitlines()[-1])
        self.assertNotRegex(loaded, "abkit.extras|sqlite3|tomllib|subprocess")

    def test_an_old_python_is_told_which_it_needs(self):
        for script in ("paired_harness", "prompt_ab", "ab_live"):
            ast.parse((ROOT / f"{script}.py").read_text(), feature_version=(3, 7))
            ran = self.python(
                f"sys.version_info, sys.version = (3, 10), '3.10.13 (x)'; import {script}"
            )
            self.assertEqual((ran.returncode, len(ran.stderr.splitlines())), (2, 1))
            self.assertIn("3.11 or later; this is 3.10.13", ran.stderr)
