"""Reports as HTML and as Markdown."""
