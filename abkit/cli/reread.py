"""Results that exist already, opened to be weighed again: a log, several, or another tool's."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from abkit.base.errors import InputError, extra
from abkit.base.options import own
from abkit.base.records import Json, dig
from abkit.base.text import digest
from abkit.cli.command import Command
from abkit.cli.flags import HARNESS_FLAGS, REPORT_FLAGS, Options, Parser, read_options
from abkit.cli.setup import priced
from abkit.inputs.cases import check_cases
from abkit.inputs.variants import checked_settings
from abkit.reports.result import Result
from abkit.running import earlier, logfile
from abkit.running.log import RunLog
from abkit.running.prepare import rule_checks
from abkit.running.rules import Rules
from abkit.running.run import Run
from abkit.running.spec import RunSpec
from abkit.scoring.marking import JudgeOptions, answer_checks, marking_for, with_labels
from abkit.scoring.parts import LABEL


def are_logs(paths: Sequence[Path]) -> bool:
    kinds = [logfile.log_kind(path) for path in paths]
    if "live" in kinds:
        raise InputError(
            f"{paths[kinds.index('live')]} holds a live experiment; report on it with ab_live.py"
        )
    for path, kind in zip(paths, kinds, strict=True) if "run" in kinds else ():
        if kind is None or not path.exists():
            raise InputError(
                f"{path} is not a run log, and the other files are; report on it alone"
            )
    return "run" in kinds


def open_results(paths: Sequence[Path], pair: bool, given: Json) -> Run:
    run: Run
    if not are_logs(paths):
        run = extra("imports.results", f"{paths[0]} is no run log, and so")(paths, given)
    elif pair:
        run = extra("imports.paired", "--pair")(paths)
    elif "log" in given:
        raise InputError("a judge's replies are kept in the log that they judge; drop --log")
    else:
        run = Run((log := RunLog(paths[0], write=False)).spec(), log)
        past = earlier.earlier_runs([log], run.spec)
        run.tried = sorted(set().union(*(earlier.tries_in(*both, run.spec) for both in past)))
        if given.get("seed", run.spec.seed) != run.spec.seed:
            raise InputError("a log keeps the order in which it ran; --seed shuffles tables only")
    return run


def respecified(spec: RunSpec, options: Options, log: RunLog) -> RunSpec:
    """The results' own settings, bar their gates, hold unless an option replaces them."""
    rules = replace(replace(spec.rules, fail_if=None, min_score=None), **own(Rules, options.given))
    settings = checked_settings(options.settings)
    shared = {key: settings[key] for key in ("price", "json_key") if key in settings}
    repriced = priced([replace(v, price=None) for v in spec.variants], options.prices)
    variants = [replace(v, **shared) for v in spec.variants]
    variants = [
        replace(v, price=new.price or v.price) for v, new in zip(variants, repriced, strict=True)
    ]
    spec = replace(spec, variants=variants).under(rules)
    marking = marking_for(options.scoring, spec.scoring)
    other_answers = options.scoring.expected or shared.get("json_key")
    if not marking.labels or other_answers or spec.scoring.name == LABEL:
        marking = with_labels(marking, spec.cases, spec.variants)
    checks = answer_checks(marking, spec.variants, dig((log.lenders or [log])[-1].headers, 0))
    check_cases(spec.cases, [*checks, *rule_checks(rules)])
    return replace(spec, scoring=marking)


@contextmanager
def reread(files: Sequence[str | Path], given: Json, rating: bool = False) -> Iterator[Run]:
    paths, pair = list(map(Path, files)), bool(given.pop("pair", False))
    given = read_options(given, HARNESS_FLAGS | {"deciding": REPORT_FLAGS["deciding"]}).given
    found = open_results(paths, pair, given)  # It takes a score that the files have themselves.
    options, log = read_options(given, HARNESS_FLAGS), found.store
    # Opinions on another tool's results are kept in a log of their own.
    name = f"{paths[0].stem[:40]}-{digest(list(map(os.path.abspath, paths)))[:6]}.jsonl"
    kept = Path(options.calls.log or log.path or Path("runs", name))
    opinions = log.samples or log.ratings or log.judgings or (not log.path and kept.exists())
    with ExitStack() as stack:
        spec = None if rating or opinions else respecified(found.spec, options, log)
        if spec and not spec.scoring.has_opinions and options.opinions == JudgeOptions():
            run = Run(spec, log)
        else:
            reopened = extra("judge.reopened", "a judged or rated run")
            run = stack.enter_context(reopened(found, options, kept, rating))
        # Ratings decide, unless the user has just asked for some other score.
        run.tried, run.use_ratings = found.tried, options.scoring.score is None
        yield run


ABOUT_REPORT = """Weigh results again. Nothing is called, unless you name a judge.

  python paired_harness.py report runs/LOG.jsonl -o report.html
  python paired_harness.py report results.json      from another tool
  python paired_harness.py report runs/*.jsonl      one dated line a run
  python paired_harness.py report runs/*.jsonl --pair

It reads logs, the files or folders of promptfoo, Inspect and
lm-evaluation-harness, and tables of id, variant, and either score or output and
expected. A log's own settings, bar its gates, hold unless a flag replaces them."""


def report_command(report: Callable[..., Result], command: Command) -> Result:
    common = "output baseline score check pair"
    parser = Parser("report FILE... [flags]", ABOUT_REPORT, REPORT_FLAGS, common)
    files, options = command.parse(parser, skip=1, patterns=True)
    if not files:
        parser.error("report takes a run log or another tool's results")
    if len(files) == 1 or options.get("pair") or not are_logs(list(map(Path, files))):
        return report(files, **options)
    history: Result = extra("imports.history", "a report on several logs")(files, report, options)
    return history
