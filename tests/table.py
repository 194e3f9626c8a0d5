"""A score table from replies that a test writes down, with no server, file or thread."""

from abkit.inputs.cases import Case
from abkit.inputs.experiment import Experiment, Past
from abkit.inputs.options import Marking, Rules
from abkit.inputs.variants import Variant
from abkit.models.reply import Kind, Reply
from abkit.pipeline.load import Job
from abkit.running.dispatch import Run
from abkit.running.store import InMemory
from paired_harness import weigh

RIGHT, WRONG = object(), object()  # A reply that is the case's answer, and one that is not.
CUT = Reply("It is", Kind.CUT_OFF)
ERROR = Reply(kind=Kind.ERROR, error="down")
BOTH_RIGHT, BOTH_WRONG = (RIGHT, RIGHT), (WRONG, WRONG)
FIXED, BROKEN = (WRONG, RIGHT), (RIGHT, WRONG)


def reply_for(said, case):
    if isinstance(said, Reply):
        return said
    answer = case.get("expected")
    return Reply({RIGHT: answer, WRONG: f"x{case.id}x"}.get(said, said))


def result(pairs, fields=None, past=None, marking=None, **rules):
    """Each pair is old's and new's reply to one case. `fields` gives a case's, by its number."""
    cases, keys, replies = [], {"old": [], "new": []}, {}
    for number, pair in enumerate(pairs):
        own = {"q": f"question {number}", "expected": f"answer{number}"}
        cases.append(Case(f"k{number}", own | (fields(number) if fields else {})))
        for name, said in zip(keys, pair, strict=True):
            keys[name].append([f"{name}{number}"])
            replies[f"{name}{number}"] = reply_for(said, cases[-1])
    experiment = Experiment(
        variants=[Variant("old", "old {q}"), Variant("new", "new {q}")],
        cases=cases,
        rules=Rules(**rules),
        marking=marking or Marking([(1.0, "exact")], chosen=True),
        keys=keys,
        past=past or Past(),
    )
    store = InMemory(replies)
    return weigh(Run(experiment, store), Job(experiment).scorer(store))


def decision(pairs, **settings):
    return result(pairs, **settings).decisions[0]


def holds(pairs, **settings):
    return [hold.name for hold in decision(pairs, **settings).holds]
