"""Outcomes to contrasts, holds and plans."""
