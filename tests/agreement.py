"""How often `--score answer` agrees with the true marks of real replies.

python -m tests.agreement [FOLDER]               the agreement on each file, and each pair's verdict
python -m tests.agreement FOLDER/FILE.jsonl      the replies on which it disagrees

Each row of a file has `id`, `variant`, `output`, `expected` and the true mark, `right`.
"""

import json
import sys
import tempfile
from itertools import combinations
from pathlib import Path

from paired_harness import report
from tests.support import SHARED

FOLDER = SHARED / "data/replies"


def rows_in(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def reported(rows, columns=("output", "expected"), **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        kept = ({name: row[name] for name in ("id", "variant", *columns)} for row in rows)
        path.write_text("".join(json.dumps(row) + "\n" for row in kept))
        return report(path, **options)


def disagreements(rows):
    scores = {case["id"]: case["scores"] for case in reported(rows, score="answer").cases()}
    return [row for row in rows if scores[row["id"]][row["variant"]] != row["right"]]


def verdicts(rows):
    """For each pair of models: the true comparison, and ours under each choice of flags."""
    for pair in combinations(dict.fromkeys(row["variant"] for row in rows), 2):
        two = [row | {"score": row["right"]} for row in rows if row["variant"] in pair]
        results = {
            "true": reported(two, ["score"]),
            "no flags": reported(two),
            "answer": reported(two, score="answer"),
        }
        yield {name: result.to_dict()["comparisons"][0] for name, result in results.items()}


def main(target=FOLDER):
    if Path(target).is_file():
        for row in disagreements(rows_in(Path(target))):
            print(row["right"], row["expected"], "<-", repr(row["output"][-200:]))
        return
    for path in sorted(Path(target).glob("*.jsonl")):
        rows = rows_in(path)
        print(f"{path.stem}: {1 - len(disagreements(rows)) / len(rows):.1%} of {len(rows)} replies")
        for found in verdicts(rows):
            cells = [
                f"{name}: {one['verdict']} {one['difference'] * 100:+.1f} {one['hold_names'] or ''}"
                for name, one in found.items()
            ]
            print("  " + " | ".join(cells))


if __name__ == "__main__":
    main(*sys.argv[1:])
