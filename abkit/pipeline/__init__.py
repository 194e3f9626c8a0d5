"""From what the user gave, by way of every part below, to a run that is ready to be weighed."""
