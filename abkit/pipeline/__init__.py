"""Put the other packages together, from what the user gave to a run that can be weighed."""
