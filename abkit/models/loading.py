"""Loading the user's own code, for a variant or a scorer."""

import inspect
import os
import re
import runpy
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.variants import Variant
from abkit.models.fingerprint import import_roots, is_users, of_function, of_words
from abkit.redact import environment_secrets, redact
from abkit.text import listing, one_line

FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
SETTINGS_OF_CODE = {"template", "command", "version", "price", "json_key"}
ADDED: list[str] = []  # To sys.path, the latest first.
Function = Callable[..., object]


def code_variant(variant: Variant, function: object, where: str, folder: Path) -> Variant:
    """A variant that is a function, FILE.py:FUNCTION or a command."""
    unused = set(variant.settings()) - SETTINGS_OF_CODE
    if unused:
        raise InputError(f"{where}your own code makes its own calls; remove {listing(unused)}")
    if callable(function):
        return replace(variant, template="", code=of_function(function), function=function)
    words, loaded = variant.command or [], None
    if function:
        named = FUNCTION.fullmatch(str(function))
        if not named:
            raise InputError(f"{where}function must be FILE.py:FUNCTION")
        words, loaded = named.groups(), load_function(str(folder / str(function)), "case")
    code = of_words(words, folder)
    return replace(variant, template="", code=code, function=loaded, folder=folder.absolute())


def load_function(file_and_name: str, arguments: str) -> Function:
    """FILE.py:FUNCTION. `arguments` are those that it will be called with."""
    path, _, name = file_and_name.rpartition(":")
    function, folder = run_file(Path(path), name)
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}; add def {name}({arguments})")
    try:
        inspect.signature(function).bind(*arguments.split(","))
    except TypeError:
        raise InputError(f"{path}: write the function as def {name}({arguments})") from None
    except ValueError:
        pass  # A built-in function may not tell its arguments.

    def in_its_folder(*given: object) -> object:
        os.chdir(folder)
        return function(*given)

    return function if folder == os.getcwd() else in_its_folder


def run_file(path: Path, name: str) -> tuple[object, str]:
    """What the file calls by this name, and the folder that the file leaves as the current one."""
    roots = import_roots(path)
    import_from(roots)
    beside, above_package, _ = roots
    module = ".".join([*beside.relative_to(above_package).parts, "<run_path>"])
    try:
        with chdir(os.curdir):  # Our own paths must keep their meaning.
            return runpy.run_path(os.path.abspath(path), run_name=module).get(name), os.getcwd()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise InputError(f"cannot load {path}: {describe_error(error)}") from None


def import_from(roots: list[Path]) -> None:
    """As under `python -m`, a file imports its own package and neighbours.

    v1/app.py and v2/app.py may each have a helper.py, so the other's is forgotten first.
    """
    others = [folder for folder in sys.path if folder not in ADDED]
    ours = [str(root) for root in roots if str(root) not in others]
    ADDED[:] = dict.fromkeys([*ours, *ADDED])
    sys.path[:] = [*others, *ADDED]
    for name, module in list(sys.modules.items()):
        if is_anothers(name, str(getattr(module, "__file__", "")), roots):
            del sys.modules[name]


def is_anothers(name: str, file: str, roots: list[Path]) -> bool:
    """Whether a loaded module of the user's has a namesake under these roots."""
    if not file.startswith(tuple(ADDED)) or not is_users(Path(file)):
        return False
    top = name.partition(".")[0]
    places = [root / f"{top}{ending}" for root in roots for ending in (".py", "")]
    own = next(filter(Path.exists, places), None)
    return own is not None and not Path(file).is_relative_to(own)


def describe_error(error: BaseException) -> str:
    """An exception of the user's code, on one line and with no key in it."""
    return one_line(redact(f"{type(error).__name__}: {error}", environment_secrets()), 300)
