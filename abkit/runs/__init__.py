"""Scheduling, making and logging calls, and opening results that exist already."""
