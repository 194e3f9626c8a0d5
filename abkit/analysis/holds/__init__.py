"""Doubts that could overturn a result, under five questions. hold.py names them all."""
