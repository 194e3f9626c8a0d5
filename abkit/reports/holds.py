"""Each hold in words."""

import math

from abkit.analysis.holds.hold import (
    MISSING,
    Cause,
    FairCases,
    FairChance,
    Hold,
    RightScore,
    TooOften,
    WorthIt,
)
from abkit.inputs.experiment import Names
from abkit.reports.phrases import kit_command
from abkit.scoring.score import Reading, Way
from abkit.scoring.table import ScoreTable
from abkit.stats import is_known
from abkit.text import count, listing, one_line

RESTS_ON: dict[Cause, tuple[str, str]] = {
    FairCases.LEAK: ("where one prompt is shown the answer", "take that field out"),
    FairChance.CUT_PROMPT: ("whose prompt the server cut short", "raise the server's context size"),
    FairChance.CUT_REPLY: ("with a reply that was cut off", "raise --max-tokens"),
    FairChance.EMPTY: ("with an empty reply", "check the server and run again"),
    RightScore.MISSED: ("with an answer that the pattern missed", "widen --extract"),
    FairChance.STOCK_TEXT: ("with stock text for a reply", "if it is an outage, run again"),
    FairChance.SERVED: ("that two models answered", "run both afresh on one model"),
    FairCases.PICKED: ("picked for the baseline's failure", "run all the cases"),
    FairCases.COPY: ("that repeat a case", "remove the copies"),
    FairCases.EXAMPLE: ("whose case is in a prompt", "take those cases out"),
    RightScore.ECHO: ("passed by repeating the prompt", "score more strictly"),
    RightScore.HEDGE: ("passed with several answers", "score more strictly"),
    RightScore.PADDING: ("with fields that the answer lacks", "add --check all=json"),
}
RARER = "add cases with the rarer answers, or score more strictly"


def sentence(hold: Hold, table: ScoreTable, names: Names) -> str:
    """With the way to accept it."""
    if hold.name == MISSING:
        return f"{reason(hold, table, names)}: scores are {MISSING}"
    return f"{reason(hold, table, names)}, or --accept {hold.name}"


def reason(hold: Hold, table: ScoreTable, names: Names) -> str:
    """It ends with what to do."""
    if hold.carried:
        return hold.carried.reason
    if hold.cause in RESTS_ON:
        return rests_on(hold, table)
    if hold.reading:
        return form(hold, hold.reading)
    if isinstance(hold.cause, WorthIt):
        return worth(hold, table)
    if isinstance(hold.cause, TooOften):
        return too_often(hold, table, names)
    return score(hold, table, names)


def rests_on(hold: Hold, table: ScoreTable) -> str:
    assert hold.sample
    says, fix = RESTS_ON[hold.cause]
    case, text = hold.sample.case, hold.sample.text
    if hold.cause is FairCases.COPY:
        text = f"(the same as {text})"
    if hold.cause is FairChance.CUT_PROMPT:
        text += (
            f", at {table.columns[text][table.cases.index(case)][0].spent.input_tokens:,} tokens"
        )
    shown = f"[{case.title}] {one_line(text, 40)}".strip()
    many = count(hold.count, "case" if hold.variant else "pair")
    return f"it rests on {many} {says}, such as {shown}: {fix}"


def as_flag(reading: Reading) -> str:
    """What the user would do to get this reading."""
    if reading.way is Way.WHOLE_REPLY:
        return "the whole reply, where nothing could be extracted"
    choice = f"'{reading.choice}'" if reading.way is Way.EXTRACT else reading.choice
    return f"{reading.way.value} {choice}".strip()


def form(hold: Hold, reading: Reading) -> str:
    assert hold.otherwise and hold.sample
    shown = f"[{hold.sample.case.title}] {one_line(hold.sample.text, 50)!r}"
    result = f"it is {hold.otherwise.verdict} ({hold.otherwise.estimate * 100:+.1f} points)"
    some = f"{hold.count:,} of {hold.variant}'s"
    if hold.cause is RightScore.LIST:
        fact = (
            f"{some} replies give several items, such as {shown}; if every item is needed, {result}"
        )
        return (
            f"what a list of answers means decides it. {fact}: use --lists all if it is, "
            "and else --lists any"
        )
    if hold.cause is RightScore.NEAR_MISS:
        fact = f"{some} fail with every word of the answer in them, such as {shown}"
        fix = "read a few, then use --score answer or --extract, or else --score exact"
        return f"the form of the replies may decide it. {fact}: {fix}"
    fix = f"use {as_flag(reading)} if they should, and else --score exact"
    return (
        f"the form of the replies decides it. {some} fail only by form, such as {shown}; "
        f"if those pass, {result}: {fix}"
    )


def too_often(hold: Hold, table: ScoreTable, names: Names) -> str:
    if hold.cause is TooOften.DEV:
        return "these are the cases that it was tuned on: confirm it with --split test"
    way = "" if table.rules.split else " (tune with --split dev to keep --split test fresh)"
    fact = f"this is try {hold.count} against {names[0]} on these cases"
    return f"{fact}, and so many tries need p < {hold.against:.2g}: confirm it on fresh cases{way}"


def too_small(hold: Hold) -> str:
    """Also for live traffic."""
    below = f"below the {hold.against * 100:g} points asked for"
    if hold.cause is WorthIt.MAY_BE_SMALL:
        return f"failed calls could put the gain {below}"
    if round(hold.figure * 100, 1) >= round(hold.against * 100, 9):
        below += f", at {hold.figure * 100:.3f}"
    return f"the gain is {below}: lower --ship-at"


