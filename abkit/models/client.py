"""Gives each variant its full settings and something to ask, and retries what may pass."""

import random
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from abkit.errors import InputError, extra
from abkit.inputs.cases import Case
from abkit.inputs.options import check_number
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant, checked_settings
from abkit.jsondata import Json
from abkit.models.model import CallError, Host, Model, Reply
from abkit.models.request import call_url, secrets_of, with_defaults, with_environment
from abkit.redact import environment_secrets
from abkit.text import digest

DEFAULT_TIMEOUT = 120.0
Wait = Callable[[float, CallError], object]


class Models:
    """Gives each variant its full settings and something to ask.

    `source` is None or a model's name, a Client, a function, or an object with `generate`.
    """

    def __init__(self, source: Any, defaults: Json, timeout: float | None = None) -> None:
        self.function: Callable[[str], Any] | None = None
        self.hosts: dict[str, Host] = {}
        defaults = checked_settings(defaults)
        if isinstance(source, Client):
            inherited = with_defaults(Variant("", **defaults), source._models.defaults)
            defaults = {k: v for k, v in inherited.settings().items() if k != "template"}
            timeout = timeout or source._models.timeout
        elif source is None or isinstance(source, str):
            defaults = with_environment(defaults | ({"model": source} if source else {}))
        else:
            self.function = getattr(source, "generate", source)
            if not callable(self.function):
                raise InputError("model must be a name, a function or have generate(prompt)")
            defaults["model"] = getattr(source, "__qualname__", type(source).__qualname__)
        self.defaults: Json = defaults
        self.timeout: float = timeout or DEFAULT_TIMEOUT

    def complete(self, variant: Variant, endpoint_only: bool = False) -> Variant:
        """The variant with the run's settings filled in, or with just where to call."""
        defaults = self.defaults
        if variant.code:
            shared = {k: v for k, v in defaults.items() if k in ("price", "json_key", "version")}
            return replace(variant, **shared | variant.settings())
        if endpoint_only:
            defaults = {k: v for k, v in defaults.items() if k in ("model", *ENDPOINT_SETTINGS)}
            if not variant.model and not variant.base_url:
                defaults |= {k: v for k, v in self.defaults.items() if k in ("api", "price")}
        if self.function and (variant.model or variant.base_url):  # It names a server's model.
            defaults = defaults | with_environment({})
        return with_defaults(variant, defaults)

    def connect(self, variant: Variant, hidden: Collection[str] = (), prefix: str = "") -> Model:
        """The user's own code is not shown the `hidden` columns.

        A model that the kit prompts for its own ends has flags with a `prefix`.
        """
        if variant.code or (self.function and not variant.base_url):
            code = extra("code", "your own code")
            if variant.code:
                own: Model = code.CodeModel(variant, hidden, self.timeout)
            else:
                own = code.FunctionModel(variant, self.function, bool(prefix))
            given = secrets_of(with_defaults(Variant(""), self.defaults))
            own.secrets = sorted({*given, *environment_secrets()}, key=len, reverse=True)
            return own
        # Only when it is needed: urllib alone is a third of the time to start.
        from abkit.models.server import ServerModel

        url = call_url(variant)
        # What a server accepts can depend on these, so it is learnt for each set of them.
        kind = [url, variant.model, variant.reasoning_effort, variant.params, prefix]
        host = self.hosts.setdefault(digest([*kind, bool(variant.tools)]), Host(variant))
        return ServerModel(variant, host, self.timeout, prefix)


def ask_with_retries(model: Model, case: Case, retries: int, wait: Wait | None = None) -> Reply:
    """Retry what may pass, after the server's own hint or else a doubling wait with jitter."""
    failures, wait = 0, wait or (lambda seconds, _: time.sleep(seconds))
    while True:
        try:
            return model.answer(case)
        except CallError as error:
            if error.kind == "adapted":
                wait(0, error)
                continue
            if error.kind != "transient" or failures >= (retries or 0):
                raise
            backoff = 0.5 * 2 ** min(failures, 6) * random.uniform(0.75, 1)
            failures += 1
            wait(backoff if error.wait is None else error.wait, error)


class Client:
    """The kit's client. It takes the settings of a prompt file; the environment fills the rest."""

    def __init__(
        self,
        model: str | None = None,
        base_url: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 4,
        **settings: Any,
    ) -> None:
        self._models: Models = Models(model, settings | {"base_url": base_url}, timeout)
        check_number("retries", retries, 0)
        self._retries = retries

    def generate(self, prompt: str) -> str:
        """The reply's text. Raises CallError when there is none."""
        model = self._models.connect(self._models.complete(Variant("the client")))
        model.check()
        return ask_with_retries(model, Case("", {"input": prompt}), self._retries).text
