"""Whole trainings side by side on a Ray cluster, for `verify` and `sweep`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from rlrepro.core.seeds import generator
from rlrepro.errors import RunError
from rlrepro.files import PARTIAL_PREFIX, write_failure
from rlrepro.gym_tf.native import ops
from rlrepro.gym_tf.native.backend import backend
from rlrepro.system.ray_node import Facts, checksum
from rlrepro.system.ray_pool import Pool
from rlrepro.system.runtime import tf


def run_all(
    function: Callable[[Any], Any],
    arguments: Sequence[Any],
    address: str,
    *,
    cores: int = 1,
    env: str | None = None,
    folder: Path | None = None,
) -> list[Any]:
    """`function(argument)` for each argument, in order, with `cores` reserved for each.

    A call that is lost with its node is made again, so it should go on from what it finds in
    `folder`, which every node must share.
    """
    with _token_in(folder) as token:
        service = _Runs(function, token)
        pool = Pool(address, service, env=env, cores=cores, most_workers=len(arguments))
        with closing(pool):
            results = dict(pool.results([(argument,) for argument in arguments]))
    return [results[position] for position in range(len(arguments))]


class _Runs:
    def __init__(self, function: Callable[[Any], Any], token: Path | None) -> None:
        self.call = function
        self._token = token

    def probe(self) -> Facts:
        """A run may use any of our own kernels, XLA's and NumPy's."""
        if self._token and not self._token.exists():
            raise RunError(f"it does not see the driver's files in {self._token.parent}")
        x, w = generator(0, "probe").standard_normal((2, 1, 64, 64), np.float32)
        layer = tf.function(lambda x, w: tf.tanh(x @ w), jit_compile=True, autograph=False)
        results = ops.indexed_matmul(x, w, np.zeros(1, np.int32)), layer(x, w), np.tanh(x @ w)
        return {"backend": backend(), "checksum of kernel results": checksum(*results)}

    def start(self, threads: int) -> None:
        pass


@contextmanager
def _token_in(folder: Path | None) -> Iterator[Path | None]:
    """A file by which a node can tell the driver's folder from one of the same name."""
    if folder is None:
        yield None
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        token = NamedTemporaryFile(prefix=PARTIAL_PREFIX, dir=folder.absolute())  # noqa: SIM115
    except OSError as error:
        raise write_failure(folder, error) from error
    with token:
        yield Path(token.name)
