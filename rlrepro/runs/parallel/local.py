"""Whole trainings side by side, for `verify` and `sweep`."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from rlrepro.system.processes import Workers

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class _Caller:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.call = function


def run_all(
    function: Callable[[Argument], Result],
    arguments: Sequence[Argument],
    workers: int,
    ray_address: str | None = None,
    *,
    env: str | None = None,
    cores: int = 1,
    folder: Path | None = None,
) -> list[Result]:
    """`function(argument)` for each argument, in order. The first exception ends them all.

    A process takes one argument after another, so it imports TensorFlow once. One worker, or one
    argument, needs no process. `env` is an environment that this process alone may have defined.
    A cluster ignores `workers`: it reserves `cores` for each call, on nodes that share `folder`.
    """
    if ray_address:
        from rlrepro.runs.parallel import cluster

        return cluster.run_all(
            function, arguments, ray_address, cores=cores, env=env, folder=folder
        )
    count = min(workers, len(arguments))
    if count <= 1:
        return [function(argument) for argument in arguments]
    results: dict[int, Result] = {}
    busy: dict[int, int] = {}  # the argument's position, by worker
    waiting = iter(enumerate(arguments))
    with closing(Workers(_Caller, [(function,)] * count, env)) as pool:
        idle = list(range(count))
        while len(results) < len(arguments):
            for worker, (position, argument) in zip(idle, waiting, strict=False):
                pool.submit(worker, "call", argument)
                busy[worker] = position
            idle = pool.ready(busy)
            for worker in idle:
                results[busy.pop(worker)] = pool.result(worker)
    return [results[position] for position in range(len(arguments))]
