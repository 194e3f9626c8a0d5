"""Did both prompts get a fair chance to answer?"""

import re
from collections import Counter

from abkit.holds.hold import Answer, Claim, Holds, Marked, Suspect, hold_with_recount
from abkit.inputs.experiment import Names
from abkit.inputs.templates import text_length
from abkit.inputs.variants import messages_for
from abkit.models.reply import PROMPT_FAULTS, Kind
from abkit.scoring.compare import AnswerKey, AnswerKind, kind_of, read_reply
from abkit.scoring.expected import answers_of
from abkit.scoring.find import find_answers, readable
from abkit.scoring.scorers import Attempt, Score, leaf_names
from abkit.scoring.table import ScoreTable
from abkit.scoring.vocabulary import OUTAGE_WORDS
from abkit.scoring.words import bare, labels_given, words_of
from abkit.stats import mean
from abkit.text import as_text

OFTEN_CUT = 0.1  # Of the pairs.
SMALLEST_CONTEXT = 256  # Tokens.
MOST_CHARACTERS = 10  # For one token. Ordinary text has about four.
FEWEST_ALIKE = 5  # Requests with the very same count of tokens.
WIDEST_CHANCE = 200  # Characters by which requests of equal count can differ by chance.
SEVERAL = 3  # Cases that get one text, before it counts as stock text.
LONGEST_NOTICE = 400  # Characters.
REQUEST_ID = re.compile(
    r"(?=[\w-]*\d)(?=[\w-]*[a-z])[\w-]{5,}(?<!\d(?:st|nd|rd|th))|\d\d:\d\d:\d\d"
)


