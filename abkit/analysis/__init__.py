"""Work out the differences, the counts and the costs from a table of scores."""
