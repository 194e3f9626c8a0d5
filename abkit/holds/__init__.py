"""Find the doubts that could overturn a result. Each file has some rules, with their words."""
