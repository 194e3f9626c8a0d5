"""Write results as text, Markdown, HTML, CSV and JSON."""