def worth(hold: Hold, table: ScoreTable) -> str:
    match hold.cause:
        case WorthIt.SMALL | WorthIt.MAY_BE_SMALL:
            return too_small(hold)
        case WorthIt.CHECK:
            others = listing(hold.subjects[1:], 5)
            text = (
                f"the check {hold.subjects[0]} is worse ({hold.figure:.0%}, "
                f"down from {hold.against:.0%})"
            )
            text += f", like {others}" if others else ""
            if hold.sample:
                cause = "came in a code fence" if "```" in hold.sample.text else "could not be read"
                text += f", as {count(hold.count, 'reply')} {cause}"
            return f"{text}: mend that first"
        case WorthIt.CHECK_MAY_FALL:
            return f"{listing(hold.subjects)} could be worse, so finish the run"
        case WorthIt.GROUP:
            return f"it is worse where {table.rules.by} is {listing(hold.subjects, 5)}: mend that"
        case WorthIt.SAVING_UNKNOWN:
            fix = (
                "give --price MODEL=IN,OUT"
                if hold.subjects[0] == "cost"
                else "choose another --goal"
            )
            return f"the {hold.subjects[0]} of the replies is unknown: {fix}"
        case WorthIt.SAVING_UNPRICED:
            return "whether it saves depends on what cached tokens cost: give --price IN,OUT,CACHED"
        case WorthIt.TIMED_APART:
            return f"{count(hold.count, 'pair')} were timed in two different runs: run both afresh"
    if not is_known(hold.figure):
        fix = {"cost": "give --price", "latency": "time both in one run"}.get(hold.name, "drop it")
        return f"{hold.name} has a limit but is unknown: {fix}"
    rise = "from zero" if hold.figure == math.inf else f"by {hold.figure:+.0%}"
    return (
        f"{hold.name} changed {rise}, over the limit of {hold.against * 100:+g}%: raise the limit"
    )


def rating_command(table: ScoreTable) -> str:
    """The command by which a person rates these pairs."""
    rules = table.rules
    words = ["rate", str(table.store.path or "FILE")]
    if rules.baseline:
        words += ["--baseline", rules.baseline]
    if rules.singly or (rules.unit and not rules.unit_was_found):
        words += ["--unit", rules.unit or "none"]
    is_unlogged = table.experiment.past.recorded and not table.store.path
    return kit_command(*words) + (" (run with --log FILE first)" if is_unlogged else "")


def score(hold: Hold, table: ScoreTable, names: Names) -> str:
    match hold.cause:
        case RightScore.ALL_ZERO:
            return "every reply scored 0: check the scorer and the expected answers"
        case RightScore.NO_RIVAL:
            return "a preference takes two prompts: add another"
        case RightScore.CHANCE:
            assert hold.sample
            shown = f"[{hold.sample.case.title}] {one_line(hold.sample.text, 40)}"
            luck = f"{hold.figure:.0%} ({names[0]}: {hold.against:.0%})"
            proof = (
                f"on {count(hold.count, 'pair')} they score {luck} against other cases' answers too"
            )
            return f"its replies depend too little on the case, for {proof}, as at {shown}: {RARER}"
        case RightScore.GUESSING:
            return (
                "it may be guessing: "
                f"its replies score {hold.figure:.0%} against other cases' answers too: {RARER}"
            )
        case RightScore.BOTH_CONSTANT | FairChance.BOTH_EMPTY:
            fact = (
                f"both say {one_line(hold.subjects[0], 40)!r} in {hold.count:,} of "
                f"{count(hold.total, 'pair')}"
            )
            return f"{fact}: check the server and the prompts, or add other kinds of case"
        case RightScore.NO_SKILL:
            fix = "check the scorer, and use cases that it can do"
            if hold.otherwise and hold.otherwise.verdict == "better":
                fix = "to ship for the gain, drop --goal"
            return (
                f"{names[0]} itself is only {hold.figure * 100:.1f} points above chance, "
                f"so a loss could not show: {fix}"
            )
        case RightScore.JUDGE_ONLY:
            return (
                "people often disagree with a judge: "
                f"rate {hold.count} pairs with {rating_command(table)}"
            )
        case RightScore.JUDGE_CONSTANT:
            return "the judge said the same of every reply: use another judge"
        case RightScore.JUDGE_BY_ORDER:
            fault = (
                f"the order of the replies changed the judge's verdict in {hold.figure:.0%} of "
                "pairs"
            )
            return f"{fault}, so it goes by position: use another judge, or rate them yourself"
        case RightScore.JUDGE_OVERRULED:
            return "people overrule the judge: drop the floor"
        case RightScore.RATINGS_AGAINST:
            return (
                "the ratings so far are against it: "
                f"rate {hold.count} more with {rating_command(table)}"
            )
    marking, key = table.marking, table.experiment.variant(hold.variant).json_key
    steps = [f"--extract '{marking.extract}'"] if marking.extract else []
    steps += [f"--json-key {key}"] if key else []
    fix = f"check {' and '.join(steps) or f'--score {marking.name}'} against a reply"
    if hold.cause is RightScore.ONLY_TOOL_CALLS:
        fix = "they are tool calls, so use --score tools"
    elif hold.cause is not RightScore.UNREAD:
        fix = f"they are {hold.subjects[0].replace('_', ' ')}, so check --max-tokens and the model"
    which = f"{hold.count} of {hold.total} replies" if hold.count < hold.total else "any reply"
    return f"nothing could be extracted from {which} of {hold.variant}: {fix}"
