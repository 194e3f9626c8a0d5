"""The kit's client, and the error of a call that gave no reply."""

from abkit.models.client import Client
from abkit.models.reply import CallError

__all__ = ["CallError", "Client"]
