"""The user's own algorithms, networks and environments, named `module:attribute`.

The rule of trust: code runs only if this user named it, now or when training that run on this
machine. `load` enforces it, and nothing else imports a name. Within a command, or one of the
package's functions, it refuses every name that has not been allowed, so a reader of stored files
cannot forget to ask. Outside them the calling program names what it wants, and only the names
that a stranger's file brought in are refused.
"""

import hashlib
import importlib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial, reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from rlrepro.errors import InputError, suggest
from rlrepro.files import keep_receipt, receipt
from rlrepro.system.failures import describe_exception

Trust = str | Iterable[str]  # the name of a module, or of several

_trusted: set[str] = set()  # modules, and whole names
_trusted_outside: set[str] = set()  # before the calls under way
_calls = 0  # under way, in any thread
_strangers: dict[str, str] = {}  # by name, the file that holds it
_given: dict[str, Any] = {}  # from Python, where another process could not import them


class Untrusted(InputError):
    """A stored file names code that the user has not."""


def load(name: str, what: str) -> Any:
    """The class or function of that name. `what` starts any message, such as "algorithm"."""
    if _calls or name in _strangers:
        require_trusted(name)
    allow([name])
    attribute = name.partition(":")[2]
    if module_of(name) == "__main__" and (found := _attribute(sys.modules["__main__"], attribute)):
        _given[name] = found  # each time, since a notebook may have defined it again
    if name in _given:
        return _given[name]
    if name.endswith(">"):
        raise InputError(
            f"{what} {name}: it was given from Python, and has no name to import it by; "
            "give it from Python again (to train, with resume=True)"
        )
    module = _import(name, what)
    if not callable(found := _attribute(module, attribute)):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(
            f"{what} {name}: {getattr(module, '__file__', module.__name__)} has no callable "
            f"'{attribute}'; {suggest(attribute, public)}"
        )
    return found


def _import(name: str, what: str) -> ModuleType:
    """The module of `name`, from the installed packages or the working folder."""
    search_working_folder()
    module = module_of(name)
    try:
        return importlib.import_module(module)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module}.".startswith(f"{missing}."):
            raise InputError(
                f"{what} {name}: there is no module '{module}' in the working folder "
                "or among the installed packages; run from the folder that holds it"
            ) from error
        raise InputError(
            f"{what} {name}: importing {module} raised {describe_exception(error)}"
        ) from error


def module_of(name: str) -> str:
    return name.partition(":")[0]


def name_of(code: Any) -> str:
    """A name by which `load` finds a class or callable that was given from Python."""
    named = code if hasattr(code, "__qualname__") else getattr(code, "func", type(code))
    module, attribute = named.__module__, named.__qualname__
    name = f"{module}:{attribute}"
    importable = _attribute(sys.modules.get(module), attribute) is code
    if not importable:
        # Two lambdas must differ in name, and each must keep its name when the program is rerun.
        name += f"<{hashlib.sha256(repr(_essence(code)).encode()).hexdigest()[:8]}>"
    if not importable or module == "__main__":
        _given[name] = code
    allow([name])
    return name


def allow(names: Iterable[str]) -> None:
    """Modules or whole names that the user gave."""
    _trusted.update(names)


def named_by_user(value: Any) -> None:
    """Allows the code that an argument, or a config that the user wrote, names at any depth."""
    allow(_names_in(value))


def named_by_file(value: Any, source: object) -> None:
    """Notes which names in a stored file are not trusted, to refuse them after this call too."""
    for name in _names_in(value):
        if _is_trusted(name):
            _strangers.pop(name, None)
        else:
            _strangers[name] = str(source)


def named_in_hand(value: Any) -> None:
    """Allows the code in an object that the caller holds, unless a stranger's file put it there."""
    allow(name for name in _names_in(value) if name not in _strangers)


def remember_run(run_id: str, names: Iterable[str]) -> None:
    """The user is training this run with this code. The receipt stays out of the run's folder."""
    if trusted := sorted(filter(_is_trusted, names)):
        keep_receipt("runs", run_id, "\n".join(trusted))


def recall_run(folder: Path) -> None:
    """Allows the code with which the user trained the run in `folder`, if they did so here."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        run_id = json.loads((folder / "manifest.json").read_bytes())["id"]
        allow(receipt("runs", str(run_id)).read_text().splitlines())


def require_trusted(name: str, source: object = "a stored file") -> None:
    if not _is_trusted(name):
        raise Untrusted(
            f"{_strangers.get(name, source)}: it runs the code {name}, which you have not named; "
            f"if you trust it, pass --trust {shlex.quote(module_of(name))}"
        )
    _strangers.pop(name, None)


@contextmanager
def trusting(trust: Trust) -> Iterator[None]:
    """One command or call. These modules, and what is allowed in it, are trusted until it ends."""
    global _calls, _trusted_outside
    if not _calls:
        _trusted_outside = set(_trusted)
    _calls += 1
    try:
        allow([trust] if isinstance(trust, str) else trust)
        yield
    finally:
        _calls -= 1
        if not _calls:
            _trusted.intersection_update(_trusted_outside)


def _is_trusted(name: str) -> bool:
    return name in _trusted or module_of(name) in _trusted


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _names_in(item)
    elif isinstance(value, str) and ":" in value:
        yield value.strip()


def export(env: str) -> Any:
    """What a worker process must `adopt` to trust the same names, and to find what only this
    process has defined: code given from Python, and the registration of the environment `env`."""
    import gymnasium

    registration = gymnasium.registry.get(env.removeprefix("__main__:"))
    if env.startswith("__main__:") and registration is None:
        load(env, "environment")
    portable = {}
    for name, code in _given.items():
        # It may be left from an earlier run; if this one needs it, `load` says what is missing.
        with suppress(Exception):
            portable[name] = cloudpickle.dumps(code)
    return _trusted, _calls, portable, registration


def adopt(exported: Any) -> None:
    import gymnasium

    global _calls
    trusted, _calls, portable, registration = exported
    allow(trusted)
    for name, pickled in portable.items():
        with suppress(ImportError):  # as in `export`
            _given[name] = cloudpickle.loads(pickled)
    if registration is not None:
        gymnasium.registry[registration.id] = registration


def _attribute(module: ModuleType | None, dotted: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), dotted.split("."), module)


def _essence(value: Any, depth: int = 8) -> Any:
    """What a callable does, as plain values with no addresses or line numbers."""
    parts: Iterable[Any]
    if isinstance(value, type | ModuleType) or not depth:
        return getattr(value, "__name__", None)
    if isinstance(value, FunctionType):
        used = map(value.__globals__.get, value.__code__.co_names)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        numbers = [item for item in used if isinstance(item, int | float | str)]
        parts = (value.__code__, value.__defaults__, cells, numbers)
    elif isinstance(value, CodeType):
        parts = (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, partial):
        parts = (value.func, value.args, value.keywords)
    elif isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else value
    elif type(value).__repr__ is object.__repr__:
        parts = (type(value), getattr(value, "__dict__", None))
    else:
        return re.sub(" at 0x[0-9a-f]+", "", repr(value))
    return [_essence(part, depth - 1) for part in parts]


def search_working_folder() -> None:
    # Last, so that the user's `agents.py` or `random.py` hides nothing that we import.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
