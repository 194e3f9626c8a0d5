"""Features that the two main jobs do not need. Delete any, and the rest works.

The core, and each other extra, reaches one only through this table. docs/code.md has the seams.
"""

PARTS = {
    # A command to its function.
    "judge.rate": "judge.rating:rate_command",
    "plan": "cli.plan",
    "bundle": "cli.bundle",
    "imports.history": "history.nights:history_result",
    # A format to its writer.
    "imports.csv": "importers.sheets:as_csv",
    "pages.html": "reports.page:as_html",
    "pages.markdown": "reports.markdown:as_markdown",
    "pages.details": "reports.details",
    "pages.markup": "reports.markup",
    # A scorer's name to its part and its calls.
    "imports.given": "importers.builder:given",
    "imports.stand_in": "importers.builder:stand_in",
    "judge.setup": "judge.setup:with_judge",
    "judge.scorer": "judge.asking:Judge",
    "judge.use": "judge.asking:judge_use",
    "tools": "scoring.tool_calls",
    # What the user named to a thing.
    "code": "models.own_code",
    "reword": "inputs.reword",
    "responses": "models.responses_api",
    "imports.results": "importers.peers:read_results",
    "judge.reopened": "judge.setup:reopened",
    "imports.paired": "importers.pairing:paired_logs",
    "imports.sheets": "importers.sheets",
    # A second opinion on a contrast.
    "judge.opinion": "reports.preference:second_opinion",
    "switch": "analysis.saving",
    "judge.doubts": "reports.preference:judge_doubts",
}
