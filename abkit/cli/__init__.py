"""The command line, and the steps that both scripts share."""
