"""Features that the two main jobs do not need. Delete any, and the rest works.

The core, and each other extra, reaches one only through this table. docs/code.md has the seams.
"""

PARTS = {
    # A command to its function.
    "judge.rate": "judge.rating:rate_command",
    "plan": "plan",
    "bundle": "bundle",
    "imports.history": "imports.history:history_result",
    # A format to its writer.
    "imports.csv": "imports.sheets:as_csv",
    "pages.html": "pages.page:as_html",
    "pages.markdown": "pages.markdown:as_markdown",
    "pages.details": "pages.details",
    "pages.markup": "pages.markup",
    # A scorer's name to its part and its calls.
    "imports.given": "imports.builder:given",
    "imports.stand_in": "imports.builder:stand_in",
    "judge.setup": "judge.setup:with_judge",
    "judge.scorer": "judge.asking:Judge",
    "judge.use": "judge.asking:judge_use",
    "tools": "tools",
    # What the user named to a thing.
    "code": "code.running",
    "reword": "reword",
    "responses": "responses",
    "imports.results": "imports.peers:read_results",
    "judge.reopened": "judge.setup:reopened",
    "imports.paired": "imports.pairing:paired_logs",
    "imports.sheets": "imports.sheets",
    # A second opinion on a contrast.
    "judge.opinion": "judge.opinion:second_opinion",
    "switch": "switch",
    "judge.doubts": "judge.opinion:judge_doubts",
}
