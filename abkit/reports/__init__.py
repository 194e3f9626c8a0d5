"""Results to text, Markdown, HTML, CSV and JSON."""
