"""Turn a command line into a report and an exit status."""
