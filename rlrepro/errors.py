"""Failures that reach the user as one line, with no traceback."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input (exit code 2). Name the file, the key, the value and the remedy."""


class RunError(RuntimeError):
    """Work that started and cannot go on (exit code 1)."""


class MachineError(RunError):
    """The machine's fault, such as a full disk or a killed process. It says nothing of the run."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for a misspelt `word`: the nearest known one, or else a few choices."""
    by_lower_case = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    names = sorted(by_lower_case.values())
    return "choose from " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def escaped(text: str) -> str:
    """What is quoted from a file may hold line breaks, or a terminal's escape codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def command(*words: object) -> str:
    """A command to suggest, which a shell reads back as these very words."""
    return f"`{shlex.join(map(str, words))}`"


def pip_install(*requirements: str) -> str:
    """The command that installs them for this very Python."""
    return command(sys.executable, "-m", "pip", "install", *requirements)


def install_extra(extra: str) -> str:
    """The command for what an extra of setup.cfg needs. No index has rlrepro[extra] itself."""
    from importlib.metadata import requires

    listed = (line.partition(";") for line in requires("rlrepro") or ())
    return pip_install(*(name.strip() for name, _, marker in listed if f'"{extra}"' in marker))
