"""A score table to differences, holds and a decision. It has no files, threads or sentences."""
