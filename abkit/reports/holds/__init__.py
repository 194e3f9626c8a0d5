"""Each hold in words, in a file for each of the five questions."""
