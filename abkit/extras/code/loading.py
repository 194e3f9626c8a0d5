"""Loading a function or a command that the user names."""

import contextlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from abkit.base.errors import InputError
from abkit.base.secrets import describe_error
from abkit.base.text import listing
from abkit.extras.code.fingerprint import imported_by, is_users, of_files, of_function, roots_of
from abkit.inputs.variants import FUNCTION, Variant

ADDED: list[str] = []  # To sys.path, the latest first.


def import_from(roots: list[Path]) -> None:
    """As under `python -m`, a file imports its own package and neighbours.

    v1/app.py and v2/app.py may each have a helper.py, so the other's is forgotten first.
    """
    others = [folder for folder in sys.path if folder not in ADDED]
    ADDED[:] = dict.fromkeys([*(str(root) for root in roots if str(root) not in others), *ADDED])
    sys.path[:] = [*others, *ADDED]
    for name, module in list(sys.modules.items()):
        file, top = str(getattr(module, "__file__", "")), name.partition(".")[0]
        places = (root / f"{top}{end}" for root in roots for end in (".py", ""))
        if file.startswith(tuple(ADDED)) and is_users(Path(file)):
            own = next(filter(Path.exists, places), None)
            if own and not Path(file).is_relative_to(own):
                del sys.modules[name]


def load_function(spec: str, arguments: str) -> Callable[..., Any]:
    """FILE.py:FUNCTION. `arguments` are those that it will be called with."""
    path, _, name = spec.rpartition(":")
    beside, above, _ = roots = roots_of(Path(path))
    import_from(roots)
    module = ".".join([*beside.relative_to(above).parts, "<run_path>"])
    try:
        with contextlib.chdir(os.curdir):  # Our own paths must keep their meaning.
            function = runpy.run_path(os.path.abspath(path), run_name=module).get(name)
            folder = os.getcwd()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise InputError(f"cannot load {path}: {describe_error(error)}") from None
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}; add def {name}({arguments})")
    try:
        with suppress(ValueError):  # A built-in function may not tell its arguments.
            inspect.signature(function).bind(*arguments.split(","))
    except TypeError:
        raise InputError(f"{path}: write the function as def {name}({arguments})") from None

    def in_its_folder(*given: Any) -> Any:
        os.chdir(folder)
        return function(*given)

    return cast(Callable[..., Any], function) if folder == os.getcwd() else in_its_folder


def code_variant(variant: Variant, function: Any, where: str, folder: Path) -> Variant:
    """A variant that is a function, FILE.py:FUNCTION or a command."""
    if unused := set(variant.settings()) - {"template", "command", "version", "price", "json_key"}:
        raise InputError(f"{where}your own code makes its own calls; remove {listing(unused)}")
    if callable(function):
        return replace(variant, template="", code=of_function(function), function=function)
    words = variant.command or str(function).rpartition(":")[::2]
    if function and not FUNCTION.fullmatch(str(function)):
        raise InputError(f"{where}function must be FILE.py:FUNCTION")
    loaded = load_function(str(folder / function), "case") if function else None
    code = of_files(words, folder, imported_by(folder / words[0]) if function else None)
    return replace(variant, template="", code=code, function=loaded, folder=folder.absolute())
