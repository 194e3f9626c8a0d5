"""Gives each variant its full settings and something to ask, and retries what may pass."""

import random
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.options import check_number
from abkit.inputs.settings import checked_settings
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.jsondata import Json
from abkit.models.endpoint import call_url, secrets_of, with_defaults, with_environment
from abkit.models.fingerprint import UNSURE, of_function, version_for
from abkit.models.loading import Function
from abkit.models.model import Host, Model
from abkit.models.own_code import CodeModel, FunctionModel
from abkit.models.reply import CallError, Reply
from abkit.models.server import ServerModel
from abkit.redact import environment_secrets
from abkit.text import digest

DEFAULT_TIMEOUT = 120.0
Wait = Callable[[float, CallError], object]


class Models:
    """`source` is None or a model's name, a Client, a function, or an object with `generate`."""

    def __init__(self, source: object, settings: Json, timeout: float | None = None) -> None:
        self.function: Function | None = None
        self.hosts: dict[str, Host] = {}
        self.timeout: float = timeout or DEFAULT_TIMEOUT
        self.defaults: Json = checked_settings(settings)
        if isinstance(source, Client):
            self.timeout = timeout or source._models.timeout
            inherited = with_defaults(Variant("", **self.defaults), source._models.defaults)
            self.defaults = inherited.settings()
        elif source is None or isinstance(source, str):
            self.defaults = with_environment(self.defaults | ({"model": source} if source else {}))
        else:
            function = getattr(source, "generate", source)
            if not callable(function):
                raise InputError("model must be a name, a function or have generate(prompt)")
            self.function = function
            self.defaults["model"] = getattr(source, "__qualname__", type(source).__qualname__)

    def some_defaults(self, *keys: str) -> Json:
        return {key: self.defaults[key] for key in keys if key in self.defaults}

    def complete(self, variant: Variant) -> Variant:
        """The variant with the run's settings filled in."""
        if variant.code:
            shared = self.some_defaults("price", "json_key", "version")
            return replace(variant, **shared | variant.settings())
        return self.filled(variant, self.defaults)

    def with_version(self, variant: Variant) -> Variant:
        """Make sure that a log's replies from a function are reused only for the same function.

        A version of the user's own is their word that nothing else has changed.
        """
        if variant.version:
            return variant
        if variant.code:
            is_unsure = variant.code.startswith(UNSURE)
            return replace(variant, version=version_for(variant.code)) if is_unsure else variant
        if self.function and not variant.base_url and not isinstance(self.function, type):
            return replace(variant, version=self.function_version)
        return variant

    @cached_property
    def function_version(self) -> str:
        return version_for(of_function(self.function))

    def complete_judge(self, judge: Variant) -> Variant:
        """A judge takes only where to call. If it is the model under test, its price too."""
        defaults = self.some_defaults("model", *ENDPOINT_SETTINGS)
        if self.function:
            defaults |= self.some_defaults("version")
        if not judge.model and not judge.base_url:
            defaults |= self.some_defaults("api", "price")
        return self.filled(judge, defaults)

    def filled(self, variant: Variant, defaults: Json) -> Variant:
        if self.function and (variant.model or variant.base_url):  # It names a server's model.
            defaults = defaults | with_environment({})
        return with_defaults(variant, defaults)

    def connect(
        self, variant: Variant, hidden: Collection[str] = (), is_judge: bool = False
    ) -> Model:
        """The user's own code is not shown the `hidden` columns."""
        model: Model
        if variant.code:
            model = CodeModel(variant, hidden, self.timeout)
        elif self.function and not variant.base_url:
            model = FunctionModel(variant, self.function, is_judge)
        else:
            return ServerModel(variant, self.host_of(variant, is_judge), self.timeout, is_judge)
        given = secrets_of(with_defaults(Variant(""), self.defaults))
        model.secrets = sorted({*given, *environment_secrets()}, key=len, reverse=True)
        return model

    def host_of(self, variant: Variant, is_judge: bool) -> Host:
        """What a server accepts can depend on all of these, so it is learnt for each set."""
        place = [call_url(variant), variant.model, is_judge]
        request = [variant.reasoning_effort, variant.params, bool(variant.tools)]
        return self.hosts.setdefault(digest([place, request]), Host(variant))


def sleep(seconds: float, error: CallError) -> None:
    time.sleep(seconds)


def ask_with_retries(model: Model, case: Case, retries: int, wait: Wait = sleep) -> Reply:
    """Retry what may pass, after the server's own hint or else a doubling wait with jitter."""
    failures = 0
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
            wait(error.wait or backoff, error)


class Client:
    """The kit's client. It takes the settings of a prompt file; the environment fills the rest."""

    def __init__(
        self,
        model: str | None = None,
        base_url: str | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 4,
        **settings: object,
    ) -> None:
        self._models: Models = Models(model, settings | {"base_url": base_url}, timeout)
        check_number("retries", retries, 0)
        self._retries = retries

    def generate(self, prompt: str) -> str:
        """The reply's text. Raises CallError when there is none."""
        model = self._models.connect(self._models.complete(Variant("the client")))
        model.check()
        return ask_with_retries(model, Case("", {"input": prompt}), self._retries).text
