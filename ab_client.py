"""The kit's client, and the error of a call that gave no reply."""

from abkit.calls.client import Client
from abkit.calls.model import CallError

__all__ = ["CallError", "Client"]
