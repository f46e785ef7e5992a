"""One-line accounts of what went wrong in other people's code."""

import traceback
from pathlib import Path

from rlrepro.errors import InputError, MachineError, RunError


def describe_exception(error: BaseException) -> str:
    """Such as `ValueError: no fuel (rocket.py, line 12)`."""
    text = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or isinstance(error, SyntaxError):
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


def portable(error: Exception, worker: str) -> Exception:
    """What a worker raised, as an error that any process can unpickle, with the same culprit."""
    for kind in (InputError, MachineError, RunError):
        if isinstance(error, kind):
            return kind(str(error))
    kind = MachineError if isinstance(error, MemoryError) else RunError
    return kind(f"{worker} raised {describe_exception(error)}")


def step_failure(name: str, step: int, problem: str, seed: int | None = None) -> RunError:
    moment = f"step {step}" if step else "step 0 (the reset)"
    episode = "" if seed is None else f" of the episode with seed {seed}"
    return RunError(f"environment {name}, {moment}{episode}: {problem}")
