"""Whole trainings side by side, for `verify` and `sweep`."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from rlrepro.system import signals
from rlrepro.system.processes import Workers

SAVING_SECONDS = 25.0  # schedulers allow about 30 between their signal and the kill

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class _Caller:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def call(self, argument: bytes) -> Any:
        with signals.delayed(0):
            return self._function(pickle.loads(argument))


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
    with signals.handled(), closing(Workers(_Caller, [(function,)] * count, env)) as pool:
        try:
            return _hand_out(pool, arguments)
        except signals.STOPS:
            pool.pass_on_stop(SAVING_SECONDS)
            raise


def _hand_out(pool: Workers, arguments: Sequence[Any]) -> list[Any]:
    results: dict[int, Any] = {}
    busy: dict[int, int] = {}  # the argument's position, by worker
    waiting, idle = iter(enumerate(arguments)), list(range(len(pool)))
    while len(results) < len(arguments):
        for worker, (position, argument) in zip(idle, waiting, strict=False):
            # The settings of a user's algorithm may be a class of their script.
            pool.submit(worker, "call", cloudpickle.dumps(argument))
            busy[worker] = position
        idle = pool.ready(busy)
        for worker in idle:
            results[busy.pop(worker)] = pool.result(worker)
    return [results[position] for position in range(len(arguments))]