def cut_off(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where a failed reply was cut off, or its request was over the context."""

    def is_cut(score: Score) -> bool:
        return score.kind in (Kind.CUT_OFF, Kind.TOO_LONG) and score.value != 1

    for position, attempt in table.replies_where(is_cut, names, positions):
        yield position, readable(attempt.reply)


def empty(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases with an empty reply, and those where both prompts were turned away."""
    for position in positions:
        scores = [score for name in names for score in table.columns[name][position]]
        kinds = {score.kind for score in scores}
        if kinds <= {Kind.REFUSAL, *PROMPT_FAULTS}:
            yield (
                position,
                "the provider blocked or rejected both requests, as a content filter does",
            )
        elif any(score.kind == Kind.EMPTY and score.value != 1 for score in scores):
            yield position, "a reply was empty"


def served_apart(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where both asked for one model, and the server reported two."""
    old, new = map(table.experiment.variant, names)
    if (old.model, old.base_url) != (new.model, new.base_url):
        return
    pairs = zip(table.columns[old.name], table.columns[new.name], strict=False)
    firsts = [(a[0], b[0]) if a and b else (Score(None), Score(None)) for a, b in pairs]
    yield from one_sided([(a.model, b.model) for a, b in firsts], names, positions)
    yield from one_sided([(a.fingerprint, b.fingerprint) for a, b in firsts], names, positions)


def one_sided(
    servers: list[tuple[str | None, str | None]], names: Names, positions: list[int]
) -> Marked:
    """Mark the cases that two servers answered, unless both variants met both about evenly."""
    times = Counter(servers)
    for position in positions:
        old, new = servers[position]
        if old and new and times[old, new] > 2 * times[new, old]:
            yield position, f"{names[0]}: {old}, {names[1]}: {new}"


def cut_requests(table: ScoreTable, name: str) -> set[int]:
    """Find the cases on which the server dropped a part of the prompt, as Ollama does."""
    variant, column = table.experiment.variant(name), table.columns[name]
    lengths: dict[int, dict[int, int]] = {}  # For each count of tokens, each case's characters.
    for position, scores in enumerate(column):
        tokens = scores[0].spent.input_tokens if scores else None
        if tokens and tokens >= SMALLEST_CONTEXT:
            characters = scores[0].spent.input_characters or 0
            if variant.template:
                characters = text_length(messages_for(variant, table.cases[position]))
            lengths.setdefault(tokens, {})[position] = characters
    cut: set[int] = set()
    requests = sum(map(bool, column))
    for tokens, alike in lengths.items():
        is_common = len(alike) >= max(FEWEST_ALIKE, requests / 10)
        is_the_limit = is_common and max(alike.values()) - min(alike.values()) > WIDEST_CHANCE
        cut.update(n for n in alike if is_the_limit or alike[n] > MOST_CHARACTERS * tokens)
    return cut


def cut_prompts(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where a prompt was cut. One that still passed has lost nothing."""
    for name in dict.fromkeys(names):
        for position in sorted(cut_requests(table, name).intersection(positions)):
            scores = table.columns[name][position]
            if any(score.value != 1 for score in scores):
                yield position, f"{scores[0].spent.input_tokens:,} tokens of {name}'s prompt"


def never_read_whole(claim: Claim) -> Holds:
    """Hold a loss or a tie of a prompt that the model often saw only a part of."""
    if claim.wins or claim.by_people or not claim.is_complete:
        return
    reached = claim.table.reached(*claim.names)
    cut = dict(cut_prompts(claim.table, claim.names, list(range(reached))))
    if len(cut) > OFTEN_CUT * reached:
        yield hold_with_recount(claim, CUT_PROMPT, cut)


def stock_text(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where either prompt got a repeated text that is no answer."""
    failing = {score.said for score in table.all(*names) if score.value != 1}
    labels = set(table.scorer.key.labels).intersection(table.scorer.key.answers)

    def could_be_one(score: Score) -> bool:
        is_text = 3 < score.length < LONGEST_NOTICE and score.kind != Kind.TOOL_CALL
        is_a_label = score.label in labels and score.length == len(score.label or "")
        return is_text and not is_a_label and (table.relative or score.said in failing)

    wanted = set(positions)
    for name in names:
        groups: dict[str, dict[int, Attempt]] = {}
        reached = list(range(table.reached(name)))
        for position, attempt in table.replies_where(could_be_one, [name], reached):
            groups.setdefault(wording_of(attempt), {})[position] = attempt
        for group in groups.values():
            if len(group) >= SEVERAL and is_a_notice(table, name, group):
                yield from ((n, readable(one.reply)) for n, one in group.items() if n in wanted)


def wording_of(attempt: Attempt) -> str:
    """Return a reply without what a notice changes from call to call: the input, an id, a wait."""
    text = readable(attempt.reply)
    for value in map(as_text, attempt.case.fields.values()):
        if len(value) > 12:
            text = text.replace(value, "#")
    if speaks_of_an_outage(text):
        return re.sub(r"\w*\d[\w.:-]*", "#", text)
    # Where the answers have digits in them, what looks like an id may be a wrong answer.
    return text if re.search(r"\d", as_text(attempt.expected)) else REQUEST_ID.sub("#", text)


def speaks_of_an_outage(text: str) -> bool:
    return not set(re.findall(r"\w+", text.lower())).isdisjoint(OUTAGE_WORDS.split())


def is_a_notice(table: ScoreTable, name: str, group: dict[int, Attempt]) -> bool:
    """Say whether a text that came for all these cases answers none of them."""
    first = next(iter(group.values()))
    text, key = readable(first.reply), table.scorer.key
    words = words_of(text)
    if bare(first.answer or text) in key.bare_answers:
        return False
    if table.relative:  # With no answers to go by, a few words with no stop are a label.
        is_label = len(words) <= 3 and text[-1].isalnum() and len(group) < table.reached(name) / 2
        return speaks_of_an_outage(text) or (len(words) > 1 and not is_label)
    scores = [score for position in group for score in table.columns[name][position]]
    are_right = [score.is_right_in_another_form or (score.value or 0) > 0.5 for score in scores]
    if mean(are_right) > 0.75:
        return False
    if speaks_of_an_outage(text):
        return True
    is_a_sentence = len(words) > 1 and len(text.encode(errors="replace")) >= 8
    return is_a_sentence and not gives_an_answer(first, key)


def gives_an_answer(attempt: Attempt, key: AnswerKey) -> bool:
    """Say whether `answer` reads something of the expected kind in a reply, right or wrong."""
    text, fields = attempt.answer or "", leaf_names(attempt.answer)
    if fields and fields <= leaf_names(attempt.expected):
        return True
    accepted = answers_of(attempt.expected)
    if not accepted:
        return False
    if key.labels or kind_of(accepted[0]) not in (AnswerKind.TEXT, AnswerKind.FORMULA):
        return read_reply(text, accepted, key).read is not None
    is_marked = find_answers(text, lambda _: False)[-1].is_marked
    return is_marked or bool(labels_given(text, tuple(key.answers)))


CUT_PROMPT = Suspect(
    "cut-off",
    cut_prompts,
    "Did the model see the whole prompt?",
    "On {cases} the server seems to have dropped a part of it. At {case} it read only {text}.",
    Answer("If not, raise the server's context size, and run again with a new log."),
    "If it did",
)
SUSPECTS = [
    CUT_PROMPT,
    Suspect(
        "cut-off",
        cut_off,
        "Should a reply that was cut off count as wrong?",
        "On {cases} a reply ran out of tokens and failed. At {case} it was {quote}.",
        Answer("If not, run again with a higher --max-tokens."),
        "If it should",
        accident=True,
    ),
    Suspect(
        "empty",
        empty,
        "Did the model get a chance to answer?",
        "On {cases} {text}. One of them is {case}.",
        Answer("If not, try that case by hand, fix the cause, and run again with a new log."),
        "If it did",
        accident=True,
    ),
    Suspect(
        "stock-text",
        stock_text,
        "Is this reply a notice from the server?",
        "On {cases} the reply was word for word the same, whatever was asked. "
        "That happens in an outage. At {case} it was {quote}.",
        Answer("If so, run again with a new log."),
        "If the model itself wrote it, and it should count as wrong",
    ),
    Suspect(
        "served",
        served_apart,
        "Did the same model answer both prompts?",
        "On {cases} the server says that different models or builds answered the two "
        "(at {case}, {text}).",
        Answer("If not, run both again on one model, with a new log."),
        "If they are the same",
    ),
]
RULES = [never_read_whole]
NAMES = [suspect.name for suspect in SUSPECTS]
